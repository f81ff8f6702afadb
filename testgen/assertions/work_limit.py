"""A bound on the work of an assertion, known before it runs: the engine itself sets none."""

import math
import re

from noworse.testgen.assertions.syntax import Call, Literal, Name, Node, Op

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


def repetitions(node: Op) -> int | None:
    """The count in a product such as `"-" * 10`. No other product may repeat text or a list."""
    match node.args:
        case (Literal(value=str()), Literal(value=int(count))):
            return max(count, 1)
        case (Literal(value=int(count)), Literal(value=str())):
            return max(count, 1)
    return None


def too_much(tree: Node, read: int) -> bool:
    """Whether some step could grow too large, when the names hold `read` characters in all."""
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
