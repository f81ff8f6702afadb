"""A program's model calls by step: the place in it that makes them."""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from noworse.core.results import AppStep
from noworse.core.trials import Outcome, Trial
from noworse.harness.tasks.interface import CallableModel

_MOST_STEPS = 20
_THE_REST = "(others)"
"""Instructions that begin with the case's own text would make a step of each case."""


@dataclass
class _Totals:
    ms: "array[float]" = field(default_factory=lambda: array("f"))
    cost: float | None = 0.0
    unusable: int = 0


@dataclass
class CaseTimes:
    models: "array[float]" = field(default_factory=lambda: array("f"))
    unqueued: "array[float]" = field(default_factory=lambda: array("f"))
    """The least that each case would have taken alone."""
    queued: bool = False


class StepTally:
    def __init__(self, model: CallableModel) -> None:
        self.own = False
        """Whether any call went to the side's own model."""
        self.others: set[str] = set()
        self.called: set[str] = set()
        self.uncalled: set[str] = set()
        """The ids of the cases that had a trial with a model call, and an answer with none."""
        self.failures = 0
        """Trials in which the app raised, crashed or hung. `error` tells of the first."""
        self.error: str | None = None
        self.changes: dict[str, None] = {}
        self.times: defaultdict[str | None, CaseTimes] = defaultdict(CaseTimes)
        """Of all cases, and by tag."""
        self.repeated = 0
        """Cases with two trials. `first` and `second` count the steps of each."""
        self.first: Counter[str] = Counter()
        self.second: Counter[str] = Counter()
        self._first_steps: dict[str, tuple[str, ...] | None] = {}
        self._model = model
        self._trials = 0
        self._steps: defaultdict[tuple[str, str], _Totals] = defaultdict(_Totals)

    def add(self, case_id: str, trial: Trial) -> None:
        if trial.outcome in (Outcome.CRASHED, Outcome.UNFINISHED):
            self.failures += 1
            self.error = self.error or f"On case `{case_id}`: {trial.error}"
        if trial.outcome is Outcome.GAP:
            return
        self._trials += 1
        if any(turn.attempts for turn in trial.turns):
            self.called.add(case_id)
        elif trial.outcome is Outcome.ANSWERED:
            self.uncalled.add(case_id)
        self.changes |= dict.fromkeys(trial.changes)
        self._count_steps(case_id, trial)
        for turn in trial.turns:
            # An app that hung has a last turn with no request behind it.
            if not turn.attempts or turn.outcome is Outcome.UNFINISHED:
                continue
            other = (turn.attempts[-1].model or "").partition("/")[2]
            self.own |= not other
            self.others.update([other] if other else [])
            key = turn.step, other
            full = key not in self._steps and len(self._steps) >= _MOST_STEPS
            totals, cost = (
                self._steps[(_THE_REST, other) if full else key],
                self._model.cost([turn]),
            )
            totals.ms.append(turn.attempts[-1].ms)
            totals.cost = None if cost is None or totals.cost is None else totals.cost + cost
            totals.unusable += turn.outcome is not Outcome.ANSWERED

    def _count_steps(self, case_id: str, trial: Trial) -> None:
        own = (turn for turn in trial.turns if turn.attempts and not turn.attempts[-1].model)
        steps = tuple({sys.intern(turn.step) for turn in own})
        if case_id not in self._first_steps:
            self._first_steps[case_id] = steps
        elif (first := self._first_steps[case_id]) is not None:
            self._first_steps[case_id] = None
            self.repeated += 1
            self.first.update(first)
            self.second.update(steps)

    def stand_ins(self) -> dict[str, str]:
        shared = (key for key in self._steps if key[1] and (key[0], "") in self._steps)
        return {other: step for step, other in shared if step != _THE_REST}

    def time(self, tags: Iterable[str], trial: Trial) -> None:
        for times in (self.times[tag] for tag in (None, *tags)):
            times.models.append(trial.ms - trial.own_ms)
            times.unqueued.append(trial.ms - trial.queued_ms)
            times.queued |= trial.queued_ms > 0

    def steps(self) -> tuple[AppStep, ...]:
        return tuple(
            AppStep(
                name=name,
                other_model=other,
                calls=round(len(totals.ms) / self._trials, 3),
                cost=None if totals.cost is None else totals.cost / self._trials,
                p50_ms=round(median(totals.ms), 1),
                unusable=totals.unusable,
            )
            for (name, other), totals in self._steps.items()
        )
