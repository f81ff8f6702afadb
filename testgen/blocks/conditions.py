"""An expected value as an expression that holds for exactly the answers that the gate accepts."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from msgspec import Struct

from noworse.baml.values import Inexpressible, write_number
from noworse.core.overlap import MARGIN
from noworse.core.shapes import (
    ClassDef,
    Constant,
    EnumDef,
    Form,
    ListOf,
    Scalar,
    Shape,
    Signature,
    is_scalar,
)
from noworse.testgen.assertions.matching import Place
from noworse.testgen.assertions.same_text import (
    INVISIBLE,
    decomposed,
    loosened,
    replacements,
    spellings,
    trimmed,
)
from noworse.testgen.assertions.variants import is_index, member, variants

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# BAML ends an assertion at `}}`, and reads no escape in its strings.
_NEEDS_ESCAPE = re.compile(r"\{\{|\}\}|[\x00-\x1f\x7f]")


class Part(Struct, frozen=True):
    source: str
    """The expression that reads it."""
    forms: list[Form]
    present: bool
    """Whether every answer has it."""
    place: Place
    signature: Signature

    @classmethod
    def whole(cls, signature: Signature, place: Place) -> "Part":
        return cls._typed("this", [signature.result], True, place, signature)

    def child(self, key: str | int, present: bool = False) -> "Part":
        shapes = [member(form, key) for form in self.forms]
        declared = all(isinstance(form, ClassDef) and not form.dynamic for form in self.forms)
        return self._typed(
            self.source + _accessor(self.source, key),
            [shape for shape in shapes if shape],
            present or (declared and all(shapes)),
            self.place.child(str(key)),
            self.signature,
        )

    def guard(self, kind: str) -> list[str]:
        """The test that it is of this kind, unless its type leaves no doubt."""
        certain = self.present and {_kind(form) for form in self.forms} == {kind}
        return [] if certain else [f"{self.source} is {kind}"]

    @classmethod
    def _typed(
        cls, source: str, shapes: list[Shape], present: bool, place: Place, signature: Signature
    ) -> "Part":
        found = [variant for shape in shapes for variant in variants(signature, shape)]
        wrapping = {variant.wrapping for variant in found}
        if wrapping == {"always"} and present:
            source = f"{source}.value"
        elif wrapping - {"never"}:
            has_checks = f"{source} is mapping and {source}.checks is mapping"
            source = f"({source}.value if {has_checks} else {source})"
        return cls(source, [variant.form for variant in found], present, place, signature)


def text_literal(text: str) -> str | None:
    """None where no string in an assertion can hold the text."""
    quote = "'" if '"' in text else '"'
    return None if quote in text or _NEEDS_ESCAPE.search(text) else f"{quote}{text}{quote}"


def text_pattern(text: str) -> str:
    """A regular expression for exactly this text, which a string in an assertion can hold."""
    return "".join(c if c.isalnum() or c == " " else rf"\x{{{ord(c):x}}}" for c in text)


def _accessor(source: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    if _NAME.fullmatch(key):
        return f".{key}"
    *others, last = map(text_literal, spellings(key))
    if last:
        return f"[{''.join(f'{each} if {each} in {source} else ' for each in others)}{last}]"
    raise Inexpressible(f"An assertion cannot name the key {key!r}.")


def _kind(form: Form) -> str:
    """The name of the Jinja test that a value of this form passes."""
    match form:
        case Scalar(kind="int" | "float"):
            return "number"
        case Scalar(kind=kind):
            return kind
        case Constant(value=value):
            return {str: "string", int: "number", bool: "bool"}[type(value)]
        case EnumDef():
            return "string"
    return "sequence" if isinstance(form, ListOf) else "mapping"


MAX_REPLACEMENTS = 300
"""Each is one more level for BAML to evaluate."""
MAX_UNORDERED = 30
"""The expression for an unordered list grows with the square of its length,"""
MAX_ALIKE = 5
"""and exponentially in the expected items that one item of an answer could match."""


def condition(part: Part, keys: Sequence[str], expected: Any) -> str:
    """That the value under `keys` is as expected. No answer makes it an error."""
    guards = []
    for key in keys:
        indexes = is_index(key) and any(isinstance(form, ListOf) for form in part.forms)
        guards += part.guard("sequence" if indexes else "mapping")
        part = part.child(int(key) if indexes else key)
    terms = [] if part.place.ignored else guards + _terms(part, expected)
    return " and ".join(terms) or "true"


def _terms(part: Part, expected: Any) -> list[str]:
    if part.place.ignored:
        return []
    if expected is None or isinstance(expected, bool):
        return [f"{part.source} is {str(expected).lower()}"]
    if isinstance(expected, str):
        return [*part.guard("string"), _text(part, expected)]
    if isinstance(expected, dict):
        return [*part.guard("mapping"), *_object(part, expected)]
    if isinstance(expected, list) and expected and part.place.style.overlap < 1:
        return [*part.guard("sequence"), *_overlapping(part, expected)]
    if isinstance(expected, list):
        items = _unordered if part.place.style.unordered and len(expected) > 1 else _ordered
        length = f"{part.source}|length == {len(expected)}"
        return [*part.guard("sequence"), length, *items(part, expected)]
    return [*part.guard("number"), _number(part, expected)]


def _normal(place: Place, expected: Sequence[str]) -> tuple[list[list[str]], list[str]]:
    """BAML's filters, each with its arguments, that take an answer that is right to these texts."""
    loose = place.style.loose
    texts = [decomposed(loosened(text) if loose else trimmed(text)) for text in expected]
    filters = [["lower"], ["split"], ["join"]] if loose else [["trim"]]
    if not loose and all(map(str.isascii, expected)):
        return filters, texts
    # BAML cannot normalize text, so each spelling that matters is replaced by name.
    pairs = dict.fromkeys(pair for text in texts for pair in replacements(text, loose))
    if len(pairs) > MAX_REPLACEMENTS:
        raise Inexpressible(f"Its text has over {MAX_REPLACEMENTS} letters of several spellings.")
    literals = ([text_literal(text) or "" for text in pair] for pair in pairs)
    return filters + [["replace", *pair] for pair in literals], texts


