"""A network that has only loopback, seen from outside: its ways out and in, and what it refused."""

import asyncio
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from noworse.harness.tasks.app.sandbox.hosts import LOOPBACK, Host, Refusals
from noworse.harness.tasks.app.sandbox.keeper import Keeper
from noworse.harness.tasks.app.sandbox.names import Names
from noworse.harness.tasks.app.sandbox.relay import Relays

_LOOPBACK_6 = "::1"
_RST = 0x04
_LISTENING = "0A"


class Namespace:
    def __init__(self, keeper: Keeper, resources: ExitStack) -> None:
        self._keeper, self._resources = keeper, resources
        self._loop = asyncio.get_running_loop()
        self._names, self._relays, self._refusals = Names(), Relays(), Refusals()
        self._handshakes: list[socket.socket] = []
        self._allowed_names = {"localhost"}
        # A socket is closed only after the relay that may have come to serve it.
        self._outside = resources.enter_context(ExitStack())
        resources.callback(self._relays.close)

    async def open(self, allowed: Sequence[Host]) -> None:
        """Raises `OSError` where the system lacks a part of it."""
        self._read(self._keeper.socket("lookups", "0.0.0.0", 53), self._answer_lookup)
        self._watch(LOOPBACK)
        with suppress(OSError):
            self._watch(_LOOPBACK_6)
        for host in {host.plain: host for host in allowed}.values():
            await self._let_out(host)

    def let_in(self, port: int) -> int:
        """The port outside. It refuses connections until the app listens, as the app's own does."""
        outside = self._outside.enter_context(socket.socket())
        outside.bind((LOOPBACK, 0))
        self._resources.callback(asyncio.create_task(self._relay_in(outside, port)).cancel)
        return int(outside.getsockname()[1])

    def refused(self) -> list[Host]:
        for each in self._handshakes:
            self._note_handshakes(each)
        if self._refusals.hosts():
            for host in self._listeners():
                self._refusals.served(host)
        # An app may give up after the lookup: on an empty record, or on a loopback address.
        known = self._allowed_names | self._refusals.names()
        only_asked = [Host(name, 0) for name in self._names.asked if name not in known]
        return self._refusals.hosts() + only_asked

    async def _let_out(self, host: Host) -> None:
        async def connect(protocol: Callable[[], asyncio.Protocol]) -> None:
            await self._loop.create_connection(protocol, host.name, host.port)

        plain = host.plain
        self._allowed_names.add(plain.name)
        address = plain.name if plain.is_address else self._names.address(plain.name)
        await self._relays.add(self._keeper.socket("server", address, host.port), connect)
        if address == LOOPBACK:
            with suppress(OSError):
                twin = self._keeper.socket("server", _LOOPBACK_6, host.port)
                await self._relays.add(twin, connect)

    async def _relay_in(self, outside: socket.socket, port: int) -> None:
        while not (found := [each for each in self._listeners() if each.port == port]):
            await asyncio.sleep(0.02)
        address = LOOPBACK if found[0].name in ("0.0.0.0", "::") else found[0].name
        await self._relays.add(outside, partial(self._connect_inside, Host(address, port)))

    async def _connect_inside(self, host: Host, protocol: Callable[[], asyncio.Protocol]) -> None:
        inside = self._keeper.socket("client", host.name)
        try:
            await self._loop.sock_connect(inside, host)
        except BaseException:
            inside.close()
            raise
        await self._loop.create_connection(protocol, sock=inside)

    def _listeners(self) -> Iterator[Host]:
        for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
            with suppress(OSError):
                rows = Path(f"/proc/{self._keeper.pid}/net/{table}").read_text().splitlines()
                for _, local, _, state, *_ in map(str.split, rows[1:]):
                    if state == _LISTENING:
                        yield _table_host(family, local)

    def _read(self, source: socket.socket, reader: Callable[[socket.socket], None]) -> None:
        self._resources.enter_context(source)
        self._loop.add_reader(source, reader, source)
        self._resources.callback(self._loop.remove_reader, source)

    def _watch(self, address: str) -> None:
        self._handshakes.append(raw := self._keeper.socket("handshakes", address))
        self._read(raw, self._note_handshakes)

    def _note_handshakes(self, raw: socket.socket) -> None:
        with suppress(BlockingIOError):
            while True:
                packet, (address, *_) = raw.recvfrom(128)
                tcp = packet[4 * (packet[0] & 15) :] if raw.family == socket.AF_INET else packet
                host = Host(self._names.name(address), int.from_bytes(tcp[:2]))
                (self._refusals.refused if tcp[13] & _RST else self._refusals.served)(host)

    def _answer_lookup(self, server: socket.socket) -> None:
        with suppress(OSError):
            # The answer must come from the address that was asked, which `asked` holds.
            query, asked, _, sender = server.recvmsg(4096, 64)
            if answer := self._names.answer(query):
                server.sendmsg([answer], asked, 0, sender)


def _table_host(family: int, text: str) -> Host:
    """The kernel prints an address as words of 32 bits, in the machine's own byte order."""
    address, port = text.split(":")
    words = (int(address[at : at + 8], 16) for at in range(0, len(address), 8))
    packed = b"".join(struct.pack("I", word) for word in words)
    return Host(socket.inet_ntop(family, packed), int(port, 16))
