"""An assertion as a tree, and the errors that one can end in."""

import operator
from collections.abc import Container, Iterator

from msgspec import Struct


class EvaluationError(Exception):
    """An assertion gave neither true nor false."""


class Malformed(EvaluationError):
    """An assertion that is an error whatever the answer."""

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(problem)
        self.fix = fix


class _Node(Struct, frozen=True, gc=False):
    start: int
    end: int


class Literal(_Node, frozen=True):
    value: str | int | float | bool | None


class Name(_Node, frozen=True):
    name: str


class Op(_Node, frozen=True):
    """An operator, or one of `.` (also for `[]`), `neg`, `if`, `slice`, `list` and `map`."""

    op: str
    args: tuple["Node", ...]


class Call(_Node, frozen=True):
    """A filter, test, method or function. For the first three, the subject leads `args`."""

    kind: str
    name: str
    args: tuple["Node", ...]
    keywords: tuple[str, ...] = ()
    """The names of the last arguments."""


Node = Literal | Name | Op | Call
Key = str | int
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Op | Call):
        for arg in node.args:
            yield from walk(arg)


def subject_under(node: Node, filters: Container[str]) -> Node:
    """`this.name` for `this.name|trim|lower`, if both are among `filters`."""
    while isinstance(node, Call) and node.name in filters and node.args:
        node = node.args[0]
    return node


def path_of(node: Node) -> tuple[Key, ...] | None:
    """`("this", "items", 0)` for `this.items[0]`; None for all but a name and its fixed members."""
    if isinstance(node, Name):
        return (node.name,)
    if isinstance(node, Op) and node.op == "." and isinstance(key := node.args[1], Literal):
        base = path_of(node.args[0])
        if base and isinstance(key.value, str | int) and not isinstance(key.value, bool):
            return (*base, key.value)
    return None
