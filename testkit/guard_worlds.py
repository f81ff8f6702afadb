"""Simulated models on cases with tags and requirements, played through the real gate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from noworse.core.evidence import Draw, Observation, Sampling
from noworse.core.guards import Profile
from noworse.core.verdicts import Verdict
from noworse.harness.gate import judge
from noworse.harness.statistics.sequential import SequentialTest
from testkit.worlds import ACCURACY, Chances, drive, plain_cases

TAGS = 20
FIELDS = tuple(f"field{number}" for number in range(10))
HARMED = "harmed"
HARMED_CASES = 30

_RIGHT = Observation(passed=True, profile=Profile(False, FIELDS))
_WRONG = [
    *(Observation(passed=False, profile=Profile(False, FIELDS, (name,))) for name in FIELDS),
    Observation(passed=False, profile=Profile(True, FIELDS, FIELDS)),
]
"""A case that fails misses one field, or has no usable answer. Each case has its own way."""


def _swapped(share: float) -> Callable[[int, Generator], Chances]:
    """Steady models, each of which alone fails this share of the cases."""

    def make(cases: int, rng: Generator) -> Chances:
        chances, own = np.ones((2, cases)), round(share * cases)
        chances[0, :own] = chances[1, own : 2 * own] = 0
        return rng.permutation(chances, axis=1)

    return make


EQUALS: dict[str, Callable[[int, Generator], Chances]] = {
    "coin flips": lambda cases, _: np.full((2, cases), 0.5),
    "every case 90%": lambda cases, _: np.full((2, cases), 0.9),
    "breaks 10% and fixes 10%": _swapped(0.1),
    "breaks 25% and fixes 25%": _swapped(0.25),
}

DROPS: dict[str, Callable[[Generator], Chances]] = {
    "15 of its cases break": lambda _: np.array([[1.0] * 30, [0.0, 1.0] * 15]),
    "each case breaks with a chance of 50%": lambda rng: np.array(
        [np.ones(30), rng.integers(2, size=30)]
    ),
    "each call falls from 100% to 50%": lambda _: np.array([[1.0] * 30, [0.5] * 30]),
    "each call falls from 90% to 40%": lambda _: np.array([[0.9] * 30, [0.4] * 30]),
    "16 cases break and 1 is fixed": lambda _: _traded(16, 1),
    "18 cases break and 3 are fixed": lambda _: _traded(18, 3),
}
"""Ways for the cases of the harmed tag to lose 50 points."""


def _traded(broken: int, fixed: int) -> Chances:
    chances = np.ones((2, HARMED_CASES))
    chances[1, :broken] = chances[0, broken : broken + fixed] = 0
    return chances


class Guarded(NamedTuple):
    verdict: Verdict
    calls: int
    failed: set[str]
    """The guards that failed, each by its tag, its requirement or its name."""


def hidden_drop(drop: Chances, cases: int) -> Chances:
    """The harmed tag's cases come first. As many fixes elsewhere keep the average as it was."""
    chances = np.ones((2, cases))
    chances[:, : drop.shape[1]] = drop
    chances[0, cases - round((drop[0] - drop[1]).sum()) :] = 0
    return chances


def play_guarded(
    chances: Chances, seed: int, *, tags_a_case: int = 1, harmed: bool = False, guards: bool = True
) -> Guarded:
    """The same seed gives the same answers, with the guards and without them."""
    rng, sampling, size = np.random.default_rng(seed), Sampling(coverage="all"), chances.shape[1]
    right = (rng.random((sampling.max_repeats, *chances.shape)) < chances).tolist()
    ways = rng.integers(len(_WRONG), size=size).tolist()
    drawn = rng.random((size, TAGS - harmed)).argsort(1)[:, :tags_a_case].tolist()
    tags = [tuple(map(str, own)) for own in drawn]
    tags[: HARMED_CASES * harmed] = [(HARMED,)] * HARMED_CASES * harmed
    cases = [
        replace(case, tags=own * guards) for case, own in zip(plain_cases(size), tags, strict=True)
    ]
    wrong = _WRONG if guards else [replace(_RIGHT, passed=False)] * len(_WRONG)

    def models(draws: Sequence[Draw]) -> list[Observation]:
        return [_RIGHT if right[r][side][case] else wrong[ways[case]] for side, case, r in draws]

    sequential = SequentialTest(cases, [True] * size, 1, sampling, ACCURACY, str(seed))
    calls = drive(sequential, models)
    decision = judge(sequential.estimate(1), ACCURACY)
    failed = {c.tag or c.requirement or c.name for c in decision.checks if c.guard}
    return Guarded(decision.verdict, calls, failed)
