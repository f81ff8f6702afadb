"""A BAML client's options: where each provider keeps a parameter, and whose client it is."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from msgspec import structs

from noworse.baml.clients import DEFAULT_KEYS, Client
from noworse.baml.values import EnvRef
from noworse.core.providers import BY_NAME, GENERIC, provider_at
from noworse.harness.providers.responses_request import SPELLINGS, responses_params

BY_URL = (GENERIC, "azure-openai")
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


def with_params(client: Client, params: dict[str, Any]) -> Client:
    """None removes a parameter. A sampling parameter may go by its usual name at any provider."""
    options = deepcopy(client.options)
    if client.provider == "openai-responses":
        params = _for_responses(params, options)
    for name, value in params.items():
        *outer, key = paths(client.provider).get(name, name).split(".")
        section = options.setdefault(outer[0], {}) if outer else options
        if value is None:
            section.pop(key, None)
        else:
            section[key] = [value] if name == "stop" and isinstance(value, str) else value
    return structs.replace(client, options={k: v for k, v in options.items() if v != {}})


def _for_responses(params: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """With the names of chat completions spelled as the Responses API has them."""
    removed = {SPELLINGS.get(name, name): None for name, value in params.items() if value is None}
    given = responses_params({name: value for name, value in params.items() if value is not None})
    for section in given.keys() & options.keys() & {"reasoning", "text"} - params.keys():
        given[section] = options[section] | given[section]
    return removed | given


def paths(provider: str) -> dict[str, str]:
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
        if each.baml in BY_URL
        # Azure's address is written out, where its variable names only the resource.
        if url == EnvRef(each.url_variables[-1])
        or (not each.url and isinstance(key, EnvRef) and key.name in each.keys)
    )
    return provider_at(client.base_url(env) or "") or next(by_variable, GENERIC)


def sampling(client: Client) -> dict[str, Any]:
    found = {"max_tokens": client.options.get("max_completion_tokens")}
    for name, path in paths(client.provider).items():
        *outer, key = path.split(".")
        section = client.options.get(outer[0], {}) if outer else client.options
        found[name] = section.get(key, found.get(name))
    return {name: value for name, value in found.items() if value is not None}


def flat_params(client: Client) -> dict[str, Any]:
    """Its parameters, with those that its provider keeps in a section under their usual names."""
    places = paths(client.provider)
    nested = {name: value for name, value in sampling(client).items() if "." in places[name]}
    sections = {places[name].partition(".")[0] for name in nested}
    return {name: value for name, value in client.params.items() if name not in sections} | nested
