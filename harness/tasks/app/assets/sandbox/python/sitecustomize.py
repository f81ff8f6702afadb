"""Blocks a Python app's connections where there is no network namespace. block.cjs is its twin.

It runs in the app's own Python, which may be as old as 3.9 and has no noworse.
"""

from __future__ import annotations

import _socket
import contextlib
import errno
import importlib.machinery
import importlib.util
import json
import os
import socket
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SETTINGS = json.loads(os.environ.get("NOWORSE_SANDBOX", "{}"))
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_THIS_MACHINE = ("", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::", socket.gethostname().lower())

_allowed = {(host, port) for host, port in SETTINGS.get("allow", ())}
_lookup = _socket.getaddrinfo


def _note(*event: object) -> None:
    with open(SETTINGS["log"], "a") as log:  # noqa: PTH123 (pathlib is slow to import)
        log.write(json.dumps(event, separators=(",", ":")) + "\n")


def _plain(host: Any) -> Any:
    host = (host.decode() if isinstance(host, bytes) else host or "").lower().rstrip(".")
    return "127.0.0.1" if host in _THIS_MACHINE else host


def _is_address(host: Any) -> bool:
    return ":" in host or host.replace(".", "").isdigit()


def _is_own(host: Any, port: Any) -> bool:
    """Whether one of the app's processes listens there."""
    with open(SETTINGS["log"]) as log:  # noqa: PTH123
        return f'["listens","{host}",{port}]\n' in log


def _resolves_from_allowed(host: Any, port: Any) -> bool:
    """The app may have looked the name up in a way that is not seen here."""
    for name in [name for name, each in list(_allowed) if each == port and not _is_address(name)]:
        with contextlib.suppress(OSError):
            _remember(_lookup(name, port), port)
    return (host, port) in _allowed


def _remember(found: Any, port: Any) -> None:
    _allowed.update((_plain(each[4][0]), port) for each in found)


def _refuse(
    host: Any,
    port: Any,
    kind: type[OSError] = ConnectionRefusedError,
    number: int = errno.ECONNREFUSED,
) -> None:
    _note("refused", host, port)
    raise kind(number, f"noworse blocked the connection to {host}")


def _check_connection(own: socket.socket, address: Any) -> None:
    if own.family not in _INTERNET or own.type != socket.SOCK_STREAM:
        return
    host, port = _plain(address[0]), address[1]
    if (host, port) in _allowed or _is_own(host, port):
        return
    if not (_is_address(host) and _resolves_from_allowed(host, port)):
        _refuse(host, port)


def _check_name(host: Any, port: Any = None) -> None:
    host = _plain(host)
    if not (_is_address(host) or any(host == name for name, _ in list(_allowed))):
        port = int(port) if str(port).isdigit() else 0
        _refuse(host, port, socket.gaierror, socket.EAI_NONAME)


def _audit(event: str, arguments: Any) -> None:
    """Unlike a patch, this also sees libraries that have a socket class of their own."""
    if event == "socket.connect":
        _check_connection(*arguments)
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        _check_name(*arguments[:2])
    elif event in ("socket.sendto", "socket.sendmsg") and arguments[1]:
        _check_connection(*arguments)


def _patch(name: str) -> Callable[[Callable[..., Any]], None]:
    original = getattr(socket.socket, name, None)

    def decorate(wrapper: Callable[..., Any]) -> None:
        if original:
            setattr(socket.socket, name, lambda own, *rest: wrapper(original, own, *rest))

    return decorate


def _is_udp(own: socket.socket) -> bool:
    return own.family in _INTERNET and own.type == socket.SOCK_DGRAM


def _connect(original: Callable[..., Any], own: socket.socket, address: Any) -> Any:
    # The audit event comes only after the name has been looked up.
    _check_connection(own, address)
    return original(own, address)


def _connect_ex(original: Callable[..., Any], own: socket.socket, address: Any) -> Any:
    try:
        return _connect(original, own, address)
    except ConnectionRefusedError as error:
        return error.errno


def _listen(original: Callable[..., Any], own: socket.socket, *backlog: int) -> None:
    original(own, *backlog)
    if own.family in _INTERNET:
        _note("listens", _plain(own.getsockname()[0]), own.getsockname()[1])


def _send(original: Callable[..., Any], own: socket.socket, data: Any, *rest: Any) -> Any:
    return len(data) if _is_udp(own) else original(own, data, *rest)


def _send_parts(original: Callable[..., Any], own: socket.socket, parts: Any, *rest: Any) -> Any:
    return sum(map(len, parts)) if _is_udp(own) else original(own, parts, *rest)


def _getaddrinfo(host: Any, port: Any, *rest: Any, **named: Any) -> Any:
    """An allowed name may have other addresses each time."""
    found = _lookup(host, port, *rest, **named)
    for name, each in list(_allowed):
        if name == _plain(host):
            _remember(found, each)
    return found


def _without_uvloop() -> None:
    """Its sockets are its own, in C, and uvicorn picks it unasked."""
    with contextlib.suppress(ImportError):
        uvloop: Any = importlib.import_module("uvloop")
        uvloop.Loop = sys.modules["asyncio"].SelectorEventLoop


def _run_the_next() -> None:
    """This module hides any other of its name."""
    here = os.path.dirname(__file__)  # noqa: PTH120
    later = sys.path[sys.path.index(here) + 1 :] if here in sys.path else []
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if SETTINGS:
    sys.addaudithook(_audit)
    _socket.getaddrinfo = _getaddrinfo
    _patch("connect")(_connect)
    _patch("connect_ex")(_connect_ex)
    _patch("listen")(_listen)
    for _name in ("send", "sendall", "sendto"):
        _patch(_name)(_send)
    _patch("sendmsg")(_send_parts)
    _without_uvloop()
_run_the_next()
