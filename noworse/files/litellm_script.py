"""A script that imports litellm, in a process of its own. It answers each line with a line."""

import atexit
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    # In any other mode it reads a `.env` of its own choosing.
    "LITELLM_MODE": "PRODUCTION",
}


class LitellmScript:
    """For one thread at a time."""

    def __init__(self, script: Path, env: Mapping[str, str]) -> None:
        # With -P, no neighbour of the script (such as http.py) hides a standard module.
        command = [sys.executable, "-P", str(script)]
        self._process = Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env={**env, **_OFFLINE}
        )
        atexit.register(self.stop)

    def ask(self, line: bytes) -> bytes:
        """Empty once the process has ended."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()
            return self.next_line()
        return b""

    def next_line(self) -> bytes:
        assert self._process.stdout
        return self._process.stdout.readline()

    def stop(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()
