"""A request that goes on in the format it came in, and the reply that goes back as it came."""

import re
from typing import Any

import aiohttp
import msgspec

from noworse.core.trials import Outcome, Usage
from noworse.harness.providers.faults import Fault, Kind, without_error
from noworse.harness.providers.formats.detect import decode
from noworse.harness.providers.formats.reply import Json, Reply, counted
from noworse.harness.providers.http import chunks
from noworse.harness.providers.routes import HttpRequest, Route
from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.exchange import require_object

BYTES_PER_TOKEN = 4

OF_THE_FORMAT = ("anthropic-version", "anthropic-beta", "openai-beta")
OF_ONE_HOP = frozenset(
    {"host", "connection", "keep-alive", "transfer-encoding", "content-length", "content-encoding"}
    | {"accept-encoding", "expect", "proxy-authorization", "upgrade"}
)

_OF_THE_ACCOUNT = (
    *("openai-organization", "openai-project", "http-referer", "x-title"),
    *("idempotency-key", "x-client-request-id"),
)
"""Only these: at some gateways, a header can send the request, with our key, to another host."""
_VERSION = {"anthropic-version": "2023-06-01"}
_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_NO_CHOICES = re.compile(rb'"choices": ?\[\]')


def passed_request(
    asked: AppRequest, body: Json, route: Route, local_url: str | None
) -> HttpRequest:
    """`body` is the request's own, or a changed copy."""
    path = asked.endpoint
    if asked.dialect == "google":
        path = f"models/{route.model}:{path}{'?alt=sse' * asked.stream}"
    elif "model" in body and body["model"] != route.model:
        body = body | {"model": route.model}
    # Mistral sends the usage unasked, and rejects the option.
    if _lacks_usage(asked) and route.provider != "mistral":
        body = body | {"stream_options": _options(asked) | {"include_usage": True}}
    url, headers = route.address(path, local_url)
    names = OF_THE_FORMAT + _OF_THE_ACCOUNT * (asked.origin == route.provider)
    own = {name: asked.headers[name] for name in names if name in asked.headers}
    own = _VERSION | own if asked.dialect == "anthropic" else own
    content = asked.content if body is asked.body else msgspec.json.encode(body)
    return HttpRequest(url, headers | own, content)


def passed_reply(asked: AppRequest, body: bytes) -> bytes:
    """An app that asked for no usage may take every chunk to have a choice."""
    if not _lacks_usage(asked):
        return body
    return b"".join(e for e in events_in(body) if not (b"_tokens" in e and _NO_CHOICES.search(e)))


def events_in(stream: bytes) -> list[bytes]:
    return _EVENT_END.split(stream)


def _lacks_usage(asked: AppRequest) -> bool:
    return asked.stream and asked.wire == "chat" and not _options(asked).get("include_usage")


def _options(asked: AppRequest) -> Json:
    return require_object(asked.body.get("stream_options") or {}, "stream_options")


async def read_other(asked: AppRequest, response: aiohttp.ClientResponse) -> Reply:
    body = b"".join([chunk async for chunk in chunks(response)])
    return other_reply(asked, body, response.status)


def other_reply(asked: AppRequest, body: bytes, status: int) -> Reply:
    """A reply that holds no text: embeddings, a token count or a moderation."""
    try:
        usage = _embedded(asked, without_error(decode(body)))
    except (ValueError, RecursionError, AttributeError):
        raise Fault(Kind.SERVER, f"HTTP {status}, but no reply", status) from None
    return Reply("", Outcome.ANSWERED, Usage() if asked.wire == "free" else usage, body=body)


def _embedded(asked: AppRequest, document: Any) -> Usage | None:
    if asked.dialect == "google":
        # It often gives no count. The request's size is the same measure on both sides.
        told = (document.get("usageMetadata") or {}).get("promptTokenCount")
        return counted(told or len(asked.content) // BYTES_PER_TOKEN, 0)
    usage = document.get("usage") or {}
    return counted(usage.get("prompt_tokens") or usage.get("total_tokens"), 0)
