"""Takes personal data and secrets out of a case before it is stored or sent."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from jiter import from_json

from noworse.core.errors import InputError
from noworse.redaction.detectors import (
    Find,
    NameDetector,
    detect,
    fits,
    is_name_key,
    kind_of_key,
    name_words,
)
from noworse.redaction.people import tells_of_a_person
from noworse.redaction.placeholders import identity, stand_in

T = TypeVar("T")

_ROLE_KEYS = frozenset({"role", "type", "media_type"})
_OWN_KEYS = frozenset({"input", "messages", "role", "content", "system", "tool_results"})
"""They give a case its form, and hold nothing of a user's."""
_SEQUENCES = (list, tuple)
_SHORT = 40
_SHORTEST_SPREAD = 4
_SMALLEST_CARD = 10**12
_WORDS = re.compile(r"\w+")


class Redactor:
    """`names` is a spaCy pipeline. `function` gets each text after all else has been replaced."""

    def __init__(
        self,
        patterns: Sequence[re.Pattern[str]] = (),
        function: Callable[[str], str] | None = None,
        names: str | None = None,
    ) -> None:
        self.patterns = patterns
        self.function = function
        self.names = NameDetector(names) if names else None
        self.replaced: Counter[str] = Counter()
        """How many values of each kind have been replaced, counting each once in a case."""
        self._finds_in_short = lru_cache(maxsize=4096)(self._finds)

    def redact(self, case: T) -> T:
        """A copy of any plain data, throughout which one value has one stand-in."""
        scan = _RedactionPass(self, {})
        redacted: T = scan.value(case)
        if scan.by_context:
            scan = _RedactionPass(self, scan.by_context)
            redacted = scan.value(case)
        for kind, _ in scan.serials:
            self.replaced[kind] += 1
        return redacted

    def is_personal(self, data: object) -> bool:
        """Whether it names a person or holds something to replace. Stand-ins do not count."""
        plain = msgspec.json.decode(msgspec.json.encode(data))
        if tells_of_a_person(plain):
            return True
        once = self.redact(plain)
        # A phone number's stand-in is replaced by another, and that one by the first again.
        return bool(once != plain and self.redact(once) != plain)

    def finds(self, text: str) -> list[Find]:
        return self._finds_in_short(text) if len(text) <= _SHORT else self._finds(text)

    def _finds(self, text: str) -> list[Find]:
        if not self.patterns:
            return list(detect(text))
        finds = [
            Find(*found.span(pattern.groupindex.get("value", 0)), "custom")
            for pattern in self.patterns
            for found in pattern.finditer(text)
        ]
        return [*finds, *detect(text)]


class _RedactionPass:
    """One pass over a case. `known` holds the texts that an earlier pass found by their context."""

    def __init__(self, redactor: Redactor, known: dict[str, str]) -> None:
        self.redactor = redactor
        self.known = known
        self.by_context: dict[str, str] = {}
        self.serials: dict[tuple[str, str], int] = {}
        self.last_serial: dict[str, int] = {}
        # By its first word: how far before that word a known text starts, and how long it is.
        self.extents: dict[str, set[tuple[int, int]]] = {}
        for text in known:
            if word := _WORDS.search(text):
                self.extents.setdefault(word[0], set()).add((word.start(), len(text)))

    def value(self, value: Any, key: str = "") -> Any:
        if isinstance(value, str):
            return value if key in _ROLE_KEYS and value.isidentifier() else self.text(value, key)
        if isinstance(value, dict):
            copy = {}
            for name, item in value.items():
                own = name if name in _OWN_KEYS else self.replaced(name, self.redactor.finds(name))
                copy[own] = self.value(item, name)
            return copy
        if isinstance(value, _SEQUENCES):
            return [self.value(item, key) for item in value]
        if type(value) is int and (value >= _SMALLEST_CARD or self.known or kind_of_key(key)):
            digits = self.text(str(value), key)
            return int(digits) if digits.isdecimal() else value if digits == str(value) else digits
        return value

    def text(self, text: str, key: str) -> str:
        if key == "base64" or (text.startswith("data:") and ";base64," in text[:100]):
            return text
        may_be_json = text.startswith(("{", "[")) and not text.startswith("{{")
        if may_be_json and (inner := _parsed(text)) is not None:
            # Escapes would hide a value from the patterns, and a stand-in could break them.
            data = self.value(inner, key)
            redacted = text if data == inner else json.dumps(data, ensure_ascii=False)
        else:
            finds = self.redactor.finds(text)
            if self.known or self.redactor.names or kind_of_key(key):
                finds = [*finds, *self._in_context(text, key)]
            redacted = self.replaced(text, finds)
            if self.redactor.function:
                redacted = _applied(self.redactor.function, redacted)
        # The class says how the text was written, which its conversion needs to know.
        return text if redacted == text else type(text)(redacted)

    def _in_context(self, text: str, key: str) -> Iterable[Find]:
        if (kind := kind_of_key(key)) and fits(kind, text):
            yield Find(0, len(text), kind, by_context=True)
        if names := self.redactor.names:
            yield from name_words(text, 0, len(text)) if is_name_key(key) else names.finds(text)
        for word in _WORDS.finditer(text) if self.known else ():
            for offset, length in self.extents.get(word[0], ()):
                start = word.start() - offset
                if start >= 0 and (kind := self.known.get(text[start : start + length])):
                    yield Find(start, start + length, kind)

    def replaced(self, text: str, finds: list[Find]) -> str:
        if not finds:
            return text
        pieces, done = [], 0
        for find in sorted(finds, key=lambda find: (find.start, -find.end)):
            # What sticks out of an earlier find is masked too.
            if (start := max(find.start, done)) < find.end:
                kind = find.kind if start == find.start else "custom"
                original = text[start : find.end]
                pieces += [text[done:start], self._stand_in(kind, original)]
                done = find.end
                if find.by_context and (kind == "name" or len(original) >= _SHORTEST_SPREAD):
                    self.by_context[original] = kind
        return "".join([*pieces, text[done:]])

    def _stand_in(self, kind: str, original: str) -> str:
        value = (kind, identity(kind, original))
        if value not in self.serials:
            serial = self.last_serial.get(kind, 0) + 1
            # A phone number may by chance end as its stand-in would.
            serial += kind == "phone" and value[1].endswith(f"55501{serial:02}")
            self.last_serial[kind] = self.serials[value] = serial
        return stand_in(kind, original, self.serials[value])


def _parsed(text: str) -> Any:
    try:
        return from_json(text.encode(), catch_duplicate_keys=True)
    except ValueError:
        return None


def _applied(function: Callable[[str], str], text: str) -> str:
    """Neither error quotes the text, which may be just what the function was to remove."""
    name = getattr(function, "__name__", "function")
    try:
        redacted: object = function(str(text))
    except Exception as error:
        problem = f"The redaction function `{name}` raised {type(error).__name__}."
        raise InputError(problem, "Nothing was stored. Fix it and try again.") from None
    if not isinstance(redacted, str):
        raise InputError(f"The redaction function `{name}` returned no text.", "Return a `str`.")
    return redacted
