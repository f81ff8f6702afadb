"""Symbolic values. An expression's value is a list of cases, of which exactly one applies."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import z3
from msgspec import Struct

from noworse.testgen.assertions.matching import ABSENT

if TYPE_CHECKING:
    from noworse.testgen.satisfiability.slots import Branch

Formula = Any
"""A z3 condition, or a Python boolean: each z3 term costs tens of microseconds to build."""

MAX_CHARACTER = 0x2FFFF
"""The last one in z3's alphabet."""


class Unmodelled(Exception):
    """A problem that is too large, or holds a value that z3 has no term for."""


class Known(Struct, frozen=True):
    """Plain data, or `ABSENT` for undefined. The real engine does all operations on these."""

    value: Any


class Failed(Struct, frozen=True):
    """An error, which ends the evaluation."""


class Number(Struct, frozen=True):
    term: Any
    integral: bool


class Text(Struct, frozen=True):
    term: Any


class Items(Struct, frozen=True):
    """A list. With a branch, its items are that branch's, or their members along `via`."""

    length: Any
    name: str
    branch: "Branch | None" = None
    via: tuple[str, ...] = ()


class Members(Struct, frozen=True):
    """An object or map or, if `wrapper`, the `{value, checks}` around a value."""

    branch: "Branch"
    wrapper: bool = False


class Unknown(Struct, frozen=True):
    """Any value at all. It stands for whatever is not modelled, so that no proof relies on that."""

    name: str


Value = Known | Failed | Number | Text | Items | Members | Unknown
Cases = list[tuple[Formula, Value]]
FAILED = Failed()
UNDEFINED = Known(ABSENT)


def all_of(*parts: Formula) -> Formula:
    if any(part is False for part in parts):
        return False
    terms = [part for part in parts if part is not True]
    return _connected(z3.Z3_mk_and, terms) if terms else True


def any_of(*parts: Formula) -> Formula:
    if any(part is True for part in parts):
        return True
    terms = [part for part in parts if part is not False]
    return _connected(z3.Z3_mk_or, terms) if terms else False


def at_least(count: int, parts: list[Formula]) -> Formula:
    count -= sum(part is True for part in parts)
    undecided = [part for part in parts if not isinstance(part, bool)]
    return count <= 0 or (count <= len(undecided) and z3.AtLeast(*undecided, count))


def negated(formula: Formula) -> Formula:
    if isinstance(formula, bool):
        return not formula
    return z3.BoolRef(z3.Z3_mk_not(formula.ctx.ref(), formula.ast), formula.ctx)


def _connected(make: Any, terms: list[Any]) -> Any:
    """`z3.And` and `z3.Or` spend ten times as long on checking their arguments."""
    if len(terms) == 1:
        return terms[0]
    context, asts = terms[0].ctx, (z3.Ast * len(terms))(*[term.ast for term in terms])
    return z3.BoolRef(make(context.ref(), len(terms), asts), context)


def implies(condition: Formula, consequence: Formula) -> Formula:
    return any_of(negated(condition), consequence)


def only(value: Value) -> Cases:
    return [(True, value)]


def boolean(formula: Formula) -> Cases:
    return [(formula, Known(True)), (negated(formula), Known(False))]


def under(guard: Formula, cases: Cases) -> Cases:
    return [] if guard is False else [(all_of(guard, inner), value) for inner, value in cases]


def merged(cases: Cases) -> Cases:
    """The same cases, with those joined that can be, so that products of them stay small."""
    groups: dict[str, Cases] = {}
    for guard, value in cases:
        if guard is not False:
            key = f"number {value.integral}" if isinstance(value, Number) else identity(value)
            groups.setdefault(key, []).append((guard, value))
    return [(any_of(*(guard for guard, _ in group)), _joined(group)) for group in groups.values()]


def _joined(group: Cases) -> Value:
    joined = group[0][1]
    for guard, value in group[1:]:
        if isinstance(value, Number) and isinstance(joined, Number):
            joined = Number(z3.If(guard, value.term, joined.term), value.integral)
    return joined


def identity(value: Value) -> str:
    """Equal only for values that are equal. z3 takes equal names for one variable."""
    if isinstance(value, Number | Text):
        return f"{value.term.sort()} {value.term.sexpr()}"
    if isinstance(value, Members):
        return f"{value.branch.name} {value.wrapper}"
    return value.name if isinstance(value, Items | Unknown) else ascii(value)


@lru_cache(maxsize=1024)
def real(number: float) -> Any:
    if isinstance(number, float) and not math.isfinite(number):
        raise Unmodelled
    return z3.RealVal(Fraction(number))


@lru_cache(maxsize=1024)
def string(text: str) -> Any:
    if any(ord(character) > MAX_CHARACTER for character in text):
        raise Unmodelled
    # z3 reads `\u{..}` in a literal as an escape.
    return z3.StringVal(text.replace("\\", "\\u{5c}"))


def as_number(value: Value) -> Number | None:
    if isinstance(value, Known) and isinstance(number := value.value, int | float):
        integral = isinstance(number, int)
        return Number(z3.IntVal(int(number)) if integral else real(number), integral)
    return value if isinstance(value, Number) else None


def as_text(value: Value) -> Text | None:
    if isinstance(value, Known) and isinstance(value.value, str):
        return Text(string(value.value))
    return value if isinstance(value, Text) else None
