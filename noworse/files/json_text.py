"""Strict JSON: a repeated key is an error, and every error has its line."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from jiter import from_json

from noworse.core.errors import InputError, Where
from noworse.files.text import MAX_FILE_BYTES, read_text

_POSITION = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
_REMEDIES = {
    "Detected duplicate key": "Keep one.",
    "recursion limit": "Nest it at most 200 deep.",
    "trailing characters": "A .json file holds one value, and a .jsonl file one on each line.",
    "EOF": "It is cut short. In a .jsonl file, each value must stay on one line.",
}
_GAP = re.compile(r"[\s,:]*")
_scan = json.JSONDecoder().raw_decode


class JsonMember(NamedTuple):
    """Where an item of an array, or a key and its value, stands in the text."""

    start: int
    end: int
    value_start: int
    key: str | None = None


def members(text: str, opening: int) -> list[JsonMember]:
    """The members of the valid array or object whose bracket is at `opening`."""
    found = []
    end = opening + 1
    while text[start := _skip_gap(text, end)] not in "]}":
        key, after_key = _scan(text, start) if text[opening] == "{" else (None, start)
        value_start = _skip_gap(text, after_key)
        end = _scan(text, value_start)[1]
        found.append(JsonMember(start, end, value_start, key))
    return found


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    return parse_json(read_text(path, limit).encode(), Where(str(path)))


def parse_json(data: bytes, where: Where) -> Any:
    """The value of a JSON text that starts at `where`."""
    try:
        return from_json(data, catch_duplicate_keys=True, allow_inf_nan=False)
    except ValueError as error:
        raise _located(str(error), where) from None


def _located(message: str, start: Where) -> InputError:
    if position := _POSITION.fullmatch(message):
        message = f"{position[1]} at column {position[3]}"
        start = Where(start.file, (start.line or 1) + int(position[2]) - 1)
    remedy = next(
        (remedy for sign, remedy in _REMEDIES.items() if message.startswith(sign)),
        "JSON needs double quotes, and allows no comment and no comma after the last item.",
    )
    return InputError(f"This is not valid JSON: {message}.", remedy, start)
