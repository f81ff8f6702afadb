"""Which cases have a label, and when agreement on the others may bound the drop in accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from noworse.core.cases import Case
from noworse.harness.judging.ledger import Cells, Counts, Flags

HAND_PICKED = "hand-picked"
"""The `part` of the check that keeps agreement from diluting a drop on a suite's own cases."""


class Labels(NamedTuple):
    given: Flags
    picked: Flags
    """The labelled cases that were not chosen for how the models did on them."""
    pooled: bool
    """Review labels the disagreements alone, and a drop on those alone would be overstated.
    So once it has, the drop is taken on all cases, the ones on which the models agree included."""

    def at(self, places: Counts | slice) -> "Labels":
        return Labels(self.given[places], self.picked[places], self.pooled)


def labels_of(cases: Sequence[Case], labelled: Sequence[bool]) -> Labels:
    given = np.array(labelled, dtype=np.bool_)
    harvested = given & np.array([case.harvested for case in cases], dtype=np.bool_)
    pooled = bool(harvested.any() and not given.all())
    return Labels(given, given & ~harvested if pooled else given, pooled)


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
