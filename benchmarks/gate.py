"""The gate's error rates and savings, by simulation through the real schedule and gate.

    python -m benchmarks.gate CRUXEVAL.csv [--runs N] [--only TABLE]

The file has the columns case, model, passes and trials: CRUXEval's output prediction results
(https://github.com/crux-eval/crux-eval.github.io) at temperature 0.2, reduced to counts.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, permutations
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.workload import print_table
from noworse.core.evidence import Draw, Observation, Sampling
from noworse.core.verdicts import Budget, Verdict
from testkit import guard_worlds, worlds
from testkit.guard_worlds import Guarded, play_guarded
from testkit.worlds import Chances, Played

SIZES = (30, 100, 300, 800)
GUARDED_SIZES = (100, 300, 600)
EVERY_CASE = Sampling(coverage="all")
"""`benchmarks.sampling` measures the gate that samples."""
Row = Sequence[object]


def savings(rates: Chances, runs: int, rng: Generator) -> Iterator[Row]:
    yield "cases", "runs", "calls saved against 3 repeats", "left open", "wrong verdicts"
    for size in SIZES:
        pairs = list(permutations(rates, 2)) * max(1, runs // 400)
        chances = [np.array(pair)[:, rng.permutation(rates.shape[1])[:size]] for pair in pairs]
        played = [worlds.play_accuracy(pair, rng, EVERY_CASE) for pair in chances]
        saved = 2 * 3 * size / np.mean([run.calls for run in played])
        wrong = np.mean([_is_wrong(*both) for both in zip(chances, played, strict=True)])
        undecided = _shares(played)[Verdict.INCONCLUSIVE]
        yield size, len(played), f"{saved:.2f}x", f"{undecided:.1%}", f"{wrong:.2%}"


def margin(rates: Chances, runs: int, rng: Generator) -> Iterator[Row]:
    yield "wrong PASS / wrong FAIL", *(f"{size} cases" for size in SIZES)
    for name, make in _on_margin(rates, rng).items():
        yield name, *(_errors(partial(make, size), EVERY_CASE, runs, rng) for size in SIZES)


def settings(_: Chances, runs: int, rng: Generator) -> Iterator[Row]:
    mixes = ("coin flips", "rare slips")
    yield "wrong PASS / wrong FAIL, 100 cases", *mixes
    for change in (
        {"confidence": 0.8},
        {"confidence": 0.975},
        {"confidence": 0.99},
        {"max_repeats": 1, "repeats": 1},
        {"max_repeats": 3},
        {"max_repeats": 30},
        {"exhaustive": True},
        {"claim": "traffic"},
    ):
        label = ", ".join(f"`{key}: {str(value).lower()}`" for key, value in change.items())
        makers = (partial(worlds.mix, name, 100) for name in mixes)
        yield label, *(_errors(make, Sampling(**change), runs // 2, rng) for make in makers)
    crowds = (worlds.mix(name, 100)[[0, 1, 1, 1, 1]] for name in mixes)
    yield "four candidates", *(_errors(crowd.copy, Sampling(), runs // 2, rng) for crowd in crowds)


def others(_: Chances, runs: int, rng: Generator) -> Iterator[Row]:
    yield "PASS / FAIL", *(f"{size} cases" for size in SIZES[:3])
    for name, world in worlds.AMOUNTS.items():
        plays = (partial(worlds.play_amounts, world, size, rng) for size in SIZES[:3])
        yield name, *(_pass_and_fail(play() for _ in range(runs // 4)) for play in plays)


def guards_equal(rates: Chances, runs: int, rng: Generator) -> Iterator[Row]:
    def cruxeval(size: int, rng: Generator) -> Chances:
        return rng.choice(rates)[rng.permutation(rates.shape[1])[:size]][None].repeat(2, 0)

    def traded(size: int, rng: Generator) -> Chances:
        return worlds.onto_margin(_cruxeval_pair(rates, size, rng), 0.0)

    def cell(make: Callable[[int, Generator], Chances], size: int) -> str:
        games = [partial(play_guarded, make(size, rng), seed) for seed in _seeds(runs // 2, rng)]
        played = [game() for game in games]
        added = sum(run.calls for run in played) / sum(g(guards=False).calls for g in games) - 1
        return f"{np.mean([bool(run.failed) for run in played]):.1%} / {added:+z.1%}"

    real = {"a CRUXEval run and itself": cruxeval, "CRUXEval pairs, made equal": traded}
    yield "failed by a guard / calls added", *(f"{size} cases" for size in GUARDED_SIZES)
    for name, make in (real | guard_worlds.EQUALS).items():
        yield name, *(cell(make, size) for size in GUARDED_SIZES)


def guards_power(_: Chances, runs: int, rng: Generator) -> Iterator[Row]:
    def caught(drop: Callable[[Generator], Chances], size: int) -> str:
        played = (
            play_guarded(guard_worlds.hidden_drop(drop(rng), size), seed, harmed=True)
            for seed in _seeds(runs // 2, rng)
        )
        return f"{np.mean([guard_worlds.HARMED in run.failed for run in played]):.1%}"

    yield "the tag's guard fails", "200 cases", "600 cases"
    for name, drop in guard_worlds.DROPS.items():
        yield name, caught(drop, 200), caught(drop, 600)


def guards_margin(rates: Chances, runs: int, rng: Generator) -> Iterator[Row]:
    def cell(make: Callable[[int], Chances], size: int, tags: int) -> str:
        return _pass_and_fail(
            play_guarded(make(size), seed, tags_a_case=tags) for seed in _seeds(runs // 2, rng)
        )

    columns = [*((size, 1) for size in GUARDED_SIZES), (300, 5)]
    yield (
        "wrong PASS / wrong FAIL",
        *(f"{size} cases" for size in GUARDED_SIZES),
        "300, 5 tags each",
    )
    # Real results, and the two mixes that err most often.
    for name, make in islice(_on_margin(rates, rng).items(), 3):
        yield name, *(cell(make, *column) for column in columns)


def speed(_: Chances, __: int, rng: Generator) -> Iterator[Row]:
    budget = Budget({"accuracy_drop": worlds.MARGIN, "cost_ratio": 1.2, "p95_ratio": 1.5})
    pool = [
        Observation(passed=bool(lot < 0.9), cost=rng.lognormal(-6, 0.3), ms=rng.lognormal(6, 0.3))
        for lot in rng.random(10_000)
    ]

    def models(draws: Sequence[Draw]) -> list[Observation]:
        return [pool[index] for index in rng.integers(len(pool), size=len(draws)).tolist()]

    yield "cases", "calls", "CPU a call"
    for size in (100, 10_000, 500_000):
        worlds.plain_cases(size)
        start = time.process_time()
        calls = worlds.play(size, models, budget, EVERY_CASE).calls
        yield f"{size:,}", f"{calls:,}", f"{(time.process_time() - start) / calls * 1e6:.1f} µs"


def _cruxeval_pair(rates: Chances, size: int, rng: Generator) -> Chances:
    pair = rates[rng.choice(len(rates), 2, replace=False)]
    return pair[:, rng.permutation(rates.shape[1])[:size]]


def _on_margin(rates: Chances, rng: Generator) -> dict[str, Callable[[int], Chances]]:
    def cruxeval(size: int) -> Chances:
        return worlds.onto_margin(_cruxeval_pair(rates, size, rng))

    return {"CRUXEval pairs": cruxeval} | {m: partial(worlds.mix, m) for m in worlds.MIXES}


def _seeds(count: int, rng: Generator) -> list[int]:
    seeds: list[int] = rng.integers(1 << 62, size=count).tolist()
    return seeds


def _is_wrong(chances: Chances, played: Played) -> bool:
    excess = round((chances[0] - chances[1]).mean() - worlds.MARGIN, 9)
    return bool({Verdict.PASS: excess >= 0, Verdict.FAIL: excess <= 0}.get(played.verdict))


def _errors(make: Callable[[], Chances], sampling: Sampling, runs: int, rng: Generator) -> str:
    return _pass_and_fail(worlds.play_accuracy(make(), rng, sampling) for _ in range(runs))


def _pass_and_fail(played: Iterable[Played | Guarded]) -> str:
    shares = _shares(played)
    return f"{shares[Verdict.PASS]:.1%} / {shares[Verdict.FAIL]:.1%}"


def _shares(played: Iterable[Played | Guarded]) -> dict[Verdict, float]:
    counts = Counter(run.verdict for run in played)
    return {verdict: counts[verdict] / counts.total() for verdict in Verdict}


def main() -> None:
    guards = guards_equal, guards_power, guards_margin
    tables = {each.__name__: each for each in (savings, margin, settings, *guards, others, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cruxeval", type=Path)
    parser.add_argument("--runs", type=int, default=2000, help="runs for each cell of `margin`")
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    rates = worlds.read_cruxeval(options.cruxeval)
    for name in [options.only] if options.only else tables:
        rows = tables[name](rates, options.runs, np.random.default_rng(1))
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
