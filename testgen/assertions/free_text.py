"""Free text, whose wording differs from call to call, told from text that is a value."""

from noworse.core.shapes import Scalar
from noworse.testgen.assertions.matching import Place

MAX_VALUE_WORDS = 8
_SENTENCE_ENDS = (".", "?", "!")
_UNSPACED_SENTENCE_ENDS = ("。", "？", "！")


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
