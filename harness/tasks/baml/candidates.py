"""The BAML client that a candidate in the spec stands for."""

import re
from copy import deepcopy
from typing import Any

from msgspec import structs

from noworse.baml.clients import Client
from noworse.baml.project import Project
from noworse.baml.values import EnvRef
from noworse.core.errors import InputError, Where, suggest
from noworse.harness.providers.addresses import COMPATIBLE, Address, address_of
from noworse.harness.spec.catalog import TABLE_PROVIDERS
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace

_PROVIDERS = {
    **{name: name for name in ("openai", "anthropic", "openrouter", "ollama", COMPATIBLE)},
    **{table: baml for baml, table in TABLE_PROVIDERS.items() if table != "openai"},
    **{baml: baml for baml in TABLE_PROVIDERS},
    "google": "google-ai",
}
"""BAML's name for a provider, by each name that users know it under."""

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
        client = _inheriting(
            address_of(workspace, choice.model, where, project.clients), base, where
        )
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


def _inheriting(address: Address, base: Client, where: Where) -> Client:
    provider = _PROVIDERS.get(address.provider or base.provider)
    if provider is None:
        remedy = f"{suggest(address.provider, _PROVIDERS)} Or give it a `base_url` under `models:`."
        raise InputError(f"BAML has no provider `{address.provider}`.", remedy, where)
    if (provider, base.provider) == ("openai", "openai-responses"):
        provider = base.provider
    # A team that reaches a vendor through its own gateway expects that of the vendor's next model.
    same_route = provider == base.provider and address.provider != COMPATIBLE
    options = {"model": address.model, **(base.connection if same_route else {})}
    if provider == "azure-openai" and "base_url" not in options:
        options["deployment_id"] = address.model
    if address.base_url and "base_url" not in options:
        variable = address.url_variable
        options["base_url"] = EnvRef(variable) if variable else address.base_url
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
