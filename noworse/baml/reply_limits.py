"""Limits on the replies that are given to BAML's parser.

It holds the GIL, and takes quadratic time in a reply's values and cubic time in its depth, so one
model that repeats itself could stall a whole run.
"""

import re
from itertools import accumulate

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 5_000
MAX_DEPTH = 64

_STRING = re.compile(r'"(?:[^"\\]|\\.?)*+(?:"|(\Z))', re.DOTALL)
_PUNCTUATION = re.compile(r"[][{},]")
_STEP = {"{": 1, "[": 1, "}": -1, "]": -1, ",": 0}


def exceeded_limit(text: str, structured: bool) -> str | None:
    """The limit that a reply is past, if any. Plain text has only a limit on its length."""
    if len(text) > MAX_CHARACTERS:
        return f"{MAX_CHARACTERS:,} characters"
    if not structured or _is_small(text):
        return None
    steps = [_STEP[mark] for mark in _PUNCTUATION.findall(_STRING.sub(_unless_closed, text))]
    if max(accumulate(steps, lambda depth, step: max(depth + step, 0)), default=0) > MAX_DEPTH:
        return f"{MAX_DEPTH} levels of nesting"
    return f"{MAX_VALUES:,} values" if len(steps) - steps.count(-1) > MAX_VALUES else None


def _is_small(text: str) -> bool:
    opened = text.count("{") + text.count("[")
    return opened <= MAX_DEPTH and opened + text.count(",") <= MAX_VALUES


def _unless_closed(string: re.Match[str]) -> str:
    """A stray quote must not hide the rest of the reply."""
    return "" if string[1] is None else string[0]
