"""A program's model calls by step: the place in it that makes them."""

import json
import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

from noworse.core.results import AppStep
from noworse.core.trials import APP_FAILURES, Outcome, Trial, Turn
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
    cases: "array[int]" = field(default_factory=lambda: array("I"))
    """The index of each trial's case."""
    models: "array[float]" = field(default_factory=lambda: array("f"))
    unqueued: "array[float]" = field(default_factory=lambda: array("f"))
    """The least that each case would have taken alone."""
    queued: bool = False


class StepCall(NamedTuple):
    step: str
    """Its constant text's key, or else its name."""
    other: str
    """The model, unless it is the side's own."""
    in_tool: bool
    """Whether a tool made it, which is no work of the model that called the tool."""
    preferred: bool
    """Whether the result has this model's answer to a step that the side's own answered too."""


Path = tuple[StepCall, ...]
"""The model calls of one trial."""


def _requests(trial: Trial) -> Iterator[tuple[Turn, str, str]]:
    """Each turn, with its step and its other model."""
    for turn in trial.turns:
        # An app that hung has a last turn with no request behind it.
        if turn.attempts and turn.outcome is not Outcome.UNFINISHED:
            other = (turn.attempts[-1].model or "").partition("/")[2]
            yield turn, turn.constant or turn.step, other


def own_steps(trial: Trial) -> list[str]:
    return [step for _, step, other in _requests(trial) if not other]


class Place(NamedTuple):
    """Where an app starts to talk to its model. Several may share a system prompt, or have none."""

    step: str
    user_constant: str
    nth: int


def places(trial: Trial) -> dict[Place, int]:
    """Each with the number of turns before it. A turn that brings a tool's result starts none."""
    found: dict[Place, int] = {}
    starts, calling = Counter[tuple[str, str]](), set[tuple[str, str]]()
    for before, (turn, step, other) in enumerate(_requests(trial)):
        if not other:
            if (key := (step, turn.user_constant)) not in calling:
                starts[key] += 1
                found[Place(*key, starts[key])] = before
            (calling.add if turn.calls else calling.discard)(key)
    return found


def _path(trial: Trial) -> Iterator[StepCall]:
    calling, requests = None, list(_requests(trial))
    last = {step: place for place, (_, step, other) in enumerate(requests) if not other}
    for place, (turn, step, other) in enumerate(requests):
        rivals = [t.text for t, at, model in requests if at == step and not model] if other else []
        preferred = bool(rivals) and _is_preferred(trial.value, turn.text, rivals)
        yield StepCall(step, other, bool(other) and calling not in (None, step), preferred)
        if not other:
            # A tool's result goes back to its step. Where that ends instead, the app gave it up.
            goes_on = place < last[step] and any(not call.malformed for call in turn.calls)
            calling = step if goes_on else None


def _is_preferred(result: Any, reply: str, rivals: list[str]) -> bool:
    """Whether some value in the app's result can have come only from this reply."""
    if isinstance(result, dict | list):
        parts = result.values() if isinstance(result, dict) else result
        return any(_is_preferred(part, reply, rivals) for part in parts)
    # A reply in JSON escapes line ends, and may escape other alphabets.
    escaped = (json.dumps(result, ensure_ascii=only, default=str) for only in (True, False))
    spellings = {words := _words(str(result)), *map(_words, escaped)}

    def holds(text: str) -> bool:
        return any(map(_words(text).__contains__, spellings))

    return bool(words.strip()) and holds(reply) and not any(map(holds, rivals))


def _words(text: str) -> str:
    """Without case, signs and a number's last zeros, which an app's parser may change."""
    plain = re.sub(r"(\d)\.0+\b|(\.\d*[1-9])0+\b", r"\1\2", text.casefold())
    return " ".join(["", *re.findall(r"\w+", plain), ""])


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
        self.paths: dict[str, list[Path]] = {}
        """By case id, that of each trial."""
        self.names: dict[str, str] = {}
        """Of the steps that the side's own model took."""
        self.reached: defaultdict[Place, list[str]] = defaultdict(list)
        """The cases that reached each place in their first trial."""
        self.reached_again: set[Place] = set()
        self._sent: set[str] = set()
        self._distinct_paths: dict[Path, Path] = {}
        self._first_steps: dict[str, tuple[str, ...] | None] = {}
        self._model = model
        self._trials = 0
        self._steps: defaultdict[tuple[str, str], _Totals] = defaultdict(_Totals)

    def add(self, case_id: str, trial: Trial) -> None:
        if trial.outcome in APP_FAILURES:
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
        if case_id in self.paths:
            self.reached_again.update(places(trial))
        else:
            for place in places(trial):
                self.reached[place].append(case_id)
        path = tuple(_path(trial))
        self.paths.setdefault(case_id, []).append(self._distinct_paths.setdefault(path, path))
        for turn, step, other in _requests(trial):
            self._sent.update((turn.step, turn.constant, turn.user_constant))
            if not other:
                self.names.setdefault(step, turn.step)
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

    def own_in(self, case_id: str) -> Counter[str]:
        """For each step, the most calls that the side's own model had in one trial of the case."""
        most: Counter[str] = Counter()
        for path in self.paths.get(case_id, ()):
            most |= Counter(call.step for call in path if not call.other)
        return most

    def has_sent(self, step: str) -> bool:
        return step in self._sent

    def unsent(self, incumbent: "StepTally") -> list[str]:
        """The source's prompts that this side never sent, but for another model's."""
        assert self._model.program
        sent = self._sent | (incumbent._sent - incumbent.names.keys())
        prompts = (each for each in self._model.program.prompts if not each.keys & sent)
        return [each.step for each in prompts if not self.has_sent(each.step)]

    def stand_ins(self) -> dict[str, str]:
        shared = (key for key in self._steps if key[1] and (key[0], "") in self._steps)
        return {other: step for step, other in shared if step != _THE_REST}

    def time(self, case: int, tags: Iterable[str], trial: Trial) -> None:
        for times in (self.times[tag] for tag in (None, *tags)):
            times.cases.append(case)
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
