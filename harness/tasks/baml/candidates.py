"""The BAML client that a candidate in the spec stands for."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import structs

from noworse.baml.clients import Client
from noworse.baml.project import Project
from noworse.baml.values import EnvRef
from noworse.core.errors import InputError, Where
from noworse.core.providers import BY_NAME, GENERIC, Provider
from noworse.core.secret_settings import has_secret
from noworse.harness.providers.addresses import Address, address_of, chat_base_url
from noworse.harness.providers.model_rules import Adapted, Change
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.baml.adapting import as_written, fitted
from noworse.harness.tasks.baml.options import (
    BY_URL,
    flat_params,
    paths,
    sampling,
    vendor_of,
    with_key_at_hand,
    with_params,
)
from noworse.harness.tasks.baml.secret_options import without_secrets


def client_for(
    workspace: Workspace,
    project: Project,
    choice: CandidateSpec,
    base: Client,
    where: Where,
    is_incumbent: bool,
) -> tuple[Client, Adapted]:
    """A declared client as it stands, or a new one that inherits from `base`."""
    env = workspace.env
    if choice.model in project.clients:
        if not (choice.params or choice.api):
            return as_written(project.clients[choice.model], None, env, where)
        client, adapted = as_written(project.leaves(choice.model)[0], choice, env, where)
    else:
        address = address_of(workspace, choice.model, where, project.clients)
        heir = with_key_at_hand(_inheriting(workspace, address, base), env)
        client, adapted = (as_written if is_incumbent else fitted)(heir, choice, env, where)
        adapted = adapted._replace(changes=(*_left_behind(base, heir, choice), *adapted.changes))
    return structs.replace(client, name=_identifier(choice, project)), adapted


def _left_behind(base: Client, heir: Client, choice: CandidateSpec) -> list[Change]:
    """Only sampling parameters move to another provider's format."""
    if paths(heir.provider) is paths(base.provider):
        why = "it holds a secret, which no other server is sent"
        inherited = (name for name in base.params if name not in choice.params)
        return [
            Change(name, None, {}, why)
            for name in inherited
            if heir.params.get(name) != base.params[name]
        ]
    moved = sampling(heir).keys() | choice.params.keys()
    moved |= {paths(base.provider).get(name, name) for name in moved}
    if "max_tokens" in moved:
        moved.add("max_completion_tokens")
    why = f"it is not carried over to BAML's `{heir.provider}` client"
    return [Change(k, v, {}, why) for k, v in flat_params(base).items() if k not in moved]


def _connection(workspace: Workspace, address: Address, base: Client) -> tuple[str, dict[str, Any]]:
    """BAML's provider for an address, and the options that say where to connect and as whom."""
    if not address.provider:
        return base.provider, base.connection
    vendor, env = BY_NAME[address.provider], workspace.env
    provider = vendor.baml
    if vendor.name == "openai" and "openai-responses" in (address.provider, base.provider):
        provider = "openai-responses"
    # A team that reaches a vendor through its own gateway expects that of the vendor's next model.
    if (
        base.provider == GENERIC
        and vendor_of(base, env) == vendor.name != GENERIC
        and provider in BY_URL
    ):
        return GENERIC, _own(vendor, address, env) | base.connection
    inherited = base.connection if provider == base.provider != GENERIC else {}
    if inherited.keys() & {"base_url", "endpoint_url", "resource_name", "location"}:
        return provider, inherited
    return (GENERIC if provider in BY_URL else provider), inherited | _own(vendor, address, env)


def _own(vendor: Provider, address: Address, env: Mapping[str, str]) -> dict[str, Any]:
    """The connection that a chat workflow would make."""
    url = _base_url(vendor, address)
    if vendor.name == "vertex_ai":
        project = {"project_id": EnvRef("VERTEXAI_PROJECT")} if env.get("VERTEXAI_PROJECT") else {}
        return {"location": EnvRef("VERTEXAI_LOCATION"), **project}
    if vendor.baml not in BY_URL:
        return {"endpoint_url" if vendor.name == "bedrock" else "base_url": url} if url else {}
    if not (url or vendor.url):
        problem = f"`{address.provider}/{address.model}` has no address."
        raise InputError(problem, f"Set {vendor.url_variables[-1]}, or `base_url` under `models:`.")
    key = {"api_key": EnvRef(name)} if (name := vendor.key_variable(env)) else {}
    return {"base_url": url or vendor.url, **key}


def _base_url(vendor: Provider, address: Address) -> EnvRef | str | None:
    """By its variable, unless BAML needs the address in another form."""
    if not (address.url_variable and address.base_url):
        return address.base_url
    given, usable = address.base_url.rstrip("/"), chat_base_url(vendor.name, address.base_url)
    if "?" in given or (usable != given and has_secret(given)):
        problem = f"A BAML client cannot take the query or password in {address.url_variable}."
        raise InputError(problem, "Declare a client with `query_params` or `api_key`, and name it.")
    return EnvRef(address.url_variable) if usable == given else usable


def _inheriting(workspace: Workspace, address: Address, base: Client) -> Client:
    provider, connection = _connection(workspace, address, base)
    options: dict[str, Any] = {"model": address.model, **connection}
    if provider == "azure-openai" and "base_url" not in options:
        options["deployment_id"] = address.model
    if address.key_variable:
        options["api_key"] = EnvRef(address.key_variable)
    if paths(provider) is paths(base.provider):
        env = workspace.env
        beside = _server(Client("", provider, options), env) == _server(base, env)
        params = base.params if beside else without_secrets(base.params, env) or {}
        return Client("", provider, options | params, base.retry_policy)
    inherited = {name: value for name, value in sampling(base).items() if name in paths(provider)}
    return with_params(Client("", provider, options, base.retry_policy), inherited)


def _server(client: Client, env: Mapping[str, str]) -> str:
    vendor = BY_NAME[vendor_of(client, env)]
    return urlsplit(client.base_url(env) or vendor.url or "").netloc or vendor.name


def _identifier(choice: CandidateSpec, project: Project) -> str:
    words = re.findall(r"[A-Za-z0-9]+", choice.label.rpartition("/")[2])
    name = "".join(word[0].upper() + word[1:] for word in words)
    name = name if name[:1].isalpha() else f"Model{name}"
    taken = {declaration.name for declaration in project.declarations}
    while name in taken:
        name += "Next"
    return name
