"""Calls that were slow because something held up both models at once, such as a busy machine.

They say nothing of which model is faster. But a single stall holds every call in flight, which
is enough to leave a p95 without a useful bound for several rounds.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from statistics import median
from typing import NamedTuple

from noworse.core.evidence import INCUMBENT, LATENCY_FLOOR_MS, Draw

SLOW = 3
"""Times the model's median."""
IN_A_ROW = 4
"""So many slow calls that began one after another are no chance meeting in a model's own tail."""
_REMEMBERED = 512


class TimedCall(NamedTuple):
    start: float
    """In seconds."""
    ms: float
    draw: Draw


class _Burst(NamedTuple):
    """Slow calls of one side, and the time in which they were all under way."""

    draws: list[Draw]
    start: float
    end: float


class Stalls:
    """It reads only what is stored with the calls, so a rerun finds the same ones."""

    def __init__(self) -> None:
        self._times: defaultdict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))

    def among(self, batch: Iterable[TimedCall]) -> set[Draw]:
        """A burst of one model alone is its own, and stays in its latency."""
        by_side = defaultdict(list)
        for call in batch:
            by_side[call.draw.side].append(call)
        bursts = {side: list(self._bursts(side, calls)) for side, calls in by_side.items()}
        old = bursts.pop(INCUMBENT, [])
        return {
            draw
            for own in bursts.values()
            for new in own
            for other in old
            if max(new.start, other.start) < min(new.end, other.end)
            for draw in (*new.draws, *other.draws)
        }

    def _bursts(self, side: int, calls: list[TimedCall]) -> Iterator[_Burst]:
        self._times[side].extend(call.ms for call in calls)
        slow = max(SLOW * median(self._times[side]), LATENCY_FLOOR_MS)
        for is_slow, group in groupby(sorted(calls), key=lambda call: call.ms > slow):
            if is_slow and len(own := list(group)) >= IN_A_ROW:
                # Medians, so that one call that is slow by itself does not stretch the time.
                end = median(call.start + call.ms / 1000 for call in own)
                yield _Burst([call.draw for call in own], median(c.start for c in own), end)
