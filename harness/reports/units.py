"""How each budget key is named and written."""

import math
from typing import NamedTuple

from noworse.core.evidence import NO_FINITE_RATIO, Measure
from noworse.core.formatting import UNKNOWN, points, short_name
from noworse.core.guards import REQUIREMENT_DROP, UNUSABLE_RISE
from noworse.core.verdicts import Check


class Unit(NamedTuple):
    title: str
    scale: float
    digits: int
    suffix: str
    step: float
    """One notch of a slider, as the spec writes the limit."""
    most: float = math.inf
    """Where a slider ends, so that one wild figure does not crowd out the rest."""
    least: float = 0
    subject: str = ""
    """What it judges. A guard has none."""


UNITS = {
    "accuracy_drop": Unit("Accuracy drop", 100, 1, " pts", 0.001, most=0.995, subject="accuracy"),
    "cost_ratio": Unit("Cost ratio", 1, 2, "×", 0.01, most=10, subject="cost"),
    "p95_ratio": Unit("p95 ratio", 1, 2, "×", 0.01, most=10, subject="p95 latency"),
    "p95_ms": Unit("p95 latency", 1, 0, " ms", 1, least=1, subject="p95 latency"),
    "unauthorized": Unit("Unauthorized calls", 1, 0, "", 1, subject="unauthorized calls"),
    "malformed_rise": Unit(
        "Rise in malformed calls", 100, 1, " pts", 0.001, most=0.995, subject="malformed calls"
    ),
    REQUIREMENT_DROP: Unit("Drop in a requirement", 100, 1, " pts", 0.001),
    UNUSABLE_RISE: Unit("Rise in unusable answers", 100, 1, " pts", 0.001),
}


def amount(key: str, value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return _number(key, value) + UNITS[key].suffix


def interval(key: str, low: float | None, high: float | None) -> str:
    if key == "cost_ratio" and low is not None and low >= NO_FINITE_RATIO:
        return "no finite ratio"
    if low is None or (low == 0 and high is None):
        return "unbounded" if high is None else f"at most {_number(key, high)}"
    if high is None:
        return f"at least {_number(key, low)}"
    return f"{_number(key, low)} to {_number(key, high)}"


def label(measure: Measure | Check) -> str:
    """The budget key, and the cases that it is taken on when they are not all."""
    scopes = [short_name(s, 40) for s in (measure.tag, measure.requirement, measure.part) if s]
    return f"{measure.name} ({', '.join(scopes)})" if scopes else measure.name


def _number(key: str, value: float) -> str:
    unit = UNITS[key]
    return f"{points(value) if unit.scale == 100 else value:z,.{unit.digits}f}"
