"""The records in a file of cases, whatever its format."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import Signature
from noworse.files import parquet, spreadsheets
from noworse.files.json_text import JsonMember, members, parse_json
from noworse.files.text import MAX_CASE_BYTES, decode, too_large
from noworse.files.yaml_tree import Sequence, parse_yaml
from noworse.testgen.corpus.columns import Header, RowReader
from noworse.testgen.corpus.data_sets import DataSetRows
from noworse.testgen.corpus.records import is_note
from noworse.testgen.corpus.scalars import Marks, is_null

JSON_LINES = (".jsonl", ".ndjson")
JSON = (".json",)
YAML = (".yaml", ".yml")
SUFFIXES = (
    *JSON_LINES,
    *JSON,
    *YAML,
    *spreadsheets.DELIMITED,
    *spreadsheets.WORKBOOKS,
    *parquet.SUFFIXES,
)
LIST_KEY = "cases"
_TOTALS = re.compile(r"\s*(grand total|totals?|sum|summe|gesamt)\W*\d[\d\W]*", re.IGNORECASE)


class Records(NamedTuple):
    entries: Iterable[tuple[Any, Where]]
    marks: Marks = Marks()


class NotCases(InputError):
    """The file holds something else, such as an input or a schema."""


def read_records(data: bytes, path: Path, signature: Signature) -> Records:
    if path.suffix.lower() in (*spreadsheets.DELIMITED, *spreadsheets.WORKBOOKS):
        return _table(data, path, signature)
    record_of = DataSetRows(signature).record
    return Records((record_of(row, where), where) for row, where in read_objects(data, path))


def read_objects(data: bytes, path: Path) -> Iterator[tuple[Any, Where]]:
    """The entries of a file that is no spreadsheet, as they are written."""
    suffix = path.suffix.lower()
    if suffix in JSON_LINES:
        return _json_lines(decode(data, path).encode(), str(path))
    if suffix in JSON:
        return _json(decode(data, path), str(path))
    if suffix in YAML:
        return _yaml(parse_yaml(decode(data, path), path), str(path))
    if suffix in parquet.SUFFIXES:
        rows = enumerate(parquet.read_rows(io.BytesIO(data), path), 1)
        return ((row, Where(str(path), number)) for number, row in rows)
    raise InputError(
        f"`{suffix or path.name}` is no format for cases.",
        suggest("", SUFFIXES),
        Where(str(path)),
    )


def holds_record(line: bytes) -> bool:
    """Whether a line of a JSON Lines file is neither blank nor a comment."""
    return line[:1] == b"{" or not (line.isspace() or line.lstrip().startswith((b"#", b"//")))


def json_list_opening(text: str) -> int | None:
    """Where the list of cases opens in a valid JSON document. None if it is a single case."""
    start = len(text) - len(text.lstrip())
    if text[start] == "[":
        return start
    return next((m.value_start for m in members(text, start) if m.key == LIST_KEY), None)


def read_table(data: bytes, path: Path, header: Header) -> spreadsheets.Sheet:
    if path.suffix.lower() in spreadsheets.WORKBOOKS:
        return spreadsheets.read_workbook(data, path, header.recognise)
    # A StringIO would take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(decode(data, path).encode()), "utf-8", newline="")
    return spreadsheets.read_delimited(lines, path, header.recognise)


def _json_lines(text: bytes, file: str) -> Iterator[tuple[Any, Where]]:
    for number, line in enumerate(text.splitlines(keepends=True), 1):
        if holds_record(line):
            where = Where(file, number)
            _check_size(len(line), where)
            yield parse_json(line.rstrip(), where), where


def _json(text: str, file: str) -> Iterator[tuple[Any, Where]]:
    records = _listed(parse_json(text.encode(), Where(file)) if text.strip() else [], file)
    opening = json_list_opening(text) if records else None
    places = [JsonMember(0, len(text), 0)] if opening is None else members(text, opening)
    line, counted = 1, 0
    for record, place in zip(records, places, strict=False):
        line += text.count("\n", counted, place.start)
        counted = place.start
        _check_size(place.end - place.start, Where(file, line))
        yield record, Where(file, line)


def _yaml(tree: Any, file: str) -> Iterator[tuple[Any, Where]]:
    records = _listed(tree, file)
    for index, record in enumerate(records):
        line = records.lines[index] if isinstance(records, Sequence) else record.line
        yield record, Where(file, line)


def _listed(document: Any, file: str) -> list[Any]:
    """A document is a list of cases, holds one under `cases`, or is a single case."""
    if isinstance(document, dict) and LIST_KEY in document:
        if others := [k for k in document if k != LIST_KEY and not is_note(k) and k != "$schema"]:
            remedy = "Move it into the cases, or start its name with `_` to keep it as a note."
            raise InputError(f"`{others[0]}` has no meaning beside `cases`.", remedy, Where(file))
        document = document[LIST_KEY]
    elif isinstance(document, dict) and document.keys() & {"input", "input_ref", "expect"}:
        return [document]
    if isinstance(document, list):
        return document
    if is_null(document):
        return []
    raise NotCases(
        "The file holds neither a case nor a list of cases.",
        'A case is {"input": ..., "expect": ...}. Keep other files out of the corpus.',
        Where(file),
    )


def _table(data: bytes, path: Path, signature: Signature) -> Records:
    if not data.strip():
        return Records(())
    header = Header(signature)
    try:
        table = read_table(data, path, header)
    except spreadsheets.NoHeader as error:
        names = ", ".join(f"`{name}`" for name in signature.parameters)
        remedy = f"Name them after the parameters of `{signature.name}`: {names}."
        raise InputError(error.problem, remedy, error.where) from None
    reader = RowReader(header, header.columns(table.header, str(path)))
    rows = table.rows(path)
    if len(rows) > 1 and _TOTALS.fullmatch("\t".join(rows[-1].cells)):
        remedy = "Remove it, or move it up if it is a case."
        raise InputError("The last row looks like totals.", remedy, Where(str(path), rows[-1].line))
    # A workbook's numbers are numbers already, and are spelt out here with a point.
    marks = Marks() if table.sheet else reader.marks(rows, table.separator)
    file = str(path)
    return Records(((reader.record(row.cells), Where(file, row.line)) for row in rows), marks)


def _check_size(size: int, where: Where) -> None:
    if size > MAX_CASE_BYTES:
        raise too_large(size, where)
