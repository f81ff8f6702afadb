"""Tells a model that never finishes one case from a provider that answers none."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.trials import Outcome, Trial
from noworse.harness.providers.client import ModelClient

TIMEOUTS = 3
"""Requests for one case that must time out, between answers to others, before it has hung."""

_MOST_SILENT = 10
"""Calls in a row that may time out before the model is stopped."""

Call = Callable[[Case], Awaitable[Trial | None]]
"""Makes one paid call. None if calling has halted."""


class HangWatch:
    """For one model. A time-out is the model's own only if it repeats while the model is up."""

    def __init__(self) -> None:
        self.control: Case | None = None
        """A case that the model has answered. Asking it again shows whether the model is up."""
        self._begun = 0
        self._last_answered = self._last_lost = 0
        """Calls are numbered as they begin: the latest answered, and the latest lost control."""
        self._flukes = 0
        """Time-outs on cases that the model can answer, which point at the provider."""
        self._silent = 0
        self._hung: set[str] = set()
        self._asking = asyncio.Lock()

    def saw_stored(self, case: Case, trial: Trial) -> None:
        if self.control is None and trial.outcome is Outcome.ANSWERED:
            self.control = case

    async def trial(self, case: Case, call: Call, client: ModelClient) -> Trial | None:
        """The call's trial. One that hangs is `UNFINISHED`, and any other time-out stays a gap."""
        flukes, timeouts = self._flukes, 0
        while (trial := await self._noted(case, call, doubted=timeouts > 0)) and _timed_out(trial):
            timeouts += _timeouts(trial)
            if not await self._is_up(call, client) or self._flukes != flukes:
                break
            if timeouts >= TIMEOUTS or case.digest in self._hung:
                self._hung.add(case.digest)
                return structs.replace(trial, outcome=Outcome.UNFINISHED)
        return trial

    async def _noted(self, case: Case, call: Call, *, doubted: bool = False) -> Trial | None:
        number = self._begun = self._begun + 1
        trial = await call(case)
        if trial and trial.outcome is not Outcome.GAP:
            self._last_answered, self._silent = max(self._last_answered, number), 0
            if doubted or _timeouts(trial):
                self._flukes += 1
            else:
                self.control = case
        elif trial and _timed_out(trial):
            self._silent += 1
        return trial

    async def _is_up(self, call: Call, client: ModelClient) -> bool:
        """Whether a call that began after this moment was answered. Waiting cases share one."""
        now = self._begun
        async with self._asking:
            if self.control and max(self._last_answered, self._last_lost) <= now:
                number = self._begun + 1
                trial = await self._noted(self.control, call)
                if trial is None or trial.outcome is Outcome.GAP:
                    self._last_lost, self._flukes = number, self._flukes + 1
            if self._last_answered <= now and self._silent >= _MOST_SILENT:
                problem = f"stopped answering. No reply within {client.policy.timeout:g} s"
                client.stop(problem, "Check the server, or raise `timeout`.")
        return self._last_answered > now


def gave_up_too_soon(trial: Trial, timeout: float) -> bool:
    """Whether a stored trial was given up sooner than it would be now. Timers are not exact."""
    unfinished = trial.outcome is Outcome.UNFINISHED
    return unfinished and trial.turns[-1].attempts[-1].ms < 900 * timeout


def _timed_out(trial: Trial) -> bool:
    attempts = trial.turns[-1].attempts if trial.outcome is Outcome.GAP else ()
    return bool(attempts) and all(attempt.timed_out for attempt in attempts)


def _timeouts(trial: Trial) -> int:
    return sum(attempt.timed_out for turn in trial.turns for attempt in turn.attempts)
