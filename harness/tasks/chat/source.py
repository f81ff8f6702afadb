"""A chat workflow's files with the winner in them: for `apply`, and from a release file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError
from noworse.core.providers import BY_NAME
from noworse.harness.providers.addresses import address_of
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.sections import ChatSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.chat.definition import ChatDefinition
from noworse.harness.tasks.source_edits import SourceEdits


def make_incumbent(
    edits: SourceEdits, migration: str, old: ChatDefinition, choice: CandidateSpec, winner: Bundle
) -> None:
    chat = edits.workspace.spec.migrations[migration].chat
    assert chat
    edits.set_key(migration, ["incumbent"], _entry(edits.workspace, chat, old, choice, winner))
    if winner.prompt != old.prompt:
        _put(edits, migration, "system.md", old.incumbent.prompt or chat.system, winner.prompt)
    if winner.demonstrations != old.demonstrations:
        messages = json.dumps(winner.demonstrations, indent=2, ensure_ascii=False)
        file = _put(edits, migration, "demonstrations.json", chat.demonstrations, messages)
        edits.notes.append(f"Your app must send the messages of {file} after its system prompt.")
    edits.notes.append(f"Your app's own code must now call `{winner.model}`: it is not edited.")
    if winner.cache:
        edits.notes.append(f"It must mark its system prompt with `cache_control` ({winner.cache}).")


def _entry(
    workspace: Workspace, chat: ChatSpec, old: ChatDefinition, new: CandidateSpec, winner: Bundle
) -> object:
    """The winner's entry in the spec, with what it inherited from the old incumbent."""
    named = address_of(workspace, new.model, workspace.where()).provider
    model = new.model if named else f"{winner.provider}/{new.model}"
    inherited = old.params | new.params
    adapted = {
        name: winner.params.get(name)
        for name in inherited | winner.params
        if winner.params.get(name) != inherited.get(name)
    }
    other_api = winner.api != chat.api and BY_NAME[winner.provider].wire == "openai"
    settings = {
        "params": old.incumbent.params | new.params | adapted or None,
        "prompt": old.incumbent.prompt,
        "api": winner.api if other_api else None,
        "cache": old.incumbent.cache if new.cache is None else new.cache,
    }
    given = {key: value for key, value in settings.items() if value is not None}
    return {"model": model, **given} if given else model


def _put(edits: SourceEdits, migration: str, default: str, file: str | None, content: str) -> str:
    """Fill the file that the spec names, or else a new one under the key that `default` has."""
    root = edits.workspace.root
    if file is None:
        file = f"prompts/{migration}.{default}"
        if (root / file).exists():
            raise InputError(f"{file} exists, and the spec does not name it.", "Move it away.")
        edits.set_key(migration, ["chat", Path(default).stem], file)
    edits.claim(file, migration)
    text, before = content.replace("\r\n", "\n"), edits.text(root / file)
    edits.put(root / file, text.replace("\n", "\r\n") if "\r\n" in before else text)
    return file


@contextmanager
def lent_files(workspace: Workspace, migration: str, bundle: Bundle) -> Iterator[Workspace]:
    """A task reads its prompt and tools from files, which a release does not have."""
    own = workspace.spec.migrations[migration]
    assert own.chat
    tools = msgspec.json.encode(bundle.tools) if bundle.tools else b""
    parts = {"system": bundle.prompt.encode(), "tools": tools}
    with TemporaryDirectory() as folder:
        files = {key: str(Path(folder, key)) for key, content in parts.items() if content}
        for key, file in files.items():
            Path(file).write_bytes(parts[key])
        own = own.model_copy(update={"chat": own.chat.model_copy(update=files)})
        spec = workspace.spec.model_copy(update={"migrations": {migration: own}})
        yield replace(workspace, spec=spec)
