"""The Pareto test, for the gate's candidates and the optimizer's prompts."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

_Key = TypeVar("_Key")


def pareto_front(points: Mapping[_Key, Sequence[float]]) -> list[_Key]:
    """The keys of the points that no other point dominates. Lower is better on every axis."""
    return [k for k, own in points.items() if not any(_dominates(p, own) for p in points.values())]


def _dominates(one: Sequence[float], other: Sequence[float]) -> bool:
    return one != other and all(a <= b for a, b in zip(one, other, strict=True))
