"""A sequential test's observations, packed into one array indexed by side, slot and case.

A slot is one repeat of a case. It keeps its place when a gap has to be drawn again.
"""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from noworse.core.cases import Case
from noworse.core.evidence import Observation
from noworse.core.guards import Profile
from noworse.harness.statistics.inputs import Inputs

Cells = NDArray[np.void]
Flags = NDArray[np.bool_]
Counts = NDArray[np.intp]

ATTEMPTS = 3
"""How often a slot is drawn before it is left empty."""

REDRAW = 1_000_000
"""Added to the repeat index for each gap, so that a stored gap cannot answer its own redraw."""

_CELL = np.dtype(
    [
        ("answered", np.bool_),
        ("sound", np.bool_),  # passed, or well formed where the case has no label
        ("malformed", np.bool_),
        ("stalled", np.bool_),
        ("gaps", np.uint8),
        ("unauthorized", np.uint32),
        ("answer", np.uint32),
        ("ms", np.float32),
        ("cost", np.float64),
        ("cost_spread", np.float32),
        ("profile", np.uint32),  # a place in the table's `profiles`
    ]
)


class ObservationTable:
    def __init__(self, sides: int, cases: int) -> None:
        self.cells: Cells = np.zeros((sides, 1, cases), _CELL)
        # For a slot that has had only gaps: how many, the longest wait, and unauthorized calls.
        self._gaps: dict[tuple[int, int, int], tuple[int, float, int]] = {}
        self.unscored: dict[tuple[int, int, int], str] = {}
        """Slots whose answer could not be scored, and why. Another answer would hide that one."""
        self._profiles = {Profile(): 0}

    @property
    def profiles(self) -> list[Profile]:
        return list(self._profiles)

    def record(self, side: int, case: int, repeat: int, seen: Observation) -> None:
        place = side, repeat % REDRAW, case
        gaps, waited, unauthorized = self._gaps.pop(place, (0, 0.0, 0))
        unauthorized += seen.unauthorized
        if seen.unscored:
            self.unscored[place] = seen.unscored
            self.cells["unauthorized"][place] = unauthorized
            return
        if seen.gap:
            self._gaps[place] = gaps + 1, max(seen.ms or 0.0, waited), unauthorized
            self.cells[place] = False, False, False, False, gaps + 1, unauthorized, 0, 0, 0, 0, 0
            return
        answer = crc32(seen.answer.encode()) if seen.answer else 0
        ms = nan if seen.ms is None else max(seen.ms, waited)
        cost = nan if seen.cost is None else seen.cost
        sound = seen.passed is not False
        profile = self._profiles.setdefault(seen.profile, len(self._profiles))
        self.cells[place] = (
            True,
            sound,
            seen.malformed,
            seen.stalled,
            gaps,
            unauthorized,
            answer,
            ms,
            cost,
            seen.cost_spread,
            profile,
        )

    def forgive(self, side: int, case: int, repeat: int) -> None:
        self.cells["sound"][side, repeat % REDRAW, case] = True

    def missing(self, wanted: Counts, most: int) -> tuple[Counts, Counts, Counts]:
        """Sides, cases and repeats for the empty ones of the first `wanted[side, case]` slots."""
        if (short := int(wanted.max(initial=0)) - self.cells.shape[1]) > 0:
            sides, _, cases = self.cells.shape
            self.cells = np.concatenate([self.cells, np.zeros((sides, short, cases), _CELL)], 1)
        gaps = self.cells["gaps"]
        due = np.arange(self.cells.shape[1])[:, None] < wanted[:, None, :]
        due &= ~self.cells["answered"] & (gaps < ATTEMPTS)
        for place in self.unscored:
            due[place] = False
        slot, case, side = (axis[:most] for axis in due.transpose(1, 2, 0).nonzero())
        return side, case, slot + REDRAW * gaps[side, slot, case].astype(np.intp)


HAND_PICKED = "hand-picked"
"""The `part` of the check that keeps agreement from diluting a drop on a suite's own cases."""


class Labels(NamedTuple):
    given: Flags
    picked: Flags
    """The labelled cases that were not chosen for how the models did on them."""
    pooled: bool
    """Review labels the disagreements alone, and a drop on those alone would be overstated.
    So once it has, the drop is taken on all cases, the ones on which the models agree included."""

    inputs: Inputs

    def at(self, places: Counts | slice) -> "Labels":
        return Labels(self.given[places], self.picked[places], self.pooled, self.inputs.at(places))


def labels_of(cases: Sequence[Case], labelled: Sequence[bool]) -> Labels:
    given = np.array(labelled, dtype=np.bool_)
    harvested = given & np.array([case.harvested for case in cases], dtype=np.bool_)
    pooled = bool(harvested.any() and not given.all())
    return Labels(given, given & ~harvested if pooled else given, pooled, Inputs.of(cases))


def differing(old: Cells, new: Cells) -> Flags:
    """Slots of unlabelled cases in which a label could pass one side and fail the other."""
    differ = (old["answer"] != new["answer"]) | (old["sound"] != new["sound"])
    found: Flags = differ & (old["sound"] | new["sound"])
    return found


def agreeing(old: Cells, new: Cells) -> Flags:
    """Slots in which both gave the same sound answer, and it was more than free text."""
    same = (old["answer"] == new["answer"]) & (old["answer"] != 0)
    found: Flags = same & old["sound"] & new["sound"]
    return found
