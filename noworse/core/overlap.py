"""Partial credit for a list in any order."""

import math

from msgspec import Struct

MARGIN = 1e-9
"""Keeps 70% of 10 items at 7, which floating point alone would not."""


class Overlap(Struct, frozen=True):
    """At least this share of the longer list pairs off, so an item too many costs too."""

    overlap: float

    def __str__(self) -> str:
        return f"{{overlap: {self.overlap:g}}}"


def pairs_needed(overlap: float, one: int, other: int) -> int:
    """Between lists of these lengths."""
    return math.ceil(max(one, other) * overlap - MARGIN)
