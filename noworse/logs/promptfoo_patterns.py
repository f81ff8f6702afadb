"""JavaScript's regular expressions and Ajv's formats, written so that they mean the same here."""

import re
from typing import Any

from noworse.logs.entries import Skip

_TOKEN = re.compile(r"\[\^?(?:\\.|[^\]\\])*\]|\\.|\.", re.DOTALL)
_WITHIN_A_CLASS = re.compile(r"\\.|[\[&~]", re.DOTALL)
_RANGES = {r"\d": "0-9", r"\w": "0-9A-Za-z_"}
_ASCII = {escape: f"[{ranges}]" for escape, ranges in _RANGES.items()}
_ASCII |= {escape.upper(): f"[^{ranges}]" for escape, ranges in _RANGES.items()}
_OUTSIDE = _ASCII | {r"\b": r"(?-u:\b)", r"\B": r"(?-u:\B)", r"\<": "<", r"\>": ">"}
_OUTSIDE["."] = r"[^\r\n]"
_INSIDE = _ASCII | _RANGES | {"[": r"\[", "&": r"\&", "~": r"\~", r"\<": "<", r"\>": ">"}

_LEAP_YEAR = "([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"([0-9]{{4}}-{_DAY}|{_LEAP_YEAR}-02-29)"
_HOUR = "([01][0-9]|2[0-3])"
_TIME = f"{_HOUR}:[0-5][0-9]:[0-5][0-9]([.][0-9]+)?([Zz]|[+-]{_HOUR}(:?[0-5][0-9])?)"
_WORD, _LABEL = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+", "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[Tt ]{_TIME}",
    "email": f"{_WORD}([.]{_WORD})*@({_LABEL}[.])+{_LABEL}",
    "uuid": "(urn:uuid:)?[0-9A-Fa-f]{8}-([0-9A-Fa-f]{4}-){3}[0-9A-Fa-f]{12}",
    "uri": "[A-Za-z][A-Za-z0-9+.-]*:([A-Za-z0-9._~!$&'()*+,;=:@/?#-]|%[0-9A-Fa-f]{2})+",
}
_ALWAYS_MET = ("float", "double", "password", "binary")
_DATA = ("const", "enum", "default", "examples")
_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependencies")


def ascii_pattern(pattern: str) -> str:
    r"""In JavaScript `\d`, `\w` and `\b` know only ASCII. Here they would take any script."""

    def written(token: re.Match[str]) -> str:
        if not token[0].startswith("["):
            return _OUTSIDE.get(token[0], token[0])
        return "[" + _WITHIN_A_CLASS.sub(lambda each: _INSIDE.get(each[0], each[0]), token[0][1:])

    return _TOKEN.sub(written, pattern)


def with_formats(schema: Any) -> Any:
    """promptfoo enforces `format`, which a schema here does not. So each becomes a pattern."""
    if isinstance(schema, list):
        return list(map(with_formats, schema))
    if not isinstance(schema, dict):
        return schema
    found = {key: _under(key, part) for key, part in schema.items()}
    if (name := found.get("format")) is None or name in _ALWAYS_MET:
        return found
    if not (pattern := _FORMATS.get(str(name))):
        raise Skip("has a schema with a `format` that cannot be checked", f"`{str(name)[:40]}`")
    return found | {"allOf": [*found.get("allOf", ()), {"pattern": f"^{pattern}$"}]}


def _under(keyword: str, part: Any) -> Any:
    if keyword in _BY_NAME and isinstance(part, dict):
        return {name: with_formats(each) for name, each in part.items()}
    return part if keyword in _DATA else with_formats(part)
