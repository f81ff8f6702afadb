"""Local models behind OpenAI-compatible endpoints, for as long as a `with` block lasts."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from noworse.core.errors import InputError, ProviderError
from noworse.harness.providers.local.weights import locate

_SERVER = "noworse.harness.providers.local.llama_server"
_EXTRA = ("xllamacpp", "gguf", "huggingface_hub")
# OpenMP's threads wait for each other by spinning, 300,000 turns by default. On a busy machine
# that burns the very time slice that the awaited thread needs; never spinning halves the speed.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "3000"}
# A small model is held back by memory, not by arithmetic, long before a large machine is full.
_MAX_THREADS = 8
_LOG_STAMP = re.compile(r"^[\d.]+ E ")


class LocalHost:
    """Serves each source, a hub id or a path relative to `root`, from a process of its own."""

    def __init__(self, root: Path, say: Callable[[str], None], threads: int | None = None) -> None:
        self._root = root
        self._say = say
        # Chosen once: latencies compare only if every model has the same number of cores.
        self._threads = threads or _idle_cores()
        self._urls: dict[str, str] = {}
        self._servers: list[subprocess.Popen[str]] = []
        self._cleanup = ExitStack()
        self._starting = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._urls.clear()

    def identity(self, source: str) -> str:
        """What tells these weights from others in the store. Nothing is downloaded."""
        return f"local:{source}#{locate(source, self._root).fingerprint}"

    def base_url(self, source: str, port: int = 0) -> str:
        """Fetch, convert and serve the model, unless that is done. Port 0 is any free one."""
        with self._starting:
            if source not in self._urls:
                _require_extra()
                weights = locate(source, self._root).gguf(self._say)
                self._urls[source] = self._serve(source, weights, port)
            return self._urls[source]

    def wait(self) -> None:
        """Block while the servers run."""
        for server in self._servers:
            server.wait()

    def _serve(self, source: str, weights: Path, port: int) -> str:
        with tempfile.TemporaryFile() as log:
            server = self._spawn([str(weights), str(port), str(self._threads)], log.fileno())
            assert server.stdout
            if address := server.stdout.readline().strip():
                return f"{address}/v1"
            server.wait()
            log.seek(0)
            raise _not_started(source, port, log.read().decode(errors="replace"))

    def _spawn(self, arguments: list[str], log: int) -> subprocess.Popen[str]:
        server = subprocess.Popen(
            # -P: a module in the user's folder must not stand in for one that the server imports.
            [sys.executable, "-P", "-m", _SERVER, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=_SHORT_SPIN | dict(os.environ),
        )
        self._cleanup.enter_context(server)
        self._cleanup.callback(server.kill)
        self._servers.append(server)
        return server


def _idle_cores() -> int:
    """The cores that nothing else keeps busy. Threads that share one are slower than one thread."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    busy = 0 if sys.platform == "win32" else int(os.getloadavg()[0])
    return max(1, min(cores - busy, _MAX_THREADS))


def _require_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise InputError(
            f"A `local:` model needs the `local` extra; not installed: {', '.join(missing)}.",
            "Run `pip install 'PATH[local]'`, where PATH is your checkout of noworse "
            "(in the checkout itself: `uv sync`).",
        )


def _not_started(source: str, port: int, log: str) -> ProviderError:
    if "couldn't bind" in log:
        return ProviderError(f"Port {port} is taken.", "Stop what listens there, or use another.")
    if "libgomp" in log:
        return ProviderError(
            "The local model server needs the OpenMP library.",
            "Install it (Debian and Ubuntu: `apt-get install libgomp1`).",
        )
    cause = _LOG_STAMP.sub("", log.strip().partition("\n")[0]) or "it ended without a message"
    return ProviderError(
        f"The server for `{source}` did not start: {cause}.",
        "Check that it is a whole GGUF file that llama.cpp runs, and that it fits in memory.",
    )
