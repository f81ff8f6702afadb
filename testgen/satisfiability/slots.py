"""The result type as z3 variables. Parts are made when first read, so recursion costs nothing."""

import re
from functools import cached_property
from typing import Any

import z3

from noworse.core.shapes import ClassDef, ListOf, MapOf, Scalar, Shape, Signature
from noworse.testgen.assertions.matching import ABSENT
from noworse.testgen.assertions.variants import Variant, closed_values, map_keys, member, variants
from noworse.testgen.satisfiability.partial_answers import PartialAnswer
from noworse.testgen.satisfiability.terms import (
    Cases,
    Formula,
    Items,
    Known,
    Members,
    Number,
    Text,
    Unknown,
    Unmodelled,
    Value,
    all_of,
    any_of,
    negated,
    only,
    real,
    string,
    under,
)

MAX_BRANCHES = 1500


class Space:
    """All the values of a result type, and what is known about their variables."""

    def __init__(self, signature: Signature, literals: list[str]) -> None:
        self.signature = signature
        self.literals = literals
        """Text that the assertions compare with. Any free text may be one of these exactly."""
        self.facts: list[Formula] = []
        self.preferences: list[Formula] = []
        """Not known to hold, but a model that meets them is more often a real answer."""
        self.branches: list[Branch] = []
        self._names: dict[str, str] = {}
        self.root = Slot(self, signature.result, True, 0)

    def name(self, description: str | None = None) -> str:
        """A short name for a variable: the same for the same description, else a new one."""
        fresh = f"v{len(self._names)}"
        return self._names.setdefault(description or fresh, fresh)

    def choice(self, count: int) -> list[Formula]:
        """`count` conditions, of which exactly one holds."""
        if count == 1:
            return [True]
        if count == 2:
            return [first := z3.Bool(self.name()), negated(first)]
        chosen = z3.Int(self.name())
        if count:
            self.facts += [chosen >= 0, chosen < count]
        return [chosen == index for index in range(count)]


class Slot:
    """One place in the result, which holds one of its branches if it is `present`."""

    def __init__(self, space: Space, shape: Shape, present: Formula, depth: int) -> None:
        self.space, self.present, self.depth = space, present, depth
        self.offered: list[Any] = []
        """Expected values. Each becomes a case of its own, which the real engine evaluates."""
        options = variants(space.signature, shape)
        guards = space.choice(len(options))
        self.branches = [Branch(self, *pair) for pair in zip(options, guards, strict=True)]
        space.branches += self.branches
        if len(space.branches) > MAX_BRANCHES:
            raise Unmodelled

    def cases(self, wrapped: bool) -> Cases:
        return [
            case for branch in self.branches for case in under(branch.guard, branch.seen(wrapped))
        ]

    def partial(self, model: Any) -> PartialAnswer:
        return next(branch for branch in self.branches if _true(model, branch.guard)).partial(model)


