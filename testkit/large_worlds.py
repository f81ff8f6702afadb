"""Simulated corpora of over 500 cases, built so that a careless sample would misjudge them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from noworse.core.cases import HARVEST, Case, History
from noworse.core.evidence import INCUMBENT, Draw, Observation, Sampling
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge
from noworse.harness.statistics.observations import Counts, Flags, ObservationTable
from noworse.harness.statistics.sequential import SequentialTest
from noworse.harness.statistics.stalls import Stalls, TimedCall
from testkit.guard_worlds import hidden_drop
from testkit.worlds import ACCURACY, MARGIN, Chances, Played, mix, plain_cases

_INCIDENT = History(provenance="incident")
_SPOT_CHECK = History(provenance_ref=HARVEST)


class World(NamedTuple):
    cases: Sequence[Case]
    chances: Chances
    labelled: Sequence[bool] = ()
    """Empty for all."""
    budget: Budget = ACCURACY
    sampling: Sampling = Sampling()


class Ended(NamedTuple):
    verdicts: list[Verdict]
    """By candidate."""
    calls: int
    incumbent_calls: int
    guard_failed: bool


class _SelfAnswering(ObservationTable):
    """Answers all that the schedule asks for at once, since single calls take most of the time."""

    def __init__(self, chances: Chances, labelled: Flags, rng: Generator) -> None:
        super().__init__(*chances.shape)
        self._chances, self._labelled, self._rng = chances, labelled, rng

    def missing(self, wanted: Counts, most: int) -> tuple[Counts, Counts, Counts]:
        sides, places, slots = super().missing(wanted, wanted.size * wanted.max())
        right = self._rng.random(len(sides)) < self._chances[sides, places]
        labelled, cells, at = self._labelled[places], self.cells, (sides, slots, places)
        cells["answered"][at], cells["sound"][at] = True, right | ~labelled
        cells["answer"][at] = ~labelled * (1 + right)
        cells["ms"][at] = cells["cost"][at] = np.nan
        return sides[:0], places[:0], slots[:0]


def play_world(
    world: World, rng: Generator, observe: Callable[[Draw, bool], Observation] | None = None
) -> Ended:
    """Each game draws the cases in an order of its own. `observe` is told if a call is right."""
    cases, chances, labelled, budget, sampling = world
    labelled, sides = labelled or [True] * len(cases), range(1, len(chances))
    test = SequentialTest(cases, labelled, len(sides), sampling, budget, str(rng.random()))
    if observe is None:
        order = test._order
        test._table = _SelfAnswering(chances[:, order], np.array(labelled)[order], rng)
    while observe and (draws := test.next_draws()):
        for draw, lot in zip(draws, rng.random(len(draws)).tolist(), strict=True):
            test.record(draw, observe(draw, bool(lot < chances[draw.side, draw.case])))
    assert not test.next_draws()
    decisions = [judge(test.estimate(side), budget) for side in sides]
    failed = any(check.guard for each in decisions for check in each.checks)
    calls = test._table.cells["answered"].sum((1, 2)).tolist()
    return Ended([each.verdict for each in decisions], sum(calls), calls[INCUMBENT], failed)


def _with(size: int, count: int, **fields: object) -> list[Case]:
    """The first so many cases have these fields."""
    cases = plain_cases(size)
    return [replace(case, **fields) for case in cases[:count]] + cases[count:]


def _steady(size: int, broken: slice, fixed: slice = slice(0)) -> Chances:
    chances = np.ones((2, size))
    chances[1, broken] = chances[0, fixed] = 0
    return chances


def _flattering_tags(size: int) -> World:
    """Small tags, which run whole, hold all the fixes. They are a tenth of the corpus."""
    fixes, cases = size // 10, plain_cases(size)
    tagged = [replace(case, tags=(str(n // 20),)) for n, case in enumerate(cases[:fixes])]
    broken = slice(fixes, 2 * fixes + round(MARGIN * size))
    return World(tagged + cases[fixes:], _steady(size, broken, slice(fixes)))


def _broken_incidents(size: int) -> World:
    """Cases that always run hold all the harm."""
    count = round(MARGIN * size)
    return World(_with(size, count, history=_INCIDENT), _steady(size, slice(count)))


def _copied(size: int, *, harmed: bool) -> World:
    """Half the cases repeat a few inputs: those that break, or those that are fixed."""
    inputs = size // 2
    broken, fixed = round(2 * MARGIN * inputs), round(MARGIN * inputs)
    chances = _steady(inputs, slice(broken), slice(broken, broken + fixed))
    repeated = np.resize(np.arange(fixed) + (0 if harmed else broken), size - inputs).tolist()
    cases = plain_cases(size)
    copies = [replace(cases[inputs + n], digest=f"{i}:{n + 2}") for n, i in enumerate(repeated)]
    return World(cases[:inputs] + copies, np.hstack([chances, chances[:, repeated]]))


def _partly_labelled(size: int) -> World:
    """A quarter has labels, and the models agree on the rest."""
    chances, count = np.ones((2, size)), size // 4
    chances[:, :count] = mix("every case 90%", count)
    return World(plain_cases(size), chances, [n < count for n in range(size)])


def _reviewed(size: int) -> World:
    """A review has labelled each disagreement, and one case on which the models agree."""
    fixed = round(MARGIN * size)
    count = 3 * fixed + 1
    chances = _steady(size, slice(2 * fixed), slice(2 * fixed, 3 * fixed))
    return World(_with(size, count, history=_SPOT_CHECK), chances, [n < count for n in range(size)])


def _disagreeing(size: int) -> World:
    """Unlabelled cases that differ are just over the margin, so any PASS is wrong."""
    differing = round(MARGIN * size) + 1
    labelled = [n >= size // 2 for n in range(size)]
    return World(plain_cases(size), _steady(size, slice(differing)), labelled)


def _mixed(name: str, sides: Sequence[int] = (0, 1), **sampling: object) -> Callable[[int], World]:
    return lambda size: World(
        plain_cases(size), mix(name, size)[list(sides)], sampling=replace(Sampling(), **sampling)
    )


_ON_MARGIN: dict[str, Callable[[int], World]] = {
    "coin flips": _mixed("coin flips"),
    "rare slips": _mixed("rare slips"),
    "coins, breaks and fixes": _mixed("coins, breaks and fixes"),
    "small tags hold the fixes": _flattering_tags,
    "incidents hold the breaks": _broken_incidents,
    "fixed inputs are repeated": lambda size: _copied(size, harmed=False),
    "broken inputs are repeated": lambda size: _copied(size, harmed=True),
    "a quarter is labelled": _partly_labelled,
    "after a review": _reviewed,
    "unreviewed disagreements": _disagreeing,
    "`claim: traffic`": _mixed("every case 90%", claim="traffic"),
    "three candidates": _mixed("every case 90%", (0, 1, 1, 1)),
}
ON_MARGIN = tuple(_ON_MARGIN)


@cache
def on_margin(name: str, size: int) -> World:
    return _ON_MARGIN[name](size)


def with_harmed_tag(size: int, drop: Chances) -> World:
    """One tag's cases have these chances. As many fixes elsewhere keep the average as it was."""
    return World(_with(size, drop.shape[1], tags=("harmed",)), hidden_drop(drop, size))


