"""The driver's end of a Ray cluster. Workers only make calls: every limit is kept here."""

import asyncio
import os
import pickle
import re
import sys
import time
from contextlib import nullcontext, suppress
from importlib.util import find_spec
from itertools import count
from subprocess import DEVNULL, PIPE
from typing import Any, Self

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.errors import InputError
from noworse.core.trials import Trial
from noworse.harness.cluster.protocol import (
    CallState,
    Packer,
    frame,
    read_frame,
)
from noworse.harness.providers.client import ModelClient
from noworse.harness.providers.throttle import Throttle
from noworse.harness.runner.progress import Progress
from noworse.harness.runner.workers import ClusterLost, WorkerLost
from noworse.harness.tasks.interface import CallableModel

_JOIN_SECONDS = 90
_ADDRESS = re.compile(r"auto|(\w[\w.-]*|\[[\da-fA-F:]+\]):\d{1,5}")
_RAY_SETTINGS = {
    # Under `uv run`, Ray would upload the working directory, with its corpus and `.env`.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # By default Ray tries a dead address for a quarter of an hour.
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": "5",
    "RAY_gcs_server_request_timeout_seconds": "15",
}


class _Link:
    """The conversation with one worker."""

    def __init__(self, index: int, relay: asyncio.StreamWriter) -> None:
        self.waiting: dict[int, asyncio.Future[Any]] = {}
        self.calls = 0
        self.lost = False
        self._index, self._relay = index, relay
        self._orders: list[tuple[int, str, tuple[object, ...]]] = []

    async def ask(self, number: int, method: str, *arguments: object) -> Any:
        if self.lost:
            raise WorkerLost
        loop = asyncio.get_running_loop()
        if not self._orders:
            loop.call_soon(self._flush)
        self._orders.append((number, method, arguments))
        self.waiting[number] = reply = loop.create_future()
        return await reply

    def _flush(self) -> None:
        orders, self._orders = self._orders, []
        if not self._relay.is_closing():
            self._relay.write(frame((self._index, pickle.dumps(orders))))

    def answer(self, number: int, result: object) -> None:
        if (reply := self.waiting.pop(number)).cancelled():
            return
        if isinstance(result, Exception):
            reply.set_exception(result)
        else:
            reply.set_result(result)

    def lose(self) -> None:
        self.lost = True
        for number in list(self.waiting):
            self.answer(number, WorkerLost())


class Cluster:
    """For one migration. Give it to a `Runner`, which opens and closes it."""

    def __init__(self, address: str, packer: Packer, progress: Progress) -> None:
        _require_usable(address)
        self._address, self._packer, self._progress = address, packer, progress
        self._links: dict[int, _Link] = {}
        self._numbers = count()

    async def __aenter__(self) -> Self:
        self._progress.say(f"Joining the Ray cluster at {self._address}.")
        command = (sys.executable, "-P", "-m", "noworse.harness.cluster.relay", self._address)
        self._relay = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=os.environ | _RAY_SETTINGS
        )
        try:
            workers = await self._joined()
        except BaseException:
            await self._stop_relay()
            raise
        assert self._relay.stdin
        self._links = {index: _Link(index, self._relay.stdin) for index in range(workers)}
        self._listening = asyncio.create_task(self._listen())
        self._progress.say(f"Ray workers: {workers}.")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listening.cancel()
        await self._stop_relay()

    async def adopt(self, model: CallableModel, client: ModelClient) -> bool:
        if (recipe := self._packer.recipe(model)) is None:
            return False

        async def prepare(link: _Link) -> None:
            with suppress(WorkerLost):
                await link.ask(next(self._numbers), "prepare", model.key, recipe, client.policy)

        await asyncio.gather(*map(prepare, self._links.values()))
        return True

    async def call(
        self,
        model: CallableModel,
        client: ModelClient,
        throttle: Throttle,
        spaced: bool,
        case: Case,
    ) -> Trial:
        number, link = next(self._numbers), self._least_busy()
        link.calls += 1
        order: tuple[Any, ...] = ("begin", model.key, self._packer.case(case))
        # A place that is granted before the request is built could be used late, in a burst.
        place = None if spaced else throttle
        try:
            while (step := await _step(link, number, order, client, place)).trial is None:
                order, place = ("resume",), throttle if step.wants_place else None
        finally:
            link.calls -= 1
        # The store compares this with the driver's clock, which a node's may be far from.
        return structs.replace(step.trial, at=time.time())

    def _least_busy(self) -> _Link:
        if not self._links:
            raise ClusterLost(
                f"Every worker of the Ray cluster at {self._address} was lost.",
                "Run again once it is up, or without --ray; finished calls are kept.",
            )
        return min(self._links.values(), key=lambda link: link.calls)

    async def _joined(self) -> int:
        assert self._relay.stdout
        try:
            async with asyncio.timeout(_JOIN_SECONDS):
                kind, workers, reason = await read_frame(self._relay.stdout)
        except TimeoutError:
            kind, reason = "failed", f"no answer within {_JOIN_SECONDS} s"
        except EOFError:
            kind, reason = "failed", "Ray stopped while it was connecting"
        if kind == "failed":
            raise InputError(
                f"The Ray cluster at {self._address} cannot be used: {reason.rstrip('.')}.",
                "Run this on one of its nodes, where `ray status` works, "
                "with the same `noworse[ray]` installed on every node.",
            )
        return int(workers)

    async def _listen(self) -> None:
        assert self._relay.stdout
        try:
            with suppress(EOFError):
                while True:
                    self._hear(*await read_frame(self._relay.stdout))
        finally:
            while self._links:
                self._links.popitem()[1].lose()

    def _hear(self, kind: str, index: int, replies: bytes) -> None:
        if kind == "lost":
            self._links.pop(index).lose()
            self._progress.say(f"A Ray worker was lost; {len(self._links)} left.")
        else:
            for number, result in pickle.loads(replies):
                self._links[index].answer(number, result)

    async def _stop_relay(self) -> None:
        """Ray ends the actors of a process that has gone."""
        with suppress(ProcessLookupError):
            self._relay.kill()
        await self._relay.communicate()


async def _step(
    link: _Link, number: int, order: tuple[Any, ...], client: ModelClient, throttle: Throttle | None
) -> CallState:
    """With a `throttle`, the call may make one request before it reports."""
    async with throttle or nullcontext(0.0) as granted_at:
        step: CallState = await link.ask(number, *order, throttle is not None, client.error)
        client.error = client.error or step.stopped
        if throttle and step.pause is not None:
            throttle.narrow(granted_at, step.pause)
        elif throttle and step.succeeded:
            throttle.widen()
        return step


def _require_usable(address: str) -> None:
    if not _ADDRESS.fullmatch(address):
        raise InputError(
            f"`{address}` is not the address of a running Ray cluster.",
            "Give `auto` or the head's HOST:PORT, on one of its nodes; `ray://` is not supported.",
        )
    if find_spec("ray") is None:
        raise InputError(
            "--ray needs the `ray` extra.",
            "Run `pip install 'PATH[ray]'` on every node, where PATH is your checkout of noworse.",
        )
