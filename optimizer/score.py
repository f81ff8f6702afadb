"""A prompt's score: point estimates that steer the search. Only the gate gives a verdict."""

from collections.abc import Collection, Sequence
from math import ceil, sqrt
from statistics import fmean
from typing import NamedTuple, TypeVar

from noworse.core.cases import Case
from noworse.core.guards import Guard
from noworse.core.verdicts import Budget
from noworse.optimizer.harm import Harm
from noworse.optimizer.problem import ScoredTrial

_RESOLUTION_MS = 100.0
"""Below this, two sides measured at different moments differ by the machine, not by the prompt."""

_PRIOR_FLIPS = 1.4
"""Leaves room for doubt in a run without a flip: at a margin of 5 points, it takes 24 cases."""

_HEADROOM = 0.95
"""The gate judges the upper end of an interval, so a cost right on the limit would not pass."""

_FATAL = 3
"""A case that can fail the gate alone weighs as much as this many others."""

_FEWEST_CASES = 16
_FEWEST_COSTS = 2

_T = TypeVar("_T")


class Pair(NamedTuple):
    case: Case
    own: ScoredTrial
    incumbent: ScoredTrial | None

    @property
    def passed(self) -> bool:
        return self.own.right

    @property
    def lost(self) -> bool:
        return not self.passed and bool(self.incumbent and self.incumbent.right)

    @property
    def won(self) -> bool:
        return self.passed and bool(self.incumbent and self.incumbent.wrong)

    @property
    def fatal(self) -> bool:
        """Whether this answer alone would fail the gate."""
        return (self.lost and self.case.critical) or self.own.observation.unauthorized > 0


class PromptScore:
    def __init__(
        self,
        pairs: Sequence[Pair],
        unrun: Sequence[Case],
        budget: Budget,
        watched: Collection[Guard] = (),
        slips: Collection[str] = (),
    ) -> None:
        """`slips` are the ids of the cases that the prompt lost, but passed when asked again."""
        self.pairs = pairs
        self.unrun = unrun
        self._budget = budget
        self.passed = sum(pair.passed for pair in pairs)
        self.harm = Harm(pairs, unrun, budget, watched)
        self._watched_tags = {*budget.tags, *(guard.tag for guard in watched)}
        harmed = self.harm.on(self.harm.failing)
        self.deficit = _deficit(pairs)
        # Every model slips now and then. Slips that fill the margin are a fault.
        self.slips = slips
        self._excused = slips if len(slips) <= self._margin(len(pairs) + len(unrun)) else ()
        self.trouble = [
            p
            for p in pairs
            if (p.lost and p.case.id not in self._excused) or p.fatal or harmed[p.case.id] > 0
        ]
        self._paired = [(pair.own, pair.incumbent) for pair in pairs if pair.incumbent]

    def accurate(self, share: float = 1.0, slack: float = 0.0) -> bool:
        """Whether the drop so far is within this share of the margin, plus `slack` cases.

        Slips may use the rest of the margin.
        """
        allowed = share * self._margin(len(self.pairs))
        if share < 1:
            allowed = min(
                allowed + len(self._excused), self._margin(len(self.pairs) + len(self.unrun))
            )
        fatal = any(pair.fatal for pair in self.pairs)
        hidden = not (self._branches_hold() and self.harm.within(max(slack, 0.0)))
        return not (fatal or hidden) and self.deficit <= allowed + slack

    @property
    def convincing(self) -> bool:
        """Whether the drop is a standard error inside the margin, and all that must run has."""
        due = map(self.must_run, self.unrun)
        error = sqrt(_PRIOR_FLIPS + sum(pair.lost or pair.won for pair in self.pairs))
        return len(self.pairs) >= _FEWEST_CASES and self.accurate(slack=-error) and not any(due)

    def must_run(self, case: Case) -> bool:
        return case.critical or not self._watched_tags.isdisjoint(case.tags)

    @property
    def cost_load(self) -> float:
        """The cost of a call as a share of what the budget allows; 0 where that is unknown."""
        costs = [
            (own.observation.cost, other.observation.cost)
            for own, other in self._paired
            if own.observation.cost is not None and other.observation.cost
        ]
        limit = self._budget.limits.get("cost_ratio")
        if len(costs) < _FEWEST_COSTS or not limit:
            return 0.0
        # The first call with a new prompt misses the provider's cache, which few later ones will.
        usual = _without_largest(sorted(costs))
        return sum(own for own, _ in usual) / sum(other for _, other in usual) / (_HEADROOM * limit)

    @property
    def load(self) -> float:
        """The largest share of a cost or latency budget that the prompt uses."""
        completed = self.passed / (self.passed + self.deficit) if self.passed else 1.0
        return max(self.cost_load / min(completed, 1.0), self._latency_load())

    @property
    def cost_per_call(self) -> float | None:
        costs = [pair.own.observation.cost for pair in self.pairs]
        known = [cost for cost in costs if cost is not None]
        return fmean(known) if known else None

    @property
    def p95_ms(self) -> float | None:
        return _p95([pair.own for pair in self.pairs])

    def lead_over(self, other: "PromptScore") -> int:
        """Cases gained less cases given up, among those that both prompts answered.

        Harm to a guard that either prompt fails counts too, or a gain elsewhere would hide it.
        """
        theirs = {pair.case.id: pair for pair in other.pairs}
        both = [(pair, theirs[pair.case.id]) for pair in self.pairs if pair.case.id in theirs]
        guards = {*self.harm.failing, *other.harm.failing}
        harm, their_harm = self.harm.on(guards), other.harm.on(guards)
        lead = sum(
            (self._holds(a) - other._holds(b)) * (_FATAL if a.fatal or b.fatal else 1)
            for a, b in both
        )
        return lead + sum(their_harm[a.case.id] - harm[a.case.id] for a, _ in both)

    def _holds(self, pair: Pair) -> bool:
        return pair.passed or (pair.case.id in self._excused and not pair.fatal)

    def _margin(self, cases: int) -> float:
        return self._budget.limits["accuracy_drop"] * cases

    def _branches_hold(self) -> bool:
        for tag, limits in self._budget.tags.items():
            pairs = [pair for pair in self.pairs if tag in pair.case.tags]
            size = len(pairs) + sum(tag in case.tags for case in self.unrun)
            if _deficit(pairs) > limits.get("accuracy_drop", 1.0) * size:
                return False
        return True

    def _latency_load(self) -> float:
        limits, loads = self._budget.limits, [0.0]
        own = _p95([own for own, _ in self._paired])
        other = _p95([other for _, other in self._paired])
        if own and other and limits.get("p95_ratio"):
            loads.append(own / max(other, _RESOLUTION_MS) / limits["p95_ratio"])
        if self.p95_ms and limits.get("p95_ms"):
            loads.append(self.p95_ms / limits["p95_ms"])
        return max(loads)


def _deficit(pairs: Sequence[Pair]) -> int:
    return sum(pair.lost - pair.won for pair in pairs)


def _p95(trials: Sequence[ScoredTrial]) -> float | None:
    """Without the slowest call, which in so small a sample is the cold start or an accident."""
    times = _without_largest(sorted(r.observation.ms for r in trials if r.observation.ms))
    return times[ceil(0.95 * len(times)) - 1] if times else None


def _without_largest(ordered: list[_T]) -> list[_T]:
    return ordered[:-1] or ordered
