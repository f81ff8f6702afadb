"""BAML source with the winner in it: for `apply`, and for a release file."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from noworse.baml.clients import DEFAULT_KEYS, Client
from noworse.baml.declarations import Function
from noworse.baml.project import Project
from noworse.core.bundles import Bundle
from noworse.core.errors import InputError
from noworse.core.secret_settings import has_secret, is_credential, texts_in
from noworse.harness.tasks.interface import SHORTEST_SECRET
from noworse.harness.tasks.source_edits import SourceEdits

_SECRET_NAME = re.compile(r"(?i)key|auth|token$|secret|password|credentials_content|cookie")


def switch_client(
    edits: SourceEdits, project: Project, function: Function, new: Client, winner: Bundle
) -> list[str]:
    """Give the function this client and the winner's prompt. Returns notes for the user."""
    folder, old = project.folder, project.client(function.client)
    edited = Project(folder, {name: edits.text(folder / name) for name in project.files})
    edited, client = _declaring(edited, new)
    edited = edited.with_function_client(function.name, client)
    for name, text in edited.with_prompt(function.name, winner.prompt).files.items():
        edits.put(folder / name, text)
    notes = []
    if old.members and not new.members:
        notes += [f"`{old.name}` was a {old.provider} client, and `{client}` has no fallback."]
    if needed := [name for name in new.variables if name not in old.variables]:
        notes += [f"Production must have {' and '.join(needed)} set."]
    if winner.endpoint.startswith("local:"):
        notes += [f"`{client}` needs its model served at {new.base_url(edits.workspace.env)}."]
    if project.generators:
        notes += ["Run `baml-cli generate`, so that your app's client has the change."]
    return notes


def _declaring(project: Project, client: Client) -> tuple[Project, str]:
    """The project with this client in it, and what a function calls the client."""
    bare = client.options.keys() == {"model"} and not client.retry_policy
    if client.name not in project.clients and bare and client.provider in DEFAULT_KEYS:
        return project, f"{client.provider}/{client.options['model']}"
    # Another migration of the same `apply` may have taken the name.
    while (namesake := project.clients.get(client.name)) and namesake.source() != client.source():
        client = structs.replace(client, name=f"{client.name}Next")
    return project if namesake else project.with_client(client), client.name


def released_source(project: Project, function: str, client: Client) -> dict[str, str]:
    """The function alone, on this client."""
    if "/" not in client.name:
        project = project.with_client(client)
    files = project.with_function_client(function, client.name).files_for(function)
    for each in Project(project.folder, files).clients.values():
        in_params = (name for name, text in texts_in(each.params) if is_credential(name) and text)
        for option in (*_written_secrets(each.connection), *in_params):
            problem = f"The `{option}` of `{each.name}` holds a secret, so nothing was exported."
            raise InputError(problem, "Write it as env.NAME.", each.where)
    return {name: text for name, text in files.items() if text.strip()}


def _written_secrets(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _written_secrets(value)
        elif isinstance(value, str) and len(value) >= SHORTEST_SECRET:
            inline_key = name == "credentials" and value.lstrip().startswith("{")
            if inline_key or _SECRET_NAME.search(name) or has_secret(value):
                yield name