IN_FLIGHT = 16


def play_stalling(
    chances: Chances, rng: Generator, stalled: float, slow: float = 0.0, *, noticed: bool = True
) -> Played:
    """Fast models on a machine that holds up this share of the waves of calls.

    `slow` is the share of the candidate's calls that are slow by themselves.
    """
    size, budget = chances.shape[1], Budget(ACCURACY.limits | {"p95_ratio": 1.5})
    right = (rng.random((Sampling().max_repeats, *chances.shape)) < chances).tolist()
    test = SequentialTest(plain_cases(size), [True] * size, 1, Sampling(), budget, "stalls")
    stalls, calls = Stalls(), 0
    while draws := test.next_draws():
        held = (rng.random(len(draws) // IN_FLIGHT + 1) < stalled).tolist()
        starts = np.cumsum([0, *(0.2 if is_held else 0.01 for is_held in held)]).tolist()
        made, timed = [0, 0], []
        for draw, lot in zip(draws, rng.random(len(draws)).tolist(), strict=True):
            wave, place = divmod(made[draw.side], IN_FLIGHT)
            made[draw.side] += 1
            ms = 200.0 if held[wave] or lot < slow * draw.side else 10.0
            timed.append(TimedCall(starts[wave] + place / 10_000, ms, draw))
        found = stalls.among(timed) if noticed else set()
        for _, ms, draw in timed:
            passed = right[draw.repeat][draw.side][draw.case]
            test.record(draw, Observation(passed=passed, ms=ms, stalled=draw in found))
        calls += len(draws)
    return Played(judge(test.estimate(1), budget).verdict, calls)
