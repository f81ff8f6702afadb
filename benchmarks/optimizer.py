"""Our search against stock GEPA on simulated faults: python -m benchmarks.optimizer"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count, islice, product
from statistics import fmean

import click

from benchmarks.optimizer_faults import TUNING, UNSEEN, Kind, Planted
from benchmarks.optimizer_race import Race, Result, Stock, ours, stock

GRID = [Stock(*each) for each in product((3, 8, 16), (25, 1000), ("pareto", "current_best"))]
MAX_CALLS = 400

Results = Mapping[str, Sequence[Result]]


def races(kind: Kind, size: int, first_seed: int, timed: bool = False) -> Iterator[Race]:
    """Seed after seed, leaving out those on which the first gate does not fail."""
    every = (Race(Planted(kind, seed, size, timed), MAX_CALLS) for seed in count(first_seed))
    return (race for race in every if race.failed)


def pooled(results: Results) -> list[Result]:
    return [result for own in results.values() for result in own]


def calls_per_pass(results: Sequence[Result], *, with_gate: bool = False) -> float:
    calls = sum(result.search_calls + with_gate * result.gate_calls for result in results)
    passes = sum(result.passed for result in results)
    return calls / passes if passes else float("inf")


def cells(results: Sequence[Result]) -> str:
    passed, calls = fmean(r.passed for r in results), fmean(r.search_calls for r in results)
    return f"{passed:.0%} | {calls:.0f} | {calls_per_pass(results):.0f}"


def report(own: Results, rivals: Mapping[Stock, Results]) -> None:
    best = min(rivals, key=lambda settings: calls_per_pass(pooled(rivals[settings])))
    print(f"GEPA at the best of {len(rivals)} settings, chosen in hindsight: {best}\n")
    print("| fault | ours: passed | calls | per PASS | GEPA: passed | calls | per PASS | saving |")
    print("|---" * 8 + "|")
    rows = {name: (own[name], rivals[best][name]) for name in own}
    mine, theirs = rows["all"] = pooled(own), pooled(rivals[best])
    for name, (left, right) in rows.items():
        saving = calls_per_pass(right) / calls_per_pass(left)
        print(f"| {name} | {cells(left)} | {cells(right)} | {saving:.2f}x |")
    totals = [calls_per_pass(each, with_gate=True) for each in (mine, theirs)]
    print(f"\nWith the second gate's calls, per PASS: {totals[0]:.0f} against {totals[1]:.0f}.\n")
    print("| minibatch | validation cases | selection | passed | calls | per PASS |")
    print("|---" * 6 + "|")
    for settings, results in rivals.items():
        print(f"| {' | '.join(map(str, settings))} | {cells(pooled(results))} |")


@click.command(help=__doc__)
@click.option("--seeds", default=30, show_default=True)
@click.option("--cases", "size", default=200, show_default=True)
@click.option("--tuning", is_flag=True, help="Run the fault kinds that the search was tuned on.")
def main(seeds: int, size: int, tuning: bool) -> None:
    own: dict[str, list[Result]] = defaultdict(list)
    rivals: dict[Stock, dict[str, list[Result]]] = {each: defaultdict(list) for each in GRID}
    for name, kind in (TUNING if tuning else UNSEEN).items():
        for race in islice(races(kind, size, 0 if tuning else 1000), seeds):
            own[name].append(race.run(ours))
            for settings in GRID:
                rivals[settings][name].append(race.run(partial(stock, settings)))
    report(own, rivals)


if __name__ == "__main__":
    main()
