"""Budget sliders. The real gate finds where each verdict turns, and the page only looks that up.

The gate judges each limit on its own and takes the worst verdict. So a candidate's verdict under
any setting of the sliders is the worst of its verdicts under each slider alone.
"""

import json
import math
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from noworse.core.evidence import SHARES, Estimate
from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Budget, Check, Decision, Verdict
from noworse.harness.gate import (
    failed_guards,
    guarded,
    judge,
    obstacles,
    recommend,
    tolerated,
    unfinished,
)
from noworse.harness.reports import sentences, units
from noworse.harness.reports.charts import Axis, round_step
from noworse.harness.statistics.reasons import NO_LIMITS, cases_of, finding

NOTCHES = 300
"""The most on one slider: about one for each pixel."""

LARGEST_SHARE, LARGEST = 0.999, 1_000_000
"""That can be typed as a limit."""
MOST_RATIO = 1000

Steps = list[tuple[float, Verdict]]
"""Each verdict, with the least limit at which it holds."""


@dataclass(frozen=True)
class Slider:
    key: str
    tag: str | None
    notches: list[float]
    """The limits that it can be set to, rising."""
    start: int
    """The notch that holds the run's own limit."""
    axis: Axis

    @property
    def limit(self) -> float:
        return self.notches[self.start]

    @property
    def largest(self) -> float:
        return max(self.notches[-1], LARGEST_SHARE if self.key in SHARES else LARGEST)

    def budget(self, limit: float) -> Budget:
        limits = {self.key: limit}
        if self.tag is None:
            return Budget(limits)
        # The gate wants some limit on all cases. A count is always known, and never over this one.
        return Budget({"unauthorized": math.inf}, {self.tag: limits})

    def steps(self, verdict_at: Callable[[float], Verdict]) -> Steps:
        """Right for the run's own limit, and for every multiple of the unit's step."""
        marks = sorted({self.notches[0], self.limit, self.notches[-1], self.largest})
        turns = (self._turns(verdict_at, low, high) for low, high in pairwise(marks))
        return [(marks[0], verdict_at(marks[0])), *(turn for each in turns for turn in each)]

    def _turns(
        self, verdict_at: Callable[[float], Verdict], low: float, high: float
    ) -> Iterator[tuple[float, Verdict]]:
        """By bisection: a looser limit never gives a worse verdict."""
        if verdict_at(low) is verdict_at(high):
            return
        step = units.UNITS[self.key].step
        middle = round(round((low + high) / 2 / step) * step, 6)
        if low < middle < high:
            yield from self._turns(verdict_at, low, middle)
            yield from self._turns(verdict_at, middle, high)
        else:
            yield high, verdict_at(high)


def make_sliders(migration: MigrationResult) -> list[Slider]:
    checks = [check for each in migration.candidates for check in each.decision.checks]
    return [
        _slider(key, tag, limit, [each for each in checks if _held_by(each) == (key, tag)])
        for tag, limits in migration.budget.by_tag.items()
        for key, limit in limits.items()
        if checks
    ]


def _held_by(check: Check) -> tuple[str, str | None]:
    return ("accuracy_drop", None) if check.guard else (check.name, check.tag)


def _slider(key: str, tag: str | None, limit: float, checks: list[Check]) -> Slider:
    unit = units.UNITS[key]
    figures = [each for check in checks for each in (check.value, *check.interval)]
    known = [0, *(each for each in figures if each is not None)]
    # A wide interval is cut off, but a measured figure stays in reach.
    measured = 0 if key in SHARES else 1.5 * max((each.value or 0 for each in checks), default=0)
    top = min(
        max(unit.most, limit, min(measured, MOST_RATIO)),
        max(2 * limit, 1.15 * max(known), 5 * unit.step),
    )
    step = max(unit.step, round_step(top / NOTCHES))
    notches = [max(unit.least, round(index * step, 6)) for index in range(int(top / step) + 1)]
    start = min(len(notches) - 1, round(limit / step))
    notches[start] = limit
    return Slider(key, tag, notches, start, Axis(max(1.15 * min(known), -top), notches[-1]))


