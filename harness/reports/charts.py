"""Where the page's marks go. A position is a CSS percentage, so charts fit any width."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from noworse.core.formatting import duration
from noworse.core.results import Side, Timing

Chart = dict[str, Any]

MAX_BRANCHES = 60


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


def frontier(sides: list[Side]) -> list[Chart]:
    """Accuracy against cost, and against latency. A side with an unknown figure is not drawn."""
    plots = (
        _scatter(sides, "cost_per_completed", "cost per completed case", _dollars),
        _scatter(sides, "p95_ms", "p95 latency", _milliseconds),
    )
    return [plot for plot in plots if plot]


def _scatter(sides: list[Side], figure: str, title: str, label: Callable[[float], str]) -> Chart:
    points = [
        (index, across, side.figures.accuracy)
        for index, side in enumerate(sides)
        if (across := getattr(side.figures, figure)) is not None
        and math.isfinite(across)
        and side.figures.accuracy is not None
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


def latency(sides: list[Side]) -> Chart:
    """A box for each side on each branch, all on one axis. The slowest branches come first."""
    slowest: dict[str, float] = {}
    for side in sides:
        for tag, timing in side.timing.items():
            if timing.quantiles_ms:
                slowest[tag] = max(slowest.get(tag, 0), _quantile(timing, 95))
    if not slowest:
        return {}
    axis = _from_zero(slowest.values())
    tags = sorted(slowest, key=lambda tag: (bool(tag), -slowest[tag]))
    return {
        "ticks": axis.ticks(_milliseconds),
        "branches": [(tag, _boxes(sides, tag, axis)) for tag in tags[:MAX_BRANCHES]],
        "left_out": len(tags[MAX_BRANCHES:]),
    }


def _quantile(timing: Timing, percent: int) -> float:
    return timing.quantiles_ms[percent // 5]


def _boxes(sides: list[Side], tag: str, axis: Axis) -> list[Chart]:
    return [
        {
            "side": index,
            "whisker": axis.between(_quantile(timing, 5), _quantile(timing, 95)),
            "box": axis.between(_quantile(timing, 25), _quantile(timing, 75)),
            "median": axis.at(_quantile(timing, 50)),
            "p50": duration(_quantile(timing, 50)),
            "p95": duration(_quantile(timing, 95)),
        }
        for index, side in enumerate(sides)
        if (timing := side.timing.get(tag)) and timing.quantiles_ms
    ]
