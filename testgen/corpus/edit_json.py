"""Edits to JSON and JSON Lines that leave all other text as it is."""

import json
from collections.abc import Iterator
from typing import Any

from noworse.files.json_text import members
from noworse.files.splices import (
    REMOVE,
    Changes,
    Record,
    Splice,
    line_break_before,
    line_end,
    lines_added,
    relisted,
    spliced,
)
from noworse.testgen.corpus.formats import holds_record, json_list_opening


def edit_json_lines(text: str, changes: Changes) -> str:
    lines = text.encode().splitlines(keepends=True)
    places = [number for number, line in enumerate(lines) if holds_record(line)]
    for position, values in changes.updated.items():
        line = lines[places[position]].decode()
        lines[places[position]] = spliced(line, _set(line, line.index("{"), values)).encode()
    for position in changes.deleted:
        lines[places[position]] = b""
    kept = b"".join(lines).decode()
    return spliced(kept, [lines_added(kept, len(kept), map(_dump, changes.added), line_end(text))])


def edit_json(text: str, changes: Changes) -> str:
    if text.strip() in ("", "[]"):
        return json.dumps(changes.added, ensure_ascii=False, indent=2) + line_end(text)
    if (opening := json_list_opening(text)) is None:
        if not (changes.added or changes.deleted):
            return spliced(text, _set(text, text.index("{"), changes.updated[0]))
        return edit_json(f"[{text.strip()}]{line_end(text)}", changes)
    cases = members(text, opening)
    last = text[cases[-1].start : cases[-1].end] if cases else ""
    margin = line_break_before(text, cases[-1].start) if "\n" in last else ""
    added = [_dump_like(record, last, margin) for record in changes.added]
    splices = [*relisted(text, opening, [case[:2] for case in cases], changes.deleted, added)]
    for position, values in changes.updated.items():
        splices += _set(text, cases[position].start, values)
    return spliced(text, splices)


def _set(text: str, opening: int, values: Record) -> Iterator[Splice]:
    entries = members(text, opening)
    removed, new = set(), dict(values)
    for index, entry in enumerate(entries):
        if entry.key is not None and entry.key in new:
            if (value := new.pop(entry.key)) is REMOVE:
                removed.add(index)
            else:
                yield Splice(entry.value_start, entry.end, _dump(value))
    added = [f"{_dump(key)}: {_dump(value)}" for key, value in new.items() if value is not REMOVE]
    yield from relisted(text, opening, [entry[:2] for entry in entries], removed, added)


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _dump_like(record: Record, neighbour: str, margin: str) -> str:
    """On several lines if its neighbour is, with the same indent."""
    if not margin:
        return _dump(record)
    indent = line_break_before(neighbour, neighbour.index('"')).removeprefix(margin)
    return json.dumps(record, ensure_ascii=False, indent=indent).replace("\n", margin)