class Branch:
    """One form that the value in a slot can take."""

    def __init__(self, slot: Slot, variant: Variant, guard: Formula) -> None:
        self.slot, self.space, self.guard = slot, slot.space, guard
        self.variant, self.form = variant, variant.form
        self.name = self.space.name()
        self.children: dict[str, tuple[Formula, Slot]] = {}

    def seen(self, wrapped: bool) -> Cases:
        """The value as a test sees it if `wrapped`, else as the type's own constraints do."""
        if wrapped and self.variant.wrapping == "always":
            return only(Members(self, wrapper=True))
        if wrapped and self.variant.wrapping == "maybe":
            return only(Unknown(self.name))
        return self.bare

    @cached_property
    def bare(self) -> Cases:
        form = self.form
        if isinstance(form, ListOf):
            return only(Items(self.length, self.name, self))
        if isinstance(form, ClassDef | MapOf):
            return only(Members(self))
        if (closed := closed_values(form)) is not None:
            return list(zip(self.space.choice(len(closed)), map(Known, closed), strict=True))
        kind = form.kind if isinstance(form, Scalar) else "string"
        if kind in ("int", "float"):
            return self._numbers(integral=kind == "int")
        return self._texts() if kind == "string" else only(Unknown(self.name))

    def _numbers(self, integral: bool) -> Cases:
        term = z3.Int(self.name) if integral else z3.Real(self.name)
        offered = [one for one in self.slot.offered if type(one) in (int, float)]
        if integral:
            self.space.facts.append(z3.And(term >= -(2**63), term < 2**63))
            known: list[float] = [round(one) for one in offered if abs(one) < 2**63]
        else:
            known = [float(one) for one in offered if abs(one) < 1e308]
        points = {one: term == real(one) for one in known}
        if not integral:
            # Floating point holds quarters exactly, and adds them without rounding.
            self.space.preferences.append(any_of(z3.IsInt(term * 4), *points.values()))
        return _split(points, Number(term, integral))

    def _texts(self) -> Cases:
        term = z3.String(self.name)
        known = [one for one in self.slot.offered if isinstance(one, str)] + self.space.literals
        return _split({one: term == string(one) for one in known}, Text(term))

    @cached_property
    def length(self) -> Any:
        declared = len(self.form.fields) if isinstance(self.form, ClassDef) else 0
        length = z3.Int(f"{self.name} length")
        self.space.facts.append(length >= (0 if self.space.signature.tools else declared))
        if isinstance(self.form, ClassDef) and not self.form.dynamic:
            self.space.facts.append(length <= declared)
        return length

    def child(self, key: str) -> tuple[Formula, Slot] | None:
        """The condition that there is a member under `key`, and its slot."""
        if key not in self.children:
            if (shape := member(self.form, key)) is None or (exists := self._has(key)) is False:
                return None
            present = all_of(self.slot.present, self.guard, exists)
            self.children[key] = exists, Slot(self.space, shape, present, self.slot.depth + 1)
        return self.children[key]

    def _has(self, key: str) -> Formula:
        form, signature = self.form, self.space.signature
        if isinstance(form, ListOf):
            return self.length > int(key)
        if isinstance(form, MapOf) and key not in (map_keys(signature, form) or [key]):
            return False
        for field in form.fields if isinstance(form, ClassDef) else ():
            if field.name == key:
                # A JSON Schema marks a field as optional by letting it be left out.
                nullable = any(one.is_null for one in variants(signature, field.shape))
                if not (signature.tools and nullable):
                    return True
        exists = z3.Bool(self.space.name())
        others = [other for other, _ in self.children.values() if other is not True]
        self.space.facts.append(
            self.length >= z3.Sum([z3.If(one, 1, 0) for one in (exists, *others)])
        )
        return exists

    def partial(self, model: Any) -> PartialAnswer:
        members = {
            key: slot.partial(model)
            for key, (exists, slot) in self.children.items()
            if _true(model, exists)
        }
        measured = "length" in vars(self)
        length = model.eval(self.length, model_completion=True).as_long() if measured else None
        chosen = (value for guard, value in vars(self).get("bare", ()) if _true(model, guard))
        return PartialAnswer(_concrete(model, next(chosen, None)), members, length, self.form)


def _split(points: dict[Any, Formula], rest: Value) -> Cases:
    cases: Cases = [(guard, Known(value)) for value, guard in points.items()]
    return [*cases, (negated(any_of(*points.values())), rest)]


def _true(model: Any, formula: Formula) -> bool:
    if isinstance(formula, bool):
        return formula
    return bool(z3.is_true(model.eval(formula, model_completion=True)))


def _concrete(model: Any, value: Value | None) -> Any:
    if not isinstance(value, Number | Text):
        return value.value if isinstance(value, Known) else ABSENT
    found = model.eval(value.term, model_completion=True)
    if z3.is_string_value(found):
        return re.sub(r"\\u\{(\w+)\}", lambda code: chr(int(code[1], 16)), found.as_string())
    if z3.is_int_value(found):
        return found.as_long()
    if z3.is_rational_value(found) and abs(found.as_fraction()) < 1e308:
        return float(found.as_fraction())
    return ABSENT
