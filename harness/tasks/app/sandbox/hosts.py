"""The hosts that an app may reach, and those that it was refused."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from noworse.harness.spec.app_section import split_host

LOOPBACK = "127.0.0.1"

_THIS_MACHINE = ("localhost", "::1", "0.0.0.0", "::")
_WEB_PORTS = (80, 443)


class Host(NamedTuple):
    name: str
    port: int
    """0 where only its name was looked up."""

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    @property
    def plain(self) -> "Host":
        """One form for all the ways to write it."""
        name = self.name.lower().rstrip(".")
        with suppress(ValueError):
            name = str(ipaddress.ip_address(name))
        return Host(LOOPBACK if name in _THIS_MACHINE else name, self.port)

    @property
    def is_address(self) -> bool:
        try:
            return bool(ipaddress.ip_address(self.name))
        except ValueError:
            return False


def read_host(entry: str) -> Host:
    return Host(*split_host(entry))


def read_hosts(entries: Iterable[str]) -> list[Host]:
    """An entry with no port stands for the web's two."""
    hosts = [read_host(entry) for entry in entries]
    return [Host(name, each) for name, port in hosts for each in ([port] if port else _WEB_PORTS)]


class Refusals:
    def __init__(self) -> None:
        self._refused: dict[Host, None] = {}
        self._own: set[Host] = set()

    def refused(self, host: Host) -> None:
        self._refused[host.plain] = None

    def served(self, host: Host) -> None:
        """An app that starts a server of its own may well try it too early."""
        self._own.add(host.plain)

    def names(self) -> set[str]:
        return {host.name for host in (*self._refused, *self._own)}

    def hosts(self) -> list[Host]:
        return [host for host in self._refused if host not in self._own]
