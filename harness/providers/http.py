"""One HTTP request to a model, timed from when its connection is ready."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.connector import Connection
from msgspec import structs
from yarl import URL

from noworse.harness.providers.client import start_clock
from noworse.harness.providers.faults import Fault, Kind, classify, without_error
from noworse.harness.providers.formats.detect import decode, read_document
from noworse.harness.providers.formats.reply import NotAReply, Reply

MAX_REPLY_BYTES = 64 << 20

Reader = Callable[[aiohttp.ClientResponse], Awaitable[Reply]]


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        # Name look-up and handshakes are a cold start of ours, not the model's time.
        start_clock()
        return connection


async def chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    while chunk := await response.content.readany():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise Fault(Kind.REJECTED, f"The reply is over {MAX_REPLY_BYTES >> 20} MB.")
        yield chunk


async def _body(response: aiohttp.ClientResponse) -> bytes:
    return b"".join([chunk async for chunk in chunks(response)])


def unstreamed_reply(body: bytes) -> Reply:
    return structs.replace(read_document(without_error(decode(body))), body=body)


async def read_whole(response: aiohttp.ClientResponse) -> Reply:
    body = await _body(response)
    try:
        return unstreamed_reply(body)
    except (NotAReply, ValueError, RecursionError):
        message = f"HTTP {response.status}, but no reply: {body[:2000].decode(errors='replace')}"
        raise Fault(Kind.SERVER, message, response.status) from None


async def _error(response: aiohttp.ClientResponse) -> Fault:
    body = await _body(response)
    fault = classify(response.status, response.headers, body[:20_000].decode(errors="replace"))
    fault.headers, fault.body = response.headers, body
    return fault


class Http:
    """A pool of connections. Make it inside the event loop that uses it."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        self._turnstile = asyncio.Lock()

    async def close(self) -> None:
        await self._session.close()

    async def pace(self) -> None:
        """Call before work that takes CPU. One task passes per turn of the event loop, so replies
        that arrive meanwhile are timed at once, and not after a queue of our own work."""
        async with self._turnstile:
            await asyncio.sleep(0)

    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes, read: Reader = read_whole
    ) -> Reply:
        target, proxy = _route(url)
        try:
            # A redirect could carry the key and the case to another host.
            async with self._session.post(
                target, data=body, headers=headers, proxy=proxy, allow_redirects=False
            ) as response:
                if response.status >= 300:
                    raise await _error(response)
                reply = await read(response)
                return structs.replace(reply, headers=response.headers, request=body)
        except Fault as fault:
            fault.request = body
            raise
        except aiohttp.ClientConnectorError as error:
            raise Fault(Kind.UNREACHABLE, f"{error.host}:{error.port}: {error.os_error}") from None
        except ValueError as error:
            remedy = "Check the base URL, and that the key holds no line break."
            raise Fault(Kind.FATAL, f"The request is not valid: {error}", remedy=remedy) from None
        except aiohttp.ClientError as error:
            raise Fault(Kind.SERVER, f"The connection broke: {error}") from None


@lru_cache(maxsize=256)
def _route(url: str) -> tuple[URL, str | None]:
    """Once per URL: aiohttp's own look at the proxy settings costs a thread hop per request."""
    target = URL(url)
    host = target.host or ""
    direct = host in ("127.0.0.1", "localhost", "::1") or proxy_bypass(host)
    return target, None if direct else getproxies().get(target.scheme)
