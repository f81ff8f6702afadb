"""A BAML client's parameters and endpoint, fitted to its model."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from noworse.baml.clients import Client, resolve
from noworse.baml.values import EnvRef
from noworse.core.bundles import Api
from noworse.core.errors import InputError, Where
from noworse.core.providers import BY_NAME
from noworse.harness.providers.abilities import vendor_behind
from noworse.harness.providers.model_rules import Adapted, Change, adapt
from noworse.harness.providers.responses_request import responses_params
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.tasks.baml.options import flat_params, vendor_of, with_params

RESPONSES = "openai-responses"
_AZURE_CAP = {"max_tokens": 4096}
"""BAML's Azure client adds this, unless it is given a limit."""


def as_written(
    client: Client, choice: CandidateSpec | None, env: Mapping[str, str], where: Where | None
) -> tuple[Client, Adapted]:
    """The client with nothing but what the user asked for, and what its model will reject."""
    if choice:
        client = with_params(_on(choice.api or _api(client), client, env, where), choice.params)
    return client, _adapt(client, env, {}, resolve(flat_params(client), env), _api(client), True)


def fitted(
    client: Client, choice: CandidateSpec, env: Mapping[str, str], where: Where
) -> tuple[Client, Adapted]:
    """`client` holds what a candidate has inherited."""
    inherited, api = flat_params(client), choice.api or _api(client)
    adapted = _adapt(client, env, resolve(inherited, env), choice.params, api, bool(choice.api))
    for change in adapted.changes:
        client = with_params(client, _edit(change, inherited))
    client = with_params(_on(adapted.api, client, env, where), choice.params)
    if client.provider == "azure-openai" and not any("_tokens" in name for name in client.params):
        for change in _adapt(client, env, _AZURE_CAP, {}, "chat", True).changes:
            client = with_params(client, change.instead)
    return client, adapted


def _api(client: Client) -> Api:
    return "responses" if client.provider == RESPONSES else "chat"


def _adapt(
    client: Client,
    env: Mapping[str, str],
    inherited: Mapping[str, Any],
    own: Mapping[str, Any],
    api: Api,
    keep_api: bool,
) -> Adapted:
    model = client.model(env) or ""
    vendor = vendor_behind(vendor_of(client, env), model, client.base_url(env))
    tools = bool({**inherited, **own}.get("tools"))
    return adapt(vendor, model, inherited, tools=tools, own=own, api=api, keep_api=keep_api)


def _edit(change: Change, written: Mapping[str, Any]) -> dict[str, Any]:
    """A value that only gets another name stays as it is written, which may be `env.NAME`."""
    same = written.get(change.name, change.value) if list(change.instead) != [change.name] else None
    instead = {k: same if same and v == change.value else v for k, v in change.instead.items()}
    return {change.name: None} | instead


def _on(api: Api, client: Client, env: Mapping[str, str], where: Where | None) -> Client:
    if api == _api(client):
        return client
    if api == "chat":
        return structs.replace(client, provider="openai")
    vendor = BY_NAME.get(client.provider)
    if not vendor or vendor.wire != "openai":
        raise InputError(f"`{client.model(env)}` has no Responses API.", "Remove `api`.", where)
    options = {key: value for key, value in client.options.items() if key not in client.params}
    options = _connected(client, options, env) | {"store": False} | responses_params(client.params)
    return structs.replace(client, provider=RESPONSES, options=options)


def _connected(client: Client, options: dict[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """BAML has one client for the Responses API, and it assumes OpenAI's address and key."""
    if client.provider == "openai":
        return options
    vendor, url = BY_NAME[client.provider], options.get("base_url")
    if client.provider == "azure-openai":
        resource = f"https://{resolve(options.get('resource_name'), env)}.openai.azure.com"
        url = f"{(client.base_url(env) or resource).partition('/openai')[0].rstrip('/')}/openai/v1"
        only_azure = ("resource_name", "deployment_id", "api_version")
        model = options.get("deployment_id") or options.get("model")
        options = {k: v for k, v in options.items() if k not in only_azure} | {"model": model}
    # With no key of its own, it would be sent OpenAI's.
    key = EnvRef(vendor.keys[-1]) if vendor.keys else "none"
    return {"api_key": key} | options | {"base_url": url or vendor.url}