def standing_reasons(candidate: CandidateResult) -> list[tuple[Verdict, str]]:
    """What counts against a candidate wherever the sliders are."""
    decision, estimate = candidate.decision, candidate.estimate
    if estimate:
        decision = judge(estimate, Budget({}), candidate.halted)
    reasons = [reason for reason in decision.reasons if reason != NO_LIMITS]
    if estimate and not reasons:
        reasons = list(unfinished(estimate))
    return [(decision.verdict, reason) for reason in reasons]


class Sweep:
    """One candidate, judged along one slider."""

    def __init__(self, slider: Slider, estimate: Estimate, halted: str | None) -> None:
        self._slider, self._estimate, self._halted = slider, estimate, halted
        self._decision = cache(self._judge)

    def verdicts(self) -> Steps:
        return self._slider.steps(lambda limit: self._decision(limit).verdict)

    def barred(self) -> Steps:
        """Where this limit raises an obstacle of its own, apart from its checks."""

        def count(limit: float) -> int:
            return len(list(obstacles(self._estimate, self._slider.budget(limit))))

        standing = set(obstacles(self._estimate, Budget({}))) - {NO_LIMITS}
        return self._slider.steps(
            lambda limit: Verdict.INCONCLUSIVE if count(limit) > len(standing) else Verdict.PASS
        )

    def lanes(self) -> list[dict[str, Any]]:
        """Its intervals, as the page draws them. A repaired prompt has two on accuracy."""
        checks = self._decision(self._slider.limit).checks
        return [
            self._lane(index, check)
            for index, check in enumerate(checks)
            if check.tag == self._slider.tag and not check.guard
        ]

    def guards(self) -> list[tuple[Steps, str]]:
        """Each guard that fails somewhere along the slider: where it does, and what it says."""

        @cache
        def failing(limit: float) -> dict[str, Check]:
            failed = failed_guards(self._estimate, self._slider.budget(limit))
            return {repr(replace(check, limit=0)): check for check in failed}

        def verdict(key: str, limit: float) -> Verdict:
            return Verdict.FAIL if key in failing(limit) else Verdict.PASS

        return [
            (self._slider.steps(partial(verdict, key)), finding(check, self._estimate))
            for key, check in failing(self._slider.notches[0]).items()
        ]

    def _judge(self, limit: float) -> Decision:
        return judge(self._estimate, self._slider.budget(limit), self._halted)

    def _lane(self, index: int, check: Check) -> dict[str, Any]:
        axis, (low, high) = self._slider.axis, check.interval
        bounds = (axis.low if low is None else low, axis.high if high is None else high)
        return {
            "finding": units.label(check) + " has no figure"
            if check.value is None
            else finding(check, self._estimate),
            "part": cases_of(check, self._estimate),
            "over": "the limit" if tolerated(check.name, 1) else "zero, and no rise is allowed",
            "verdict": check.verdict,
            "steps": self._slider.steps(lambda limit: self._decision(limit).checks[index].verdict),
            "value": units.amount(check.name, check.value),
            "interval": "" if low == high == check.value else units.interval(check.name, low, high),
            "point": None if check.value is None else axis.at(check.value),
            "span": None if check.interval == (None, None) else axis.between(*bounds),
        }


View = dict[str, Any]


