"""People's names, found by a spaCy pipeline of the user's choice."""

import re
from collections.abc import Iterator
from functools import lru_cache

from noworse.core.errors import InputError
from noworse.redaction.detectors import Find

_PERSON_LABELS = ("PERSON", "PER")
_NOT_NEEDED = ("tagger", "morphologizer", "parser", "attribute_ruler", "lemmatizer")
_NAME_KEY = re.compile(r"(first|middle|last|given|family|sur|full|customer)[ _-]?name", re.I)
_WORD = re.compile(r"[^\W\d_]{2,}")
_PIECE = re.compile(r".{1,20000}(?:\s|\Z)|.{20000}", re.DOTALL)
"""spaCy's memory grows with the length of a text, so a long one goes in pieces."""


class NameDetector:
    def __init__(self, pipeline: str) -> None:
        try:
            import spacy

            self._pipeline = spacy.load(pipeline, exclude=_NOT_NEEDED)
        except (ImportError, OSError):
            raise InputError(
                f"Names cannot be redacted: the spaCy pipeline `{pipeline}` is not installed.",
                "Run `pip install 'PATH[names]'`, where PATH is your checkout of noworse, "
                f"and `python -m spacy download {pipeline}`.",
            ) from None
        self.finds = lru_cache(maxsize=1024)(self._finds)

    def _finds(self, text: str) -> list[Find]:
        finds: list[Find] = []
        # The zone frees each new word afterwards, so that memory stays flat.
        with self._pipeline.memory_zone():
            for piece in _PIECE.finditer(text):
                for entity in self._pipeline(piece[0]).ents:
                    if entity.label_ in _PERSON_LABELS:
                        start = piece.start() + entity.start_char
                        finds += name_words(text, start, start + len(entity.text))
        return finds


def name_words(text: str, start: int, end: int) -> Iterator[Find]:
    """Word by word, so that a surname alone gets the stand-in that it has in the full name."""
    return (Find(*word.span(), "name", True) for word in _WORD.finditer(text, start, end))


def is_name_key(key: str) -> bool:
    return bool(_NAME_KEY.fullmatch(key))
