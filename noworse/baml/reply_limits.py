"""Replies that are too large to give to BAML's parser, and those among them that are garbage."""

import re
from itertools import accumulate

from noworse.core.shapes import ClassDef, ListOf, MapOf, Shape, Signature

# BAML's parser holds the GIL, and takes quadratic time in a reply's values and cubic time in its
# depth, so one model that repeats itself could stall a whole run. 500 lines of 10 fields take it
# half a second, and these 25,000 values about ten.
MAX_CHARACTERS = 1_000_000
MAX_VALUES = 25_000
MAX_DEPTH = 64

_STRING = re.compile(r'"(?:[^"\\]|\\.?)*+(?:"|(\Z))', re.DOTALL)
_PUNCTUATION = re.compile(r"[][{},]")
_STEP = {"{": 1, "[": 1, "}": -1, "]": -1, ",": 0}

_TAIL, _REPEATS = 1000, 10
"""A text loops if its last so many characters occur so often."""


def exceeded_limit(text: str, structured: bool) -> str | None:
    """The limit that a reply is past, if any. Plain text has only a limit on its length."""
    if len(text) > MAX_CHARACTERS:
        return f"{MAX_CHARACTERS:,} characters"
    if not structured or _is_small(text):
        return None
    steps = _steps(text)
    if max(_depths(steps), default=0) > MAX_DEPTH:
        return f"{MAX_DEPTH} levels of nesting"
    return f"{MAX_VALUES:,} values" if len(steps) - steps.count(-1) > MAX_VALUES else None


def garbage(text: str, signature: Signature, structured: bool) -> str | None:
    """Why a reply that is past a limit cannot be right, if that is plain without parsing it."""
    depths = _depths(_steps(text)) if structured else []
    if max(depths, default=0) > MAX_DEPTH:
        if depths[-1] > MAX_DEPTH:
            return f"It opens over {MAX_DEPTH} brackets, and never closes them."
        if not _can_nest(signature, signature.result, MAX_DEPTH, {}):
            return f"It is nested over {MAX_DEPTH} levels deep, which its type cannot be."
    # One whole value may be right, however alike its items are.
    whole = depths[-1:] == [0] and depths.count(0) < _REPEATS
    loops = not whole and text.count(text[-_TAIL:]) >= _REPEATS
    return "It repeats itself without end." if loops else None


def _can_nest(
    signature: Signature, shape: Shape, levels: int, known: dict[tuple[int, int], bool]
) -> bool:
    """Whether a value of this shape can be over so many levels deep."""
    if (key := (id(shape), levels)) not in known:
        inner: list[Shape] = []
        for form in signature.options(shape):
            if isinstance(form, ClassDef):
                inner += (field.shape for field in form.fields)
            elif isinstance(form, ListOf | MapOf):
                inner.append(form.item if isinstance(form, ListOf) else form.value)
        known[key] = any(not levels or _can_nest(signature, s, levels - 1, known) for s in inner)
    return known[key]


def _steps(text: str) -> list[int]:
    return [_STEP[mark] for mark in _PUNCTUATION.findall(_STRING.sub(_unless_closed, text))]


def _depths(steps: list[int]) -> list[int]:
    return list(accumulate(steps, lambda depth, step: max(depth + step, 0), initial=0))[1:]


def _is_small(text: str) -> bool:
    opened = text.count("{") + text.count("[")
    return opened <= MAX_DEPTH and opened + text.count(",") <= MAX_VALUES


def _unless_closed(string: re.Match[str]) -> str:
    """A stray quote must not hide the rest of the reply."""
    return "" if string[1] is None else string[0]
