"""Cases that share an input count as one, whose calls are its repeats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from noworse.core.cases import Case

_Floats = NDArray[np.float64]
_Numbers = NDArray[np.intp]


def input_of(digest: str) -> str:
    """A plan numbers the digests of the cases that repeat an input."""
    return digest.partition(":")[0]


class Inputs:
    """The input of each of some cases. Figures by case go in, and figures by input come out."""

    def __init__(self, numbers: _Numbers | None, cases: int) -> None:
        """`numbers` is None where no input is repeated, which spares all the work."""
        self._numbers, self.cases, self.count = numbers, cases, cases
        if numbers is not None:
            _, self._numbers, self._rows = np.unique(
                numbers, return_inverse=True, return_counts=True
            )
            self.count = len(self._rows)

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Inputs":
        seen: dict[str, int] = {}
        numbers = [seen.setdefault(input_of(case.digest), len(seen)) for case in cases]
        return cls(np.array(numbers) if len(seen) < len(cases) else None, len(cases))

    def at(self, chosen: _Numbers | NDArray[np.bool_] | slice) -> "Inputs":
        if self._numbers is None:
            return Inputs(None, len(np.empty(self.cases, np.bool_)[chosen]))
        return Inputs(numbers := self._numbers[chosen], len(numbers))

    def weights(self) -> _Floats:
        """Each case's part of its input."""
        return np.ones(self.cases) if self._numbers is None else 1 / self._rows[self._numbers]

    def means(self, values: _Floats) -> _Floats:
        if self._numbers is None:
            return values
        return np.bincount(self._numbers, values, self.count) / self._rows

    def runs(self, runs: _Floats) -> _Floats:
        """How many runs of one case are worth as much as these of an input's cases."""
        return runs if self._numbers is None else self._rows / self.means(1 / runs)

    def cumulants(self, values: _Floats, runs: _Floats, order: int) -> _Floats:
        """The variance (order 2) or the skew (3) of one such run."""
        if self._numbers is None:
            return values
        power = order - 1
        return self.means(values / runs**power) * (self.runs(runs) / self._rows) ** power
