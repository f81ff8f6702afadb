"""What a model's recent calls, in this run or not, show of its gaps and of its runaway costs."""

from collections.abc import Sequence
from math import hypot, inf, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noworse.harness.gate import MAX_GAP_SHARE
from noworse.harness.statistics import bounds
from noworse.harness.statistics.bounds import Bounded, Floats, Level
from noworse.harness.statistics.observations import Flags

CALL = np.dtype(
    [
        ("at", np.float64),
        ("gap", np.bool_),
        ("in_corpus", np.bool_),
        ("input", np.int64),
        ("tokens", np.float64),  # of output
        ("cost", np.float64),
    ]
)
CallLog = NDArray[np.void]

OUTAGE = 10
"""So many gaps in a row are the provider's outage, and no choice among the model's answers."""
RUNAWAY_TOKENS, RUNAWAY_COST = 5, 2
"""A runaway has so many times the output that its input calls for, and the usual cost."""

_CHANCE = 0.005
_NEGLIGIBLE = 1.01


def standing_gaps(calls: CallLog, answers: int) -> tuple[int, int]:
    """Gaps and calls in the worst stretch up to now that holds so many answers.

    A stretch is past once the calls at its end show that the provider is healthy again.
    """
    own = calls[calls["in_corpus"]]
    lost = _without_outages(own["gap"][np.argsort(-own["at"])])
    gaps, made = lost.cumsum(), np.arange(1, len(lost) + 1)
    past = np.logical_or.accumulate(_shown_below(gaps, made, MAX_GAP_SHARE))
    shares = np.where(~past & (made - gaps >= answers), gaps / made, 0)
    if not shares.any():
        return 0, 0
    worst = shares.argmax()
    return int(gaps[worst]), int(made[worst])


def _without_outages(lost: Flags) -> Flags:
    streak = (~lost).cumsum()
    kept: Flags = lost[~lost | (np.bincount(streak, lost)[streak] < OUTAGE)]
    return kept


def _shown_below(count: NDArray[np.intp], total: NDArray[np.intp], share: float) -> Flags:
    """Whether so few events rule out that they come at this rate, by Chernoff's bound."""
    seen = np.clip(count / total, 1e-12, share)
    distance = seen * np.log(seen / share) + (1 - seen) * np.log((1 - seen) / (1 - share))
    shown: Flags = total * distance > -log(_CHANCE)
    return shown


class Spending(NamedTuple):
    """One model's priced calls."""

    calls: CallLog
    in_run: Flags
    other_prompts: Sequence[CallLog] = ()


def runaway_factor(old: Spending, new: Spending, level: Level) -> Bounded | None:
    """By how much the run's cost ratio grows with every runaway counted. None if it does not."""
    if not (old.in_run.any() and new.in_run.any()):
        return None
    before, after = _growth(old, new.calls), _growth(new, old.calls)
    factor = after.factor / before.factor
    if factor < _NEGLIGIBLE or not after.missed:
        return None
    error = hypot(before.error, after.error)
    rare = bounds.around_ratio(factor, error, after.jump, len(new.calls), level)
    # Runaways that are still unseen can only add to the cost.
    seen = bounds.around_ratio(factor, error, 0.0, len(new.calls), level)
    # What another prompt did is a doubt about this one, and never shows it to be worse.
    return Bounded(factor, min(seen.low, 1.0) if after.borrowed else seen.low, rare.high)


def scaled(ratio: Bounded, factor: Bounded) -> Bounded:
    floored = ratio._replace(low=ratio.low or 1e-9)
    inverse = Bounded(1 / factor.value, max(1 / factor.high, 1e-9), 1 / (factor.low or 1e-9))
    product = bounds.quotient(floored, inverse)
    return product._replace(high=inf) if factor.high == inf else product


class _Growth(NamedTuple):
    factor: float
    error: float
    jump: float
    missed: bool
    """Whether a runaway lies outside the run."""
    borrowed: bool = False


def _growth(side: Spending, rival: CallLog) -> _Growth:
    """The cost of a call with runaways at their rate in all calls, over that in the run."""
    own = _surplus(side.calls, rival)
    others = [_surplus(calls, rival) for calls in side.other_prompts if len(calls)]
    alike = np.concatenate([own, *(each for each in others if not _cured(own, each))])
    # Other prompts may add to the count, and never dilute it.
    pool = alike if alike.mean() > own.mean() else own
    paid = float(side.calls["cost"][side.in_run].mean())
    if not (paid and pool.any()):
        return _Growth(1.0, 0.0, 0.0, missed=False)
    cost = paid + float(pool.mean() - own[side.in_run].mean())
    error, jump = (float(x) / len(pool) / cost for x in (np.linalg.norm(pool), pool.max()))
    missed = np.count_nonzero(pool) > np.count_nonzero(own[side.in_run])
    return _Growth(cost / paid, error, jump, bool(missed), borrowed=pool is not own)


def _cured(own: Floats, other: Floats) -> bool:
    """Whether this prompt is shown to run away less often than that one."""
    here, there = (np.count_nonzero(each, keepdims=True) for each in (own, other))
    share = len(own) / (len(own) + len(other))
    return bool(there.any() and _shown_below(here, here + there, share).all())


def _surplus(calls: CallLog, rival: CallLog) -> Floats:
    """What each call cost beyond the usual, if it ran away."""
    usual = np.median(calls["cost"])
    long = _lengths(calls) > RUNAWAY_TOKENS * _least_length(rival, calls["input"])
    return np.where(long & (calls["cost"] > RUNAWAY_COST * usual), calls["cost"] - usual, 0.0)


def _lengths(calls: CallLog) -> Floats:
    lengths: Floats = calls["tokens"] / max(float(np.median(calls["tokens"])), 1.0)
    return lengths


def _least_length(calls: CallLog, inputs: NDArray[np.int64]) -> Floats:
    """An input to which the other model always gives a long reply calls for one."""
    least = np.full(max(inputs.max(), calls["input"].max()) + 1, inf)
    np.minimum.at(least, calls["input"], _lengths(calls))
    return np.where(least[inputs] < inf, np.maximum(least[inputs], 1.0), 1.0)
