"""Assertions on a call's cost or time, which must earn a candidate no credit for wrong answers.

While the incumbent meets them, a miss counts against accuracy like any other. Once it has missed
one, every miss of its own would offset one wrong answer of a cheaper or faster candidate. From then
on they count against neither side's accuracy, and the guard of each requirement still watches them.
Either way the drop is no smaller than that on the answers alone, so the risk of a wrong PASS holds.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.evidence import INCUMBENT, Draw, Observation


class CallLimits:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._waived: set[int | None] = set()
        self._counted: defaultdict[int | None, list[tuple[Draw, Observation]]] = defaultdict(list)
        self._missed: defaultdict[int, set[str]] = defaultdict(set)

    def forgiven(self, draw: Draw, seen: Observation) -> list[tuple[Draw, Observation]]:
        """Give it each call that missed only limits. Those that count as passes from now on."""
        # A critical case must pass whatever the incumbent did on the others.
        group = draw.case if self._cases[draw.case].critical else None
        self._counted[group].append((draw, replace(seen, passed=True)))
        if group is None:
            self._missed[draw.side].update(seen.failed)
        if draw.side == INCUMBENT:
            self._waived.add(group)
        return self._counted.pop(group) if group in self._waived else []

    def waived(self, side: int) -> tuple[str, ...]:
        """The assertions whose misses count for neither this candidate nor the incumbent."""
        usual = self._missed[INCUMBENT]
        return tuple(sorted(usual | self._missed[side])) if usual else ()
