"""The fields whose value an assertion states. One that merely reads a field vouches for nothing."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.matching import as_tree
from noworse.testgen.assertions.syntax import (
    Call,
    Literal,
    Malformed,
    Node,
    Op,
    path_of,
    subject_under,
    walk,
)

ANY_TEXT = object()
"""In place of an expected value: a text has been searched for a word. A list would stay open."""

_TIDYING = frozenset({"lower", "upper", "trim", "strip", "round", "sort"})


@lru_cache(maxsize=1 << 16)
def stated_by(source: str) -> tuple[Any, ...]:
    """As trees of expected values, with None for a value that is stated whole."""
    with suppress(Malformed):
        return tuple(as_tree(*each) for each in _stated(compiled(source).tree).items())
    return ()


@lru_cache(maxsize=1 << 16)
def read_by(source: str) -> tuple[str, ...]:
    """The fields of the answer that an assertion names."""
    with suppress(Malformed):
        paths = {path for path in map(_path, walk(compiled(source).tree)) if path is not None}
        inner = (p for p in paths if not any(_is_inside(other, p) for other in paths))
        return tuple(".".join(k for k in p.split(".") if not k.isdigit()) for p in inner)
    return ()


def _is_inside(path: str, outer: str) -> bool:
    return path.startswith(f"{outer}.") if outer else bool(path)


def _stated(node: Node) -> dict[str, object]:
    match node:
        case Op(op="and"):
            return {path: how for each in node.args for path, how in _stated(each).items()}
        case Op(op="or"):
            first, *others = map(_stated, node.args)
            return {path: how for path, how in first.items() if all(path in o for o in others)}
    return {path: how for subject, how in _subjects(node) if (path := _path(subject)) is not None}


def _subjects(node: Node) -> Iterator[tuple[Node, object]]:
    match node:
        case Op(op="==", args=(left, right)):
            yield from ((a, None) for a, b in ((left, right), (right, left)) if _is_given(b))
        case Op(op="in", args=(subject, Op(op="list") as choices)) if _is_given(choices):
            yield subject, None
        case Op(op="in", args=(Literal(value=str(word)), subject)) if any(map(str.isalnum, word)):
            yield subject, ANY_TEXT
        case Op(op="<" | "<=", args=(Call(name="abs", args=(Op(op="-") as gap,)), Literal())):
            yield from _subjects(Op(gap.start, gap.end, "==", gap.args))


def _is_given(node: Node) -> bool:
    """Whether it is the same whatever the answer."""
    return not any((path := path_of(each)) and path[0] in ("this", "_") for each in walk(node))


def _path(node: Node) -> str | None:
    node = subject_under(node, _TIDYING)
    match path_of(node):
        case ("this", *keys) | ("_", "result", *keys):
            return ".".join(map(str, keys))
    return None
