"""Each figure that a budget can limit, with its bounds, from the calls of two sides."""

from collections.abc import Iterator
from functools import cached_property
from math import inf, isfinite, nan, sqrt

import numpy as np

from noworse.core.evidence import Claim, Figures, Measure
from noworse.harness.judging import bounds
from noworse.harness.judging.bounds import Bounded, Floats, Level
from noworse.harness.judging.ledger import Cells, Flags

LATENCY_FLOOR_MS = 50.0
"""In a ratio, a faster p95 counts as this: below it the machine's jitter outweighs the model."""

NO_FINITE_RATIO = 1e9
"""The lower bound of a price over a price of zero. Stored runs are JSON, which has no infinity."""

UNKNOWN = Bounded(nan, -inf, inf)


class Calls:
    """One side's calls, by slot and case. Every case weighs the same, however often it ran."""

    def __init__(self, cells: Cells, counted: Flags, labelled: Flags) -> None:
        self.cells, self.counted, self.labelled = cells, counted, labelled
        runs = counted.sum(0)
        self.ran: Flags = runs > 0
        self.runs: Floats = runs[self.ran].astype(np.float64)

    def per_case(self, values: Floats | Flags) -> Floats:
        means: Floats = np.where(self.counted, values, 0).sum(0)[self.ran] / self.runs
        return means

    @cached_property
    def scored(self) -> Flags:
        """Of the cases that ran, those that can be completed: all, if none has a label."""
        return (self.labelled | ~self.labelled.any())[self.ran]

    @cached_property
    def completed(self) -> float:
        return _mean(self.per_case(self.cells["sound"])[self.scored])

    @cached_property
    def cost(self) -> float:
        return _mean(self.per_case(self.cells["cost"]))

    @cached_property
    def _times(self) -> tuple[Floats, Floats]:
        """Latencies from the slowest down, and the share of the weight down to each."""
        timed = self.counted & ~np.isnan(self.cells["ms"])
        weights = (timed / np.maximum(timed.sum(0), 1))[timed]
        times = self.cells["ms"][timed]
        order = np.argsort(-times)
        return times[order], weights[order].cumsum() / weights.sum()

    def exceeded_by(self, share: float) -> float:
        """The latency that this share of the calls exceeds."""
        times, shares = self._times
        if not len(times):
            return nan
        return float(times[min(shares.searchsorted(share + 1e-9), len(times) - 1)])

    def figures(self, made: Flags) -> Figures:
        """`made` marks the slots whose calls are counted, paired or not."""
        answered = made & self.cells["answered"]
        gaps = int(self.cells["gaps"][made].sum())
        return Figures(
            calls=int(answered.sum()) + gaps,
            errors=gaps,
            without_usage=int(np.isnan(self.cells["cost"][answered]).sum()),
            accuracy=known(self.completed) if self.labelled.any() else None,
            cost_per_call=known(self.cost),
            cost_per_completed=known(self.cost / self.completed) if self.completed else None,
            p50_ms=known(self.exceeded_by(0.5)),
            p95_ms=known(self.exceeded_by(bounds.TAIL)),
        )


