"""Replacements that keep a value's shape. Each depends only on that and a serial number."""

import re
from collections.abc import Callable

from noworse.redaction.detectors import digits_of, iban_remainder, luhn_sum

_PREFIX = re.compile(r"(?:[a-z]{2,7}[-_]){1,2}|A[KS]IA|AIza|eyJ|")
_COUNTRY = re.compile(r"\(?(?:\+\d{1,3}(?=\D)|\+[17]|\+\d\d|0|1(?=\D))|")
_ALPHABET = (
    "Alfa Bravo Charlie Delta Echo Foxtrot Golf Hotel India Juliett Kilo Lima Mike November "
    "Oscar Papa Quebec Romeo Sierra Tango Uniform Victor Whiskey Xray Yankee Zulu"
)
SPELLING = _ALPHABET.split()


def stand_in(kind: str, original: str, serial: int) -> str:
    return _MAKERS.get(kind, _masked)(original, serial)


def identity(kind: str, original: str) -> str:
    """Equal for two spellings of one value."""
    if kind == "phone":
        return digits_of(original)[-9:]
    if kind in ("card", "iban", "bank", "id"):
        return "".join(filter(str.isalnum, original)).upper()
    return original.casefold() if kind in ("email", "name") else original


def _with_digits(text: str, digits: str, padding: str = "0") -> str:
    """`text` with its digits replaced from the right."""
    supply = reversed(digits)
    return "".join([next(supply, padding) if c.isdecimal() else c for c in reversed(text)])[::-1]


def _masked(text: str, serial: int) -> str:
    blank = "".join(["X" if c.isupper() else "x" if c.isalpha() else c for c in text])
    if len(digits_of(blank)) < len(mark := str(serial)):
        return _with_digits(blank[: -len(mark)], "") + mark
    # A leading 9 lets a number stay a number of the same length.
    return re.sub("0", "9", _with_digits(blank, mark), count=1)


def _secret(text: str, serial: int) -> str:
    mark = str(serial)
    return re.sub(r"[^\s.\\]", "x", text[: -len(mark)]) + mark


def _after(kept: re.Pattern[str], text: str) -> tuple[str, str]:
    found = kept.match(text)
    return (found[0], text[found.end() :]) if found else ("", text)


def _token(text: str, serial: int) -> str:
    prefix, rest = _after(_PREFIX, text)
    return prefix + _secret(rest, serial)


def _phone(text: str, serial: int) -> str:
    """Ends in 555 01xx, which North America keeps for fiction."""
    country, rest = _after(_COUNTRY, text)
    area, line = divmod(serial, 100)
    return country + _with_digits(rest, f"{202 + area}55501{line:02}", padding="2")


def _card(text: str, serial: int) -> str:
    """Keeps the digit that names the network, and passes the Luhn check."""
    digits = digits_of(text)
    body = digits[0] + str(serial).zfill(len(digits) - 2)
    return _with_digits(text, body + str(-luhn_sum(body + "0") % 10))


def _iban(text: str, serial: int) -> str:
    country, account = text[:2], _with_digits(re.sub("[A-Za-z]", "X", text[4:]), str(serial))
    return f"{country}{98 - iban_remainder(f'{country}00{account}'):02}{account}"


def _ip(text: str, serial: int) -> str:
    """In the ranges that are set aside for benchmarks and for documentation."""
    high, low = divmod(serial, 256)
    return f"3fff::{high:x}:{low:x}" if ":" in text else f"198.18.{high % 256}.{low}"


def _name(text: str, serial: int) -> str:
    round_, index = divmod(serial - 1, len(SPELLING))
    name = f"{SPELLING[index]}{round_ or ''}"
    return name.upper() if text.isupper() else name.lower() if text.islower() else name


_MAKERS: dict[str, Callable[[str, int], str]] = {
    "email": lambda _, serial: f"person{serial}@redacted.example",
    "secret": _secret,
    "token": _token,
    "phone": _phone,
    "card": _card,
    "iban": _iban,
    "ip": _ip,
    "name": _name,
}
