"""When the gate looks at the evidence, and whether more of it is worth paying for."""

from collections.abc import Iterator
from math import log, sqrt
from statistics import NormalDist
from typing import NamedTuple

from noworse.core.evidence import ALL_UP_TO, Estimate, Sampling
from noworse.core.verdicts import Budget, Check, Decision, Verdict
from noworse.harness.gate import obstacles, tolerated
from noworse.harness.statistics.bounds import Level

SMALLEST_BATCH = 16
EARLY_GROWTH = 1.5
FEWEST_PAIRS = 150
"""Of a large corpus, both models run at least so many cases before a PASS."""
WORTHWHILE = 0.22
"""Sampling goes on while the remaining repeats have this chance of reaching a verdict."""

_LOOKS_INSIDE = {1: (0.25, 0.5), 2: (0.5,)}
"""After so many rounds, the parts of the next one at which to look."""


class Look(NamedTuple):
    """What has run by a look: so many whole rounds, and so many cases of the next."""

    rounds: int
    cases: int = 0
    probe: bool = False
    """Whether the cases on which the sides differed have run a second time."""


def looks(cases: int, sampling: Sampling) -> Iterator[Look]:
    """Looks grow geometrically, so that all of them together cost a multiple of the last."""
    if sampling.exhaustive:
        yield Look(sampling.repeats)
        return
    done = _first_batch(cases)
    while done + SMALLEST_BATCH <= cases:
        yield Look(0, done)
        done += max(SMALLEST_BATCH, int(done * (EARLY_GROWTH - 1)))
    yield Look(1)
    if sampling.max_repeats > 1 and sampling.claim == "corpus":
        yield Look(1, probe=True)
    rounds = 1
    while rounds < sampling.max_repeats:
        for part in _LOOKS_INSIDE.get(rounds, ()):
            if part * cases >= SMALLEST_BATCH:
                yield Look(rounds, int(part * cases))
        rounds = min(rounds + 1 + rounds // 10, sampling.max_repeats)
        yield Look(rounds)


def level(cases: int, candidates: int, sampling: Sampling, *, early: bool = False) -> Level:
    """The candidates share the risk, so that trying more of them does not raise it."""
    risk = (1 - sampling.confidence) / max(candidates, 1)
    if sampling.exhaustive:
        return Level(risk, rounds=1)
    return on_cases(Level(risk, sampling.max_repeats), cases, sampling, early=early)


def on_cases(level: Level, cases: int, sampling: Sampling, *, early: bool = False) -> Level:
    """For a check on so many cases. `early` is before they have all run."""
    span = log(max(cases / _first_batch(cases), 2)) if early else 0.0
    sampled = log(cases / FEWEST_PAIRS) if is_sampled(cases, sampling) else 0.0
    return level._replace(early=span, sampled=sampled)


def is_sampled(cases: int, sampling: Sampling) -> bool:
    return cases > ALL_UP_TO and sampling.coverage != "all" and not sampling.exhaustive


def answering(estimate: Estimate) -> bool:
    """Whether both models answer most calls."""
    return all(2 * s.errors <= s.calls for s in (estimate.incumbent, estimate.candidate))


def _first_batch(cases: int) -> int:
    return min(max(SMALLEST_BATCH, cases // 16), 256)


def goes_on(
    decision: Decision, estimate: Estimate, budget: Budget, rounds: float, level: Level
) -> bool:
    """Whether more calls are worth making after so many rounds."""
    if decision.verdict is not Verdict.INCONCLUSIVE:
        return False
    if rounds < 1:
        return answering(estimate)
    left = 1 - rounds / level.rounds
    undecided = [check for check in decision.checks if check.verdict is not Verdict.PASS]
    chances = [_chances(check, estimate, left, level.to_pass) for check in undecided]
    # A case that two rounds and their redraws got no answer to will not get one in a third.
    blocked = any(obstacles(estimate, budget)) or (estimate.unrun > 0 and rounds >= 2)
    passing = 0.0 if blocked else min((inside for inside, _ in chances), default=1.0)
    return passing + max((outside for _, outside in chances), default=0.0) >= WORTHWHILE


def _chances(check: Check, estimate: Estimate, left: float, z: float) -> tuple[float, float]:
    """The chances that a check ends inside its limit, and outside it.

    `left` is the share of `max_repeats` that is still to run.
    """
    if check.value is None:
        return 0.0, 0.0
    low, high = check.interval
    if check.name.startswith("p95"):
        # A single slow call can set such a bound, so its width foretells nothing.
        low = high = None
    above = None if high is None else high - check.value
    below = None if low is None else check.value - low
    curable = _curable(check, estimate) * left
    inside = _chance(check.limit - check.value, above, curable, z)
    return inside, _chance(check.value - tolerated(check.name, check.limit), below, curable, z)


def _curable(check: Check, estimate: Estimate) -> float:
    """The share of a check's variance that repeats remove. The rest needs more cases."""
    if estimate.claim == "corpus":
        return 1.0
    corpus, traffic = (
        (measure.high or 0.0) - (measure.low or 0.0) for measure in estimate.claims.values()
    )
    return (corpus / traffic) ** 2 if traffic and not check.name.startswith("p95") else 0.0


def _chance(room: float, reach: float | None, curable: float, z: float) -> float:
    """That a bound now `reach` from its figure ends within `room` of where the figure is now."""
    if not curable:
        return 0.0
    if not reach:
        return float(room >= 0)
    return NormalDist(reach * sqrt(1 - curable), reach / z * sqrt(curable)).cdf(room)
