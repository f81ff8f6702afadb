"""Free text, whose wording differs from call to call, told from text that is a value."""

from collections.abc import Iterator
from typing import Any

from noworse.core.shapes import Scalar
from noworse.testgen.assertions.matching import Place
from noworse.testgen.assertions.same_text import composed, loosened, trimmed

MAX_VALUE_WORDS = 8
_SENTENCE_ENDS = (".", "?", "!")
_UNSPACED_SENTENCE_ENDS = ("。", "？", "！")
_FREE_TEXT = "<free text>"


def is_sentence(text: str) -> bool:
    """Names and addresses can be long too, but few of their words start in lower case."""
    text = text.rstrip()
    words = text.split(maxsplit=40)
    if len(words) > MAX_VALUE_WORDS or (len(words) > 3 and text.endswith(_SENTENCE_ENDS)):
        return 2 * sum(word[0].isalpha() and not word[0].isupper() for word in words) >= len(words)
    return text.endswith(_UNSPACED_SENTENCE_ENDS)


def is_prose(place: Place, text: str) -> bool:
    """Whether this is a sentence or more, in a place where the model chooses the words."""
    return is_sentence(text) and any(isinstance(form, Scalar) for form in place.forms)


def gist(place: Place, value: Any) -> Any:
    """What an answer says, without its wording. An answer that is all prose keeps its words."""
    blanked = _normal(place, value, blank=True)
    if all(leaf is _FREE_TEXT for leaf in _leaves(blanked)):
        return _normal(place, value, blank=False)
    return blanked


def only_prose(place: Place, value: Any) -> bool:
    """Whether an answer is free text with nothing beside it but empty fields."""
    leaves = list(_leaves(_normal(place, value, blank=True)))
    return _FREE_TEXT in leaves and all(leaf in (_FREE_TEXT, None, "", [], {}) for leaf in leaves)


def _normal(place: Place, value: Any, blank: bool) -> Any:
    if isinstance(value, str):
        if blank and is_prose(place, value):
            return _FREE_TEXT
        return loosened(value) if place.style.loose else trimmed(value)
    if isinstance(value, dict):
        return {
            composed(key): _normal(place.child(key), value[key], blank) for key in sorted(value)
        }
    if isinstance(value, list):
        items = [_normal(place.child("0"), item, blank) for item in value]
        return sorted(items, key=repr) if place.style.unordered else items
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**63 else round(value, 9)
    return value


def _leaves(value: Any) -> Iterator[Any]:
    if value and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