def _visible(source: str) -> str:
    """Its text without invisible characters. A string cannot escape them, and code hosts flag a
    file that holds them, so a pattern picks them out."""
    hidden = f'{source}|list|map("regex_match", "[{text_pattern(INVISIBLE)}]")'
    return f'{source}|list|zip({hidden})|rejectattr("1")|map("first")|join'


def _text(part: Part, expected: str) -> str:
    filters, [text] = _normal(part.place, [expected])
    calls = (f"{name}({', '.join(args)})" if args else name for name, *args in filters)
    source = _visible(part.source) if part.place.style.loose else part.source
    actual = "|".join((source, *calls))
    if literal := text_literal(text):
        return f"{actual} == {literal}"
    return rf'{actual}|regex_match("\A{text_pattern(text)}\z")'


def _number(part: Part, expected: float) -> str:
    tolerance = part.place.style.tolerance
    whole = all(is_scalar(form, "int") for form in part.forms)
    if whole and isinstance(expected, int) and tolerance < 1:
        return f"{part.source} == {write_number(expected)}"
    return f"({part.source} - {write_number(expected)})|abs <= {tolerance!r}"


def _object(part: Part, expected: dict[str, Any]) -> list[str]:
    size = [f"{part.source}|length == {len(expected)}"] if part.place.is_map else []
    return size + [
        term for key, value in expected.items() for term in _terms(part.child(key), value)
    ]


def _ordered(part: Part, expected: list[Any]) -> list[str]:
    return [condition(part.child(at, present=True), (), item) for at, item in enumerate(expected)]


def _unordered(part: Part, expected: list[Any]) -> list[str]:
    """Items pair off unless some set of expected ones has too few matches (Hall's theorem)."""
    if sorted_texts := _sorted_texts(part, expected):
        return [sorted_texts]
    if len(expected) > MAX_UNORDERED:
        raise Inexpressible(f"An unordered list of over {MAX_UNORDERED} items is too long.")
    slots = [part.child(at, present=True) for at in range(len(expected))]
    copies = Counter(json.dumps(item) for item in expected)
    return [
        _enough(slots, subset, sum(map(copies.__getitem__, subset)))
        for group in _alike(slots[0].place, list(copies))
        for size in range(1, len(group) + 1)
        for subset in combinations(group, size)
    ]


