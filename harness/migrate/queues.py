"""How much slower a candidate could be, if the cases had not queued in the app."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from noworse.core.evidence import LATENCY_FLOOR_MS
from noworse.harness.migrate.steps import CaseTimes
from noworse.harness.statistics.bounds import TAIL, Floats

ByTag = Mapping[str | None, CaseTimes]


def unqueued_ratios(
    old: ByTag, new: ByTag, weights: Sequence[float] | None
) -> Iterator[tuple[str | None, float]]:
    """What the candidate's calls add, over the least that the incumbent takes with no queue.

    `weights` says for how many cases each stands, where only a sample has run.
    """
    for tag in (tag for tag, times in old.items() if times.queued and tag in new):
        before, after = old[tag], new[tag]
        of_old, of_new = _shares(before, after, weights), _shares(after, before, weights)
        if of_old.any():
            added = _p95(after.models, of_new) - _p95(before.models, of_old)
            alone = _p95(before.unqueued, of_old)
            yield tag, max(alone + added, LATENCY_FLOOR_MS) / max(alone, LATENCY_FLOOR_MS)


def _shares(own: CaseTimes, other: CaseTimes, weights: Sequence[float] | None) -> Floats:
    """Each trial's weight.

    The gate adds runs where the candidate fails or the models differ, and such cases may be slow
    ones. So only cases that both ran in the sample count, and each once, however often it ran.
    """
    cases = np.asarray(own.cases, np.intp)
    shares: Floats = np.isin(cases, other.cases) / np.bincount(cases)[cases]
    return shares * np.asarray(weights)[cases] if weights else shares


def _p95(times: Sequence[float], shares: Floats) -> float:
    return float(np.quantile(times, 1 - TAIL, weights=shares, method="inverted_cdf"))
