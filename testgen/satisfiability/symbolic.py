"""An assertion as a z3 formula that is true of every answer of which the assertion is.

Whatever is not modelled becomes a free variable. That can hide a conflict, but never invent one.
"""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import z3
from msgspec.structs import replace

from noworse.testgen.assertions.expressions import Program
from noworse.testgen.assertions.matching import ABSENT
from noworse.testgen.assertions.syntax import (
    Call,
    EvaluationError,
    Literal,
    Name,
    Node,
    Op,
    path_of,
    walk,
)
from noworse.testgen.satisfiability.containers import Containers
from noworse.testgen.satisfiability.operations import RELATIONS, on_numbers, on_texts
from noworse.testgen.satisfiability.slots import Space
from noworse.testgen.satisfiability.terms import (
    FAILED,
    UNDEFINED,
    Cases,
    Failed,
    Formula,
    Items,
    Known,
    Members,
    Number,
    Text,
    Unknown,
    Value,
    all_of,
    any_of,
    boolean,
    identity,
    merged,
    negated,
    only,
    under,
)

MAX_CASES = 2000

_KIND_TESTS = frozenset(
    {
        "none",
        "defined",
        "undefined",
        "is string",
        "number",
        "integer",
        "int",
        "float",
        "boolean",
        "mapping",
        "true",
        "false",
    }
)
_SHRINKING = frozenset({"select", "reject", "selectattr", "rejectattr", "unique"})
_MARKING = frozenset({"safe", "e", "escape", "tojson"})
"""These give text a mark that plain data loses."""


