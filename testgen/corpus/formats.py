"""The records in a file of cases, whatever its format."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeVar

from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import Signature
from noworse.files import parquet, spreadsheets
from noworse.files.json_stream import JsonStream
from noworse.files.json_text import members, parse_json
from noworse.files.text import MAX_CASE_BYTES, open_bytes, open_text, too_large
from noworse.files.yaml_tree import Sequence, parse_yaml
from noworse.testgen.corpus.columns import Header, RowReader
from noworse.testgen.corpus.data_sets import DataSetRows
from noworse.testgen.corpus.records import is_note
from noworse.testgen.corpus.scalars import Marks, is_null

JSON_LINES = (".jsonl", ".ndjson")
JSON = (".json",)
YAML = (".yaml", ".yml")
SUFFIXES = (*JSON_LINES, *JSON, *YAML, *spreadsheets.SUFFIXES, *parquet.SUFFIXES)
LIST_KEY = "cases"
_T = TypeVar("_T")


class Records(NamedTuple):
    entries: Iterable[tuple[Any, Where]]
    marks: Marks = Marks()


class NotCases(InputError):
    """The file holds something else, such as an input or a schema."""


def read_records(path: Path, signature: Signature, content: bytes | None = None) -> Records:
    """`content` is read in the file's place. No file is held beside the records made of it."""
    if path.suffix.lower() in spreadsheets.SUFFIXES:
        return _table(path, signature, content)
    record_of = DataSetRows(signature).record
    return Records((record_of(row, where), where) for row, where in read_objects(path, content))


def read_objects(path: Path, content: bytes | None = None) -> Iterator[tuple[Any, Where]]:
    """The entries of a file that is no spreadsheet, as they are written."""
    suffix = path.suffix.lower()
    if suffix in parquet.SUFFIXES:
        with open_bytes(path, content) as file:
            rows = enumerate(parquet.read_rows(file, path), 1)
            yield from ((row, Where(str(path), number)) for number, row in rows)
        return
    with open_text(path, content) as text:
        if suffix in JSON_LINES:
            yield from _json_lines(text, str(path))
        elif suffix in JSON:
            yield from _json(JsonStream(text, str(path)), str(path))
        elif suffix in YAML:
            yield from _yaml(parse_yaml(text, path), str(path))
        else:
            problem = f"`{suffix or path.name}` is not a format for cases."
            raise InputError(problem, suggest("", SUFFIXES), Where(str(path)))


def holds_record(line: bytes) -> bool:
    """Whether a line of a JSON Lines file is neither blank nor a comment."""
    return line[:1] == b"{" or not (line.isspace() or line.lstrip().startswith((b"#", b"//")))


def json_list_opening(text: str) -> int | None:
    """Where the list of cases opens in a valid JSON document. None if it is a single case."""
    start = len(text) - len(text.lstrip())
    if text[start] == "[":
        return start
    return next((m.value_start for m in members(text, start) if m.key == LIST_KEY), None)


@contextmanager
def open_table(
    path: Path, header: Header, content: bytes | None = None
) -> Iterator[spreadsheets.Sheet]:
    if path.suffix.lower() in spreadsheets.WORKBOOKS:
        with open_bytes(path, content) as file:
            yield spreadsheets.read_workbook(file.read(), path, header.recognise)
    else:
        with open_text(path, content) as lines:
            yield spreadsheets.read_delimited(lines, path, header.recognise)


def _json_lines(text: TextIO, file: str) -> Iterator[tuple[Any, Where]]:
    for number, line in enumerate(map(str.encode, text), 1):
        if holds_record(line):
            where = Where(file, number)
            if len(line) > MAX_CASE_BYTES:
                raise too_large(len(line), where)
            yield parse_json(line.rstrip(), where), where


def _json(stream: JsonStream, file: str) -> Iterator[tuple[Any, Where]]:
    where = stream.where
    rest: Any = None
    if stream.peek() == "[":
        yield from stream.items()
    elif stream.peek() == "{":
        rest = {}
        for key in stream.keys():  # noqa: SIM118
            if key == LIST_KEY and stream.peek() == "[":
                _listed(rest := rest | {key: []}, file)
                yield from stream.items()
            else:
                rest[key] = stream.value()
    elif stream.peek():
        rest = stream.value()
    stream.end()
    yield from ((record, Where(file, where.line)) for record in _listed(rest, file))


def _yaml(tree: Any, file: str) -> Iterator[tuple[Any, Where]]:
    records = _listed(tree, file)
    lines = records.lines if isinstance(records, Sequence) else [each.line for each in records]
    return zip(_drained(records), (Where(file, line) for line in lines), strict=True)


def _drained(items: list[_T]) -> Iterator[_T]:
    """Each item is let go as soon as the caller has made something of it."""
    items.reverse()
    while items:
        yield items.pop()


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


def _table(path: Path, signature: Signature, content: bytes | None) -> Records:
    with open_bytes(path, content) as data:
        if not any(line.strip() for line in data):
            return Records(())
    header = Header(signature)
    try:
        with open_table(path, header, content) as table:
            reader = RowReader(header, header.columns(table.header, str(path)))
            rows = table.rows(path)
    except spreadsheets.NoHeader as error:
        names = ", ".join(f"`{name}`" for name in signature.parameters)
        remedy = f"Name them after the parameters of `{signature.name}`: {names}."
        raise InputError(error.problem, remedy, error.where) from None
    if len(rows) > 1 and spreadsheets.looks_like_totals(rows[-1]):
        remedy = "Remove it, or move it up if it is a case."
        raise InputError("The last row looks like totals.", remedy, Where(str(path), rows[-1].line))
    # A workbook's numbers are numbers already, and are spelt out here with a point.
    marks = Marks() if table.sheet else reader.marks(rows, table.separator)
    file = str(path)
    entries = ((reader.record(row.cells), Where(file, row.line)) for row in _drained(rows))
    return Records(entries, marks)
