"""How a chat request reaches its model: as it is, or through litellm's translation.

litellm only translates. The request is then sent, timed, retried and read like any other, so none
of litellm's retries or estimates can reach a verdict. It runs in a process of its own: here, its
seconds of import and milliseconds a request would delay the timing of other calls' replies.
"""

import asyncio
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from noworse.core.bundles import Api
from noworse.core.errors import InputError, Where
from noworse.core.messages import OUTPUT_ITEMS
from noworse.core.providers import BY_NAME
from noworse.core.secret_settings import secret_parts
from noworse.files.litellm_script import LitellmScript
from noworse.harness.providers.abilities import abilities, vendor_behind
from noworse.harness.providers.addresses import Address, address_of, chat_base_url
from noworse.harness.providers.faults import Fault, Kind
from noworse.harness.providers.formats.reply import Json
from noworse.harness.providers.responses_request import responses_body
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace

_CONVERSATION = ("model", "messages", "tools", "stream")
_MAY_EQUAL_DEFAULT = ("max_tokens", "max_completion_tokens", "tool_choice", "parallel_tool_calls")
_PATHS = {"chat": "chat/completions", "responses": "responses"}
_KEY_HEADERS = {"anthropic": "x-api-key", "google": "x-goog-api-key"}
_one_at_a_time = ThreadPoolExecutor(1)

_CLOUD_SETTINGS = {
    "bedrock": {
        "AWS_ACCESS_KEY_ID": "aws_access_key_id",
        "AWS_SECRET_ACCESS_KEY": "aws_secret_access_key",
        "AWS_SESSION_TOKEN": "aws_session_token",
        "AWS_BEARER_TOKEN_BEDROCK": "api_key",
        "AWS_PROFILE": "aws_profile_name",
        "AWS_REGION": "aws_region_name",
    },
    "vertex_ai": {
        "GOOGLE_APPLICATION_CREDENTIALS": "vertex_credentials",
        "VERTEXAI_PROJECT": "vertex_project",
        "VERTEXAI_LOCATION": "vertex_location",
    },
}
"""litellm's argument for each variable. It would not see one that only `.env` sets."""


