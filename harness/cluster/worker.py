"""A Ray actor that makes calls. It keeps no limit of its own: the driver allows each request."""

import asyncio
import pickle
import traceback
from contextlib import suppress
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

from noworse.core.cases import Case
from noworse.core.errors import NoworseError, ProviderError
from noworse.core.trials import Trial
from noworse.harness.cluster.protocol import CallState, Recipe
from noworse.harness.providers.client import ModelClient, RetryPolicy
from noworse.harness.providers.faults import Fault
from noworse.harness.providers.http import Http
from noworse.harness.providers.throttle import Throttle
from noworse.harness.tasks.interface import Caller

HEARTBEAT_SECONDS = 1.0
_GATHER_SECONDS = 0.005
"""A message costs Ray about as much CPU as a call costs us, so replies wait for company."""


class _Call:
    """One job. It runs from one order of the driver's to its next `CallState`."""

    def __init__(self, worker: "Worker", number: int, client: ModelClient, placed: bool) -> None:
        self.client = client
        self.placed = placed
        self.succeeded = False
        self.pause: float | None = None
        self.ordered = asyncio.Event()
        self._worker, self._number = worker, number

    def report(self, trial: Trial | None, *, wants_place: bool = False) -> None:
        step = CallState(trial, wants_place, self.succeeded, self.pause, self.client.error)
        self._worker.reply(self._number, step)
        self.succeeded, self.pause = False, None

    async def hand_back(self, *, wants_place: bool) -> None:
        self.ordered.clear()
        self.report(None, wants_place=wants_place)
        await self.ordered.wait()


_current: ContextVar[_Call] = ContextVar("call")


class _DriversThrottle(Throttle):
    """Stands for the model's one throttle, which is on the driver."""

    async def __aenter__(self) -> float:
        call = _current.get()
        if not call.placed:
            await call.hand_back(wants_place=True)
        call.placed = False
        return 0.0

    async def __aexit__(self, *ending: object) -> None:
        # After a success the next step follows at once, but a fault is followed by a long wait.
        if isinstance(ending[1], Fault):
            await _current.get().hand_back(wants_place=False)

    def widen(self) -> None:
        _current.get().succeeded = True

    def narrow(self, granted_at: float, pause: float) -> None:
        _current.get().pause = pause


class Worker:
    """Each order is `(number, method, arguments)`, and gets one reply under its number."""

    async def start(self) -> str:
        self._http = Http()
        self._clients: dict[str, tuple[Caller, ModelClient]] = {}
        self._calls: dict[int, tuple[_Call, asyncio.Task[None]]] = {}
        self._replies: list[tuple[int, Any]] = []
        self._replied = asyncio.Event()
        return version("noworse")

    async def send(self, batches: list[bytes]) -> None:
        for batch in batches:
            for number, method, arguments in pickle.loads(batch):
                try:
                    getattr(self, f"_{method}")(number, *arguments)
                except BaseException as error:
                    self._fail(number, error)

    async def receive(self) -> bytes:
        """It returns in time even with no reply, so that silence shows a dead node."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._replied.wait(), HEARTBEAT_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)
        self._replied.clear()
        replies, self._replies = self._replies, []
        return pickle.dumps(replies)

    def reply(self, number: int, result: object) -> None:
        self._replies.append((number, result))
        self._replied.set()

    def _fail(self, number: int, error: BaseException) -> None:
        """Not every exception pickles, and a panic inside BAML is not even an `Exception`."""
        crash = RuntimeError(f"On a worker:\n{''.join(traceback.format_exception(error))}")
        self.reply(number, error if isinstance(error, NoworseError) else crash)

    def _prepare(self, number: int, key: str, recipe: Recipe, policy: RetryPolicy) -> None:
        model = recipe.model()
        client = ModelClient(model.name, self._http, _DriversThrottle(1), policy, model.secrets)
        self._clients[key] = model.caller, client
        self.reply(number, None)

    def _begin(
        self, number: int, key: str, case: Case, placed: bool, stopped: ProviderError | None
    ) -> None:
        caller, client = self._clients[key]
        client.error = client.error or stopped
        call = _Call(self, number, client, placed)
        self._calls[number] = call, asyncio.create_task(self._run(number, call, caller, case))

    def _resume(self, number: int, placed: bool, stopped: ProviderError | None) -> None:
        call, _ = self._calls[number]
        call.client.error = call.client.error or stopped
        call.placed = placed
        call.ordered.set()

    async def _run(self, number: int, call: _Call, caller: Caller, case: Case) -> None:
        _current.set(call)
        try:
            await self._http.pace()
            call.report(await caller.call(case, call.client))
        except BaseException as error:
            self._fail(number, error)
        finally:
            del self._calls[number]
