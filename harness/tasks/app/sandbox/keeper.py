"""The process that holds a namespace on Linux, and kills the app's processes at the end."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

from noworse.core.formatting import one_line

ASSETS = Path(__file__).parent.parent / "assets" / "sandbox"

_SCRIPT = (sys.executable, "-I", "-S", str(ASSETS / "linux.py"))


@cache
def why_no_namespace() -> str | None:
    if sys.platform != "linux":
        return "Only Linux has network namespaces"
    tried = subprocess.run([*_SCRIPT, "probe"], capture_output=True, text=True)
    return no_namespace(one_line(tried.stderr, 200)) if tried.returncode else None


def no_namespace(error: str) -> str:
    return f"No network namespace can be made here ({error})"


class Keeper:
    def __init__(self, pid: int, control: socket.socket, mark: str, greeting: str) -> None:
        state, _, detail = greeting.partition(" ")
        self.pid, self._control, self._mark = pid, control, mark
        self.namespaces = detail if state == "ready" else ""
        self.failure = "" if state == "ready" else detail or "its process ended"

    def command(self, argv: Sequence[str]) -> list[str]:
        ids = self._mark, str(os.getpid()), str(self.pid)
        return [*_SCRIPT, "enter", *ids, self.namespaces, *argv]

    def socket(self, kind: str, host: str, port: int = 0) -> socket.socket:
        """A socket that belongs to the namespace, wherever it is used. Raises `OSError`."""
        self._control.send(f"{kind} {host} {port}".encode())
        answer, handles, _, _ = socket.recv_fds(self._control, 1024, 1)
        if not handles:
            raise OSError(answer.decode().removeprefix("failed "))
        made = socket.socket(fileno=handles[0])
        made.set_inheritable(False)
        made.setblocking(False)
        return made


@asynccontextmanager
async def keeping(confine: bool) -> AsyncIterator[Keeper]:
    mark = str(2**61 + secrets.randbits(60))
    control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with control:
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(*_SCRIPT, "keep", mark, "confine" if confine else "open"),
                stdin=theirs.fileno(),
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            control.setblocking(False)
            greeting = await asyncio.get_running_loop().sock_recv(control, 1024)
            control.setblocking(True)
            yield Keeper(process.pid, control, mark, greeting.decode())
        finally:
            control.close()
            await process.wait()
