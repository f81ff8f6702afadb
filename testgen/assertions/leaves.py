"""An answer as single values, less those that a requirement covers or that `match` ignores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from noworse.core.shapes import Scalar
from noworse.core.uncovered import Items, Part, Subject
from noworse.testgen.assertions.free_text import is_prose
from noworse.testgen.assertions.matching import EPSILON, Pairing, Place
from noworse.testgen.assertions.same_text import composed, loosened, trimmed
from noworse.testgen.assertions.stated_values import ANY_TEXT
from noworse.testgen.assertions.variants import field_names

Kind = Literal["null", "frame", "choice", "number", "words", "sentence", "reply", "failed"]
"""A `frame` is an object, the length of a list or an empty text. A `choice` is from a closed set.
A chat's `reply` is never compared. A list or object that is not the expected one has `failed`."""

_LARGEST_EXACT = 2**53


class Leaf(NamedTuple):
    path: str
    kind: Kind
    value: Any = None
    tolerance: float = 0.0
    position: tuple[int | str, ...] = ()
    """The list indexes and map keys on the way, which the path leaves out."""


def leaves(place: Place, path: str, value: Any, expected: Sequence[Any]) -> list[Leaf]:
    """`expected` holds what each requirement says of this place."""
    if place.ignored or any(_covers(each, value) for each in expected):
        return []
    if isinstance(value, dict):
        return _of_object(place, path, value, expected)
    if isinstance(value, list):
        return _of_list(place, path, value, expected)
    if any(isinstance(each, dict | list) for each in expected):
        return [Leaf(path, "failed")]
    return [_scalar(place, path, value)]


def _covers(expected: Any, value: Any) -> bool:
    return isinstance(value, str) if expected is ANY_TEXT else not isinstance(expected, dict | list)


def _scalar(place: Place, path: str, value: Any) -> Leaf:
    if value is None:
        return Leaf(path, "null")
    if isinstance(value, str):
        if is_prose(place, value):
            return Leaf(path, "sentence")
        text = loosened(value) if place.style.loose else trimmed(value)
        is_open = any(isinstance(form, Scalar) and form.kind != "null" for form in place.forms)
        return Leaf(path, "frame" if not text else "words" if is_open else "choice", text)
    if isinstance(value, bool) or not abs(value) < _LARGEST_EXACT:
        return Leaf(path, "choice", value)
    return Leaf(path, "number", float(value), place.style.tolerance)


def _of_object(
    place: Place, path: str, value: dict[str, Any], expected: Sequence[Any]
) -> list[Leaf]:
    value = {composed(key): item for key, item in value.items()}
    found = [Leaf(path, "frame", "object")] if path and not expected else []
    below = _by_member(expected)
    for key in sorted({*value, *field_names(place.forms)}):
        own = path if place.is_map else f"{path}.{key}" if path else key
        inner = leaves(place.child(key), own, value.get(key), below.get(key, ()))
        found += _at(key, inner) if place.is_map else inner
    return found


def _of_list(place: Place, path: str, value: list[Any], expected: Sequence[Any]) -> list[Leaf]:
    item, whole = place.child("0"), next((e for e in expected if isinstance(e, list)), None)
    if place.style.overlap < 1:
        return _of_overlapping(place, path, value, whole)
    order: Sequence[int] = range(len(value))
    if place.style.unordered and whole is not None:
        order = in_order_of(whole, item, value)
    below = _by_member(expected)
    each = [
        leaves(item, path, value[index], [*(whole or ())[at : at + 1], *below.get(str(index), ())])
        for at, index in enumerate(order)
    ]
    items = joined(each, unordered=place.style.unordered and whole is None)
    if whole is None:
        return [Leaf(path, "frame", len(value)), *items]
    return items if len(whole) == len(value) else [Leaf(path, "failed"), *items]


def _by_member(expected: Sequence[Any]) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for each in expected:
        for key, member in each.items() if isinstance(each, dict) else ():
            found[composed(key)].append(member)
    return found


