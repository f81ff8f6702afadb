"""How often a repair's gate passes wrongly, in simulation: python -m benchmarks.repair_errors"""

from collections.abc import Iterator
from itertools import count, islice
from statistics import fmean

import click

from benchmarks.optimizer_faults import Kind, Planted
from benchmarks.optimizer_race import Race, ours
from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.optimizer.split import split
from testkit.repair_gates import Reuse
from testkit.repair_worlds import CASES, WORLDS, wrong_passes


class _FlakyOnTraining(Planted):
    """No rewrite is better than another, so the search can pick one for its luck alone.

    Each loses 2.5 points on the held-out cases and 8.75 on the training ones: 5 on the corpus.
    """

    def __init__(self, seed: int) -> None:
        super().__init__(Kind((0.3,), noise=0.0, hard=0.0), seed, CASES)
        self._training = split(self.cases).family

    def _failures(self, bundle: Bundle, case: Case, repeat: int) -> list[str]:
        if bundle.model == "old" or bundle == self.candidate:
            return super()._failures(bundle, case, repeat)
        chance = 0.0875 if case.id in self._training else 0.025
        return ["flaky"] * (self._chance(bundle.digest, case.id, repeat) < chance)


def lucky_passes() -> Iterator[list[bool]]:
    """Through the real search and both parts of the gate, with new calls and with reuse."""
    for race in (Race(_FlakyOnTraining(seed), 400) for seed in count()):
        repair = ours(race.problem)
        yield [race.run(lambda _, own=repair: own, how).passed for how in ("none", "ours")]


@click.command(help=__doc__)
@click.option("--runs", default=1000, show_default=True)
@click.option("--searches", default=300, show_default=True)
def main(runs: int, searches: int) -> None:
    print("| world | all calls new | our reuse | reuse of everything |\n" + "|---" * 4 + "|")
    ways: tuple[Reuse, ...] = ("none", "ours", "all")
    for name, world in WORLDS.items() if runs else ():
        rates = map(fmean, zip(*islice(wrong_passes(world, ways), runs), strict=True))
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
    if searches:
        new, reused = map(fmean, zip(*islice(lucky_passes(), searches), strict=True))
        print(f"| a search among equally flaky prompts | {new:.1%} | {reused:.1%} | |")


if __name__ == "__main__":
    main()
