"""Waiting pairs as a file for people who review elsewhere, and their labels read back."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args
from unicodedata import normalize

from noworse.core.digest import digest
from noworse.core.errors import InputError, Where
from noworse.core.formatting import one_line, plain
from noworse.files import spreadsheets
from noworse.files.git import keep_out_of_git
from noworse.files.text import decode, read_bytes, write_atomically
from noworse.harness.judge.questions import Acceptable, labels_from
from noworse.harness.review.waiting_pairs import WaitingPair, WaitingPairs
from noworse.testgen.corpus.formats import JSON_LINES, read_objects
from noworse.testgen.corpus.media import with_media

COLUMNS = ("id", "input", "left", "right", "rubric", "acceptable")

_CHOICES: dict[str, Acceptable] = {choice: choice for choice in get_args(Acceptable)}
_JUDGED = ("left", "right", "rubric")
_FORMULA = ("=", "+", "-", "@")
_AS_EXPORTED = "Keep the columns `id` and `acceptable` of the file that `--export` wrote."


class Imported(NamedTuple):
    pairs: int
    blank: int
    changed: int
    """Answers whose earlier label was another."""
    kept: int
    """Pairs whose row was imported before, and which have been judged otherwise since."""


class _Read(NamedTuple):
    labels: dict[str, bool]
    """Of the rows that say something new."""
    choices: dict[str, Acceptable]
    blank: int
    kept: int


def export_pairs(waiting: WaitingPairs, path: Path) -> None:
    suffix, rows = path.suffix.lower(), list(map(_row, waiting.pairs))
    if suffix not in (*JSON_LINES, ".csv"):
        raise InputError("Pairs are written as .jsonl or .csv.", "Rename it.", Where(str(path)))
    _require_no_work_lost(waiting, path)
    waiting.store.note_exported({pair.question.id: pair.question.keys for pair in waiting.pairs})
    waiting.store.note_cells({row["id"]: {c: _hash(row[c]) for c in _JUDGED} for row in rows})
    if any(pair.case.imported for pair in waiting.pairs):
        keep_out_of_git(path)
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    write_atomically(path, _csv(rows) if suffix == ".csv" else "".join(lines))


def import_labels(waiting: WaitingPairs, path: Path) -> Imported:
    """A file with any fault changes nothing."""
    labels, choices, blank, kept = _read_labels(waiting, path)
    stored = waiting.store.labels()
    waiting.save(labels)
    waiting.store.note_imported(choices)
    changed = sum(stored.get(key, label) != label for key, label in labels.items())
    return Imported(len(choices), blank, changed, kept)


def _require_no_work_lost(waiting: WaitingPairs, path: Path) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    where = Where(str(path))
    try:
        labels = _read_labels(waiting, path).labels
    except InputError:
        problem = "This file exists and is not an export, so it was not replaced."
        raise InputError(problem, "Choose another name.", where) from None
    if not labels.items() <= waiting.store.labels().items():
        problem = "This file holds labels that have not been imported."
        raise InputError(problem, "Import it first, or choose another name.", where)


def _row(pair: WaitingPair) -> dict[str, Any]:
    question = pair.question
    given = with_media(pair.case.input)
    cells = question.id, given, question.left.shown, question.right.shown, question.rubric
    return dict(zip(COLUMNS, (*cells, ""), strict=True))


def _csv(rows: list[dict[str, Any]]) -> str:
    # The mark tells Excel that the file is UTF-8.
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *(map(_cell, row.values()) for row in rows)])
    return f"\ufeff{text.getvalue()}"


def _cell(value: Any) -> str:
    text = plain(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text


def _hash(value: Any) -> str:
    """Without what a spreadsheet changes: spacing, accents' form, the mark before a formula."""
    return digest("".join(normalize("NFC", _cell(value)).split()).lstrip("'"))


def _read_labels(waiting: WaitingPairs, path: Path) -> _Read:
    store, blank = waiting.store, 0
    stored, before = store.labels(), store.imported()
    labels: dict[str, bool] = {}
    choices: dict[str, Acceptable] = {}
    kept: set[str] = set()
    for entry, where in _entries(path):
        named = entry.items() if isinstance(entry, dict) else ()
        fields = {str(name).strip().lower(): value for name, value in named}
        pair_id, choice = _read_entry(fields, where)
        if not (keys := store.exported(pair_id)):
            problem = f"This project exported no pair with the id `{one_line(pair_id, 40)}`."
            raise InputError(problem, _AS_EXPORTED, where)
        if choice is None:
            blank += 1
            continue
        _require_as_exported(fields, store.cells(pair_id), where)
        given = labels_from(keys, choice)
        # A file is imported again as it fills up, which must not undo a correction made since.
        is_stale = before.get(pair_id) == choice and not given.items() <= stored.items()
        new = {} if is_stale else given
        kept.update([pair_id] * is_stale)
        clashes = [labels.setdefault(key, label) != label for key, label in new.items()]
        earlier = labels_from(keys, choices.setdefault(pair_id, choice))
        if any(clashes) or earlier != given:
            problem = "An earlier row gives the same answer a different label."
            raise InputError(problem, "Keep one of the two.", where)
    return _Read(labels, choices, blank, len(kept))


def _require_as_exported(fields: dict[str, Any], cells: dict[str, str], where: Where) -> None:
    """A label is saved for the text that its id was exported with, so it must be of that text."""
    for column, exported in cells.items():
        if fields.get(column) not in (None, "") and _hash(fields[column]) != exported:
            raise InputError(
                f"`{column}` is not the text that was exported with this row's `id`.",
                "If cells were moved or edited, put them back and check the labels. "
                "If only their form changed, keep just the columns `id` and `acceptable`.",
                where,
            )


def _read_entry(fields: dict[str, Any], where: Where) -> tuple[str, Acceptable | None]:
    if not isinstance(pair_id := fields.get("id"), str):
        raise InputError("This row has no `id`.", _AS_EXPORTED, where)
    written = "" if fields.get("acceptable") is None else str(fields["acceptable"]).strip()
    if written and written.lower() not in _CHOICES:
        remedy = "Write `left`, `right`, `both` or `neither`, or leave it empty."
        raise InputError(f"`acceptable` cannot be `{one_line(written, 40)}`.", remedy, where)
    return one_line(pair_id).lower(), _CHOICES.get(written.lower())


def _entries(path: Path) -> Iterator[tuple[Any, Where]]:
    data, suffix = read_bytes(path), path.suffix.lower()
    if suffix in (*JSON_LINES, ".json"):
        return read_objects(path, data)
    if suffix not in spreadsheets.SUFFIXES:
        remedy = "Save it as .jsonl, .csv or .xlsx."
        raise InputError("Labels cannot be read from such a file.", remedy, Where(str(path)))
    try:
        if suffix in spreadsheets.WORKBOOKS:
            sheet = spreadsheets.read_workbook(data, path, _is_header)
        else:
            lines = io.StringIO(decode(data, path), newline="")
            sheet = spreadsheets.read_delimited(lines, path, _is_header)
    except spreadsheets.NoHeader as error:
        raise InputError("No row names the columns.", _AS_EXPORTED, error.where) from None
    names = sheet.header.cells
    rows = sheet.rows(path)
    return ((dict(zip(names, r.cells, strict=True)), Where(str(path), r.line)) for r in rows)


def _is_header(names: list[str]) -> int:
    folded = [name.strip().lower() for name in names]
    return folded.count("id") == folded.count("acceptable") == 1
