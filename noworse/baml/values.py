"""The values of BAML's blocks (client options, test arguments), read and written."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from textwrap import dedent
from typing import Any

from msgspec import Struct

from noworse.baml.cursor import JINJA, QUOTED_STRING, RAW_STRING, Cursor
from noworse.baml.prompts import check_size
from noworse.core.errors import InputError

_NUMBER = re.compile(r"-?\d{1,400}(\.\d+)?(?=[ \t]*(?:[\r\n,)\]}@]|//|$))")
_UNQUOTED = re.compile(r"""(?:(?! //)[^#@{}()\[\]<>,';"\r\n])+""")
_CALLEE = re.compile(r"[A-Za-z]\w*(?=\()")
_ENV = re.compile(r"env\.([\w-]+)")
_KEYWORDS = {"true": True, "false": False, "null": None}
_ESCAPE = re.compile(r"""\\(x[0-9A-Fa-f]{2}|[nrt0'"\\])""")
_UNESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}
# BAML ends a string wrongly after `\\"`, so a backslash is written by its code.
_ESCAPED = str.maketrans(
    {chr(code): rf"\x{code:02x}" for code in (*range(32), ord("\\"), 127)}
    | {'"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
)
_PLAIN_KEY = re.compile(r"(?!(?:env|true|false|null)$)[A-Za-z][A-Za-z0-9_]*")


class EnvRef(Struct, frozen=True):
    """`env.NAME`: the value of an environment variable."""

    name: str


class Jinja(Struct, frozen=True):
    """`{{ source }}`: an expression."""

    source: str


class TemplateCall(Struct, frozen=True):
    """`Name(arguments)`: the text of a template string."""

    source: str


class Inexpressible(InputError):
    """A value that BAML's syntax cannot carry exactly."""


def read_value(cursor: Cursor) -> Any:
    if found := cursor.match(JINJA):
        check_size(found[0], cursor.where)
        return Jinja(found[1].strip())
    if cursor.sees("{"):
        return {read_key(cursor): read_value(cursor) for _ in cursor.items("{", "}")}
    if cursor.sees("["):
        return [read_value(cursor) for _ in cursor.items("[", "]")]
    if found := cursor.match(RAW_STRING):
        return raw_text(found[2])
    if found := cursor.match(QUOTED_STRING):
        return unescape(found[1])
    if found := cursor.match(_CALLEE):
        arguments = [read_value(cursor) for _ in cursor.items("(", ")")]
        return TemplateCall(f"{found[0]}({', '.join(map(write_value, arguments))})")
    if found := cursor.match(_NUMBER):
        return float(found[0]) if found[1] else int(found[0])
    if found := cursor.match(_UNQUOTED):
        return _unquoted(found[0].strip())
    raise cursor.error("a value")


def read_key(cursor: Cursor) -> str:
    quoted = cursor.match(QUOTED_STRING)
    key = quoted[1] if quoted else cursor.word()
    cursor.take(":")
    return key


def _unquoted(text: str) -> Any:
    variable = _ENV.fullmatch(text)
    return EnvRef(variable[1]) if variable else _KEYWORDS.get(text, text)


def unescape(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code[1:], 16)) if code[0] == "x" else _UNESCAPED.get(code, code)

    return _ESCAPE.sub(character, text)


def raw_text(content: str) -> str:
    """What BAML makes of the text between `#"` and `"#`."""
    return dedent(content.replace("\r\n", "\n").lstrip(" \t").lstrip("\r\n").rstrip())


def quote(text: str) -> str:
    """A string literal that BAML reads back as exactly `text`."""
    return f'"{text.translate(_ESCAPED)}"'


def raw_string(text: str, margin: str, step: str = "  ") -> str:
    """A raw string for a line that starts with `margin`. BAML trims and dedents its text."""
    for hashes in ("#" * count for count in range(1, 6)):
        if f'"{hashes}' not in text:
            body = "\n".join(line and margin + step + line for line in text.split("\n"))
            return f'{hashes}"\n{body}\n{margin}"{hashes}'
    raise Inexpressible('No BAML raw string can hold `"#####`.', "Put a space after the quote.")


def write_value(value: Any) -> str:
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, EnvRef):
        return f"env.{value.name}"
    if isinstance(value, TemplateCall):
        return value.source
    if isinstance(value, Mapping):
        return write_block(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(write_value, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return write_number(value)


def write_block(entries: Mapping[str, Any]) -> str:
    lines = [f"{_write_key(key)} {write_value(value)}\n" for key, value in entries.items()]
    return "{\n" + indented("".join(lines)) + "}" if lines else "{}"


def indented(source: str) -> str:
    """One level deeper. Only a line feed ends a line: other breaks may be a string's text."""
    return re.sub(r"^(?=.)", "  ", source, flags=re.MULTILINE)


def write_number(number: float) -> str:
    if isinstance(number, int) and -(2**63) <= number < 2**63:
        return str(number)
    if isinstance(number, float) and math.isfinite(number):
        digits = format(Decimal(repr(number)), "f")
        return digits if "." in digits else f"{digits}.0"
    raise Inexpressible(f"BAML has no way to write {number!r}.")


def _write_key(key: str) -> str:
    if _PLAIN_KEY.fullmatch(key):
        return key
    if re.search(r'["\r\n]|\\$', key):
        raise Inexpressible(f"BAML decodes no escapes in a key, so it cannot hold {key!r}.")
    return f'"{key}"'