class Controls:
    def __init__(self, migration: MigrationResult) -> None:
        self._migration = migration
        self._sliders = make_sliders(migration)
        self._sweeps = {
            each.name: [
                Sweep(slider, _guarded_part(each.estimate, migration.budget), each.halted)
                for slider in self._sliders
                if each.estimate
            ]
            for each in migration.candidates
        }

    def sliders(self) -> list[View]:
        return [_slider_data(slider) for slider in self._sliders]

    def evidence(self, candidate: CandidateResult) -> View:
        """One candidate's intervals, and its reasons under a changed budget."""
        sweeps = self._sweeps[candidate.name]
        return {
            "standing": standing_reasons(candidate),
            "lanes": [sweep.lanes() for sweep in sweeps],
            "guards": [
                (index, *guard) for index, sweep in enumerate(sweeps) for guard in sweep.guards()
            ],
            "barred": [
                (index, sweep.barred())
                for index, sweep in enumerate(sweeps)
                if candidate.estimate and candidate.estimate.disagreements
            ],
        }

    def lookup(self, started: float) -> View:
        """The tables that `budgets.js` reads."""
        return {
            "best_first": list(Verdict),
            "cheapest_first": _preference(self._migration.candidates, started),
            "sliders": [_scale(each) for each in self._sliders],
            "candidates": [self._verdicts(each) for each in self._migration.candidates],
        }

    def _verdicts(self, candidate: CandidateResult) -> View:
        names = candidate.name, self._migration.incumbent.bundle.name, candidate
        return {
            "verdict": candidate.decision.verdict,
            "steps": [sweep.verdicts() for sweep in self._sweeps[candidate.name]],
            "headlines": {
                each.value: sentences.sentence(each, *names)
                + sentences.caveats(candidate, each)
                + sentences.uncovered_sites(self._migration)
                for each in Verdict
            },
        }

    def yaml(self) -> list[tuple[str, int | None]]:
        """Lines for the spec, each with the slider whose limit ends it."""
        cost_down = self._migration.cost_down
        lines: list[tuple[str, int | None]] = [("cost_down:" if cost_down else "budget:", None)]
        tag = None
        for index, slider in enumerate(self._sliders):
            if tag is None and slider.tag is not None:
                lines += [("budget:  # beside its other keys", None)] * cost_down
                lines.append(("  tags:", None))
            if tag != slider.tag:
                tag = slider.tag
                lines.append((f"    {json.dumps(tag, ensure_ascii=False)}:", None))
            lines.append((f"{' ' * (2 if tag is None else 6)}{slider.key}:", index))
        return lines


def _guarded_part(estimate: Estimate, budget: Budget) -> Estimate:
    """A slider's budget holds one limit, so it cannot tell which tags have their own."""
    return replace(estimate, guards=tuple(m for m in estimate.guards if guarded(m.tag, budget)))


def _slider_data(slider: Slider) -> View:
    option = slider.key if slider.tag is None else f"tags.{slider.tag}.{slider.key}"
    unit = units.UNITS[slider.key]
    return {
        "title": unit.title if slider.tag is None else f"{unit.title}, tag {slider.tag}",
        "option": option,
        "quoted": shlex.quote(option),
        "start": slider.start,
        "last": len(slider.notches) - 1,
        "first": slider.axis.at(slider.notches[0]),
        "limit": repr(slider.limit).removesuffix(".0"),
        "label": units.amount(slider.key, slider.limit),
        "position": slider.axis.at(slider.limit),
        "typed": f"{slider.limit * unit.scale:.10g}",
        "least": f"{slider.notches[0] * unit.scale:.10g}",
        "largest": f"{slider.largest * unit.scale:.10g}",
        "suffix": unit.suffix.strip(),
    }


def _scale(slider: Slider) -> View:
    unit = units.UNITS[slider.key]
    written = {"scale": unit.scale, "step": unit.step, "suffix": unit.suffix}
    return {"notches": slider.notches, "own": slider.limit, "axis": slider.axis, **written}


def _preference(candidates: tuple[CandidateResult, ...], started: float) -> list[int]:
    """The order in which they would be recommended, were all to pass. The rest come last."""
    left = {each.name: replace(each, decision=Decision(Verdict.PASS, ())) for each in candidates}
    names, order = list(left), []
    while name := recommend(left.values(), date.fromtimestamp(started)):
        order.append(names.index(name))
        del left[name]
    return [*order, *map(names.index, left)]
