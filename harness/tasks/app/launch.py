"""Starts a process of the app, and makes sure that it ends."""

import asyncio
import os
import shutil
import signal
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from noworse.core.errors import InputError, Where
from noworse.harness.spec.app_section import PORT, AppSpec
from noworse.harness.tasks.app.sandbox.box import Sandbox
from noworse.harness.tasks.app.sandbox.runtimes import loads_hooks, with_hooks

ASSETS = Path(__file__).parent / "assets"
MOST_LINE_BYTES = 64 << 20

_VIRTUAL = (".venv", "venv", "env")
_BIN = "Scripts" if os.name == "nt" else "bin"
_SECONDS_TO_END = 2.0
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'
"""Its input closes when noworse ends in any way, even by SIGKILL."""


class Launch(NamedTuple):
    app: AppSpec
    folder: Path
    env: Mapping[str, str]
    proxy_port: int
    where: Where


class Started(NamedTuple):
    process: Process
    port: int | None
    """Where noworse reaches a server."""
    sandbox: Sandbox


@asynccontextmanager
async def start_process(launch: Launch) -> AsyncIterator[Started]:
    """Every process of an app is started here. Its children end with it."""
    port = _free_port() if launch.app.start else None
    python = python_of(launch.app, launch.folder, launch.where)
    env = _environment(launch.env, python) | ({"PORT": str(port)} if port else {})
    argv = [word.replace(PORT, str(port)) for word in command_of(launch.app, python)]
    allow = "all" if launch.app.unblocked else launch.app.allow
    hooked = is_hooked(launch.app, launch.folder, launch.env, launch.where)
    async with (
        Sandbox(allow, [launch.proxy_port], port, hooked, launch.where) as box,
        _running(launch, box.command(argv), box.env(env)) as process,
    ):
        yield Started(process, box.port_in, box)


def is_hooked(app: AppSpec, folder: Path, env: Mapping[str, str], where: Where) -> bool:
    python = python_of(app, folder, where)
    return bool(app.call) or loads_hooks(command_of(app, python), folder, search_path(env, python))


@asynccontextmanager
async def _running(launch: Launch, argv: list[str], env: dict[str, str]) -> AsyncIterator[Process]:
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=DEVNULL if launch.app.start else PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=launch.folder,
            env=env,
            start_new_session=True,
            limit=MOST_LINE_BYTES,
        )
    except OSError as error:
        problem = f"The app cannot be started: `{argv[0]}`: {error.strerror}."
        raise InputError(problem, "It runs in the spec's folder.", launch.where) from None
    try:
        async with _watched(process):
            try:
                yield process
            finally:
                _signal(process, signal.SIGTERM)
                await exit_code(process, _SECONDS_TO_END)
    finally:
        _signal(process, getattr(signal, "SIGKILL", signal.SIGTERM))
        await exit_code(process, _SECONDS_TO_END)
        process._transport.close()  # type: ignore[attr-defined]


@asynccontextmanager
async def _watched(process: Process) -> AsyncIterator[None]:
    if os.name == "nt":
        yield
        return
    watchdog = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _WATCHDOG, str(process.pid)),
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        await watchdog.communicate(b"\n")


async def exit_code(process: Process, seconds: float) -> int | None:
    """`wait` would also wait for its pipes, which a child of its own may keep open."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while process.returncode is None:
                await asyncio.sleep(0.005)
    return process.returncode


def _signal(process: Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if os.name == "nt":
            process.kill()
        else:
            os.killpg(process.pid, number)


def python_of(app: AppSpec, folder: Path, where: Where) -> str:
    """Links are not followed, since the link is what makes it a virtual environment's."""
    folder = folder.absolute()
    if app.python is None:
        beside = (shutil.which("python", path=folder / name / _BIN) for name in _VIRTUAL)
        return next(filter(None, beside), sys.executable)
    named = folder / Path(app.python).expanduser()
    if found := shutil.which(str(named)) or shutil.which("python", path=named / _BIN):
        return found
    if "/" not in app.python and (found := shutil.which(app.python)):
        return found
    remedy = "Name the app's interpreter, such as .venv/bin/python."
    raise InputError(f"`python` is `{app.python}`, which is no program.", remedy, where)


def command_of(app: AppSpec, python: str) -> tuple[str, ...]:
    worker = (python, str(ASSETS / "python" / "noworse_worker.py"), app.call or "")
    return app.command or app.start or worker


def search_path(env: Mapping[str, str], python: str) -> str:
    """As in an activated virtual environment, so that `python` and `uvicorn` are the app's."""
    return os.pathsep.join((str(Path(python).parent), env.get("PATH", os.defpath)))


def _environment(env: Mapping[str, str], python: str) -> dict[str, str]:
    hooked = with_hooks(env, ASSETS / "python", ASSETS / "booking.cjs")
    return hooked | {"PATH": search_path(env, python), "PYTHONUNBUFFERED": "1"}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
