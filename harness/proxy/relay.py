"""A reply on its way to an app that waits for it, sent on as it arrives."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import aiohttp
from aiohttp import web

from noworse.harness.providers.client import set_deadline
from noworse.harness.providers.faults import Fault
from noworse.harness.providers.formats.reply import Reply
from noworse.harness.providers.http import Http, Reader, chunks
from noworse.harness.providers.routes import HttpRequest
from noworse.harness.providers.stream import (
    is_stream,
    last_event_end,
    output_of,
    read_received,
    read_stream,
)
from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.exchange import (
    ClientRequest,
    Completion,
    Failure,
    ReplyWriter,
    stream_end,
)
from noworse.harness.proxy.passing import OF_ONE_HOP, events_in, other_reply, passed_reply
from noworse.harness.proxy.replies import failure_response
from noworse.harness.proxy.translation import WRITERS

SIDE_HEADER = "x-noworse-side"

_NOT_PASSED = OF_ONE_HOP | {"set-cookie", "alt-svc", "strict-transport-security", SIDE_HEADER}
_OF_A_STREAM = {"cache-control": "no-store", "x-accel-buffering": "no"}
"""So that a proxy in front, such as nginx, does not collect it either."""
_AN_ERROR = re.compile(rb'"error"\s*:\s*[{"]|"type"\s*:\s*"error"')


class Connection:
    """To the app. A stream's headers go out with its first byte, and then no other can answer."""

    def __init__(self, request: web.Request, asked: AppRequest) -> None:
        self._request, self._asked = request, asked
        self._stream: web.StreamResponse | None = None

    @property
    def begun(self) -> bool:
        return self._stream is not None

    async def write(self, data: bytes, headers: Mapping[str, str]) -> None:
        # That the app has hung up is no fault of the model's. The server cancels the request.
        with suppress(ConnectionError):
            if self._stream is None:
                self._stream = web.StreamResponse(headers={**headers, **_OF_A_STREAM})
                await self._stream.prepare(self._request)
            await self._stream.write(data)

    async def finish(self, rest: web.Response) -> web.StreamResponse:
        if self._stream is None:
            return rest
        assert isinstance(rest.body, bytes)
        await self.write(rest.body, {})
        return self._stream

    async def fail(self, failure: Failure) -> web.StreamResponse:
        if self._stream is None:
            return failure_response(failure)
        writer = WRITERS[self._asked.wire](ClientRequest(model=self._asked.model, body={}))
        await self.write(writer.fail(failure), {})
        # Not every SDK raises on an error in a stream. All do on a body that breaks off.
        if self._request.transport:
            self._request.transport.close()
        return self._stream


class Relay:
    """One model's reply. `patience` is given for one that must be checked, in seconds.

    Of such a reply, only text goes ahead, from its first word up to any tool call. With no
    `connection`, nothing does.
    """

    def __init__(
        self,
        connection: Connection | None = None,
        side: str | None = None,
        secrets: Sequence[str] = (),
        patience: float | None = None,
    ) -> None:
        self.own: web.Response | None = None
        """What the vendor sent in the app's format, be it an error, and the app has not had yet."""
        self._connection, self._patience = connection, patience
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._side = {SIDE_HEADER: side} if side else {}
        self._headers = {"content-type": "text/event-stream", **self._side}
        self._held = bytearray()
        self._calling = False
        self._heard: list[str] = []

    async def pass_on(self, asked: AppRequest, request: HttpRequest, http: Http) -> Reply:
        """One attempt, whose reply is in the app's format already."""
        try:
            return await self._post(request, http, partial(self._read_own, asked))
        except Fault as fault:
            # A 401 or a redirect concerns our key and address, and may quote a part of either.
            if fault.body is not None and fault.status >= 400 and fault.status not in (401, 407):
                body, headers = self._hidden(fault.body), self._passed(fault.headers)
                self.own = web.Response(status=fault.status, body=body, headers=headers)
            raise

    async def translate(
        self, writer: ReplyWriter | None, model: str, request: HttpRequest, http: Http
    ) -> Reply:
        """One attempt, whose text `writer` puts into the app's stream, if it has asked for one."""
        hear = partial(self._hear, writer, model) if writer else None
        read = partial(read_stream, on_text=hear, on_chunk=self._keep_waiting)
        return await self._post(request, http, read)

    def ending(self, writer: ReplyWriter, completion: Completion) -> bytes:
        """What is left of the stream that `translate` wrote."""
        heard = "".join(self._heard)
        events = bytes(self._held) if heard else writer.start(completion.model)
        return events + stream_end(writer, completion, heard)

    async def _post(self, request: HttpRequest, http: Http, read: Reader) -> Reply:
        # With no other model to turn to, only the app can say how long it will wait.
        if self._connection and self._patience is None:
            set_deadline(None)
        return await http.post(*request, read)

    async def _read_own(self, asked: AppRequest, response: aiohttp.ClientResponse) -> Reply:
        self._headers = self._passed(response.headers)
        body, taken = bytearray(), 0
        async for chunk in chunks(response):
            body += chunk
            self._keep_waiting()
            if asked.stream and is_stream(body) and (end := last_event_end(body, len(chunk))):
                await self._take(passed_reply(asked, bytes(body[taken:end])))
                taken = max(taken, end)
        rest = self._held + self._without_keys(passed_reply(asked, bytes(body[taken:])))
        self.own = web.Response(status=response.status, body=bytes(rest), headers=self._headers)
        if not asked.is_chat:
            return other_reply(asked, bytes(body), response.status)
        return read_received(body, response.status)

    async def _hear(self, writer: ReplyWriter, model: str, text: str) -> None:
        self._held += (b"" if self._heard else writer.start(model)) + writer.text(text)
        self._heard.append(text)
        await self._release(text)

    async def _take(self, events: bytes) -> None:
        if self._patience is None:
            self._held += self._without_keys(events)
            await self._flush()
            return
        for event in events_in(events):
            text, calling = output_of(event)
            self._held += event
            self._calling |= calling
            if text and not self._calling:
                await self._release(text)

    async def _release(self, text: str) -> None:
        if self._patience is None or text.strip() or self._begun:
            await self._flush()
            self._keep_waiting()

    async def _flush(self) -> None:
        if self._connection and self._held:
            data, self._held = bytes(self._held), bytearray()
            await self._connection.write(data, self._headers)

    @property
    def _begun(self) -> bool:
        return bool(self._connection and self._connection.begun)

    def _keep_waiting(self) -> None:
        """Once no other model can take over, only a silence ends the reply."""
        if self._patience is not None and self._begun:
            set_deadline(self._patience)

    def _passed(self, headers: Mapping[str, str]) -> dict[str, str]:
        named = ((name.lower(), value) for name, value in headers.items())
        return self._side | {
            name: value
            for name, value in named
            if not (name in _NOT_PASSED or name.startswith("access-control-"))
            if not any(secret in value for secret in self._secrets)
        }

    def _without_keys(self, data: bytes) -> bytes:
        """Only in errors: a local server's key may be a plain word, which a reply may hold."""
        return self._hidden(data) if _AN_ERROR.search(data) else data

    def _hidden(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret.encode(), b"[key]")
        return data
