"""The BAML client that a candidate in the spec stands for."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from msgspec import structs

from noworse.baml.clients import DEFAULT_KEYS, Client
from noworse.baml.project import Project
from noworse.baml.values import EnvRef
from noworse.core.errors import InputError, Where
from noworse.core.providers import BY_NAME, GENERIC, Provider, provider_at
from noworse.harness.providers.addresses import SECRET_IN_URL, Address, address_of, chat_base_url
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace

_BY_URL = (GENERIC, "azure-openai")
"""Reached in OpenAI's format. BAML's Azure client needs settings that only a declared one has."""

_SAME = {"temperature": "temperature", "top_p": "top_p"}
_OPENAI = {
    **_SAME,
    **{name: name for name in ("max_tokens", "stop", "seed")},
    **{name: name for name in ("frequency_penalty", "presence_penalty")},
}
_GOOGLE = {
    "temperature": "generationConfig.temperature",
    "top_p": "generationConfig.topP",
    "top_k": "generationConfig.topK",
    "max_tokens": "generationConfig.maxOutputTokens",
    "stop": "generationConfig.stopSequences",
    "seed": "generationConfig.seed",
}
_ANTHROPIC = {**_SAME, "max_tokens": "max_tokens", "stop": "stop_sequences"}
_SAMPLING = {
    "openai-responses": {**_SAME, "max_tokens": "max_output_tokens"},
    "anthropic": {**_ANTHROPIC, "top_k": "top_k"},
    "google-ai": _GOOGLE,
    "vertex-ai": _GOOGLE,
    "aws-bedrock": {name: f"inference_configuration.{path}" for name, path in _ANTHROPIC.items()},
}
"""Where each provider keeps each sampling parameter. The rest follow OpenAI."""


def client_for(
    workspace: Workspace, project: Project, choice: CandidateSpec, base: Client, where: Where
) -> Client:
    """A declared client as it stands, or a new one that inherits from `base`."""
    if choice.model in project.clients:
        client = project.clients[choice.model]
        if not choice.params:
            return client
        client = project.leaves(client.name)[0]
    else:
        address = address_of(workspace, choice.model, where, project.clients)
        client = with_key_at_hand(_inheriting(workspace, address, base), workspace.env)
    return structs.replace(with_params(client, choice.params), name=_identifier(choice, project))


def with_params(client: Client, params: dict[str, Any]) -> Client:
    """None removes a parameter. A sampling parameter may go by its usual name at any provider."""
    options = deepcopy(client.options)
    for name, value in params.items():
        *outer, key = _paths(client.provider).get(name, name).split(".")
        section = options.setdefault(outer[0], {}) if outer else options
        if value is None:
            section.pop(key, None)
        else:
            section[key] = [value] if name == "stop" and isinstance(value, str) else value
    return structs.replace(client, options={k: v for k, v in options.items() if v != {}})


def _paths(provider: str) -> dict[str, str]:
    return _SAMPLING.get(provider, _OPENAI)


def with_key_at_hand(client: Client, env: Mapping[str, str]) -> Client:
    """BAML reads one variable for a provider's key, and the user may have set the other."""
    default = DEFAULT_KEYS.get(client.provider)
    if "api_key" in client.options or not default or env.get(default):
        return client
    other = BY_NAME[client.provider].key_variable(env) or default
    options = client.options | {"api_key": EnvRef(other)} if env.get(other) else client.options
    return structs.replace(client, options=options)


def vendor_of(client: Client, env: Mapping[str, str]) -> str:
    """A generic client is a vendor's if it has that vendor's host, or its variable for one."""
    if client.provider != GENERIC:
        return client.provider
    url, key = client.options.get("base_url"), client.options.get("api_key")
    by_variable = (
        each.name
        for each in BY_NAME.values()
        if each.baml in _BY_URL
        # Azure's address is written out, where its variable names only the resource.
        if url == EnvRef(each.url_variables[-1])
        or (not each.url and isinstance(key, EnvRef) and key.name in each.keys)
    )
    return provider_at(client.base_url(env) or "") or next(by_variable, GENERIC)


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
        and provider in _BY_URL
    ):
        return GENERIC, _own(vendor, address, env) | base.connection
    inherited = base.connection if provider == base.provider != GENERIC else {}
    if inherited.keys() & {"base_url", "endpoint_url", "resource_name", "location"}:
        return provider, inherited
    return (GENERIC if provider in _BY_URL else provider), inherited | _own(vendor, address, env)


def _own(vendor: Provider, address: Address, env: Mapping[str, str]) -> dict[str, Any]:
    """The connection that a chat workflow would make."""
    url = _base_url(vendor, address)
    if vendor.name == "vertex_ai":
        project = {"project_id": EnvRef("VERTEXAI_PROJECT")} if env.get("VERTEXAI_PROJECT") else {}
        return {"location": EnvRef("VERTEXAI_LOCATION"), **project}
    if vendor.baml not in _BY_URL:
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
    if "?" in given or (usable != given and SECRET_IN_URL.search(given)):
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
    if _paths(provider) is _paths(base.provider):
        return Client("", provider, options | base.params, base.retry_policy)
    inherited = {name: value for name, value in _sampling(base).items() if name in _paths(provider)}
    return with_params(Client("", provider, options, base.retry_policy), inherited)


def _sampling(client: Client) -> dict[str, Any]:
    found = {"max_tokens": client.options.get("max_completion_tokens")}
    for name, path in _paths(client.provider).items():
        *outer, key = path.split(".")
        section = client.options.get(outer[0], {}) if outer else client.options
        found[name] = section.get(key, found.get(name))
    return {name: value for name, value in found.items() if value is not None}


def _identifier(choice: CandidateSpec, project: Project) -> str:
    words = re.findall(r"[A-Za-z0-9]+", choice.label.rpartition("/")[2])
    name = "".join(word[0].upper() + word[1:] for word in words)
    name = name if name[:1].isalpha() else f"Model{name}"
    taken = {declaration.name for declaration in project.declarations}
    while name in taken:
        name += "Next"
    return name
