"""The formats that are served, and a reply or a failure on its way to a client over HTTP."""

from collections.abc import Callable, Mapping
from math import ceil
from typing import NamedTuple

import msgspec
from aiohttp import web

from noworse.harness.proxy import chat, responses_request
from noworse.harness.proxy.exchange import (
    ClientRequest,
    Completion,
    Failure,
    ReplyWriter,
    stream_end,
)
from noworse.harness.proxy.responses_reply import ResponsesWriter


class WireFormat(NamedTuple):
    read: Callable[[bytes], ClientRequest]
    writer: Callable[[ClientRequest], ReplyWriter]


FORMATS = {
    "/chat/completions": WireFormat(chat.read_request, chat.ChatWriter),
    "/responses": WireFormat(responses_request.read_request, ResponsesWriter),
}
"""By the end of the path."""


class Responder:
    """A stream's headers go out with its first text, so an earlier failure keeps its status."""

    def __init__(self, request: web.Request, wire: WireFormat, asked: ClientRequest) -> None:
        self._request, self._streamed = request, asked.stream
        self._writer = wire.writer(asked)
        self._stream: web.StreamResponse | None = None
        self._heard: list[str] = []

    async def hear(self, model: str, text: str, headers: Mapping[str, str]) -> None:
        """A piece of the text of a reply that is streamed."""
        stream, opening = await self._opened(model, headers)
        self._heard.append(text)
        await stream.write(opening + self._writer.text(text))

    async def finish(self, reply: Completion, headers: Mapping[str, str]) -> web.StreamResponse:
        if not self._streamed:
            return json_response(self._writer.whole(reply), 200, headers)
        stream, events = await self._opened(reply.model, headers)
        await stream.write_eof(events + stream_end(self._writer, reply, "".join(self._heard)))
        return stream

    async def fail(self, failure: Failure) -> web.StreamResponse:
        if self._stream is None:
            return failure_response(failure)
        await self._stream.write_eof(self._writer.fail(failure))
        return self._stream

    async def _opened(
        self, model: str, headers: Mapping[str, str]
    ) -> tuple[web.StreamResponse, bytes]:
        if self._stream is not None:
            return self._stream, b""
        self._stream = web.StreamResponse(headers=_headers("text/event-stream", headers))
        await self._stream.prepare(self._request)
        return self._stream, self._writer.start(model)


def json_response(
    document: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    body = msgspec.json.encode(document)
    return web.Response(status=status, body=body, headers=_headers("application/json", headers))


def failure_response(failure: Failure) -> web.Response:
    wait = failure.retry_after
    headers = {"retry-after": str(ceil(wait)), "retry-after-ms": str(ceil(wait * 1000))}
    return json_response(failure.document(), failure.status, headers if wait > 0 else None)


def _headers(content_type: str, others: Mapping[str, str] | None) -> dict[str, str]:
    return {"content-type": content_type, "cache-control": "no-store", **(others or {})}
