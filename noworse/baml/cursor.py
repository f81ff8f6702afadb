"""A position in BAML source, and the steps that every declaration is read with.

BAML's compiler judges what is valid, so these readers accept more than it does.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager

from noworse.core.errors import InputError, Where

MAX_NESTING = 64

WORD = re.compile(r"[A-Za-z_][\w-]*(?:(?:\.|::)[A-Za-z_][\w-]*)*")
RAW_STRING = re.compile(r'(?:[A-Za-z][\w-]*)?(#{1,5})"(.*?)(?:"\1|\Z)', re.DOTALL)
QUOTED_STRING = re.compile(r'"((?:\\"|[^"\r\n])*+)"')
JINJA = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)

_BLANKS = re.compile(r"[ \t]*")
_SPACE = re.compile(r"(?:[\s\ufeff]+|\{//.*?//\}|//[^\r\n]*)*+", re.DOTALL)
_LINE_END = re.compile(r"\r\n?|\n")
_ANYTHING = re.compile(r"\w+(?:://[^\s}]*)?|\S")


class Unreadable(InputError):
    """Source that is either invalid, or valid in a way that these readers do not know."""


class Cursor:
    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.text = text
        self.at = 0
        self.tokens: list[str] = []
        """All that was taken: the source without its comments and layout."""
        self._depth = 0
        self._line_starts = [end.end() for end in _LINE_END.finditer(text)]

    @property
    def where(self) -> Where:
        return Where(self.file, bisect_right(self._line_starts, self.at) + 1)

    def skip_space(self) -> bool:
        """Move past blank lines and comments. False at the end of the file."""
        self.at = self._after(_SPACE)
        return self.at < len(self.text)

    def skip_blanks(self) -> None:
        self.at = self._after(_BLANKS)

    def sees(self, text: str) -> bool:
        """Whether `text` comes next, on this line or a later one."""
        return self.text.startswith(text, self._after(_SPACE))

    def take(self, text: str) -> bool:
        """Move past `text` if it comes next, on this line or a later one."""
        if found := self.sees(text):
            self.at = self._after(_SPACE) + len(text)
            self.tokens.append(text)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past `pattern` if it comes next on this line."""
        if found := pattern.match(self.text, self._after(_BLANKS)):
            self.at = found.end()
            self.tokens.append(_LINE_END.sub("\n", found[0]))
        return found

    def expect(self, text: str) -> None:
        if not self.take(text):
            raise self.error(f"`{text}`")

    def word(self) -> str:
        self.skip_space()
        if found := self.match(WORD):
            return found[0]
        raise self.error("a name")

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each item between two brackets, whether commas or lines part them."""
        self.expect(opening)
        with self.nested():
            while not self.take(closing):
                if not self.skip_space():
                    raise self.error(f"`{closing}`")
                if not self.take(","):
                    yield

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= MAX_NESTING:
            problem = f"This is nested more than {MAX_NESTING} levels deep."
            raise InputError(problem, "Flatten it.", self.where)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def skip_until(self, ending: str) -> None:
        """Move past the next `ending` that is outside all braces, strings and comments."""
        depth = 0
        while self.skip_space():
            token = self.match(RAW_STRING) or self.match(QUOTED_STRING) or self.match(_ANYTHING)
            assert token is not None
            depth += (token[0] == "{") - (token[0] == "}")
            if token[0] == ending and depth <= 0:
                return
        raise self.error(f"`{ending}`")

    def error(self, expected: str) -> Unreadable:
        return Unreadable(
            f"noworse cannot read this BAML: it expected {expected}.",
            "Rewrite the declaration in plainer syntax.",
            self.where,
        )

    def _after(self, pattern: re.Pattern[str]) -> int:
        found = pattern.match(self.text, self.at)
        return found.end() if found else self.at