def _of_overlapping(place: Place, path: str, value: list[Any], whole: Any) -> list[Leaf]:
    item = place.child("0")
    each: list[list[Leaf] | None]
    if whole is None:
        each = [*sorted((leaves(item, path, one, ()) for one in value), key=_rank)]
    elif not place.accepts(whole, value):
        return [Leaf(path, "failed")]
    else:
        pairs = Pairing(item.accepts, whole, value).largest()
        each = [
            leaves(item, path, value[pairs[at]], [wanted]) if at in pairs else None
            for at, wanted in enumerate(whole)
        ]
    inner = [leaf for found in each for leaf in found or ()]
    if whole is not None and not inner:
        return []
    parts = tuple(None if found is None else parts_of(found) for found in each)
    items = Items(parts, place.style.overlap if whole is None else None)
    states = any(leaf.kind in ("choice", "number", "words") for leaf in inner)
    wording = dict.fromkeys(leaf.path for leaf in inner if leaf.kind in ("sentence", "reply"))
    return [
        Leaf(path, "choice" if states else "frame", items),
        *(Leaf(p, "reply") for p in wording),
    ]


def in_order_of(expected: list[Any], item: Place, value: list[Any]) -> list[int]:
    # Sorted first, so that items which the label does not tell apart are paired in one way.
    order = sorted(range(len(value)), key=lambda index: _rank(leaves(item, "", value[index], ())))
    pairing = Pairing(item.accepts, expected, [value[index] for index in order])
    if len(expected) != len(value) or not pairing.complete():
        return order
    return [order[pairing.held[wanted]] for wanted in range(len(expected))]


def joined(items: list[list[Leaf]], *, unordered: bool) -> list[Leaf]:
    ordered = sorted(items, key=_rank) if unordered else items
    return [leaf for index, item in enumerate(ordered) for leaf in _at(index, item)]


def _at(step: int | str, found: list[Leaf]) -> Iterator[Leaf]:
    return (Leaf(*leaf[:4], (step, *leaf.position)) for leaf in found)


def _rank(item: list[Leaf]) -> tuple[list[str], list[str], list[float]]:
    """What is likeliest to vary comes last, so that it moves an item least."""
    near = [leaf for leaf in item if leaf.tolerance > EPSILON]
    exact = [leaf for leaf in item if leaf.tolerance <= EPSILON and leaf.kind != "null"]
    return (
        [repr(leaf) for leaf in exact if leaf.kind != "words"],
        [leaf.value for leaf in exact if leaf.kind == "words"],
        [leaf.value for leaf in near],
    )


def parts_of(found: Iterable[Leaf], tool: str = "") -> dict[Subject, Part]:
    """A value that is null and one that is left out are the same."""
    by_path = defaultdict(list)
    for leaf in found:
        if leaf.kind not in ("null", "reply", "failed"):
            by_path[leaf.path].append(leaf)
    return {Subject(path, tool): _part(own) for path, own in by_path.items()}


def _part(own: list[Leaf]) -> Part:
    shape, words, numbers, lists = [], [], [], []
    for leaf in own:
        if isinstance(leaf.value, Items):
            lists.append(leaf.value)
            shape.append((leaf.position, "list", None))
        elif leaf.kind == "number":
            numbers.append(leaf)
            shape.append((leaf.position, "number", None))
        elif leaf.kind in ("words", "sentence"):
            words.append(leaf.value)
            shape.append((leaf.position, "text", None))
        else:
            shape.append((leaf.position, leaf.kind, leaf.value))
    return Part(
        hash(repr(shape)),
        hash(repr(words)) if words else None,
        tuple([leaf.value for leaf in numbers]),
        tuple([leaf.tolerance for leaf in numbers]),
        any(leaf.kind not in ("frame", "sentence") for leaf in own),
        tuple(lists),
    )
