"""The three ways in: a Python function, a command and a server, each as a warm process."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple

import aiohttp
import msgspec

from noworse.core.errors import InputError
from noworse.core.formatting import one_line
from noworse.harness.providers.formats.detect import decode
from noworse.harness.spec.app_section import PORT, AppSpec
from noworse.harness.tasks.app.connections import require_undisturbed
from noworse.harness.tasks.app.launch import (
    MOST_LINE_BYTES,
    Launch,
    Started,
    exit_code,
    start_process,
)

CASE_HEADER = "x-noworse-case"

_KEPT_BYTES = 4000
_SHOWN_LINES = 12
_QUIET_SECONDS = 0.25


class Answer(NamedTuple):
    value: Any = None
    error: str | None = None
    died: bool = False
    """The process has ended, which any case in it may have caused."""
    wrong_input: bool = False
    """The function does not take this input."""
    lingered: float = 0.0
    """Seconds that the answer was held back after the app had given it."""


class AppProcess(ABC):
    started: Started

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.ended = False
        self.objection: str | None = None
        """Why its answers cannot be matched to their cases."""
        self._output = b""
        self._resources = AsyncExitStack()

    async def open(self) -> None:
        """Raises `InputError`, with the app's own error."""
        self.started = await self._resources.enter_async_context(start_process(self.launch))
        self._errors = self._in_background(self._keep(self.started.process.stderr))
        self._in_background(self._watch())
        seconds = self.launch.app.start_timeout
        try:
            async with asyncio.timeout(seconds):
                error = await self._get_ready()
        except TimeoutError:
            error = f"It was not ready after {seconds:g} s (`start_timeout`). {self.last_output()}"
        self.check_connections()
        if error:
            raise InputError(f"The app does not start: {error.strip()}", "", self.launch.where)

    def check_connections(self) -> None:
        """Raises `Refusal` if it has been refused one."""
        require_undisturbed(self.launch.app, self.started.sandbox.blocked(), self.launch.where)

    async def close(self) -> None:
        await self._resources.aclose()

    @abstractmethod
    async def _get_ready(self) -> str | None:
        """Gives the error, if there is one."""

    @abstractmethod
    async def run(self, tag: str, given: dict[str, Any], alone: bool) -> Answer: ...

    def last_output(self) -> str:
        lines = self._output.decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        return "It last printed:\n" + "\n".join(line[:300] for line in lines) if lines else ""

    async def _death(self) -> Answer:
        self.ended = True
        code = await exit_code(self.started.process, 1)
        await asyncio.wait([self._errors], timeout=0.5)
        how = f"exit code {code}" if code is None or code >= 0 else f"signal {-code}"
        what = "It closed its output" if code is None else f"Its process ended with {how}"
        return Answer(error=f"{what}. {self.last_output()}".strip(), died=True)

    async def _watch(self) -> None:
        """A child that it leaves behind would keep its pipes open, and its end unseen."""
        while self.started.process.returncode is None:
            await asyncio.sleep(0.5)
        self.ended = True
        await asyncio.sleep(0.5)
        if stdout := self.started.process.stdout:
            self.started.process._transport.close()  # type: ignore[attr-defined]
            stdout.feed_eof()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._resources.callback(task.cancel)
        return task

    async def _keep(self, stream: asyncio.StreamReader | None) -> None:
        while stream and (chunk := await stream.read(1 << 16)):
            self._note(chunk)

    def _note(self, printed: bytes) -> None:
        self._output = (self._output + printed)[-_KEPT_BYTES:]