class HttpRequest(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes


class Translation:
    """For one bundle."""

    def __init__(self, model: str, connection: Mapping[str, str]) -> None:
        self._settings = {**connection, "model": model}
        self._vetted = False

    async def request(self, body: Json) -> HttpRequest:
        """Raises `Fault` for a request that the provider's format cannot hold."""
        if not self._vetted:
            await self._vet({**body, "messages": [{"role": "user", "content": "Hello"}]})
            self._vetted = True
        return await self._translated(body, Kind.REJECTED)

    async def _vet(self, probe: Json) -> None:
        """A parameter that leaves no trace in the request was dropped without a word."""
        whole = await self._translated(probe, Kind.FATAL)
        for name in sorted(probe.keys() - {*_CONVERSATION, *_MAY_EQUAL_DEFAULT}):
            without = {key: value for key, value in probe.items() if key != name}
            if (await self._translated(without, Kind.FATAL)).body == whole.body:
                problem = f"Its provider's format has no place for the parameter `{name}`"
                raise Fault(Kind.FATAL, problem, remedy=f"Give it `params: {{{name}: null}}`.")

    async def _translated(self, body: Json, kind: Kind) -> HttpRequest:
        line = msgspec.json.encode(body | self._settings)
        found = await asyncio.wrap_future(_one_at_a_time.submit(_ask, line))
        if "error" in found:
            remedy = "Check its credentials, or remove a parameter with `params: {NAME: null}`."
            raise Fault(kind, found["error"], remedy=remedy)
        return HttpRequest(found["url"], found["headers"], found["body"].encode())


def _ask(line: bytes) -> Json:
    process = _translator()
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(process.ask(line), type=Json)
    _translator.cache_clear()
    process.stop()
    remedy = "Run `python -c 'import litellm'` to check its installation."
    raise Fault(Kind.FATAL, "litellm, which translates its requests, has stopped", remedy=remedy)


@cache
def _translator() -> LitellmScript:
    return LitellmScript(Path(__file__).with_name("litellm_process.py"), os.environ)


def route_for(
    workspace: Workspace, migration: str, choice: CandidateSpec, incumbent: CandidateSpec
) -> "Route":
    """A `models:` key that gives neither provider nor address is reached as the incumbent is."""
    where = workspace.where_chosen(migration, choice)
    address = address_of(workspace, choice.model, where)
    if not address.provider:
        own = address_of(workspace, incumbent.model, where)
        key_variable = address.key_variable or own.key_variable
        address = own._replace(model=address.model, key_variable=key_variable)
    if not address.provider:
        remedy = "Write it as provider/model, or give it a `base_url` under `models:`."
        raise InputError(f"`{incumbent.model}` has no provider.", remedy, where)
    return Route(address, workspace.env, where)


class Route:
    """One model's address and key. It takes a request body in OpenAI's form."""

    def __init__(self, address: Address, env: Mapping[str, str], where: Where) -> None:
        vendor = BY_NAME[address.provider]
        self.provider = vendor.name
        # litellm reaches the others through clients of its own, where no request can be caught.
        if self.provider == "vertex_ai" and not address.model.startswith(("gemini", "claude")):
            remedy = "Give it Vertex's OpenAI-compatible `base_url` under `models:`."
            raise InputError(f"`{address.model}` is neither Gemini nor Claude.", remedy, where)
        direct = vendor.wire == "openai"
        self.model = address.model
        self.base_url = (address.base_url or "").rstrip("/") or None
        key_variable = address.key_variable or vendor.key_variable(env)
        self._key = env.get(key_variable or "", "")
        needs_url = direct and not (vendor.url or self.base_url)
        needed = [key_variable, vendor.url_variables[-1] if needs_url else None]
        self.missing_keys = tuple(name for name in needed if name and not env.get(name))
        names = _CLOUD_SETTINGS.get(self.provider, {})
        cloud = {argument: env[name] for name, argument in names.items() if env.get(name)}
        given = {"api_key": self._key, "url": self.base_url or ""}
        self.secrets = tuple(
            part for each in (*cloud.items(), *given.items()) for part in secret_parts(*each)
        )
        self._translation = None if direct else self._translating(cloud)
        self._urls = {api: self._url(self.base_url or vendor.url or "", api) for api in _PATHS}
        self.vendor = vendor_behind(self.provider, self.model, self.base_url)
        """Whose rules its requests must keep."""
        self._headers = {"content-type": "application/json"}
        if self._key:
            self._headers["authorization"] = f"Bearer {self._key}"

    async def request(
        self, body: Json, local_url: str | None = None, api: Api = "chat"
    ) -> HttpRequest:
        """It asks for a stream, unless `body` says otherwise. Raises `Fault`."""
        body = {**body.get("extra_body", {}), **body}
        body.pop("extra_body", None)
        if api == "responses":
            body = responses_body(body, abilities(self.vendor, self.model).reasons)
        elif any(OUTPUT_ITEMS in message for message in body["messages"]):
            body["messages"] = list(map(_without_items, body["messages"]))
        # Bedrock's streams are binary, not server-sent events.
        streamed = body.pop("stream", True) and self.provider != "bedrock"
        if self._translation:
            return await self._translation.request(body | {"stream": streamed})
        if streamed:
            body["stream"] = True
            # Mistral sends the usage unasked, and rejects the option.
            if self.provider != "mistral" and api == "chat":
                body.setdefault("stream_options", {"include_usage": True})
        url = self._url(local_url, api) if local_url else self._urls[api]
        return HttpRequest(url, self._headers, msgspec.json.encode(body))

    def address(self, endpoint: str, local_url: str | None = None) -> tuple[str, dict[str, str]]:
        """The URL and headers for a request that is in the provider's own format already."""
        vendor = BY_NAME[self.provider]
        base_url, headers = local_url or self.base_url or vendor.url or "", self._headers
        if vendor.wire == "anthropic":
            base_url = f"{base_url.removesuffix('/v1')}/v1"
        if key_header := _KEY_HEADERS.get(vendor.wire):
            headers = {"content-type": "application/json", key_header: self._key}
        return self._url(base_url, endpoint), headers

    def _url(self, base_url: str, endpoint: str) -> str:
        path, mark, query = chat_base_url(self.provider, base_url).partition("?")
        return f"{path}/{_PATHS.get(endpoint, endpoint)}{mark}{query}"

    def _translating(self, cloud: dict[str, str]) -> Translation:
        base_url = self.base_url
        if base_url and self.provider == "anthropic":
            base_url = base_url.removesuffix("/v1")
        given = {"api_key": self._key, "api_base": base_url}
        connection = cloud | {name: value for name, value in given.items() if value}
        return Translation(f"{self.provider}/{self.model}", connection)


def _without_items(message: Json) -> Json:
    """A rollout may move a conversation from one endpoint of a model to the other."""
    return {key: value for key, value in message.items() if key != OUTPUT_ITEMS}
