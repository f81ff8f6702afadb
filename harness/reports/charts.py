"""Where the page's marks go. A position is a CSS percentage, so charts fit any width."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from noworse.core.evidence import Figures
from noworse.core.formatting import duration
from noworse.core.results import CandidateResult, MigrationResult
from noworse.harness.reports import pairing, sentences

Chart = dict[str, Any]

MAX_BRANCHES = 60
_TIMES = ("p50_ms", "p95_ms")


class Axis(NamedTuple):
    low: float
    high: float

    def at(self, value: float) -> str:
        return f"{self._share(value):.2%}"

    def between(self, start: float, end: float) -> str:
        return f"left: {self.at(start)}; width: {self._share(end) - self._share(start):.2%}"

    def ticks(self, label: Callable[[float], str]) -> list[tuple[str, str]]:
        step = round_step((self.high - self.low) / 5)
        multiples = range(math.ceil(self.low / step - 1e-9), int(self.high / step + 1e-9) + 1)
        return [(self.at(each * step), label(each * step)) for each in multiples]

    def _share(self, value: float) -> float:
        return min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step for step in (power, 2 * power, 5 * power, 10 * power) if step >= least)


def _from_zero(values: Iterable[float]) -> Axis:
    return Axis(0, 1.08 * max(values) or 1)


def _milliseconds(ms: float) -> str:
    return f"{ms / 1000:g} s" if ms >= 1000 else f"{ms:g} ms"


def _dollars(amount: float) -> str:
    return "$" + f"{amount:.9f}".rstrip("0").rstrip(".")


def frontier(sides: list[Figures]) -> list[Chart]:
    """Accuracy against cost, and against latency. A side with an unknown figure is not drawn."""
    plots = (
        _scatter(sides, "cost_per_completed", "cost per completed case", _dollars),
        _scatter(sides, "p95_ms", "p95 latency", _milliseconds),
    )
    return [plot for plot in plots if plot]


def _scatter(sides: list[Figures], figure: str, title: str, label: Callable[[float], str]) -> Chart:
    points = [
        (index, across, side.accuracy)
        for index, side in enumerate(sides)
        if (across := getattr(side, figure)) is not None
        and math.isfinite(across)
        and side.accuracy is not None
    ]
    if not points:
        return {}
    x = _from_zero(across for _, across, _ in points)
    y = Axis(max(0, min(up for _, _, up in points) - 0.05), 1)
    return {
        "title": title,
        "x": x.ticks(label),
        "y": y.ticks(lambda share: f"{share:.0%}"),
        "points": [(index, x.at(across), y.at(up)) for index, across, up in points],
    }


def latency(migration: MigrationResult) -> Chart:
    """A box for each side on each tag, all on one axis. The slowest tags come first."""
    timed: dict[str, list[tuple[CandidateResult, pairing.Pairing]]] = {}
    for each in sentences.ranked(migration):
        for tag, own in ({"": pairing.paired(each)} | pairing.by_tag(each)).items():
            if own and None not in (own.old.p95_ms, own.new.p95_ms):
                timed.setdefault(tag, []).append((each, own))
    slowest = {
        tag: max(side.p95_ms or 0 for _, own in found for side in (own.old, own.new))
        for tag, found in timed.items()
    }
    if not slowest:
        return {}
    axis = _from_zero(slowest.values())
    places = {each.name: index for index, each in enumerate(migration.candidates, 1)}
    tags = sorted(slowest, key=lambda tag: (bool(tag), -slowest[tag]))
    return {
        "ticks": axis.ticks(_milliseconds),
        "branches": [
            (tag, [_boxes(group, places, axis) for group in pairing.grouped(timed[tag], _TIMES)])
            for tag in tags[:MAX_BRANCHES]
        ],
        "left_out": len(tags[MAX_BRANCHES:]),
    }


def _boxes(group: pairing.Group, places: dict[str, int], axis: Axis) -> tuple[str, list[Chart]]:
    sides = [(0, group.pairing.old), *((places[c.name], own.new) for c, own in group.members)]
    return group.basis, [{"side": index, **_box(side, axis)} for index, side in sides]


def _box(side: Figures, axis: Axis) -> Chart:
    p50, p95 = side.p50_ms or 0, side.p95_ms or 0
    # Release 0.1 kept only the median and the p95 of a comparison.
    p5, p25, p75 = side.box_ms or (p50, p50, p50)
    return {
        "whisker": axis.between(p5, p95),
        "box": axis.between(p25, p75),
        "median": axis.at(p50),
        "p50": duration(p50),
        "p95": duration(p95),
    }
