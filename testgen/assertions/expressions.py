"""Assertions, evaluated as BAML evaluates them in a test block, within a bound on their work."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from noworse.core.errors import suggest
from noworse.testgen.assertions.jinja_engine import VOCABULARY, render
from noworse.testgen.assertions.parser import parse
from noworse.testgen.assertions.syntax import (
    Call,
    EvaluationError,
    Key,
    Literal,
    Malformed,
    Name,
    Node,
    Op,
    path_of,
)

__all__ = ["EvaluationError", "Program", "compiled", "holds"]

_Reads = dict[Key, "_Reads | None"]
"""The members that an assertion reads, as a tree. None stands for the whole value."""

_ELSEWHERE = {
    ("test", "null"): "Write `is none`.",
    ("filter", "len"): "Write `|length`.",
    ("filter", "contains"): "Write `part in whole`.",
    ("function", "len"): "Write `value|length`.",
    ("method", "includes"): "Write `part in whole`.",
    ("method", "contains"): "Write `part in whole`.",
}
_REPORT = (
    "{% if it is undefined %}[]"
    "{% elif it is sequence or it is mapping or it is string or it is not iterable or it is none %}"
    "{% set text = it|string %}"
    "{% if it is string or not ('undefined' in text or 'inf' in text or 'NaN' in text) %}"
    "{{ [it]|tojson }}{% endif %}{% endif %}"
)
_OF_THE_CALL = {"latency_ms", "cost_usd"}
_json = msgspec.json.Encoder().encode

MAX_GROWTH = 5_000_000
"""How many characters or items an assertion may build, beyond a small multiple of what it reads."""

_MAX_RANGE = 100_000
_ESCAPING = frozenset({"tojson", "e", "escape", "string", "pprint", "regex_match"})
_PADDING = frozenset({"indent", "batch", "slice", "tojson"})
_SEARCHING = frozenset({"select", "reject", "selectattr", "rejectattr"})
_COUNTING = frozenset({"length", "count", "sum", "int", "float", "bool", "regex_match"})
GROWING = (
    _ESCAPING | _PADDING | _SEARCHING | {"replace", "join", "format", "range", "map", "zip"}
) - {"regex_match"}


def holds(source: str, this: Any, /, **names: Any) -> bool:
    """Whether the assertion is true of `this`. Raises `EvaluationError` if it is neither."""
    return compiled(source).holds({"this": this, "_": {"result": this}, **names})


@lru_cache(maxsize=1 << 16)
def compiled(source: str) -> "Program":
    """Raises `Malformed` for an assertion that no answer could make true or false."""
    return Program(parse(source))


class Program:
    """An assertion as a template, with the parts of each name that it reads."""

    def __init__(self, tree: Node) -> None:
        self.tree = tree
        self.reads: _Reads = {}
        self._grows = False
        self._body = self._emit(tree)

    @property
    def reads_answer(self) -> bool:
        context = self.reads.get("_", {})
        return "this" in self.reads or context is None or bool(context.keys() - _OF_THE_CALL)

    @property
    def is_limit(self) -> bool:
        """Whether it bounds the call's cost or time, whatever the answer is."""
        return "_" in self.reads and not self.reads_answer

    def holds(self, names: Mapping[str, Any]) -> bool:
        text = render(f"{self._bindings(names)}{{{{ {self._body} }}}}")
        if text not in ("true", "false", ""):
            raise EvaluationError(f"it gives `{text[:60]}`, which is neither true nor false")
        return text == "true"

    def seen(self, names: Mapping[str, Any]) -> Any:
        """The part of the answer that the assertion reads, to show beside a miss."""
        return _pruned(names["this"], self.reads.get("this"))

    def plain_value(self, names: Mapping[str, Any]) -> list[Any] | None:
        """The value in a list, which is empty for undefined. None if JSON cannot hold it."""
        found = render(f"{self._bindings(names)}{{% set it = {self._body} %}}{_REPORT}")
        if not found.startswith("["):
            return None
        values: list[Any] = msgspec.json.decode(found)
        return values

    def _bindings(self, names: Mapping[str, Any]) -> str:
        # Values go in as JSON literals. As Python objects they would lend the assertion their
        # methods, and would compare and print by Python's rules.
        bindings = ""
        for name, reads in self.reads.items():
            if name in names:
                bindings += f"{{% set v_{name} = {_literal(_pruned(names[str(name)], reads))} %}}"
        if self._grows and may_grow_too_large(self.tree, len(bindings)):
            raise EvaluationError(f"it could build over {MAX_GROWTH:,} characters or items")
        return bindings

    def _emit(self, node: Node) -> str:
        if path := path_of(node):
            _note(self.reads, path)
            return f"v_{path[0]}" + "".join(f"[{_literal(key)}]" for key in path[1:])
        if isinstance(node, Literal):
            return "none" if node.value is None else f"({_literal(node.value)})"
        assert not isinstance(node, Name)
        args = [self._emit(arg) for arg in node.args]
        return self._call(node, args) if isinstance(node, Call) else self._operation(node, args)

    def _operation(self, node: Op, args: list[str]) -> str:
        match node.op:
            case "." | "slice":
                return f"{args[0]}[{':'.join(args[1:])}]"
            case "list":
                return f"[{', '.join(args)}]"
            case "map":
                pairs = zip(args[::2], args[1::2], strict=True)
                return "{ " + ", ".join(f"{key}: {value}" for key, value in pairs) + " }"
            case "not" | "neg":
                return f"({'-' if node.op == 'neg' else 'not '}({args[0]}))"
            case "if":
                return f"({' else '.join([f'{args[1]} if {args[0]}', *args[2:]])})"
            case "*" if repetitions(node):
                self._grows = True
                # As a variable, the count is not multiplied out while the template compiles.
                return f"({args[0]}|default * {args[1]})"
            case "*":
                return f"({args[0]}|_factor * {args[1]}|_factor)"
        return f"({f' {node.op} '.join(args)})"

    def _call(self, node: Call, args: list[str]) -> str:
        kind, name = node.kind, node.name
        if name not in VOCABULARY[kind]:
            raise Malformed(f"There is no {kind} `{name}`.", _other_spelling(kind, name))
        self._grows |= name in GROWING
        for index, keyword in enumerate(node.keywords, len(args) - len(node.keywords)):
            args[index] = f"{keyword}={args[index]}"
        if kind == "function":
            return f"{name}({', '.join(args)})"
        if name == "regex_match":
            args = [f"({arg}|string)" for arg in args]
        joint = {"filter": "|", "test": " is ", "method": "."}[kind]
        if (kind, name) == ("method", "count"):
            joint = "|_"
        return f"({args[0]}{joint}{name}({', '.join(args[1:])}))"