class _PipedProcess(AppProcess):
    """It reads its cases as lines, and writes its answers as lines."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._waiting: dict[str, asyncio.Future[Answer]] = {}

    async def _ask(self, tag: str, line: object) -> Answer:
        if self.ended:
            return await self._death()
        self._waiting[tag] = answer = asyncio.Future[Answer]()
        try:
            if (stdin := self.started.process.stdin) and line is not None:
                stdin.write(msgspec.json.encode(line) + b"\n")
            return await answer
        finally:
            self._waiting.pop(tag, None)

    def _answer(self, tag: str, answer: Answer) -> None:
        if (waiting := self._waiting.pop(tag, None)) and not waiting.done():
            waiting.set_result(answer)

    async def _documents(self) -> AsyncIterator[Any]:
        """Each line that is JSON. The others are noise."""
        stdout = self.started.process.stdout
        assert stdout
        try:
            async for line in stdout:
                try:
                    document = decode(line)
                except (ValueError, RecursionError):
                    self._note(line)
                else:
                    yield document
        except ValueError:
            self._note(f"[a line of over {MOST_LINE_BYTES >> 20} MB]".encode())
        death = await self._death()
        for tag in list(self._waiting):
            self._answer(tag, death)


class FunctionProcess(_PipedProcess):
    async def _get_ready(self) -> str | None:
        self._in_background(self._read())
        error = (await self._ask("", None)).error
        return error and f"`{self.launch.app.call}` cannot be imported. {error}"

    async def run(self, tag: str, given: dict[str, Any], alone: bool) -> Answer:
        return await self._ask(tag, {"case": tag, "input": given, "alone": alone})

    async def _read(self) -> None:
        async for told in self._documents():
            if isinstance(told, dict) and "case" in told:
                tag = told.pop("case")
                self._answer(tag, Answer(**told))


class CommandProcess(_PipedProcess):
    _answered = False

    async def _get_ready(self) -> None:
        self._in_background(self._read())

    async def run(self, tag: str, given: dict[str, Any], alone: bool) -> Answer:
        answer = await self._ask(tag, given)
        if self._answered or answer.died:
            return answer
        # A second line must show now. Later, it would pass for the next case's answer.
        self._answered = True
        await asyncio.sleep(_QUIET_SECONDS)
        return answer._replace(lingered=_QUIET_SECONDS)

    async def _read(self) -> None:
        async for document in self._documents():
            line = msgspec.json.encode(document)
            if isinstance(document, dict) and "level" in document and document.keys() & _LOGGED:
                self._note(line + b"\n")
            elif self._waiting:
                self._answer(next(iter(self._waiting)), Answer(document))
            else:
                self.objection = (
                    f"printed more than one JSON line for a case: {one_line(line.decode(), 200)}"
                )


_LOGGED = {"msg", "time", "timestamp", "pid"}
"""With `level`, any of these marks a line as a logger's."""


class ServerProcess(AppProcess):
    async def _get_ready(self) -> str | None:
        self._in_background(self._keep(self.started.process.stdout))
        self._url = (self.launch.app.url or "").replace(PORT, str(self.started.port))
        # A connection that the server has closed meanwhile would read as the app's failure.
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        self._session = await self._resources.enter_async_context(session)
        while self.started.process.returncode is None:
            with suppress(aiohttp.ClientError):
                async with self._session.options(self._url, allow_redirects=False):
                    return None
            await asyncio.sleep(0.05)
        return (await self._death()).error

    async def run(self, tag: str, given: dict[str, Any], alone: bool) -> Answer:
        headers = {"content-type": "application/json", CASE_HEADER: tag}
        try:
            async with self._session.post(
                self._url, data=msgspec.json.encode(given), headers=headers, allow_redirects=False
            ) as response:
                body = await response.read()
        except aiohttp.ClientError as error:
            if await exit_code(self.started.process, 0.3) is not None:
                return await self._death()
            return Answer(error=f"The connection broke: {error}. {self.last_output()}".strip())
        with suppress(ValueError, RecursionError):
            if response.status < 300:
                return Answer(decode(body))
        what = f"HTTP {response.status}" if response.status >= 300 else "no JSON"
        said = one_line(body[:2000].decode(errors="replace"), 300)
        trace = self.last_output() if response.status >= 500 else ""
        return Answer(error=f"It answered with {what}: {said} {trace}".strip())


def process_class(app: AppSpec) -> type[AppProcess]:
    return FunctionProcess if app.call else CommandProcess if app.command else ServerProcess