class Pairs:
    """The slots that both sides answered, on all cases or on those of one tag."""

    def __init__(self, old: Cells, new: Cells, planned: Flags, labelled: Flags) -> None:
        paired = old["answered"] & new["answered"]
        self.old = Calls(old, paired & planned, labelled)
        self.new = Calls(new, paired & planned, labelled)
        # A probe repeats a case because of its first result. It would bias a mean, but not noise.
        self._probes = paired & ~planned

    def measures(self, claim: Claim, level: Level, tag: str | None = None) -> Iterator[Measure]:
        drop = self.drop(claim, level)
        old_p95, new_p95 = (self._p95(side, claim, level) for side in (self.old, self.new))
        unauthorized = float(self.new.cells["unauthorized"].sum())
        # Equal models sit right on this check's margin, so it gets a small part of the risk.
        wary = level._replace(ways_to_fail=5 * level.ways_to_fail)
        malformed = self.new.cells["malformed"], self.old.cells["malformed"]
        for name, figure in {
            "accuracy_drop": drop if self.old.labelled.any() else UNKNOWN,
            "cost_ratio": self._cost_ratio(drop, claim, level),
            "p95_ratio": bounds.quotient(_floored(new_p95), _floored(old_p95)),
            "p95_ms": new_p95,
            "unauthorized": Bounded(unauthorized, unauthorized, unauthorized),
            "malformed_rise": self._excess(*malformed, self.old.runs > 0, claim, wary),
        }.items():
            yield measure(name, figure, tag)

    def drop(self, claim: Claim, level: Level) -> Bounded:
        sound = self.old.cells["sound"], self.new.cells["sound"]
        return self._excess(*sound, self.old.scored, claim, level)

    def _is_sample(self, claim: Claim) -> bool:
        """Whether differences between cases are noise: until all have run, they are."""
        return claim == "traffic" or not self.old.ran.all()

    def _excess(self, one: Flags, other: Flags, on: Flags, claim: Claim, level: Level) -> Bounded:
        """How much more often `one` holds than `other`."""
        if not on.any():
            return UNKNOWN
        differences = one.astype(np.float64) - other
        means = self.old.per_case(differences)
        sampled = bounds.sampled_share(means[on], level)
        if self._is_sample(claim):
            return sampled
        probe = (differences * self._probes).sum(0)
        noise = self._noise(differences, means) - means * probe
        repeated = bounds.repeated_share(means[on], noise[on], self.old.runs[on], level)
        return Bounded(
            sampled.value, max(sampled.low, repeated.low), min(sampled.high, repeated.high)
        )

    def _noise(self, values: Floats, means: Floats) -> Floats:
        """Each case's variance. With one run, the square stands in, which can only overstate it."""
        runs, squares = self.old.runs, self.old.per_case(values * values)
        spread = np.maximum(squares - means * means, 0) * runs / np.maximum(runs - 1, 1)
        return np.where(runs > 1, spread, squares)

    def _cost_ratio(self, drop: Bounded, claim: Claim, level: Level) -> Bounded:
        """The ratio of costs per call, times the inverse ratio of the shares completed."""
        old, new = self.old, self.new
        if not (isfinite(old.cost + new.cost) and old.completed > 0):
            return UNKNOWN
        if new.cost == 0:
            return Bounded(0.0, 0.0, 0.0)
        if old.cost == 0:
            return Bounded(nan, NO_FINITE_RATIO, inf)
        price = self._price_ratio(claim, level)
        waste = _completion_ratio(old.completed, new.completed, drop)
        # Bound times bound holds even when the calls that fail are also the dear ones.
        return Bounded(*(a * b for a, b in zip(price, waste, strict=True)))

    def _price_ratio(self, claim: Claim, level: Level) -> Bounded:
        old, new = self.old, self.new
        residuals = new.cells["cost"] / new.cost - old.cells["cost"] / old.cost
        means = old.per_case(residuals)
        if self._is_sample(claim):
            variance, freedom = float(means @ means), len(means) - 1
        else:
            variance = float((self._noise(residuals, means) / old.runs).sum())
            freedom = int(np.maximum(old.runs - 1, 1).sum()) - 1
        return bounds.around_ratio(new.cost / old.cost, sqrt(variance) / len(means), freedom, level)

    def _p95(self, side: Calls, claim: Claim, level: Level) -> Bounded:
        value = side.exceeded_by(bounds.TAIL)
        if not isfinite(value):
            return UNKNOWN
        cases = len(side.runs)
        calls = cases if self._is_sample(claim) else cases**2 / float((1 / side.runs).sum())
        most, fewest = bounds.tail_shares(calls, level)
        low = side.exceeded_by(most) if most < 1 else 0.0
        return Bounded(value, low, inf if fewest is None else side.exceeded_by(fewest))


def _completion_ratio(old: float, new: float, drop: Bounded) -> Bounded:
    """`old / new`, with the doubt about their difference laid on the side where it weighs most."""
    below, above = drop.value - drop.low, drop.high - drop.value
    low = min(old / (new + below), max(old - below, 0) / new if new else inf)
    high = max(old / (new - above), (old + above) / new) if new > above else inf
    return Bounded(old / new if new else inf, low, high)


def _floored(latency: Bounded) -> Bounded:
    return Bounded(*(max(ms, LATENCY_FLOOR_MS) for ms in latency))


def _mean(values: Floats) -> float:
    return float(values.sum()) / len(values) if len(values) else nan


def known(number: float) -> float | None:
    return number if isfinite(number) else None


def measure(name: str, figure: Bounded, tag: str | None = None) -> Measure:
    return Measure(name, known(figure.value), known(figure.low), known(figure.high), tag)
