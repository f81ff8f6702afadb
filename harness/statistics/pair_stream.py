"""The pairs of an audit as columns, and the measures that the gate gets from them."""

from collections.abc import Mapping
from math import ceil, log
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from noworse.core.evidence import Measure
from noworse.core.guards import TAG_DROP
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import guarded, within
from noworse.harness.statistics.betting import SETTLED, TIE, UNSURE, Betting
from noworse.harness.statistics.bounds import Floats
from noworse.harness.statistics.guards import FEWEST_CASES
from noworse.harness.statistics.observations import Counts, Flags

DROP = "accuracy_drop"
MOST_PAIRS = 3000
_LEAST_MARGIN, _FEWEST_PICKS = 0.02, 100


class Terms(Struct, frozen=True):
    """What one candidate's audit must show, and at what risk."""

    budget: Budget
    risk: float
    """Of a wrong PASS."""
    ways_to_fail: int = 1
    """The tests that share the same risk of a wrong FAIL, the guards on tags apart."""

    @property
    def margin(self) -> float:
        return self.budget.limits[DROP]

    @property
    def limits(self) -> dict[str | None, float]:
        """The limits on accuracy, by tag."""
        return {tag: limits[DROP] for tag, limits in self.budget.by_tag.items() if DROP in limits}

    def picks(self, tag: str | None) -> int:
        """How many pairs the coin should pick for one sitting: twice what is usually needed."""
        margin = max(self.limits[tag], _LEAST_MARGIN)
        return max(_FEWEST_PICKS, ceil(-log(self.risk) / margin**2))


class PairStream(NamedTuple):
    """In the order of their draws. An answer is acceptable (1), not (0), or not known to be."""

    labels: Floats
    """By side and pair, under the standard that decides."""
    grades: Floats
    """The same by the judge."""
    same: Flags
    """Both answers are acceptable or neither is, whoever reads them."""
    chance: Floats
    picked: Flags
    tags: Mapping[str, Counts] = {}

    def betting(self, margin: float, tag: str | None = None) -> Betting:
        on = slice(None) if tag is None else self.tags.get(tag, slice(0))
        (old, new), (old_grade, new_grade) = self.labels[:, on], self.grades[:, on]
        strata = np.nan_to_num(TIE + old_grade - new_grade, nan=UNSURE).astype(np.intp)
        strata[self.same[on]] = SETTLED
        least = np.nan_to_num(old, nan=0) - np.nan_to_num(new, nan=1)
        most = np.nan_to_num(old, nan=1) - np.nan_to_num(new, nan=0)
        return Betting(strata, self.chance[on], self.picked[on], least, most, margin)


class Assessment(NamedTuple):
    measures: tuple[Measure, ...]
    guards: tuple[Measure, ...]
    failed: bool
    open: tuple[str | None, ...]
    """The limits that more labels could settle, by tag."""
    likely_left: int


def assess(stream: PairStream, terms: Terms) -> Assessment:
    watched = [
        tag
        for tag, places in stream.tags.items()
        if guarded(tag, terms.budget) and len(places) >= FEWEST_CASES
    ]
    # As in the sequential test, the guards get a third of the risk of a wrong FAIL.
    for_guards = terms.risk / terms.ways_to_fail / 3 if watched else 0.0
    to_fail = (terms.risk / terms.ways_to_fail - for_guards) / len(terms.limits)
    measures, verdicts, left = [], {}, 0.0
    for tag, limit in terms.limits.items():
        betting = stream.betting(limit, tag)
        measures.append(
            _measure(DROP, betting, betting.low(to_fail), betting.high(terms.risk), tag)
        )
        verdicts[tag] = within(measures[-1], limit)
        if verdicts[tag] is Verdict.INCONCLUSIVE:
            left = max(left, betting.labels_left(terms.risk))
    guards = []
    for tag in watched:
        betting = stream.betting(terms.margin, tag)
        if ((low := betting.low(for_guards / len(watched))) or 0) > 0:
            guards.append(_measure(TAG_DROP, betting, low, None, tag))
    failed = Verdict.FAIL in (*verdicts.values(), *(within(m, terms.margin) for m in guards))
    unsettled = tuple(tag for tag, verdict in verdicts.items() if verdict is Verdict.INCONCLUSIVE)
    return Assessment(
        tuple(measures), tuple(guards), failed, () if failed else unsettled, ceil(left)
    )


def _measure(
    name: str, betting: Betting, low: float | None, high: float | None, tag: str | None
) -> Measure:
    """The bounds are the best that any look gave, so the latest figure may lie outside them."""
    value = betting.drop
    if value is None and (low, high) != (None, None):
        value = 0.0
    if value is not None:
        value = max(min(value, 1 if high is None else high), -1 if low is None else low)
    return Measure(name, value, low, high, tag)
