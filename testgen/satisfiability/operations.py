"""Operators and filters on numbers and text that are not known yet. None means not modelled."""

import operator
import re
from functools import lru_cache
from itertools import groupby
from typing import Any

import z3

from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.syntax import ARITHMETIC
from noworse.testgen.satisfiability.slots import Space
from noworse.testgen.satisfiability.terms import (
    FAILED,
    MAX_CHARACTER,
    UNDEFINED,
    Cases,
    Formula,
    Known,
    Number,
    Text,
    Unmodelled,
    Value,
    all_of,
    any_of,
    as_number,
    as_text,
    boolean,
    identity,
    only,
    real,
    string,
    under,
)

RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ROUNDING = 2.0**-52
_CASE_FILTERS = {"lower": ("A", "Z"), "upper": ("a", "z")}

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


def on_numbers(space: Space, op: str, values: tuple[Value, ...]) -> Cases | None:
    # A boolean equals and adds as a number, but is ordered before all numbers.
    flags = any(map(_is_flag, values))
    numbers = [number for value in values if (number := as_number(value))]
    if len(numbers) < len(values) or (flags and op not in ("==", "!=", *ARITHMETIC)):
        return None
    terms, integral = [number.term for number in numbers], all(one.integral for one in numbers)
    match op, terms:
        case _, [left, right] if op in RELATIONS:
            return boolean(RELATIONS[op](left, right))
        case _, [left, right] if op in ARITHMETIC:
            exact = ARITHMETIC[op](left, right)
            return only(Number(exact, True) if integral else _rounded(space, exact))
        case "/", [left, right] if isinstance(values[1], Known) and values[1].value:
            return only(_rounded(space, (z3.ToReal(left) if left.is_int() else left) / right))
        case "//" | "%", [left, right] if integral:
            # Both z3 and BAML divide by Euclid's rule.
            result = Number(left / right if op == "//" else left % right, True)
            return [(right == 0, FAILED), (right != 0, result)]
        case "neg" | "abs", [term]:
            return only(Number(-term if op == "neg" else z3.Abs(term), integral))
        case "odd" | "even", [term] if integral:
            return boolean(term % 2 == (1 if op == "odd" else 0))
    return None


def _rounded(space: Space, exact: Any, scale: Any = None) -> Number:
    """A float operation's result: somewhere within rounding of the exact one."""
    result = z3.Real(space.name(f"rounded {exact.sexpr()}"))
    slack = (z3.Abs(exact) if scale is None else scale) * real(_ROUNDING)
    space.facts += [result >= exact - slack, result <= exact + slack]
    space.preferences.append(result == exact)
    return Number(result, False)


def summed(space: Space, items: list[Cases]) -> Cases:
    """The cases in which all items are numbers. BAML's sum of whole floats is an int."""
    numeric: Formula = True
    terms = [real(0)]
    for item in items:
        numbers = [(guard, number) for guard, one in item if (number := as_number(one))]
        numbers = numbers if not any(_is_flag(one) for _, one in item) else []
        numeric = all_of(numeric, any_of(*(guard for guard, _ in numbers)))
        terms += [z3.If(guard, number.term, real(0)) for guard, number in numbers]
    total = _rounded(space, z3.Sum(terms), z3.Sum([z3.Abs(one) for one in terms]) * len(items))
    whole = z3.Int(space.name(f"whole {total.term}"))
    is_whole = z3.And(z3.Bool(f"{whole} is"), whole == total.term)
    return under(numeric, [(is_whole, Number(whole, True)), (z3.Not(is_whole), total)])


def _is_flag(value: Value) -> bool:
    return isinstance(value, Known) and isinstance(value.value, bool)


def on_texts(space: Space, op: str, values: tuple[Value, ...]) -> Cases | None:
    match op, values:
        case ".", (Text(term=term), Known(value=int(index))) if index >= 0:
            within = z3.Length(term) > int(index)
            return [(within, Text(z3.SubString(term, int(index), 1))), (z3.Not(within), UNDEFINED)]
    texts = [text for value in values if (text := as_text(value))]
    if len(texts) < len(values):
        return None
    match op, [text.term for text in texts]:
        case "==" | "!=", [left, right]:
            return boolean(RELATIONS[op](left, right))
        case "in", [part, whole]:
            return boolean(z3.Contains(whole, part))
        case "startswith" | "startingwith", [whole, part]:
            return boolean(z3.PrefixOf(part, whole))
        case "endswith" | "endingwith", [whole, part]:
            return boolean(z3.SuffixOf(part, whole))
        case "~" | "+", [left, right]:
            return only(Text(z3.Concat(left, right)))
        case "length", [term]:
            return only(Number(z3.Length(term), True))
        case "string", [term]:
            return only(Text(term))
        case "lower" | "upper" | "trim" | "strip", [_]:
            return only(_rewritten(space, op, texts[0]))
        case "regex_match", [_, _] if isinstance(values[1], Known):
            return _searched(space, texts[0], values[1].value)
    return None


def _rewritten(space: Space, op: str, text: Text) -> Text:
    result = z3.String(space.name(f"{op} {identity(text)}"))
    if op in _CASE_FILTERS:
        space.facts.append(z3.InRe(result, without(*_CASE_FILTERS[op])))
        space.facts.append((result == "") == (text.term == ""))
    else:
        space.facts.append(z3.Contains(text.term, result))
    space.preferences.append(result == text.term)
    return Text(result)


def _searched(space: Space, text: Text, pattern: str) -> Cases | None:
    if searcher(pattern) is None:
        return boolean(False)
    if (limits := bounds(pattern)) is None:
        return None
    surely, maybe = (z3.InRe(text.term, limit) for limit in limits)
    if limits[0].eq(limits[1]):
        return boolean(surely)
    found = z3.Bool(space.name(f"search {pattern!a} {identity(text)}"))
    space.facts += [z3.Implies(surely, found), z3.Implies(found, maybe)]
    space.preferences.append(z3.If(found, surely, z3.Not(maybe)))
    return boolean(found)


@lru_cache(maxsize=256)
def bounds(pattern: str) -> tuple[Any, Any] | None:
    """Texts in which the pattern is surely found, and texts in which it may be.

    The two differ beyond ASCII. None for what is not modelled, such as `\\b`.
    """
    try:
        return _RegexTranslator(pattern, generous=False).whole(), _RegexTranslator(
            pattern, True
        ).whole()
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


class _RegexTranslator:
    """A regular expression for z3. The real engine says which characters each class holds."""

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
