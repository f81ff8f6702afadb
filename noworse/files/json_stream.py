"""A large JSON document, a value at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn, TextIO

from noworse.core.errors import InputError, Where
from noworse.files.json_text import parse_json
from noworse.files.text import MAX_CASE_BYTES, too_large

_CHUNK = 1 << 18
_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_ENDING = len("e+")
"""A number that a chunk cuts short may seem to end this far before the cut."""
_scan = json.JSONDecoder().raw_decode


class JsonStream:
    """It takes what `parse_json` takes, and raises the same errors."""

    def __init__(self, text: TextIO, file: str) -> None:
        self._text, self._file = text, file
        self._buffer, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is no white space; empty at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    @property
    def where(self) -> Where:
        self.peek()
        return Where(self._file, self._line)

    def value(self) -> Any:
        where, end = self.where, self._end_of_value()
        if end - self._at > MAX_CASE_BYTES:
            raise too_large(end - self._at, where)
        try:
            value = parse_json(self._buffer[self._at : end].encode(), where)
        except InputError:
            self._invalid()
        self._move(end)
        return value

    def items(self) -> Iterator[tuple[Any, Where]]:
        for where in self._members("[", "]"):
            yield self.value(), where

    def keys(self) -> Iterator[str]:
        """The caller reads each key's value before it asks for the next key."""
        seen = set()
        for _ in self._members("{", "}"):
            if self.peek() != '"' or (key := self.value()) in seen:
                self._invalid()
            seen.add(key)
            self._take(":")
            yield key

    def end(self) -> None:
        if self.peek():
            self._invalid()

    def _members(self, opening: str, closing: str) -> Iterator[Where]:
        self._take(opening)
        if self.peek() != closing:
            yield self.where
            while self.peek() != closing:
                self._take(",")
                yield self.where
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            self._invalid()
        self._at += 1

    def _end_of_value(self) -> int:
        while True:
            try:
                end = _scan(self._buffer, self._at)[1]
            except (ValueError, RecursionError):
                if not self._fill():
                    self._invalid()
            else:
                if end + _LONGEST_ENDING < len(self._buffer) or not self._fill():
                    return end

    def _move(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        """The buffer doubles, so that a long value is scanned only a few times."""
        if more := self._text.read(max(_CHUNK, len(self._buffer) - self._at)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _invalid(self) -> NoReturn:
        self._text.seek(0)
        parse_json(self._text.read().encode(), Where(self._file))
        raise InputError("This is not valid JSON.", where=Where(self._file, self._line))
