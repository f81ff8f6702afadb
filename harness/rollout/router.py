"""The router for use inside an app. Its parts load when one is made, and not on import."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Coroutine, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from noworse.core.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from noworse.harness.rollout.actions import Actions
    from noworse.harness.rollout.answers import Answer

T = TypeVar("T")

_RETRIES = 2
"""As in the vendors' own SDKs, whose place it takes."""


class Router:
    """One migration's live traffic. Make one for each process; threads and tasks may share it.

    Start it from an exported `release`, or else from the project that `spec` names (by default,
    the one in or above the working directory). `store` is a PostgreSQL URL or a SQLite file.

    Make it after any fork. It reads `redact:`, `timeout` and `openfeature` when it starts, and logs
    to the logger `noworse`. `chat` raises `InputError` for a part of a request that `serve` would
    refuse. `Unanswered` is raised after two retries for throttling and outages, and if the
    incumbent calls a tool in `forbid`.

    In a BAML fallback client, a member whose key is missing is left out with a warning, and only
    the last gets retries. The shadow and a guarded candidate use the first member alone.

    Chat requests to Anthropic, Gemini, Vertex and Bedrock are translated in one helper process,
    which takes seconds to start.
    """

    def __init__(
        self,
        migration: str | None = None,
        *,
        release: str | Path | None = None,
        spec: str | Path | None = None,
        store: str | None = None,
    ) -> None:
        import asyncio

        from noworse.harness.rollout.deployments import find_deployments, only_deployment

        releases, names = [Path(release)] if release else [], [migration] if migration else []
        self._deployment = only_deployment(
            find_deployments(Path(spec) if spec else None, releases, names)
        )
        self._dispatcher = self._deployment.dispatcher(store, _RETRIES)
        self._asyncio = asyncio
        self._pid: int | None = os.getpid()
        # One loop owns the connections, whichever threads and loops the app calls from.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="noworse", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def actions(self) -> Actions:
        """Tool actions that wait for approval."""
        return self._dispatcher.actions

    def chat(
        self, messages: Sequence[Any], *, user: str | None = None, forbid: Sequence[str] = ()
    ) -> Answer:
        """One turn of a chat workflow. `forbid` lists tools that this request must not use."""
        return self._send("chat", {"messages": messages}, user, forbid).result()

    async def achat(
        self, messages: Sequence[Any], *, user: str | None = None, forbid: Sequence[str] = ()
    ) -> Answer:
        return await self._asyncio.wrap_future(
            self._send("chat", {"messages": messages}, user, forbid)
        )

    def call(
        self,
        arguments: Mapping[str, Any],
        *,
        user: str | None = None,
        forbid: Sequence[str] = (),
        tool_results: Mapping[str, Any] | None = None,
    ) -> Answer:
        """One call of a BAML function. `tool_results`, as in a case, shows earlier approvals."""
        return self._send("call", arguments, user, forbid, tool_results).result()

    async def acall(
        self,
        arguments: Mapping[str, Any],
        *,
        user: str | None = None,
        forbid: Sequence[str] = (),
        tool_results: Mapping[str, Any] | None = None,
    ) -> Answer:
        return await self._asyncio.wrap_future(
            self._send("call", arguments, user, forbid, tool_results)
        )

    def report(self, signal: str, *, user: str | None = None) -> None:
        """Count a signal, such as an escalation, toward its trigger. It does not wait."""
        from noworse.harness.rollout.dispatch import signal_name

        self._start(self._dispatcher.report(signal_name(signal), user))

    def close(self) -> None:
        """Lets requests finish, and stores the samples and counts that are still in memory."""
        if self._pid == os.getpid():
            finishing, self._pid = self._start(self._finish()), None
            finishing.result()
            atexit.unregister(self.close)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._deployment.__exit__()

    async def _finish(self) -> None:
        if others := self._asyncio.all_tasks() - {self._asyncio.current_task()}:
            await self._asyncio.wait(others)
        await self._dispatcher.close()

    def _send(
        self,
        method: str,
        given: Mapping[str, Any],
        user: str | None,
        forbid: Sequence[str],
        tool_results: Mapping[str, Any] | None = None,
    ) -> Future[Answer]:
        task = self._dispatcher.task
        if method != task.router_method:
            own = "noworse serve" if task.routes_requests else f"Router.{task.router_method}"
            remedy = f"Use `{own}`."
            raise InputError(f"This migration is {task.description}.", remedy)
        request = task.live_request(_plain_data(given), forbid, tool_results)
        return self._start(self._dispatcher.answer(request, user))

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._pid != os.getpid():
            work.close()
            problem = "This Router is closed, or was made before its process forked."
            raise InputError(problem, "Make one in each worker process.")
        return self._asyncio.run_coroutine_threadsafe(work, self._loop)


def _plain_data(value: object) -> Any:
    """A copy, which the app may go on changing. Pydantic models and dataclasses become dicts."""
    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_fields))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The request is not plain data: {error}.") from None


def _fields(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.model_dump(mode="json")
