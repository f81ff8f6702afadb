"""Simulated pairs of models whose true drop in accuracy is known, played through the real gate."""

import csv
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from numpy.typing import NDArray

from noworse.core.cases import HARVEST, Case, History
from noworse.core.errors import Where
from noworse.core.evidence import Draw, Observation, Sampling
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import best, judge
from noworse.harness.statistics.sequential import SequentialTest

Chances = NDArray[np.float64]
"""The chance of a pass, by side and case."""

Models = Callable[[Sequence[Draw]], Sequence[Observation]]

MARGIN = 0.05
ACCURACY = Budget({"accuracy_drop": MARGIN})

MIXES = {
    "coin flips": [(1, 0.525, 0.475)],
    "every case 90%": [(1, 0.9, 0.85)],
    "rare slips": [(1, 1, 0.95)],
    "a few cases turn into coins": [(0.1, 1, 0.5)],
    "coins, breaks and fixes": [(0.2, 0.5, 0.5), (0.15, 1, 0), (0.1, 0, 1)],
    "rare slips, breaks and fixes": [(0.1, 1, 0), (0.1, 0, 1), (0.8, 1, 0.9375)],
    "fixes that slip": [(0.4, 1, 0.9), (0.3, 0, 0.9), (0.28, 1, 0)],
    "breaks, and the incumbent slips": [(0.9, 0.944, 1), (0.1, 1, 0)],
}
"""Shares of the cases, each with the incumbent's and the candidate's chance. The rest pass."""


class Amounts(NamedTuple):
    """Two models that pass every case, and differ in a cost or latency drawn for each call."""

    limits: dict[str, float]
    draw: Callable[[Generator, NDArray[np.bool_]], Chances]
    """Given which calls are the candidate's, their amounts."""


def _noisy(spread: float, ratio: float) -> Callable[[Generator, NDArray[np.bool_]], Chances]:
    return lambda rng, new: rng.lognormal(6.5, spread, len(new)) * np.where(new, ratio, 1)


def _spiky(share: float, ratio: float) -> Callable[[Generator, NDArray[np.bool_]], Chances]:
    """Steady calls, but for this share of the candidate's."""
    return lambda rng, new: (
        rng.lognormal(6.5, 0.01, len(new))
        * np.where(new & (rng.random(len(new)) < share), ratio, 1)
    )


AMOUNTS = {
    "equal, noisy latency": Amounts({"p95_ratio": 1.5}, _noisy(0.5, 1)),
    "equal, very noisy latency": Amounts({"p95_ratio": 1.5}, _noisy(1, 1)),
    "p95 on the limit": Amounts({"p95_ratio": 1.5}, _noisy(0.5, 1.5)),
    "every call twice as slow": Amounts({"p95_ratio": 1.5}, _noisy(0.5, 2)),
    "10% of calls twice as slow": Amounts({"p95_ratio": 1.5}, _spiky(0.1, 2)),
    "5.1% of calls twice as slow": Amounts({"p95_ratio": 1.5}, _spiky(0.051, 2)),
    "cost on the limit, noisy": Amounts({"cost_ratio": 1.2}, _noisy(0.7, 1.2)),
    "cost on the limit, as 5% of calls cost 5x": Amounts({"cost_ratio": 1.2}, _spiky(0.05, 5)),
    "cost on the limit, as 2% of calls cost 11x": Amounts({"cost_ratio": 1.2}, _spiky(0.02, 11)),
}


class Played(NamedTuple):
    verdict: Verdict
    calls: int


@cache
def plain_cases(count: int) -> list[Case]:
    return [Case(id=f"c{i}", input={}, digest=str(i), where=Where("")) for i in range(count)]


def drive(sequential: SequentialTest, models: Models) -> int:
    """Answer a sequential test's draws until it stops, and count them."""
    calls = 0
    while draws := sequential.next_draws():
        for draw, observation in zip(draws, models(draws), strict=True):
            sequential.record(draw, observation)
        calls += len(draws)
    return calls


def play(cases: int, models: Models, budget: Budget, sampling: Sampling, rivals: int = 1) -> Played:
    sequential = SequentialTest(
        plain_cases(cases), [True] * cases, rivals, sampling, budget, "benchmark"
    )
    calls = drive(sequential, models)
    verdicts = (judge(sequential.estimate(side + 1), budget).verdict for side in range(rivals))
    return Played(best(verdicts), calls)


def play_accuracy(chances: Chances, rng: Generator, sampling: Sampling) -> Played:
    sides, cases = chances.shape
    table = rng.permutation(chances, axis=1).tolist()
    outcomes = Observation(passed=False), Observation(passed=True)

    def models(draws: Sequence[Draw]) -> list[Observation]:
        lots = zip(draws, rng.random(len(draws)).tolist(), strict=True)
        return [outcomes[lot < table[side][case]] for (side, case, _), lot in lots]

    return play(cases, models, ACCURACY, sampling, sides - 1)


def play_amounts(world: Amounts, cases: int, rng: Generator) -> Played:
    def models(draws: Sequence[Draw]) -> list[Observation]:
        amounts = world.draw(rng, np.array([draw.side > 0 for draw in draws]))
        return [Observation(passed=True, cost=each, ms=each) for each in amounts.tolist()]

    return play(cases, models, Budget(ACCURACY.limits | world.limits), Sampling())


def mix(name: str, cases: int) -> Chances:
    """Two models on the margin."""
    chances, start = np.ones((2, cases)), 0
    for share, incumbent, candidate in MIXES[name]:
        end = start + round(share * cases)
        chances[:, start:end] = [[incumbent], [candidate]]
        start = end
    return onto_margin(chances)


def onto_margin(chances: Chances, margin: float = MARGIN) -> Chances:
    """Fix or break the candidate's cases, first to last, until it drops exactly by the margin."""
    incumbent, candidate = chances
    excess = (incumbent - candidate).sum() - margin * len(incumbent)
    room = np.maximum(incumbent - candidate, 0) if excess > 0 else candidate
    moved = np.clip(abs(excess) - (room.cumsum() - room), 0, room)
    return np.array([incumbent, candidate + np.sign(excess) * moved])


def read_cruxeval(path: Path) -> Chances:
    """The pass rates of the runs with ten trials a case, by model and case."""
    rates = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["trials"] == "10":
                rates[row["model"]].append(int(row["passes"]) / 10)
    return np.array(list(rates.values()))


def play_reviewed(chances: Chances, rng: Generator) -> Verdict:
    """Gate and review in turn, from one spot check until nothing is left to review."""
    sampling, history = Sampling(), History(provenance_ref=HARVEST)
    cases = [replace(each, history=history) for each in plain_cases(chances.shape[1])]
    # Drawn once, as the store gives a rerun the same answers.
    lots = rng.random((sampling.max_repeats, *chances.shape))
    right, labelled = (lots < rng.permutation(chances, axis=1)).tolist(), [False] * len(cases)

    def observe(draw: Draw) -> Observation:
        passed = right[draw.repeat][draw.side][draw.case]
        if labelled[draw.case]:
            return Observation(passed=passed)
        return Observation(passed=None, answer=str(passed))

    to_review = ["c0"]
    while to_review:
        for case_id in to_review:
            labelled[int(case_id[1:])] = True
        sequential = SequentialTest(cases, labelled, 1, sampling, ACCURACY, "benchmark")
        drive(sequential, lambda draws: list(map(observe, draws)))
        estimate = sequential.estimate(1)
        verdict = judge(estimate, ACCURACY).verdict
        to_review = list(estimate.disagreements) if verdict is Verdict.INCONCLUSIVE else []
    return verdict
