"""Confidence bounds that hold although the gate looks many times. docs/gate.md has the method."""

from math import acos, cos, exp, hypot, inf, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TAIL = 0.05
"""The share of calls that are slower than the p95."""

# Set by simulation (benchmarks/gate.py), in standard errors.
ROUNDS_PENALTY = 0.42
EARLY_PENALTY = 0.45
FAIL_PENALTY = 0.1


class Bounded(NamedTuple):
    """A figure and its bounds. Infinity is unbounded."""

    value: float
    low: float
    high: float


class Level(NamedTuple):
    """How sure a look must be."""

    risk: float
    """The chance of a wrong bound that is allowed over all looks together."""
    rounds: int
    """The most rounds that the looks can span. One stands for a single look."""
    early: float = 0.0
    """At a look before every case has run: the logarithm of the span of such looks."""
    ways_to_fail: int = 1
    """How many checks share the risk of a wrong FAIL. A PASS needs them all, so shares none."""

    @property
    def to_pass(self) -> float:
        """Standard errors from a figure up to its upper bound."""
        return self._threshold(self.risk)

    @property
    def to_fail(self) -> float:
        """The same for the lower bound, which has spent some of its risk on the early looks."""
        return self._threshold(self.risk / self.ways_to_fail) + FAIL_PENALTY

    def _threshold(self, risk: float) -> float:
        penalty = ROUNDS_PENALTY * sqrt(log(self.rounds)) + EARLY_PENALTY * sqrt(self.early / 3)
        return penalty - NormalDist().inv_cdf(risk)


def score_reach(variance: float, skew: float, z: float) -> float:
    """How far above a sum of rare +1s and -1s its mean may lie: Tango's score bound, for counts.

    The variance is taken at the bound and not at the sum, so a run without one flip still leaves
    room for flips. `skew` is the third cumulant. The bound is the largest root of a cubic.
    """
    linear = z * z * (variance + z * z)
    angle = acos(max(-1.0, min(1.0, 1.5 * skew * z**4 / linear * sqrt(3 / linear))))
    return 2 * sqrt(linear / 3) * cos(angle / 3)


def sampled_share(means: Floats, level: Level) -> Bounded:
    """The mean of figures between -1 and 1, one a case, with the cases as a random sample."""
    squares = means * means
    variance, skew, cases = float(squares.sum()), float(squares @ means), len(means)
    below = score_reach(variance, -skew, level.to_fail) / cases
    return _share(float(means.mean()), below, score_reach(variance, skew, level.to_pass) / cases)


def repeated_share(means: Floats, noise: Floats, runs: Floats, level: Level) -> Bounded:
    """The same mean on these very cases, where only each case's own `noise` is uncertain."""
    calls = len(runs) ** 2 / float((1 / runs).sum())
    variance = float((noise / runs).sum()) * (calls / len(runs)) ** 2
    # Few repeats cannot tell which way the noise leans, so each bound assumes the worse way.
    below, above = (score_reach(variance, variance, z) for z in (level.to_fail, level.to_pass))
    return _share(float(means.mean()), below / calls, above / calls)


def _share(value: float, below: float, above: float) -> Bounded:
    return Bounded(value, max(-1.0, value - below), min(1.0, value + above))


def around_ratio(value: float, error: float, freedom: int, level: Level) -> Bounded:
    """A ratio whose logarithm has this standard error, itself estimated."""
    if freedom < 4:
        return Bounded(value, 0.0, inf)
    # The first terms of Student's t.
    low, high = (z + (z**3 + z) / (4 * freedom - 6) for z in (level.to_fail, level.to_pass))
    return Bounded(value, value * exp(-low * error), value * exp(min(high * error, 700)))


def tail_shares(calls: float, level: Level) -> tuple[float, float | None]:
    """The shares of a sample that lie above the lower and the upper bound of its p95.

    These are binomial quantiles (by Cornish and Fisher), so they hold for any distribution.
    """
    z = level.to_fail
    spread, lean = z * sqrt(calls * TAIL * (1 - TAIL)), (z * z - 1) * (1 - 2 * TAIL) / 6
    most = (calls * TAIL + lean + spread + 0.5) / calls
    if calls < calls_to_bound_p95(level):
        return most, None
    return most, max(0.0, calls * TAIL + lean - spread - 0.5) / calls


def calls_to_bound_p95(level: Level) -> float:
    """With fewer, even the slowest call is too likely to be faster than the p95."""
    return log(level.risk / 2) / log(1 - TAIL)


def quotient(top: Bounded, bottom: Bounded) -> Bounded:
    """The ratio of two independent positive figures, by Zou and Donner's recovered variances."""
    value = top.value / bottom.value
    below = hypot(log(top.value / top.low), log(bottom.high / bottom.value))
    above = hypot(log(top.high / top.value), log(bottom.value / bottom.low))
    return Bounded(value, value * exp(-below), value * exp(above))
