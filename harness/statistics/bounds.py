"""Confidence bounds that hold although the gate looks many times.

At 95%, a single look would need 1.64 standard errors. With the default ten rounds a PASS needs
2.39 and a FAIL 2.49, or 2.5 to 3.3 during the first round. The penalties are calibrated by
simulation: see docs/benchmarks.md.
"""

from functools import lru_cache
from math import acos, ceil, cos, exp, hypot, inf, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TAIL = 0.05
"""The share of calls that are slower than the p95."""

# Standard errors that pay for looking often, set by simulation (benchmarks/gate.py).
BASE_PENALTY = 0.05
PENALTY_FOR_ROUNDS = 0.457
PENALTY_FOR_EARLY_SPAN = 0.11
PENALTY_FOR_SAMPLE_SPAN = 0.3

EARLY_SHARE = 0.2
"""The part of the risk of a wrong FAIL that is spent before every case has run."""

SAMPLE_SHARE = 0.25
"""The same for a wrong PASS, where there are enough cases to sample."""

GUARDS_RISK = 0.05
"""What the guards share. It is fixed: were it to shrink with the run's risk, then a rerun, a rival
or a higher confidence would blunt the guards, and make a PASS easier."""
FEWEST_SHARES = 10
SMALL_GROUP = 30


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
    ways_to_fail: float = 1
    """How many checks share the risk of a wrong FAIL. A PASS needs them all, so shares none."""
    sampled: float = 0.0
    """Where a sample of the cases can pass: the logarithm of the span of such samples."""

    @property
    def to_pass(self) -> float:
        """Standard errors from a figure up to its upper bound."""
        if self.sampled and self.early:
            penalty = BASE_PENALTY + PENALTY_FOR_SAMPLE_SPAN * sqrt(self.sampled)
            return _z(self.risk * SAMPLE_SHARE) + penalty
        return _z(self.risk * (1 - SAMPLE_SHARE * bool(self.sampled))) + self._penalty

    @property
    def to_fail(self) -> float:
        """Standard errors from a figure down to its lower bound."""
        risk = self.risk / self.ways_to_fail
        if self.early:
            return _z(risk * EARLY_SHARE) + BASE_PENALTY + PENALTY_FOR_EARLY_SPAN * self.early
        return _z(risk * (1 - EARLY_SHARE)) + self._penalty

    @property
    def _penalty(self) -> float:
        return BASE_PENALTY + PENALTY_FOR_ROUNDS * sqrt(log(self.rounds))


@lru_cache(maxsize=64)
def _z(risk: float) -> float:
    return -NormalDist().inv_cdf(risk)


def _lean(z: float) -> float:
    """By how much a count of rare events has its quantiles above the normal's (Cornish-Fisher)."""
    return (z * z - 1) / 6


def unseen_flips(level: Level) -> float:
    """The harmful flips that a bound leaves room for although none was seen."""
    return _reach_above(0, 0, level)


def _reach_above(variance: float, skew: float, level: Level) -> float:
    """How far above a sum of +1s (harm) and -1s its mean may lie."""
    z = level.to_pass
    return _score_reach(variance, skew, z) + _continuity(level) - _lean(z)


def _reach_below(variance: float, skew: float, level: Level) -> float:
    return _score_reach(variance, -skew, level.to_fail) + _continuity(level)


def _continuity(level: Level) -> float:
    """Counts come in whole steps. That matters to a single look, and many looks smooth it out."""
    return 0.5 / level.rounds


