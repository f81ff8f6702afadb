"""Failed candidates whose repair sits exactly on a limit, so that every PASS is a wrong one.

Each first gate fails only just, which is where its FAIL says most about the incumbent's luck.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import Where
from noworse.core.evidence import Observation
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge
from noworse.optimizer.split import Split, split
from testkit.repair_gates import FRESH, Gates, Model, Reuse

CASES = 200
BUDGET = Budget({"accuracy_drop": 0.05, "cost_ratio": 1.2, "p95_ratio": 1.5})


class Profile(NamedTuple):
    right: float = 1.0
    cost: float = 0.5
    ms: float = 0.5
    """Cost and time are factors."""
    wrong_length: float = 1.0
    """A wrong answer's cost and time, beside a right one's."""
    tagged: float | None = None
    """The chance of a right answer on the tagged fifth of the cases."""
    at_first: float = 1.0
    """How much slower it is during the first gate."""


class World(NamedTuple):
    incumbent: Profile
    candidate: Profile
    repair: Profile
    attempts: int = 1


def _old(right: float, **more: float) -> Profile:
    return Profile(right, cost=1, ms=1, **more)


WORLDS = {
    "FAIL on accuracy": World(_old(0.9), Profile(0.8), Profile(0.85)),
    "the same, and the incumbent never fails": World(_old(1), Profile(0.9), Profile(0.95)),
    "the same, and it fails 1%": World(_old(0.99), Profile(0.89), Profile(0.94)),
    "the same, with three attempts": World(_old(0.9), Profile(0.8), Profile(0.85), attempts=3),
    "FAIL by a tag's guard": World(_old(0.9), Profile(0.98, tagged=0.55), Profile(0.85)),
    "FAIL on cost; wrong answers are short": World(
        _old(0.8, wrong_length=0.1), Profile(0.8, cost=1.3, wrong_length=0.1), Profile(0.75, 0.3)
    ),
    "FAIL on latency; wrong answers are short": World(
        _old(0.8, wrong_length=0.1), Profile(0.8, ms=1.75, wrong_length=0.1), Profile(0.75, 0.3)
    ),
    "FAIL on accuracy; the repair's cost is on its limit": World(
        _old(0.97, wrong_length=0.1), Profile(0.87), Profile(0.97, cost=1.2, wrong_length=0.1)
    ),
    "a slow first gate; the repair's p95 is on its limit": World(
        _old(1, at_first=2), Profile(0.8), Profile(1, ms=1.5)
    ),
}


def wrong_passes(world: World, ways: Sequence[Reuse]) -> Iterator[list[bool]]:
    """For each first gate that fails: by each way, whether the held-out cases pass the repair."""
    cases, parts = _corpus()

    def passes(gates: Gates, repair: Model, how: Reuse) -> bool:
        tests = (gates.held_out(repair, how, 1 + attempt) for attempt in range(world.attempts))
        return any(judge(test.estimate(1), BUDGET).verdict is Verdict.PASS for test in tests)

    for seed in count():
        old, new, repair = (_model(each, (seed, n)) for n, each in enumerate(world[:3]))
        gates = Gates(cases, parts, BUDGET, old, new)
        if gates.decision.verdict is Verdict.FAIL:
            yield [passes(gates, repair, how) for how in ways]


@cache
def _corpus() -> tuple[list[Case], Split]:
    cases = [
        Case(
            id=f"c{n}",
            input={"text": digest(n)},
            digest=digest(n),
            where=Where("simulated"),
            tags=("rare",) * (n % 5 == 0),
        )
        for n in range(CASES)
    ]
    return cases, split(cases)


def _model(profile: Profile, seed: tuple[int, int]) -> Model:
    @cache
    def one_round(repeat: int) -> dict[str, Observation]:
        random, cases = np.random.default_rng((*seed, repeat)), _corpus()[0]
        chances = [profile.tagged if c.tags and profile.tagged else profile.right for c in cases]
        passed = random.random(CASES) < chances
        lengths = random.lognormal(0, 0.25, CASES) * np.where(passed, 1, profile.wrong_length)
        ms = 2000 * profile.ms * (profile.at_first if repeat < FRESH else 1)
        return {
            case.id: Observation(passed=right, cost=length * profile.cost, ms=length * ms)
            for case, right, length in zip(cases, passed.tolist(), lengths.tolist(), strict=True)
        }

    return lambda case, repeat: one_round(repeat)[case.id]
