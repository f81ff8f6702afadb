"""The name server of a namespace. It gives each name a loopback address of its own, so that a
connection shows which name was meant. No query leaves the machine."""

import re
import struct
from ipaddress import IPv4Address

_FIRST = IPv4Address("127.77.0.1")
_MOST_NAMES = 60_000
_HEADER_BYTES = 12
_TYPE_A = b"\0\1"
_NO_HOST = (".in-addr.arpa", ".ip6.arpa")
_NOT_IN_A_NAME = re.compile(r"[^a-z0-9._-]")


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self.asked: dict[str, None] = {}
        """The names that the app has looked up."""

    def address(self, name: str) -> str:
        if name not in self._addresses:
            address = str(_FIRST + min(len(self._addresses), _MOST_NAMES))
            self._addresses[name], self._names[address] = address, name
        return self._addresses[name]

    def name(self, address: str) -> str:
        return self._names.get(address, address)

    def answer(self, query: bytes) -> bytes | None:
        """None for what is no query. Any but one for an IPv4 address gets an empty answer."""
        labels, at = [], _HEADER_BYTES
        while at < len(query) and query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode("latin-1"))
            at += 1 + query[at]
        if len(query) < at + 5:
            return None
        name, record = _NOT_IN_A_NAME.sub("?", ".".join(labels).lower()), b""
        if name and not name.endswith(_NO_HOST):
            self.asked[name] = None
        if name and query[at + 1 : at + 3] == _TYPE_A:
            address = IPv4Address(self.address(name))
            record = struct.pack("!HHHIH4s", 0xC00C, 1, 1, 3600, 4, address.packed)
        header = query[:2] + struct.pack("!5H", 0x8580, 1, bool(record), 0, 0)
        return header + query[_HEADER_BYTES : at + 5] + record
