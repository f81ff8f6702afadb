"""The separate things that a case asks of an answer, as the search for one sees them."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from noworse.core.cases import WHOLE, Assertion, Case, Expression, PythonRule, SchemaRule
from noworse.core.errors import Where
from noworse.core.shapes import Constraint


class Expectation(Struct, frozen=True):
    """One expected field or, where a case accepts several outcomes, all of them."""

    name: str
    outcomes: tuple[dict[str, Any], ...]
    where: Where


Requirement = Expectation | Expression | SchemaRule


class Witness(Struct, frozen=True):
    """An answer that the real evaluator accepts."""

    value: Any


class Conflict(Struct, frozen=True):
    """Requirements proved to have no answer in common. None of them can be left out."""

    requirements: tuple[Requirement, ...]
    constraints: tuple[Constraint, ...] = ()
    """The type's own `@assert`s that take part."""


def requirement_name(path: str) -> str:
    return "result" if path == WHOLE else path


def outcomes(case: Case) -> list[dict[str, Any]]:
    """The expected outcomes, any one of which is right."""
    return [outcome for outcome in (case.expect, *case.also_accept) if outcome]


def expectations(case: Case) -> list[Expectation]:
    accepted = outcomes(case)
    if len(accepted) > 1:
        return [Expectation("expect", tuple(accepted), case.where)]
    return [
        Expectation(requirement_name(path), ({path: value},), case.where)
        for outcome in accepted
        for path, value in outcome.items()
    ]


def provable(assertions: Iterable[Assertion]) -> list[Expression | SchemaRule]:
    """All but the user's Python, which is never run on a made-up answer."""
    return [rule for rule in assertions if not isinstance(rule, PythonRule)]
