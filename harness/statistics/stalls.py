"""Calls that were slow because something held up both models at once, such as a busy machine.

They say nothing of which model is faster. But a single stall holds every call in flight, which
is enough to leave a p95 without a useful bound for several rounds.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from noworse.core.evidence import INCUMBENT, LATENCY_FLOOR_MS, Draw

SLOW = 3
"""Times the slower model's median."""
FEWEST_HELD, HELD = 6, 0.6
"""A stall holds up most of the calls that began last. Models' own slow calls are scattered."""
FEWEST_OF_A_SIDE = 3
_REMEMBERED, _LATEST = 512, 64


class TimedCall(NamedTuple):
    start: float
    """In seconds."""
    ms: float
    draw: Draw

    @property
    def end(self) -> float:
        return self.start + self.ms / 1000


class Stalls:
    """It reads only what is stored with the calls, so a rerun finds the same ones."""

    def __init__(self) -> None:
        self._times: defaultdict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        self._excuses = 0

    def among(self, batch: Iterable[TimedCall]) -> set[Draw]:
        """Calls are picked by when they began, or a model's own slow ones would go most often."""
        calls = sorted(batch)
        for call in calls:
            self._times[call.draw.side].append(call.ms)
        usual = SLOW * max(map(median, self._times.values()), default=0.0) / 1000
        starts, found = [call.start for call in calls], set[Draw]()
        least = max(usual, LATENCY_FLOOR_MS / 1000)
        for since, until in _silences(calls, least):
            latest = calls[: bisect_left(starts, (since + until) / 2)][-_LATEST:][::-1]
            held = {call.draw: call.end >= max(until, call.start + least) for call in latest}
            if _mostly(held.values(), FEWEST_HELD) and self._is_shared(held):
                began = calls[bisect_left(starts, since - usual) : bisect_left(starts, until)]
                found.update(call.draw for call in began)
        return found

    def _is_shared(self, held: dict[Draw, bool]) -> bool:
        """An incumbent that was between calls is no witness: the candidate may be slow by itself.

        A busy machine catches either model alone equally often. So each stall that caught the
        incumbent alone excuses one that caught only a candidate.
        """
        old, new = (
            _mostly((late for draw, late in held.items() if (draw.side == INCUMBENT) == is_old))
            for is_old in (True, False)
        )
        if not (old or self._excuses):
            return False
        self._excuses += old - new
        return True


def _mostly(held: Iterable[bool], fewest: int = FEWEST_OF_A_SIDE) -> bool:
    """Whether most of the calls that began last were held up. The latest comes first."""
    return any(count >= max(fewest, HELD * of) for of, count in enumerate(accumulate(held), 1))


def _silences(calls: list[TimedCall], least: float) -> Iterator[tuple[float, float]]:
    """Times in which no call ended, although both sides were answering just before and after.

    If only one side stops or starts there, the pause is its own.
    """
    begun = {call.draw.side: call.start for call in reversed(calls)}
    ended = [(call.end, call.draw.side) for call in calls]
    ended = sorted([*ended, *((start, side) for side, start in begun.items())])
    ends = [end for end, _ in ended]
    for place in range(1, len(ends)):
        since, until = ends[place - 1], ends[place]
        if (reach := (until - since) / 2) > least / 2:
            before = ended[bisect_left(ends, since - reach) : place]
            after = ended[place : bisect_right(ends, until + reach)]
            if all(len({side == INCUMBENT for _, side in own}) > 1 for own in (before, after)):
                yield since, until
