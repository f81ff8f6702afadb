"""What the gate saves on large corpora and how often it errs there, by simulation.

    python -m benchmarks.sampling CRUXEVAL.csv TABLE [--runs N] [--sizes 800 5000]

The file is that of `benchmarks.gate`. Corpora of over 800 cases are drawn from it with replacement.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import permutations
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from benchmarks.workload import print_table
from noworse.core.cases import Case
from noworse.core.evidence import Draw, Observation
from noworse.core.guards import Profile
from noworse.core.verdicts import Budget, Verdict
from testkit import guard_worlds, large_worlds, worlds
from testkit.large_worlds import Ended, World, play_world
from testkit.worlds import Chances

Row = Sequence[object]
Sizes = Sequence[int]

DEFAULTS = Budget(worlds.ACCURACY.limits | {"cost_ratio": 1.2, "p95_ratio": 1.5})
PRICE = 3
"""The incumbent's, in times the candidate's."""
TAGS = 5


def savings(rates: Chances, sizes: Sizes, runs: int, rng: Generator) -> Iterator[Row]:
    """On accuracy alone. The runs go through the ordered pairs of models, evenly."""
    return _savings(rates, sizes, runs, rng, lambda w: play_world(w, rng))


def savings_in_full(rates: Chances, sizes: Sizes, runs: int, rng: Generator) -> Iterator[Row]:
    """With the default limits on cost and latency, five tags and ten requirements."""
    return _savings(rates, sizes, runs, rng, lambda w: _play_in_full(w.chances, rng))


def _savings(
    rates: Chances, sizes: Sizes, runs: int, rng: Generator, play: Callable[[World], Ended]
) -> Iterator[Row]:
    pairs = list(permutations(rates, 2))
    yield "cases", "runs", "calls saved", "dollars saved", "left open", "failed by a guard alone"
    for size in sizes:
        ended, inside = [], []
        for place in np.linspace(0, len(pairs), runs, endpoint=False).astype(int):
            chances = _drawn(np.array(pairs[place]), size, rng)
            ended.append(play(World(worlds.plain_cases(size), chances)))
            inside.append((chances[0] - chances[1]).mean() < worlds.MARGIN)
        calls, old = np.mean([(run.calls, run.incumbent_calls) for run in ended], 0)
        dollars = 3 * size * (1 + PRICE) / (calls + (PRICE - 1) * old)
        undecided = np.mean([run.verdicts == [Verdict.INCONCLUSIVE] for run in ended])
        guarded = np.mean([run.guard_failed for run in ended] & np.array(inside))
        saved = f"{6 * size / calls:.2f}x", f"{dollars:.2f}x"
        yield size, runs, *saved, f"{undecided:.1%}", f"{guarded:.1%}"


def _play_in_full(chances: Chances, rng: Generator) -> Ended:
    fields, size = guard_worlds.FIELDS, chances.shape[1]
    right = Profile(False, fields)
    wrong = [Profile(False, fields, (name,)) for name in fields]
    lengths = rng.lognormal(0, 0.5, size).tolist()

    def observe(draw: Draw, passed: bool) -> Observation:
        cost = lengths[draw.case] * rng.lognormal(0, 0.3) * (1 if draw.side else PRICE)
        profile = right if passed else wrong[draw.case // TAGS % len(wrong)]
        return Observation(passed=passed, cost=cost, ms=rng.lognormal(6.5, 0.5), profile=profile)

    return play_world(World(_tagged(size), chances, budget=DEFAULTS), rng, observe)


@cache
def _tagged(size: int) -> list[Case]:
    cases = enumerate(worlds.plain_cases(size))
    return [replace(case, tags=(str(number % TAGS),)) for number, case in cases]


def _drawn(pair: Chances, size: int, rng: Generator) -> Chances:
    return pair[:, rng.choice(pair.shape[1], size, replace=size > pair.shape[1])]


def margin(rates: Chances, sizes: Sizes, runs: int, rng: Generator) -> Iterator[Row]:
    def cruxeval(size: int) -> World:
        pair = _drawn(rates[rng.choice(len(rates), 2, replace=False)], size, rng)
        return World(worlds.plain_cases(size), worlds.onto_margin(pair))

    def cell(name: str, size: int) -> str:
        make = partial(large_worlds.on_margin, name) if name in large_worlds.ON_MARGIN else cruxeval
        verdicts = [play_world(make(size), rng).verdicts for _ in range(runs)]
        passed = np.mean([Verdict.PASS in own for own in verdicts])
        return f"{passed:.1%} / {np.mean([Verdict.FAIL in own for own in verdicts]):.1%}"

    yield "wrong PASS / wrong FAIL", *(f"{size:,} cases" for size in sizes)
    for name in ("CRUXEval pairs", *large_worlds.ON_MARGIN):
        yield name, *(cell(name, size) for size in sizes)


def tags(_: Chances, sizes: Sizes, runs: int, rng: Generator) -> Iterator[Row]:
    def caught(drop: Callable[[Generator], Chances], size: int) -> str:
        made = (large_worlds.with_harmed_tag(size, drop(rng)) for _ in range(runs))
        return f"{np.mean([play_world(world, rng).guard_failed for world in made]):.1%}"

    larger = {"20% of 300 cases break": lambda _: np.array([[1.0] * 300, [0.0, 1, 1, 1, 1] * 60])}
    yield "the tag's guard fails", *(f"{size:,} cases" for size in sizes)
    for name, drop in (guard_worlds.DROPS | larger).items():
        yield name, *(caught(drop, size) for size in sizes)


def amounts(_: Chances, sizes: Sizes, runs: int, rng: Generator) -> Iterator[Row]:
    def cell(world: worlds.Amounts, size: int) -> str:
        verdicts = [worlds.play_amounts(world, size, rng).verdict for _ in range(runs)]
        passed, failed = (verdicts.count(each) / runs for each in (Verdict.PASS, Verdict.FAIL))
        return f"{passed:.1%} / {failed:.1%}"

    yield "PASS / FAIL", *(f"{size:,} cases" for size in sizes)
    for name, world in worlds.AMOUNTS.items():
        yield name, *(cell(world, size) for size in sizes)


def stalls(rates: Chances, sizes: Sizes, runs: int, rng: Generator) -> Iterator[Row]:
    """Each column plays the same answers. In the last, a p95 is just over its limit."""
    pairs = list(permutations(rates, 2))
    places = np.linspace(0, len(pairs), runs, endpoint=False).astype(int).tolist()

    def saved(size: int, share: float, noticed: bool) -> str:
        calls = 0
        for place in places:
            own = np.random.default_rng(place)
            chances = _drawn(np.array(pairs[place]), size, own)
            calls += large_worlds.play_stalling(chances, own, share, noticed=noticed).calls
        return f"{6 * size * runs / calls:.2f}x"

    def passed(size: int) -> str:
        games = (large_worlds.play_stalling(np.ones((2, size)), rng, 0.02, 0.051) for _ in places)
        return f"{np.mean([game.verdict is Verdict.PASS for game in games]):.1%}"

    yield "cases", "no stalls", "2% stalled", "2%, were they counted", "wrong PASS"
    for size in sizes:
        yield (
            size,
            saved(size, 0, True),
            *(saved(size, 0.02, n) for n in (True, False)),
            passed(size),
        )


def main() -> None:
    known = savings, savings_in_full, margin, tags, amounts, stalls
    tables = {each.__name__: each for each in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cruxeval", type=Path)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--runs", type=int, default=812, help="runs for each cell")
    parser.add_argument("--sizes", type=int, nargs="+", default=[800, 5000])
    options = parser.parse_args()
    rates, rng = worlds.read_cruxeval(options.cruxeval), np.random.default_rng(1)
    rows = tables[options.table](rates, options.sizes, options.runs, rng)
    print_table(next(rows), rows)


if __name__ == "__main__":
    main()
