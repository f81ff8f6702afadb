"""Regular expressions for z3. The real engine says which characters each class holds."""

import re
from functools import lru_cache
from itertools import groupby
from typing import Any

import z3

from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.satisfiability.terms import MAX_CHARACTER, Unmodelled, string

MAX_REPEAT = 200
MAX_PATTERN = 400

_ATOM = re.compile(
    r"""\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\[\]\\])*\] | \\[pPxu]\{\w+\} | \\[pP]\w | \\x\w\w
    | \\[dDwWsSnrt] | \\[^\w<>] | [^\\\[(){|*+?^$]""",
    re.VERBOSE | re.DOTALL,
)
_REPEAT = re.compile(r"(?:([*+?])|\{([0-9]+)(,([0-9]*))?\})\??")
_GROUP = re.compile(r"\((?:\?:|\?P?<\w+>|(?!\?))")
_FLAGS = re.compile(r"\(\?[is]+\)")
_ASCII_ONLY = re.compile(r"(?!\.$)(?:\\[^\w]|[^\\^])*")


@lru_cache(maxsize=256)
def bounds(pattern: str) -> tuple[Any, Any] | None:
    """Texts in which the pattern is surely found, and texts in which it may be.

    The two differ beyond ASCII. None for what is not modelled, such as `\\b`.
    """
    try:
        return _Translator(pattern, generous=False).whole(), _Translator(pattern, True).whole()
    except Unmodelled:
        return None


def without(first: str, last: str) -> Any:
    """Texts with no character in that range."""
    return z3.Star(z3.Union(_range(0, ord(first) - 1), _range(ord(last) + 1, MAX_CHARACTER)))


def _range(first: int, last: int) -> Any:
    return z3.Range(string(chr(first)), string(chr(last)))


def _union(parts: list[Any]) -> Any:
    return z3.Union(*parts) if parts else z3.Empty(z3.ReSort(z3.StringSort()))


def _sequence(parts: list[Any]) -> Any:
    return z3.Concat(*parts) if len(parts) > 1 else parts[0] if parts else z3.Re("")


class _Translator:
    def __init__(self, pattern: str, generous: bool) -> None:
        if len(pattern) > MAX_PATTERN or pattern.count("(") > 50:
            raise Unmodelled
        self.rest, self.generous = pattern, generous
        self.flags = found[0] if (found := self.take(_FLAGS)) else ""

    def take(self, piece: re.Pattern[str]) -> re.Match[str] | None:
        if found := piece.match(self.rest):
            self.rest = self.rest[found.end() :]
        return found

    def skip(self, text: str) -> bool:
        found, self.rest = self.rest.startswith(text), self.rest.removeprefix(text)
        return found

    def whole(self) -> Any:
        anything = z3.Full(z3.ReSort(z3.StringSort()))
        options: list[Any] = []
        while not options or self.skip("|"):
            before = [] if self.skip("^") else [anything]
            parts = self.parts()
            after = [] if self.skip("$") else [anything]
            options.append(_sequence(before + parts + after))
        if self.rest:
            raise Unmodelled
        return _union(options)

    def parts(self) -> list[Any]:
        parts = []
        while self.rest[:1] not in ("", "|", ")", "$"):
            parts.append(self.repeated(self.atom()))
        return parts

    def atom(self) -> Any:
        if found := self.take(_ATOM):
            return self.characters(found[0])
        if not self.take(_GROUP):
            raise Unmodelled
        options = [_sequence(self.parts())]
        while self.skip("|"):
            options.append(_sequence(self.parts()))
        if not self.skip(")"):
            raise Unmodelled
        return _union(options)

    def characters(self, atom: str) -> Any:
        if (search := searcher(f"{self.flags}^(?:{atom})$")) is None:
            raise Unmodelled
        runs = [list(run) for held, run in groupby(range(128), lambda at: search(chr(at))) if held]
        parts = [_range(run[0], run[-1]) for run in runs]
        parts += [z3.Re(string(one)) for one in atom if not one.isascii() and search(one)]
        if self.generous and (self.flags or not (atom.isascii() and _ASCII_ONLY.fullmatch(atom))):
            parts.append(_range(128, MAX_CHARACTER))
        return _union(parts)

    def repeated(self, inner: Any) -> Any:
        if not (found := self.take(_REPEAT)):
            return inner
        if found[1]:
            return {"*": z3.Star, "+": z3.Plus, "?": z3.Option}[found[1]](inner)
        least = int(found[2])
        most = int(found[4] or least)
        if most > MAX_REPEAT:
            raise Unmodelled
        # To z3, an upper bound of zero means none.
        counted = z3.Loop(inner, least, most) if most else z3.Re("")
        return z3.Concat(counted, z3.Star(inner)) if found[3] == "," else counted
