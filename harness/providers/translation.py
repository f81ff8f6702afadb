"""A request in OpenAI's form, as litellm would send it to another provider.

litellm only translates. The request is then sent, timed, retried and read like any other, so none
of litellm's retries or estimates can reach a verdict. It runs in a process of its own: here, its
seconds of import and milliseconds a request would delay the timing of other calls' replies.
"""

import asyncio
import atexit
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import NamedTuple

import msgspec

from noworse.harness.providers.faults import Fault, Kind
from noworse.harness.providers.formats.reply import Json

_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    # In any other mode it reads a `.env` of its own choosing.
    "LITELLM_MODE": "PRODUCTION",
}
_CONVERSATION = ("model", "messages", "tools", "stream")
_MAY_EQUAL_DEFAULT = ("max_tokens", "max_completion_tokens", "tool_choice", "parallel_tool_calls")
_one_at_a_time = ThreadPoolExecutor(1)


class HttpRequest(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes


class Translation:
    """For one bundle."""

    def __init__(self, model: str, connection: Mapping[str, str]) -> None:
        self._settings = {**connection, "model": model}
        self._vetted = False

    async def request(self, body: Json) -> HttpRequest:
        """Raises `Fault` for a request that the provider's format cannot hold."""
        if not self._vetted:
            await self._vet({**body, "messages": [{"role": "user", "content": "Hello"}]})
            self._vetted = True
        return await self._translated(body, Kind.REJECTED)

    async def _vet(self, probe: Json) -> None:
        """A parameter that leaves no trace in the request was dropped without a word."""
        whole = await self._translated(probe, Kind.FATAL)
        for name in sorted(probe.keys() - {*_CONVERSATION, *_MAY_EQUAL_DEFAULT}):
            without = {key: value for key, value in probe.items() if key != name}
            if (await self._translated(without, Kind.FATAL)).body == whole.body:
                problem = f"Its provider's format has no place for the parameter `{name}`"
                raise Fault(Kind.FATAL, problem, remedy=f"Give it `params: {{{name}: null}}`.")

    async def _translated(self, body: Json, kind: Kind) -> HttpRequest:
        line = msgspec.json.encode(body | self._settings)
        found = await asyncio.wrap_future(_one_at_a_time.submit(_ask, line))
        if "error" in found:
            remedy = "Check its credentials, or remove a parameter with `params: {NAME: null}`."
            raise Fault(kind, found["error"], remedy=remedy)
        return HttpRequest(found["url"], found["headers"], found["body"].encode())


def _ask(line: bytes) -> Json:
    process = _translator()
    assert process.stdin
    assert process.stdout
    with suppress(OSError, msgspec.DecodeError):
        process.stdin.write(line + b"\n")
        process.stdin.flush()
        return msgspec.json.decode(process.stdout.readline(), type=Json)
    _translator.cache_clear()
    _stop(process)
    remedy = "Run `python -c 'import litellm'` to see whether it is installed whole."
    raise Fault(Kind.FATAL, "litellm, which translates its requests, has stopped", remedy=remedy)


@cache
def _translator() -> "Popen[bytes]":
    # With -P, no neighbour of the script (such as http.py) hides a standard module.
    command = [sys.executable, "-P", str(Path(__file__).with_name("litellm_process.py"))]
    process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=os.environ | _OFFLINE)
    atexit.register(_stop, process)
    return process


def _stop(process: "Popen[bytes]") -> None:
    with suppress(OSError), process:
        process.kill()
