"""Our search against stock GEPA on simulated faults: python -m benchmarks.optimizer"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count, islice
from statistics import fmean

import click

from benchmarks.optimizer_faults import EARLIER, TUNING, UNSEEN, Kind, Planted
from benchmarks.optimizer_race import Race, Repairer, Result, Stock, ours, stock
from noworse.optimizer.gepa_adapter import evolve
from noworse.optimizer.search import PromptSearch

FAULTS = {"unseen": UNSEEN, "earlier": EARLIER, "tuning": TUNING}
SEARCHES: dict[str, Repairer] = {
    "ours": ours,
    "steps": partial(ours, when_stalled=PromptSearch.step),
    "no-merge": partial(ours, when_stalled=partial(evolve, merge=False)),
    # The best of 12 settings on the earlier faults, chosen in hindsight.
    "stock": partial(stock, Stock(minibatch=3, validation=25, selection="current_best")),
}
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
    passed, search = fmean(r.passed for r in results), calls_per_pass(results)
    return f"{passed:.1%} | {search:.0f} | {calls_per_pass(results, with_gate=True):.0f}"


@click.command(help=__doc__)
@click.option("--faults", type=click.Choice(list(FAULTS)), default="unseen", show_default=True)
@click.option("--only", default="", help="Run the kinds whose name holds this.")
@click.option("--search", "searches", type=click.Choice(list(SEARCHES)), multiple=True)
@click.option("--seeds", default=30, show_default=True)
@click.option("--cases", "size", default=200, show_default=True)
@click.option("--timed", is_flag=True, help="Judge latency too.")
def main(faults: str, only: str, searches: list[str], seeds: int, size: int, timed: bool) -> None:
    results: dict[str, dict[str, list[Result]]] = {
        each: defaultdict(list) for each in searches or ("ours", "steps", "no-merge", "stock")
    }
    print("Each search: passed, its own calls per PASS, and those with the second gate's.\n")
    print(f"| fault | {' | | | '.join(results)} | | |\n" + "|---" * (1 + 3 * len(results)) + "|")
    for name, kind in FAULTS[faults].items():
        if only in name:
            for race in islice(races(kind, size, 1000 * (faults != "tuning"), timed), seeds):
                for search, own in results.items():
                    own[name].append(race.run(SEARCHES[search]))
            print(f"| {name} | {' | '.join(cells(own[name]) for own in results.values())} |")
    print(f"| all | {' | '.join(cells(pooled(own)) for own in results.values())} |")


if __name__ == "__main__":
    main()
