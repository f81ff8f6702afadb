"""Expected values as z3 formulas.

Padding and the last 1e-9 are no way out of a conflict: an answer that is compared exactly is taken
to be the expected value itself, so expecting 0 conflicts with `this.total > 0`.
"""

from typing import Any

import z3

from noworse.core.shapes import ClassDef, ListOf, MapOf
from noworse.testgen.assertions.matching import ABSENT, EPSILON, Partial, Place, loosened, trimmed
from noworse.testgen.satisfiability.slots import Slot, UnionMember
from noworse.testgen.satisfiability.terms import (
    Formula,
    Known,
    Number,
    Text,
    Unknown,
    Value,
    all_of,
    any_of,
    negated,
    real,
    string,
)

MAX_SHUFFLED = 6
"""Of a longer unordered list, only the length is modelled."""


def offer(slot: Slot, place: Place, expected: Any) -> None:
    """Tells each slot its expected values. This must come before any slot is read."""
    slot.offered += [expected, trimmed(expected)] if isinstance(expected, str) else [expected]
    for branch in slot.branches:
        for keys, item in _members(branch, place, expected) or ():
            for key in keys:
                if child := branch.child(key):
                    offer(child[1], place.child(key), item)


def matches(slot: Slot, place: Place, expected: Any) -> Formula:
    return any_of(*(all_of(one.guard, _branch(one, place, expected)) for one in slot.branches))


def _members(
    branch: UnionMember, place: Place, expected: Any
) -> list[tuple[list[str], Any]] | None:
    """Each expected member with the keys under which it may be. None if the kinds differ."""
    is_list = isinstance(branch.form, ListOf)
    if isinstance(expected, list) and is_list:
        keys = [str(index) for index in range(len(expected))]
        if not place.style.unordered:
            return [([key], item) for key, item in zip(keys, expected, strict=True)]
        return [(keys, item) for item in expected] if len(keys) <= MAX_SHUFFLED else []
    keyed = isinstance(branch.form, ClassDef | MapOf) or (is_list and isinstance(expected, Partial))
    if isinstance(expected, dict) and keyed:
        return [([key], item) for key, item in expected.items()]
    return None


def _branch(branch: UnionMember, place: Place, expected: Any) -> Formula:
    if not isinstance(expected, dict | list):
        return any_of(*(all_of(guard, _scalar(one, place, expected)) for guard, one in branch.bare))
    if (members := _members(branch, place, expected)) is None:
        return False
    fits = [[_member(branch, place, key, item) for key in keys] for keys, item in members]
    parts = [any_of(*row) for row in fits]
    if isinstance(expected, list) and place.style.unordered:
        parts += [any_of(*column) for column in zip(*fits, strict=True)]
    if isinstance(expected, list) or (place.is_map and not isinstance(expected, Partial)):
        parts.append(branch.length == len(expected))
    return all_of(*parts)


def _member(branch: UnionMember, place: Place, key: str, expected: Any) -> Formula:
    place = place.child(key)
    if (child := branch.child(key)) is None:
        return _may_be_absent(place, expected)
    exists, slot = child
    absent = all_of(negated(exists), _may_be_absent(place, expected))
    return any_of(all_of(exists, matches(slot, place, expected)), absent)


def _may_be_absent(place: Place, expected: Any) -> bool:
    while isinstance(expected, Partial):
        (expected,) = expected.values()
    return place.accepts(expected, ABSENT)


def _scalar(value: Value, place: Place, expected: Any) -> Formula:
    if isinstance(value, Known):
        return place.accepts(expected, value.value)
    tolerance = place.style.tolerance
    if isinstance(value, Number) and type(expected) in (int, float) and tolerance > EPSILON:
        # The scorer's own subtraction rounds.
        reach = real(tolerance) * real(1 + 2.0**-50)
        return z3.And(value.term >= real(expected) - reach, value.term <= real(expected) + reach)
    if isinstance(value, Text) and isinstance(expected, str) and place.style.loose:
        plain = z3.String(f"{value.term} loosened")
        return plain == string(loosened(expected))
    return isinstance(value, Unknown)
