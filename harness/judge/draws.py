"""The order in which an audit draws cases, and the coin that picks pairs for review."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from math import log
from typing import NamedTuple

from noworse.core.cases import Case
from noworse.harness.statistics.inputs import input_of


class Draw(NamedTuple):
    case: Case
    repeat: int
    coin: float
    """A person sees the pair if this is below the share that is audited."""

    @property
    def slot(self) -> tuple[str, int]:
        return self.case.digest, self.repeat


def draws(cases: Sequence[Case], seed: str, *, replace: bool) -> Iterator[Draw]:
    """Inputs at random, each as likely as any other.

    Each input comes up at random times of its own, so an edit to the corpus leaves the draws of
    the others in their order, and their labels in use.
    """
    copies = defaultdict(list)
    for case in cases:
        copies[input_of(case.digest)].append(case)
    due = [(-log(_uniform(seed, "wait", key, 0)), key, 0) for key in copies]
    heapq.heapify(due)
    while due:
        time, key, turn = heapq.heappop(due)
        repeat, copy = divmod(turn, len(copies[key]))
        yield Draw(copies[key][copy], repeat, _uniform(seed, "coin", key, turn))
        if replace:
            heapq.heappush(due, (time - log(_uniform(seed, "wait", key, turn + 1)), key, turn + 1))


def _uniform(*parts: object) -> float:
    hashed = blake2b(":".join(map(str, parts)).encode(), digest_size=6).digest()
    return (int.from_bytes(hashed) + 0.5) / (1 << 48)
