"""A server on loopback that stands where an app expects its vendors."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web

from noworse.harness.proxy.exchange import Failure
from noworse.harness.proxy.replies import json_response

_MOST_BYTES = 256 << 20


class Arrival(NamedTuple):
    """A request to `/token/origin/path`."""

    token: str
    """Names the process. It is a secret too, since other users of a machine can reach loopback."""
    origin: str
    path: str
    content: bytes
    request: web.BaseRequest

    @property
    def abandoned(self) -> bool:
        """Whether the app has stopped waiting for the reply."""
        return self.request.transport is None


Handler = Callable[[Arrival], Awaitable[web.StreamResponse]]


@asynccontextmanager
async def listening(handler: Handler) -> AsyncIterator[int]:
    """Gives the port. A request runs to its end even if the app hangs up, since it is paid for."""

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        _, token, origin, path = (*request.path.split("/", 3), "", "", "")[:4]
        content = bytearray()
        while chunk := await request.content.readany():
            content += chunk
            if len(content) > _MOST_BYTES:
                return refusal(f"The request is over {_MOST_BYTES >> 20} MB.", 413)
        return await handler(Arrival(token, origin, path, bytes(content), request))

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def refusal(message: str, status: int = 400) -> web.Response:
    """An error that every vendor's SDK can read, and that none retries."""
    document = {"type": "error", **Failure(status, message).document()}
    return json_response(document, status, {"x-should-retry": "false"})