def _score_reach(variance: float, skew: float, z: float) -> float:
    """Tango's score bound for paired proportions, in its form for counts.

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
    below, above = _reach_below(variance, skew, level), _reach_above(variance, skew, level)
    return _share(means, below / cases, above / cases)


def guarded_share(means: Floats, guards: int, level: Level) -> Bounded:
    """The same for one of so many guards, which share one risk. None gets over a tenth of it.

    A large group shows harm easily, and its bound is tight enough for many looks to cross it by
    chance. So it takes a smaller share, in place of the penalty for looking often.
    """
    cases, squares = len(means), means * means
    shares = max(guards, FEWEST_SHARES) * max(cases / SMALL_GROUP, 1)
    own = level._replace(risk=GUARDS_RISK, ways_to_fail=shares)
    z = own.to_fail if level.early else _z(own.risk / shares)
    variance, skew = float(squares.sum()), float(squares @ means)
    below, above = (_score_reach(variance, lean, z) + 0.5 for lean in (-skew, skew))
    return _share(means, below / cases, above / cases)


def proportion(count: int, cases: int, level: Level) -> Bounded:
    """Wilson's score bounds."""
    z, share = level.to_pass, count / cases
    middle = (count + z * z / 2) / (cases + z * z)
    reach = z * sqrt(count * (1 - share) + z * z / 4) / (cases + z * z)
    return Bounded(share, middle - reach if count else 0.0, middle + reach if share < 1 else 1.0)


def repeated_share(
    means: Floats, noise: Floats, skews: Floats, runs: Floats, level: Level
) -> Bounded:
    """The same mean on these very cases, where only each case's own noise is uncertain."""
    calls = effective_calls(runs)
    scale = calls / len(runs)
    variance = float((noise / runs).sum()) * scale**2
    # Few repeats can mistake which way the noise leans, so each bound assumes the worse way.
    skew = min(variance, abs(float((skews / runs**2).sum())) * scale**3)
    below, above = _reach_below(variance, -skew, level), _reach_above(variance, skew, level)
    return _share(means, below / calls, above / calls)


def effective_calls(runs: Floats) -> float:
    """How many evenly spread calls are worth as much as these runs of equally weighted cases."""
    return len(runs) ** 2 / float((1 / runs).sum())


def _share(means: Floats, below: float, above: float) -> Bounded:
    value = float(means.sum()) / len(means)
    return Bounded(value, max(-1.0, value - below), min(1.0, value + above))


def around_ratio(value: float, error: float, jump: float, freedom: int, level: Level) -> Bounded:
    """A ratio whose logarithm has this standard error, itself estimated.

    `jump` is what one rare expensive call adds to it. Such calls vary like a count, so as in the
    score bound the variance grows on the way to the bound.
    """
    if freedom < 4:
        return Bounded(value, 0.0, inf)

    def reach(z: float) -> float:
        t = z + (z**3 + z) / (4 * freedom - 6)  # the first terms of Student's t
        growth = t * t * min(jump, error) / 2
        return min(growth + hypot(growth, t * error), 700)

    return Bounded(value, value * exp(-reach(level.to_fail)), value * exp(reach(level.to_pass)))


def tail_shares(calls: float, level: Level) -> tuple[float, float | None]:
    """The shares of a sample that lie above the lower and the upper bound of its p95.

    These are binomial quantiles, so they hold for any distribution.
    """
    z = level.to_fail
    spread, lean = z * sqrt(calls * TAIL * (1 - TAIL)), _lean(z) * (1 - 2 * TAIL)
    most = (calls * TAIL + lean + spread + 0.5) / calls
    if calls < calls_for_p95(level) - 1e-6:
        return most, None
    return most, max(0.0, calls * TAIL + lean - spread - 0.5) / calls


def unseen_share(calls: float, level: Level) -> float:
    """Anything more common than this would have come up in so many calls."""
    return 1 - exp(log(level.risk) / calls) if calls else 1.0


def calls_for_p95(level: Level) -> int:
    """With fewer, even the slowest call is too likely to be faster than the p95."""
    return ceil(log(level.risk / 2) / log(1 - TAIL))


def quotient(top: Bounded, bottom: Bounded) -> Bounded:
    """The ratio of two independent positive figures, by Zou and Donner's recovered variances."""
    value = top.value / bottom.value
    below = hypot(log(top.value / top.low), log(bottom.high / bottom.value))
    above = hypot(log(top.high / top.value), log(bottom.value / bottom.low))
    return Bounded(value, value * exp(-below), value * exp(above))
