"""Carries connections across the edge of a namespace, byte for byte."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import cast

Connect = Callable[[Callable[[], asyncio.Protocol]], Awaitable[object]]
"""Opens the far end of a connection, with the protocol that it is given."""


class _End(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, ends: set["_End"], other: "_End | None" = None) -> None:
        self._ends, self.other = ends, other
        self.finished = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._ends.add(self)
        if self.other:
            self.other.other = self
            self.other.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        if self.other and not self.other.transport.is_closing():
            self.other.transport.write(data)

    def eof_received(self) -> bool:
        self.finished = True
        if not self.other or self.other.finished:
            return False
        try:
            self.other.transport.write_eof()
        except OSError:
            return False
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._ends.discard(self)
        if self.other:
            self.other.transport.close()

    def pause_writing(self) -> None:
        if self.other:
            self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.other:
            self.other.transport.resume_reading()


class _NearEnd(_End):
    def __init__(self, ends: set[_End], connect: Connect) -> None:
        super().__init__(ends)
        self._connect = connect

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.pause_reading()
        self._opening = asyncio.create_task(self._open())

    def connection_lost(self, error: Exception | None) -> None:
        self._opening.cancel()
        super().connection_lost(error)

    async def _open(self) -> None:
        try:
            await self._connect(lambda: _End(self._ends, self))
        except OSError:
            self.transport.abort()


class Relays:
    def __init__(self) -> None:
        self._servers: list[asyncio.Server] = []
        self._ends: set[_End] = set()

    async def add(self, bound: socket.socket, connect: Connect) -> None:
        server = await asyncio.get_running_loop().create_server(
            lambda: _NearEnd(self._ends, connect), sock=bound, backlog=1024, start_serving=False
        )
        self._servers.append(server)
        await server.start_serving()

    def close(self) -> None:
        for server in self._servers:
            server.close()
        for end in list(self._ends):
            end.transport.abort()