def _overlapping(part: Part, expected: list[Any]) -> list[str]:
    style, length = part.place.style, f"{part.source}|length"
    longest = style.lengths(len(expected))[-1]
    if plain := _plain_texts(part, expected):
        answer, literals = plain
        counts = [
            f'[{answer}|select("eq", {text})|list|length, {copies}]|min'
            for text, copies in Counter(literals).items()
        ]
    elif longest > MAX_UNORDERED:
        raise Inexpressible(f"An unordered list of over {MAX_UNORDERED} items is too long.")
    else:
        copies = Counter(json.dumps(item) for item in expected)
        groups = _alike(part.place.child("0"), list(copies))
        counts = [_pairs(part, longest, {item: copies[item] for item in g}) for g in groups]
    needed = f"[{len(expected)}, {length}]|max * {style.overlap!r} - {MARGIN!r}"
    return [f"{length} <= {longest}", f"({' + '.join(counts)}) >= {needed}"]


def _pairs(part: Part, longest: int, copies: dict[str, int]) -> str:
    """The most pairs are the fewest items that touch every possible pair (König's theorem)."""
    covers = [str(sum(copies.values()))]
    for size in range(1, len(copies) + 1):
        for subset in combinations(copies, size):
            fits = (
                f"{part.source}|length > {at} and ({_any(part.child(at, present=True), subset)})"
                for at in range(longest)
            )
            others = sum(count for item, count in copies.items() if item not in subset)
            covers.append(f"[{', '.join(fits)}]|select|list|length + {others}")
    return f"[{', '.join(covers)}]|min"


def _any(slot: Part, items: Sequence[str]) -> str:
    return " or ".join(condition(slot, (), json.loads(item)) for item in items)


def _sorted_texts(part: Part, expected: list[Any]) -> str | None:
    """The short form, for a list of plain text."""
    if not (plain := _plain_texts(part, expected)):
        return None
    return f"{plain[0]}|sort(case_sensitive=true) == [{', '.join(plain[1])}]"


def _plain_texts(part: Part, expected: list[Any]) -> tuple[str, list[str]] | None:
    """The answer's texts in the form in which they are compared, and the expected ones, sorted."""
    item = part.child(0, present=True)
    plain = item.source == f"{part.source}[0]" and not item.guard("string")
    if not plain or not all(isinstance(text, str) for text in expected):
        return None
    filters, texts = _normal(item.place, expected)
    literals = [text_literal(text) for text in sorted(texts)]
    if not all(literals):
        return None
    mapped = "".join(f"|map({', '.join([json.dumps(name), *args])})" for name, *args in filters)
    source = part.source
    if item.place.style.loose:
        # No item keeps a space, so all are cleaned as one text. No items would come back as one.
        text = _visible(f'{source}|map("split")|map("join")|join(" ")')
        source = f'({text}|split(" ")|list)[:{source}|length]'
    return f"{source}{mapped}", list(map(str, literals))


def _enough(slots: list[Part], items: Sequence[str], needed: int) -> str:
    fits = (_any(slot, items) for slot in slots)
    return f"[{', '.join(fits)}]|select|list|length >= {needed}"


def _alike(place: Place, items: list[str]) -> list[list[str]]:
    """Groups such that no one value matches items of two of them."""
    groups: list[list[str]] = []
    for item in items:
        value = json.loads(item)
        near = [
            g for g in groups if not all(_apart(place, value, json.loads(other)) for other in g)
        ]
        groups = [group for group in groups if group not in near]
        groups.append([*(other for group in near for other in group), item])
    if any(len(group) > MAX_ALIKE for group in groups):
        raise Inexpressible(f"Over {MAX_ALIKE} items of an unordered list are nearly alike.")
    return groups


def _apart(place: Place, one: Any, other: Any) -> bool:
    """True only if no value can match both."""
    if place.ignored:
        return False
    if isinstance(one, dict) and isinstance(other, dict):
        return any(_apart(place.child(key), one[key], other[key]) for key in one if key in other)
    if isinstance(one, list) and isinstance(other, list):
        return place.style.overlap == 1 and len(one) != len(other)
    if {type(one), type(other)} <= {int, float}:
        return bool(abs(one - other) > 3 * place.style.tolerance)
    return not place.accepts(one, other)
