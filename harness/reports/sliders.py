"""Budget sliders. The real gate judges the notches, and the page only looks its answers up.

The gate judges each limit on its own and takes the worst verdict. So a candidate's verdict under
any setting of the sliders is the worst of its verdicts under each slider alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from noworse.core.evidence import Estimate
from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Budget, Check, Decision, Verdict
from noworse.harness.gate import obstacles, tolerated, unfinished
from noworse.harness.judging.reasons import NO_LIMITS
from noworse.harness.reports import measures
from noworse.harness.reports.charts import Axis, round_step
from noworse.harness.reports.rulings import decide

NOTCHES = 300
"""The most on one slider: about one for each pixel."""

Steps = list[tuple[int, Verdict]]
"""Each verdict, with the first notch at which it holds."""


@dataclass(frozen=True)
class Slider:
    key: str
    tag: str | None
    notches: list[float]
    """The limits that it can be set to, rising."""
    start: int
    """The notch that holds the run's own limit."""
    axis: Axis

    def budget(self, notch: int) -> Budget:
        limits = {self.key: self.notches[notch]}
        if self.tag is None:
            return Budget(limits)
        # The gate wants some limit on all cases. A count is always known, and never over this one.
        return Budget({"unauthorized": math.inf}, {self.tag: limits})

    def steps(self, verdict_at: Callable[[int], Verdict]) -> Steps:
        return [(0, verdict_at(0)), *_changes(verdict_at, 0, len(self.notches) - 1)]


def make_sliders(migration: MigrationResult) -> list[Slider]:
    checks = [check for each in migration.candidates for check in each.decision.checks]
    scopes = [(None, migration.budget.limits), *migration.budget.tags.items()]
    return [
        _slider(key, tag, limit, [each for each in checks if (each.name, each.tag) == (key, tag)])
        for tag, limits in scopes
        for key, limit in limits.items()
        if checks
    ]


def _slider(key: str, tag: str | None, limit: float, checks: list[Check]) -> Slider:
    unit = measures.UNITS[key]
    figures = [each for check in checks for each in (check.value, *check.interval)]
    known = [0, *(each for each in figures if each is not None)]
    top = min(max(unit.most, limit), max(2 * limit, 1.15 * max(known), 5 * unit.step))
    step = max(unit.step, round_step(top / NOTCHES))
    notches = [max(unit.least, round(index * step, 6)) for index in range(int(top / step) + 1)]
    start = min(len(notches) - 1, round(limit / step))
    notches[start] = limit
    return Slider(key, tag, notches, start, Axis(max(1.15 * min(known), -top), notches[-1]))


def _changes(
    verdict_at: Callable[[int], Verdict], low: int, high: int
) -> Iterator[tuple[int, Verdict]]:
    """By bisection: a looser limit never gives a worse verdict."""
    if verdict_at(low) is verdict_at(high):
        return
    if high == low + 1:
        yield high, verdict_at(high)
        return
    middle = (low + high) // 2
    yield from _changes(verdict_at, low, middle)
    yield from _changes(verdict_at, middle, high)


def standing_reasons(candidate: CandidateResult) -> list[tuple[Verdict, str]]:
    """What counts against a candidate wherever the sliders are."""
    decision, estimate = candidate.decision, candidate.estimate
    if estimate:
        decision = decide(estimate, Budget({}), candidate.halted)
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
        return self._slider.steps(lambda notch: self._decision(notch).verdict)

    def barred(self) -> Steps:
        """Where this limit raises an obstacle of its own, apart from its checks."""

        def count(notch: int) -> int:
            return len(list(obstacles(self._estimate, self._slider.budget(notch))))

        standing = set(obstacles(self._estimate, Budget({}))) - {NO_LIMITS}
        return self._slider.steps(
            lambda notch: Verdict.INCONCLUSIVE if count(notch) > len(standing) else Verdict.PASS
        )

    def lanes(self) -> list[dict[str, Any]]:
        """Its intervals, as the page draws them. A repaired prompt has two on accuracy."""
        checks = self._decision(self._slider.start).checks
        return [
            self._lane(index, check)
            for index, check in enumerate(checks)
            if check.tag == self._slider.tag
        ]

    def _judge(self, notch: int) -> Decision:
        return decide(self._estimate, self._slider.budget(notch), self._halted)

    def _lane(self, index: int, check: Check) -> dict[str, Any]:
        axis, (low, high) = self._slider.axis, check.interval
        bounds = (axis.low if low is None else low, axis.high if high is None else high)
        return {
            "label": measures.label(check),
            "part": check.part,
            "over": "the limit" if tolerated(check.name, 1) else "zero, and no rise is allowed",
            "verdict": check.verdict,
            "steps": self._slider.steps(lambda notch: self._decision(notch).checks[index].verdict),
            "value": measures.amount(check.name, check.value),
            "interval": measures.interval(check.name, low, high),
            "point": None if check.value is None else axis.at(check.value),
            "span": None if check.interval == (None, None) else axis.between(*bounds),
        }
