"""Figures from different cases, put on one scale so that they can be compared."""

from collections.abc import Iterable

from msgspec.structs import replace

from noworse.core.evidence import Estimate, Figures

_RATIOS = ("cost_per_call", "cost_per_completed", "p50_ms", "p95_ms")


def widest(estimates: Iterable[Estimate]) -> Estimate | None:
    """The comparison that rests on the most cases."""
    return max(estimates, key=lambda e: (e.candidate.cases, e.candidate.calls), default=None)


def widest_incumbent(estimates: Iterable[Estimate]) -> Figures:
    return fullest.incumbent if (fullest := widest(estimates)) else Figures()


def projected(new: Figures, old: Figures, baseline: Figures) -> Figures:
    """What `new` would be on the cases of `baseline`, given how it compares with `old`.

    `old` and `baseline` are one model on two sets of cases. Where either lacks a figure, that of
    `new` stays as it was measured.
    """
    moved = {}
    for name in _RATIOS:
        mine, theirs, wanted = (getattr(each, name) for each in (new, old, baseline))
        if mine and theirs and wanted:
            moved[name] = mine * (wanted / theirs)
    if new.accuracy is not None and old.accuracy is not None and baseline.accuracy is not None:
        moved["accuracy"] = min(1.0, max(0.0, new.accuracy + (baseline.accuracy - old.accuracy)))
    return replace(new, **moved)
