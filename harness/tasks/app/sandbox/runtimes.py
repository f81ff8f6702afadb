"""The block inside Python and Node, for where no namespace can be made.

A command takes it if it starts `python` (without -I, -E or -S), `node`, `npm` or `npx`, or a script
whose first line names one. That may come after `uv run`, `poetry run`, `pipenv run` or `pdm run`.
It holds in children that inherit the environment, and misses some name lookups.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from noworse.harness.tasks.app.sandbox.hosts import Host, Refusals
from noworse.harness.tasks.app.sandbox.keeper import ASSETS

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?w?")
_NODE = ("node", "nodejs", "npm", "npx")
_RUNNERS = ("uv", "poetry", "pipenv", "pdm")
_SKIPS_HOOKS = re.compile(r"-[bBdOPqsuv]*[IES]")
_EVENT = msgspec.json.Decoder(tuple[str, str, int])


class RuntimeBlock:
    """Every process of the app writes to one log: where it listens, and what it was refused."""

    def __init__(self, allowed: Sequence[Host], resources: ExitStack) -> None:
        path = Path(resources.enter_context(TemporaryDirectory(prefix="noworse-"))) / "connections"
        self._log = resources.enter_context(path.open("w+b"))
        self._settings = json.dumps({"log": str(path), "allow": [host.plain for host in allowed]})
        self._refusals, self._unfinished = Refusals(), b""

    def env(self, env: Mapping[str, str]) -> dict[str, str]:
        hooked = with_hooks(env, ASSETS / "python", ASSETS / "block.cjs")
        return hooked | {"NOWORSE_SANDBOX": self._settings}

    def refused(self) -> list[Host]:
        *lines, self._unfinished = (self._unfinished + self._log.read()).split(b"\n")
        for line in lines:
            with suppress(msgspec.DecodeError):
                event, name, port = _EVENT.decode(line)
                note = self._refusals.served if event == "listens" else self._refusals.refused
                note(Host(name, port))
        return self._refusals.hosts()


def with_hooks(env: Mapping[str, str], python: Path, node: Path) -> dict[str, str]:
    """So that Python looks in this folder first, and Node loads this script first."""
    return {
        **env,
        "PYTHONPATH": os.pathsep.join(filter(None, (str(python), env.get("PYTHONPATH")))),
        "NODE_OPTIONS": f'--require "{node.as_posix()}" {env.get("NODE_OPTIONS", "")}'.strip(),
    }


def loads_hooks(argv: Sequence[str], folder: Path, search_path: str) -> bool:
    """Whether the command is known to run in Python or Node, and to load the block there."""
    name = Path(argv[0]).name.lower().removesuffix(".exe") if argv else ""
    if _PYTHON.fullmatch(name):
        return not any(_SKIPS_HOOKS.match(word) for word in _python_options(argv[1:]))
    if name in _RUNNERS and list(argv[1:2]) == ["run"] and len(argv) > 2:
        return argv[2].endswith(".py") or loads_hooks(argv[2:], folder, search_path)
    if name in _NODE or not name:
        return bool(name)
    program = shutil.which(folder / argv[0] if "/" in argv[0] else argv[0], path=search_path)
    words = _interpreter(Path(program)) if program else []
    # With no search path, a script that names itself is not read again.
    return loads_hooks([Path(words[0]).name, *words[1:]], folder, "") if words else False


def _python_options(words: Sequence[str]) -> list[str]:
    """Those before the script. The value of `-X` or `-W` does not end them."""
    pairs = zip(words, ["", *words], strict=False)
    own = takewhile(lambda pair: pair[0].startswith("-") or pair[1] in ("-X", "-W"), pairs)
    return [word for word, _ in own]


def _interpreter(script: Path) -> list[str]:
    try:
        with script.open(errors="replace") as file:
            first, second = file.readline(1024), file.readline(1024)
    except OSError:
        return []
    # How pip and uv start a Python whose path is too long for a first line.
    if first.startswith("#!/bin/sh") and second.startswith("'''exec'"):
        return ["python"]
    words = first[2:].split() if first.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        return words[2:] if words[1:2] == ["-S"] else words[1:]
    return words
