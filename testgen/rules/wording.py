"""Free text, whose wording differs from call to call, told from text that is a value."""

from typing import Any

from noworse.core.shapes import Scalar
from noworse.testgen.rules.matching import Place, loosened, trimmed

MAX_VALUE_WORDS = 6
"""A name, an address line or a title is rarely longer. A sentence rarely shorter."""

_FREE_TEXT = "<free text>"


def is_prose(place: Place, text: str) -> bool:
    """Whether this is a sentence or more, in a place where the model chooses the words."""
    words = len(text.split(maxsplit=MAX_VALUE_WORDS))
    sentence = words > MAX_VALUE_WORDS or (words > 3 and text.rstrip().endswith(("?", "!")))
    return sentence and any(isinstance(form, Scalar) for form in place.forms)


def gist(place: Place, value: Any, alone: bool = True) -> Any:
    """What an answer says, without its wording. Text that is the whole answer is all it says."""
    if isinstance(value, str):
        if not alone and is_prose(place, value):
            return _FREE_TEXT
        return loosened(value) if place.style.loose else trimmed(value)
    if isinstance(value, dict):
        alone = alone and len(value) == 1
        return {key: gist(place.child(key), item, alone) for key, item in value.items()}
    if isinstance(value, list):
        items = [gist(place.child("0"), item, alone) for item in value]
        return sorted(items, key=repr) if place.style.unordered else items
    return int(value) if isinstance(value, float) and value.is_integer() else value