def _other_spelling(kind: str, name: str) -> str:
    if kind != "filter" and name in VOCABULARY["filter"]:
        return f"It is a filter: write `value|{name}`."
    return _ELSEWHERE.get((kind, name)) or suggest(name, sorted(VOCABULARY[kind]))


def _note(reads: _Reads, path: tuple[Key, ...]) -> None:
    for key in path[:-1]:
        if (deeper := reads.setdefault(key, {})) is None:
            return
        reads = deeper
    reads[path[-1]] = None


def _pruned(value: Any, reads: _Reads | None) -> Any:
    if reads is None or not isinstance(value, dict):
        return value
    return {key: _pruned(value[key], deeper) for key, deeper in reads.items() if key in value}


def _literal(value: Any) -> str:
    try:
        return _json(value).decode()
    except (UnicodeError, RecursionError) as error:
        raise EvaluationError(f"a value cannot be read: {error}") from None


def repetitions(node: Op) -> int | None:
    """The count in a product such as `"-" * 10`. No other product may repeat text or a list."""
    match node.args:
        case (Literal(value=str()), Literal(value=int(count))):
            return max(count, 1)
        case (Literal(value=int(count)), Literal(value=str())):
            return max(count, 1)
    return None


def may_grow_too_large(tree: Node, read: int) -> bool:
    """Whether some step could grow too large, when the names hold `read` characters in all.

    The engine sets no limit of its own, so this is worked out before an assertion runs.
    """
    sizes: list[float] = []
    _size(tree, read, sizes)
    return max(sizes) > MAX_GROWTH + 100 * read


def _size(node: Node, read: int, seen: list[float]) -> float:
    if isinstance(node, Literal | Name):
        size: float = read if isinstance(node, Name) else len(str(node.value)) + 1
    elif isinstance(node, Op):
        size = sum(_size(arg, read, seen) for arg in node.args) + 1
        size *= (repetitions(node) or 1) if node.op == "*" else 1
    else:
        sizes = [_size(arg, read, seen) for arg in node.args]
        name = "attr" if node.name == "map" and node.keywords else node.name
        size = _call_size(name, node.args, sizes) if sizes else 1
    seen.append(size)
    return 20 if isinstance(node, Call) and node.name in _COUNTING else size


def _call_size(name: str, args: tuple[Node, ...], sizes: list[float]) -> float:
    subject, rest = sizes[0], sum(sizes[1:])
    if name == "range":
        return min(sum(map(_magnitude, args)), _MAX_RANGE) * 6
    if name == "map" and len(args) > 1:
        if not isinstance(applied := args[1], Literal):
            return math.inf
        # For each item, a filter has a subject of its own and the arguments in full.
        inner = _call_size(str(applied.value), (Name(0, 0, ""), *args[2:]), [1, *sizes[2:]])
        return subject * inner
    if name == "format":
        pattern = args[0].value if isinstance(args[0], Literal) else None
        widths = re.findall(r"\d+", pattern) if isinstance(pattern, str) else ["inf"]
        return subject * (rest + 1) + sum(map(float, widths))
    if name in _PADDING and len(args) > 1:
        return 6 * subject * (sum(map(_magnitude, args[1:])) + rest)
    if name in ("replace", "join", "attr"):
        return subject * max([1, *sizes[2 if name != "join" else 1 :]])
    if name in _SEARCHING:
        return subject * max(1, rest / 1000)
    return (subject + rest) * (6 if name in _ESCAPING else 1)


def _magnitude(node: Node) -> float:
    number = node.value if isinstance(node, Literal) else None
    return abs(number) if isinstance(number, int | float) else math.inf
