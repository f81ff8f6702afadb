"""Text, numbers and truth values, from the ways in which people write them."""

import json
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from noworse.core.errors import InputError, Where
from noworse.files.yaml_tree import Unquoted


class Cell(Unquoted):
    """A table's cell. Where a list or an object is declared, it holds JSON."""

    __slots__ = ()


class Mismatch(Exception):
    """A value that its type cannot take. Each enclosing value adds its key on the way out."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        self.problem, self.remedy = problem, remedy
        self.path: list[str] = []

    def under(self, key: object) -> "Mismatch":
        if key != "":
            self.path.insert(0, str(key))
        return self

    def at(self, where: Where) -> InputError:
        subject = f"`{'.'.join(self.path)}`" if self.path else "This"
        return InputError(f"{subject} {self.problem}.", self.remedy, where)


def wrong(value: Any, wanted: str, remedy: str = "") -> Mismatch:
    shown = json.dumps(value, ensure_ascii=False, default=str)
    return Mismatch(f"must be {wanted}, not {shown[:60]}{'...' * (len(shown) > 60)}", remedy)


class Marks(NamedTuple):
    """What a lone `.` or `,` before three digits is known to mean in one file."""

    decimal: str = "."
    group: str = ""


_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "wahr", "vrai", "verdadero"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "falsch", "faux", "falso"), False)
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_CURRENCY = re.compile(r"^([-+(]?)[$€£¥₹]\s?|\s?[$€£¥₹]$")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}([.,'’ \u00a0\u202f])(?:\d{2,3}\1)*\d{3}(?:(?!\1)([.,])\d+)?", re.ASCII
)
_DECIMAL = re.compile(r"[-+]?\d+([.,])\d+", re.ASCII)
MAX_DIGITS = 400


def is_null(value: Any) -> bool:
    if isinstance(value, Cell):
        return value.strip().lower() == "null"
    return value is None or (isinstance(value, Unquoted) and value.lower() in ("null", "~", ""))


def is_unwritten(value: Any) -> bool:
    """Null even where `null` could be a word: in JSON, or as a YAML key with nothing after it."""
    return value is None or (type(value) is Unquoted and not value)


def to_text(value: Any) -> str:
    if type(value) is str:
        return value
    if is_unwritten(value):
        raise Mismatch("has no value", 'For an empty text, write "".')
    if isinstance(value, str | int):
        return str(value) if isinstance(value, str) else json.dumps(value)
    # A JSON fraction has lost its spelling: 1.10 and 1.1 are one number but two texts.
    raise wrong(value, "text", "Put it in quotes, or store its column as text.")


def to_bool(value: Any) -> bool:
    if isinstance(value, str | int) and (word := str(value).strip().lower()) in _TRUTH:
        return _TRUTH[word]
    raise wrong(value, "true or false")


def to_float(value: Any, marks: Marks) -> float:
    number = value if type(value) is float else float(_number(value, marks))
    if not math.isfinite(number):
        raise wrong(value, "a finite number")
    return number


def to_int(value: Any, marks: Marks) -> int:
    if type(value) is not int:
        # Nobody writes a whole number with three decimals, so an unknown mark groups digits.
        number = _number(value, Marks(marks.decimal, ".,"))
        if not number.is_finite() or number != number.to_integral_value():
            raise wrong(value, "a whole number")
        value = int(number)
    if not -(2**63) <= value < 2**63:
        raise wrong(value, "a whole number that fits in 64 bits")
    return int(value)


def marks_shown_by(cells: Iterable[str], separator: str) -> Marks:
    """The marks of a table, from those of its numbers that can be read in one way only."""
    shown = set()
    for cell in cells:
        text = _bare(cell)
        if not _AMBIGUOUS.fullmatch(text):
            if grouped := _GROUPED.fullmatch(text):
                shown.add(grouped[2] or {".": ",", ",": "."}.get(grouped[1]))
            elif fraction := _DECIMAL.fullmatch(text):
                shown.add(fraction[1])
    shown.discard(None)
    if len(shown) == 1:
        return Marks(".", ",") if "." in shown else Marks(",", ".")
    # Spreadsheets separate by semicolons where the comma is the decimal mark.
    return Marks("", "") if shown or separator == ";" else Marks()


def _bare(text: str) -> str:
    text = _CURRENCY.sub(r"\1", text.strip().replace("−", "-"))
    return f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text


def _number(value: Any, marks: Marks) -> Decimal:
    if type(value) in (int, float):
        return Decimal(value)
    if isinstance(value, str) and len(value) <= MAX_DIGITS:
        text = _ungrouped(_bare(value), marks).replace(",", ".")
        if _PLAIN.fullmatch(text):
            return Decimal(text)
    raise wrong(value, "a number", "Write digits alone, such as 1234.5.")


def _ungrouped(text: str, marks: Marks) -> str:
    if lone := _AMBIGUOUS.fullmatch(text):
        if lone[1] == marks.decimal:
            return text
        if lone[1] not in marks.group:
            whole, fraction = text.replace(lone[1], ""), text.replace(",", ".")
            raise Mismatch(
                f"is {text}, which may mean {whole} or {fraction}", f"Write {whole} or {fraction}0."
            )
    grouped = _GROUPED.fullmatch(text)
    return text.replace(grouped[1], "") if grouped else text
