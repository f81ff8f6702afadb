"""Runs a command behind the proxy. Every request goes on unchanged, and model calls are logged."""

import asyncio
import os
import re
import secrets
import signal
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, Any

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from noworse.core.errors import InputError
from noworse.core.providers import BY_NAME
from noworse.harness.proxy.app_request import read_app_request
from noworse.harness.proxy.environment import address_variables, with_sdk_addresses
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.proxy.passing import OF_ONE_HOP
from noworse.harness.proxy.server import Arrival, listening, refusal
from noworse.logs.entries import RECORDED
from noworse.logs.requests import MESSAGE_KEYS, SYSTEM_KEYS
from noworse.redaction.redactor import Redactor

_VERSIONS = {"openai": "v1", "anthropic": "v1", "gemini": "v1beta"}
_OTHER_ROOT = re.compile(r"(v\d\w*|upload)/")
_CONVERSATION = (*MESSAGE_KEYS, *SYSTEM_KEYS, "input")


class Recorder:
    """`env` says where each vendor really is. The app keeps its own keys, and none is logged."""

    def __init__(self, log: IO[bytes], redactor: Redactor, env: Mapping[str, str]) -> None:
        self._log, self._redactor, self._env = log, redactor, with_sdk_addresses(env)
        self._token = secrets.token_urlsafe(16)
        self._error: Exception | None = None
        self.models: Counter[str] = Counter()
        self.failed = 0

    async def run(self, command: Sequence[str]) -> int:
        """The command's exit code, as a shell gives it."""
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=True,
        )
        async with self._session, listening(self._handle) as port:
            url = f"http://127.0.0.1:{port}/{self._token}"
            code = await _exit_code(command, {**os.environ, **address_variables(url, os.environ)})
        if self._error:
            raise self._error
        return code if code >= 0 else 128 - code

    async def _handle(self, arrival: Arrival) -> web.StreamResponse:
        is_ours = secrets.compare_digest(arrival.token.encode(), self._token.encode())
        if not is_ours or arrival.origin not in _VERSIONS:
            return refusal("This is not an address that `noworse record` gave out.", 404)
        request, response = arrival.request, web.StreamResponse()
        try:
            async with self._session.request(
                request.method,
                self._address(arrival),
                data=arrival.content or None,
                headers=_passed(request.headers),
                allow_redirects=False,
            ) as reply:
                self._record(arrival, reply.status)
                response.set_status(reply.status)
                response.headers.extend(_passed(reply.headers))
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        except (aiohttp.ClientError, OSError) as error:
            if not response.prepared:
                self.failed += 1
                problem = f"{arrival.origin} cannot be reached ({type(error).__name__})."
                return web.Response(status=502, text=problem)
            # A reply that broke off must not look whole.
            if request.transport:
                request.transport.abort()
        return response

    def _address(self, arrival: Arrival) -> URL:
        vendor, version = BY_NAME[arrival.origin], _VERSIONS[arrival.origin]
        base = URL(str(vendor.url_in(self._env)))
        root, path = base.path.rstrip("/"), arrival.path.removeprefix(f"{version}/")
        if arrival.origin == "anthropic":
            root = f"{root.removesuffix('/v1')}/v1"
        if _OTHER_ROOT.match(path):
            root = root.removesuffix(f"/{version}")
        query = [*base.query.items(), *arrival.request.query.items()]
        return base.with_path(f"{root}/{path}").with_query(query)

    def _record(self, arrival: Arrival, status: int) -> None:
        try:
            asked = read_app_request(arrival.origin, arrival.path, arrival.content, {})
        except RefusedPart:
            return
        if not asked.is_chat:
            return
        if status >= 300:
            self.failed += 1
            return
        try:
            body = self._redacted(asked.body)
            time = datetime.now(UTC).isoformat(timespec="seconds")
            entry = {"time": time, "provider": asked.origin, **body, "model": asked.model}
            self._log.write(msgspec.json.encode(entry | {"recorded_by": RECORDED}) + b"\n")
            self._log.flush()
        except OSError as error:
            # The app goes on undisturbed, and the command fails once it has ended.
            self._error = error
        else:
            self.models[asked.model] += 1

    def _redacted(self, body: dict[str, Any]) -> dict[str, Any]:
        """Apart, so that the stand-ins in a tool's description are the same in every call."""
        talk = {key: value for key, value in body.items() if key in _CONVERSATION}
        rest = {key: value for key, value in body.items() if key not in talk}
        return self._redactor.redact(rest) | self._redactor.redact(talk)


def _passed(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in OF_ONE_HOP]


async def _exit_code(command: Sequence[str], env: Mapping[str, str]) -> int:
    try:
        process = await asyncio.create_subprocess_exec(*command, env=env)
    except OSError as error:
        problem = f"`{command[0]}` cannot be run: {error.strerror}."
        raise InputError(problem, "Write the command after `--`, as you would run it.") from None
    loop = asyncio.get_running_loop()
    with suppress(NotImplementedError, RuntimeError):
        # The terminal sends Ctrl-C to the command too, which may call a model as it ends.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        loop.add_signal_handler(signal.SIGTERM, process.terminate)
    return await process.wait()
