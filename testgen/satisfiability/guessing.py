"""A quick guess at an answer that makes an assertion true, or false. It spares most calls to z3.

A guess need not be right: the real evaluator tries each one.
"""

from collections.abc import Mapping
from typing import Any

from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.matching import ABSENT
from noworse.testgen.assertions.syntax import (
    ARITHMETIC,
    COMPARISONS,
    Call,
    Literal,
    Node,
    Op,
    path_of,
)
from noworse.testgen.satisfiability.partial_answers import (
    ANYTHING,
    MAX_LENGTH,
    PartialAnswer,
    partial_at,
    partial_of,
    together,
)

_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_KEEPING = frozenset(
    {"lower", "upper", "trim", "strip", "abs", "round", "list", "sort", "unique", "default", "int"}
)
_ONE_ITEM = frozenset({"first", "last", "min", "max", "sum", "join"})
_NOT_NULL = PartialAnswer(present=True)
_UNLIKELY_TEXT = "\N{SECTION SIGN}\N{PILCROW SIGN}"


class Guesser:
    """`fixed` is what the expected values settle. `step` is how far to go past a bound."""

    def __init__(self, arguments: Mapping[str, Any], fixed: PartialAnswer, step: float) -> None:
        self._arguments, self._fixed, self._step = arguments, fixed, step

    def guess(self, node: Node, truth: bool) -> PartialAnswer:
        if isinstance(node, Op):
            if node.op in COMPARISONS:
                return self._compared(node.op if truth else _OPPOSITE[node.op], *node.args)
            if node.op == "not":
                return self.guess(node.args[0], not truth)
            if node.op in ("and", "or"):
                parts = node.args if truth == (node.op == "and") else node.args[:1]
                return together(self.guess(part, truth) for part in parts)
            if node.op == "in":
                return self._membership(node.args[0], node.args[1], truth)
        match node:
            case Call(kind="test", name="none", args=(subject,)):
                return self._asked(subject, PartialAnswer(None) if truth else _NOT_NULL)
            case Call(name="regex_match", args=(subject, Literal(value=str(pattern)))):
                plain = pattern.removeprefix("(?i)").strip("^$").replace("\\b", "")
                fits = truth and (search := searcher(pattern)) and search(plain)
                return self._asked(subject, PartialAnswer(plain) if fits else _NOT_NULL)
            case Call(args=(subject, Literal(value=str(text)))) if truth:
                return self._asked(subject, PartialAnswer(text))
        return self._asked(node, PartialAnswer(truth))

    def _constant(self, node: Node) -> Any:
        if isinstance(node, Literal):
            return node.value
        if path := path_of(node):
            partial, keys = self._fixed, _keys(node)
            for key in keys or ():
                partial = partial.members.get(key, ANYTHING)
            return self._arguments.get(str(path[-1]), ABSENT) if keys is None else partial.value
        if not (isinstance(node, Op) and (node.op == "list" or node.op in ARITHMETIC)):
            return ABSENT
        parts = [self._constant(part) for part in node.args]
        if node.op == "list":
            return ABSENT if ABSENT in parts else parts
        return ARITHMETIC[node.op](*parts) if all(map(_is_number, parts)) else ABSENT

    def _compared(self, op: str, *sides: Node) -> PartialAnswer:
        subject, value = sides[0], self._constant(sides[1])
        if value is ABSENT:
            op, subject, value = _MIRRORED.get(op, op), sides[1], self._constant(sides[0])
        if _is_number(value):
            named = subject.name if isinstance(subject, Call) else None
            step = 1 if named in ("length", "count") else self._step
            value += {"<": -step, ">": step, "!=": step}.get(op, 0)
            return self._asked(
                subject, PartialAnswer(0 if named == "abs" and op[0] == "<" else value)
            )
        if value is ABSENT or op not in ("==", "!="):
            return ANYTHING
        if op == "==":
            return self._asked(subject, partial_of(value))
        if isinstance(value, list):
            return self._asked(subject, PartialAnswer(length=len(value) + 1))
        return self._asked(subject, PartialAnswer(not value) if type(value) is bool else _NOT_NULL)

    def _membership(self, part: Node, whole: Node, truth: bool) -> PartialAnswer:
        if (among := self._constant(whole)) is not ABSENT:
            first = among[0] if isinstance(among, list) and among else among
            return self._asked(part, partial_of(first) if truth else PartialAnswer(_UNLIKELY_TEXT))
        if (value := self._constant(part)) is ABSENT or not truth:
            return ANYTHING
        return self._asked(whole, PartialAnswer(holding=(value,)))

    def _asked(self, node: Node, partial: PartialAnswer) -> PartialAnswer:
        """What the whole answer must hold for `node` to come out as `partial`."""
        if isinstance(node, Call):
            return self._asked(node.args[0], _for_subject(node, partial)) if node.args else ANYTHING
        if isinstance(node, Op) and node.op in ("+", "-") and _is_number(total := partial.value):
            (left, right), sign = node.args, 1 if node.op == "+" else -1
            if _is_number(known := self._constant(right)):
                return self._asked(left, PartialAnswer(total - sign * known))
            if _is_number(known := self._constant(left)):
                return self._asked(right, PartialAnswer(sign * (total - known)))
            return self._asked(left, partial).over(self._asked(right, PartialAnswer(0)))
        return ANYTHING if (keys := _keys(node)) is None else partial_at(keys, partial)


def _for_subject(node: Call, partial: PartialAnswer) -> PartialAnswer:
    """What to ask of a filter's subject, so that the filter gives `partial`."""
    match node.name, node.args[1:]:
        case "length" | "count", () if isinstance(partial.value, int):
            return PartialAnswer(length=max(partial.value, 0))
        case "split", () if partial.length:
            return PartialAnswer(" ".join("a" * min(partial.length, MAX_LENGTH)))
        case "map", (Literal(value=str(field)),) if node.keywords:
            items = partial.members | partial_of(list(partial.holding)).members
            members = {at: partial_at(tuple(field.split(".")), item) for at, item in items.items()}
            return PartialAnswer(members=members, length=partial.length)
        case "selectattr", (Literal(value=str(field)), *test):
            chosen = _passing(*(part.value for part in test if isinstance(part, Literal)))
            return PartialAnswer(
                members={"0": partial_at(tuple(field.split(".")), PartialAnswer(chosen))}
            ).over(partial)
    if node.name in _ONE_ITEM:
        return PartialAnswer(members={"0": partial})
    return partial if node.name in _KEEPING else _NOT_NULL


def _passing(test: Any = None, value: Any = True, *_: Any) -> Any:
    step = {"gt": 1, ">": 1, "greaterthan": 1, "lt": -1, "<": -1, "lessthan": -1}.get(test, 0)
    return value + step if _is_number(value) else value


def _keys(node: Node) -> tuple[str, ...] | None:
    path = path_of(node) or ()
    for root in (("this",), ("_", "result")):
        if path[: len(root)] == root:
            return tuple(["0" if key == -1 else str(key) for key in path[len(root) :]])
    return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e100