class Evaluator:
    def __init__(self, space: Space, names: Mapping[str, Cases], wrapped: bool) -> None:
        self.space, self.names, self.wrapped = space, names, wrapped
        self._containers = Containers(self)

    def holds(self, node: Node) -> Formula:
        cases = self.evaluate(node)
        return any_of(*(all_of(guard, self._prints_true(value)) for guard, value in cases))

    def evaluate(self, node: Node) -> Cases:
        if isinstance(node, Literal):
            return only(Known(node.value))
        if isinstance(node, Name):
            return self.names.get(node.name, only(UNDEFINED))
        if (path := path_of(node)) and (dotted := ".".join(map(str, path))) in self.names:
            return self.names[dotted]
        if isinstance(node, Op) and node.op in ("and", "or", "if", "not"):
            # The engine works out constants beforehand, and then `0 and 1` is false rather than 0.
            if not any(isinstance(part, Name) for part in walk(node)):
                return self._computed(node, None) or only(Unknown(self.space.name()))
            return merged(self._logical(node))
        return self.combine(node, [self.evaluate(arg) for arg in node.args])

    def combine(self, node: Op | Call, operands: list[Cases]) -> Cases:
        """The node's own operation, on every combination of its operands' cases."""
        if math.prod(map(len, operands)) > MAX_CASES:
            return only(Unknown(self.space.name()))
        cases = []
        for combination in product(*operands):
            guard = all_of(*(guard for guard, _ in combination))
            cases += under(guard, self._apply(node, tuple(value for _, value in combination)))
        return merged(cases)

    def _logical(self, node: Op) -> Cases:
        first = self.evaluate(node.args[0])
        if node.op == "not":
            return self._either(first, only(Known(False)), only(Known(True)))
        rest = [self.evaluate(arg) for arg in node.args[1:]]
        if node.op == "if":
            return self._either(first, rest[0], rest[1] if rest[1:] else only(UNDEFINED))
        for then in rest:
            sides = (then, None) if node.op == "and" else (None, then)
            first = merged(self._either(first, *sides))
        return first

    def _either(self, condition: Cases, then: Cases | None, otherwise: Cases | None) -> Cases:
        """A side that is None gives the condition's own value."""
        cases = [case for case in condition if isinstance(case[1], Failed)]
        for side, wanted in ((then, True), (otherwise, False)):
            taken = [
                (
                    all_of(guard, self._truth(value) if wanted else negated(self._truth(value))),
                    value,
                )
                for guard, value in condition
                if not isinstance(value, Failed)
            ]
            cases += taken if side is None else under(any_of(*(one for one, _ in taken)), side)
        return cases

    def _truth(self, value: Value) -> Formula:
        match value:
            case Known():
                return value.value is not ABSENT and bool(value.value)
            case Number() | Text():
                return value.term != (0 if isinstance(value, Number) else "")
            case Items():
                return value.length > 0
            case Members():
                return value.wrapper or value.branch.length > 0
        return z3.Bool(self.space.name(f"truth {identity(value)}"))

    def _prints_true(self, value: Value) -> Formula:
        if isinstance(value, Known):
            return value.value is True or value.value == "true"
        if isinstance(value, Text):
            return value.term == "true"
        return isinstance(value, Unknown) and self._truth(value)

    def _apply(self, node: Op | Call, values: tuple[Value, ...]) -> Cases:
        if any(isinstance(value, Failed) for value in values):
            return only(FAILED)
        op = _operation(node)
        if all(isinstance(value, Known) for value in values):
            found = None if op in _MARKING else self._computed(node, values)
        elif any(isinstance(value, Unknown) for value in values):
            found = None
        else:
            found = (
                on_numbers(self.space, op, values)
                or on_texts(self.space, op, values)
                or self._containers.apply(op, values)
                or self._by_kind(node, op, values)
            )
        return found or self._in_part(node, values)

    def _computed(self, node: Op | Call, values: tuple[Value, ...] | None) -> Cases | None:
        """What the real engine makes of known operands, or of stand-ins for the others."""
        names, args = {}, list(node.args)
        for index, value in enumerate(values or ()):
            if not isinstance(args[index], Literal):
                args[index] = Name(0, 0, f"operand{index}")
                if (sample := _sample(value)) is not ABSENT:
                    names[f"operand{index}"] = sample
        try:
            results = Program(replace(node, args=tuple(args))).plain_value(names)
        except EvaluationError:
            return only(FAILED)
        return None if results is None else only(Known(results[0] if results else ABSENT))

    def _by_kind(self, node: Op | Call, op: str, values: tuple[Value, ...]) -> Cases | None:
        """Operations whose outcome depends on the operands' kinds alone."""
        samples = [_sample(value) for value in values]
        kinds = {"number" if type(one) in (int, float) else type(one) for one in samples}
        if op in RELATIONS and len(kinds) == 2 and kinds != {list, dict}:
            return self._computed(node, values)
        if isinstance(node, Call) and node.kind == "test" and op in _KIND_TESTS:
            return self._computed(node, values)
        if op in ("default", "d") and len(values) <= 2 and not isinstance(values[0], Known):
            return only(values[0])
        if op == "." and isinstance(values[1], Known):
            # Lists and text have only numbered members, maps only named ones, and numbers none.
            numbered = isinstance(values[0], Items | Text)
            return None if numbered and not isinstance(samples[1], str) else only(UNDEFINED)
        if op == "in" and samples[1] is ABSENT:
            return boolean(False)
        strict = op in ("+", "-", "length", "neg", "abs") or (op == "in" and samples[1] is None)
        return only(FAILED) if strict and self._computed(node, values) == only(FAILED) else None

    def _in_part(self, node: Op | Call, values: tuple[Value, ...]) -> Cases:
        """The cases that can be worked out, and then the unknown rest."""
        cases = self._containers.if_short(_operation(node), values)
        if values and isinstance(items := values[0], Items) and items.branch:
            # Where a list holds just its expected values, the real engine can do anything with it.
            guard, known = self._containers.as_expected(items)
            if guard is not False:
                exact = self._apply(node, (known, *values[1:]))
                cases = under(guard, exact) + under(negated(guard), cases)
        covered = any_of(*(guard for guard, _ in cases))
        if cases:
            self.space.preferences.append(covered)
        return cases + under(negated(covered), self._unmodelled(node, values))

    def _unmodelled(self, node: Op | Call, values: tuple[Value, ...]) -> Cases:
        op = _operation(node)
        spelling = (node.kind, node.keywords) if isinstance(node, Call) else ()
        name = self.space.name(f"{op} {spelling} {[identity(value) for value in values]}")
        if op == "length":
            length = z3.Int(name)
            return [(length >= 0, Number(length, True)), (length < 0, FAILED)]
        if op in _SHRINKING and isinstance(whole := values[0], Items):
            length = z3.Int(name)
            self.space.facts.append(z3.And(length >= 0, length <= whole.length))
            return only(Items(length, name))
        if op in (*RELATIONS, "in", "regex_match") or spelling[:1] == ("test",):
            return boolean(z3.Bool(name))
        return only(Unknown(name))


def _operation(node: Op | Call) -> str:
    """One name for each meaning: a test or method may do something else than its namesake."""
    if isinstance(node, Op):
        return "make " + node.op if node.op in ("list", "map") else node.op
    if node.keywords:
        return f"{node.name} by {' '.join(node.keywords)}"
    if (node.kind, node.name) in (("test", "lower"), ("test", "upper"), ("method", "count")):
        return f"{node.kind} {node.name}"
    if (node.kind, node.name) == ("test", "string"):
        return "is string"
    return "length" if node.name == "count" else node.name


def _sample(value: Value) -> Any:
    """The value if it is known, else one of its kind."""
    match value:
        case Known():
            return value.value
        case Number():
            return 2 if value.integral else 2.5
        case Items():
            return [2]
        case Members():
            return {"a": 2}
    return "a"
