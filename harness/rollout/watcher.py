"""The flag and the models that a router uses, kept in step with the store by a thread.

So no request has to touch the store.
"""

import logging
import os
import secrets
import socket
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import NamedTuple

from noworse.core.errors import NoworseError
from noworse.harness.rollout.answers import Role
from noworse.harness.rollout.counts import Counts
from noworse.harness.rollout.database import TIMEOUT_SECONDS, Database
from noworse.harness.rollout.flags import SILENCE_SECONDS, BundlePair, Flag, Flags, Heartbeat, Stage
from noworse.harness.rollout.triggers import breach, cost_breach
from noworse.harness.tasks.interface import CallableModel, Task

TICK_SECONDS = 0.2
_BEAT_SECONDS = 1.5
_log = logging.getLogger("noworse")


@dataclass(frozen=True)
class LiveModel:
    side: Role
    target: CallableModel
    local_url: str | None = None
    fallbacks: tuple["LiveModel", ...] = ()

    @property
    def model_id(self) -> str:
        return self.target.bundle.model


@dataclass(frozen=True)
class LiveModels:
    task: Task
    incumbent: LiveModel
    candidate: LiveModel | None = None


Listener = Callable[[LiveModel, str], Awaitable[None]]
"""Hears each piece of a reply's text as it arrives."""


class View(NamedTuple):
    """Replaced whole, so a request never sees a flag with another flag's bundles."""

    flag: Flag
    live_models: LiveModels


class _Trip(NamedTuple):
    epoch: int
    reason: str
    stored: threading.Event


class Watcher:
    """It returns from its constructor once it has tried to read the flag."""

    def __init__(
        self,
        database: Database,
        name: str,
        live_models: LiveModels,
        load: Callable[[BundlePair], LiveModels],
    ) -> None:
        self.view = View(Flag(), live_models)
        self.problem: str | None = None
        self._database, self._name, self._load = database, name, load
        self._flags, self._counts = Flags(database, name), Counts(database, name)
        self._id = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._live_models = live_models
        self._loaded: BundlePair | None = None
        self._refused_version = -1
        # Requests only append, which needs no lock.
        self._events: deque[tuple[int | None, str, float]] = deque()
        self._unsaved: dict[tuple[int | None, str], float] = defaultdict(float)
        self._trip: _Trip | None = None
        self._heard_at = self._beat_at = 0.0
        self._beat: Heartbeat | None = None
        self._said = ""
        self._wake, self._ready, self._closed = (threading.Event() for _ in range(3))
        self._thread = threading.Thread(target=self._work, name="noworse-watcher", daemon=True)
        self._thread.start()
        self._ready.wait()

    def allows(self, flag: Flag) -> bool:
        """A canary that could not hear of a rollback must not go on."""
        if (trip := self._trip) and trip.epoch == flag.epoch:
            return False
        return flag.stage is Stage.PROMOTED or monotonic() - self._heard_at < SILENCE_SECONDS

    def count(self, name: str, epoch: int | None = None, amount: float = 1) -> None:
        """With an `epoch`, it counts toward that canary's triggers too."""
        self._events.append((epoch, name, amount))

    def trip(self, epoch: int, reason: str) -> threading.Event:
        """Stop at once in this process. The event is set once the whole fleet can know."""
        if not self._trip or self._trip.epoch != epoch:
            self._trip = _Trip(epoch, reason, threading.Event())
            self._wake.set()
        return self._trip.stored

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        self._thread.join(3 * TIMEOUT_SECONDS)

    def _work(self) -> None:
        while not self._closed.is_set():
            self._tick()
            self._ready.set()
            self._wake.wait(TICK_SECONDS)
            self._wake.clear()
        self._tick()
        with suppress(NoworseError):
            self._flags.leave(self._id)
        self._database.close()

    def _tick(self) -> None:
        while self._events:
            epoch, name, amount = self._events.popleft()
            self._unsaved[epoch, name] += amount
        try:
            self._store_trip()
            self._follow()
            if self._unsaved:
                self._save_counts()
                self._judge()
            self._report()
            self._said = ""
        except Exception as error:
            if str(error) != self._said:
                _log.warning("%s: %s", self._name, error)
            self._said = str(error)

    def _store_trip(self) -> None:
        if (trip := self._trip) and not trip.stored.is_set():
            self._flags.trip(trip.epoch, trip.reason)
            trip.stored.set()

    def _follow(self) -> None:
        flag = self._flags.current()
        while self._lacks_bundle(flag):
            self._show(flag)
            self._take(flag)
            flag = self._flags.current()
        self._heard_at = monotonic()
        self._show(flag)

    def _lacks_bundle(self, flag: Flag) -> bool:
        wanted = flag.serves_candidate and flag.pairing != self._loaded
        return wanted and flag.version != self._refused_version

    def _take(self, flag: Flag) -> None:
        assert flag.pairing
        try:
            self._live_models, self._loaded = self._load(flag.pairing), flag.pairing
        except NoworseError as error:
            self._refused_version, self.problem = flag.version, str(error)
            _log.warning("%s: only the incumbent answers. %s", self._name, error)

    def _show(self, flag: Flag) -> None:
        if flag.version != self._refused_version:
            self.problem = None
        is_back = flag.stage is Stage.ROLLED_BACK and not flag.drilling
        if is_back and self.view.flag.serves_candidate:
            _log.warning("%s was rolled back. %s", self._name, flag.reason)
        ready = flag.serves_candidate and flag.pairing == self._loaded
        self.view = View(
            flag, self._live_models if ready else replace(self._live_models, candidate=None)
        )

    def _save_counts(self) -> None:
        totals: dict[str, float] = defaultdict(float)
        for (_, name), amount in self._unsaved.items():
            totals[name] += amount
        recent = {(e, name): n for (e, name), n in self._unsaved.items() if e is not None}
        with self._database.transaction():
            self._counts.add(totals)
            self._counts.add_recent(recent)
        self._unsaved.clear()

    def _judge(self) -> None:
        flag = self.view.flag
        if flag.serves_candidate and flag.triggers:
            spans = self._counts.recent(flag.epoch, flag.triggers.window)
            reason = breach(spans, flag.triggers)
            reason = reason or cost_breach(spans, self._counts.totals(), flag.epoch, flag.triggers)
            if reason:
                self._show(self._flags.trip(flag.epoch, reason))

    def _report(self) -> None:
        flag = self.view.flag
        beat = Heartbeat(self._id, flag.version, self.problem)
        if beat != self._beat or monotonic() > self._beat_at + _BEAT_SECONDS:
            self._flags.beat(beat)
            self._beat, self._beat_at = beat, monotonic()
            if flag.triggers:
                self._counts.forget_before(flag.triggers.window)
