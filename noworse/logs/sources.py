"""The entries of a log file, one at a time, whatever holds them."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any

import ijson
from jiter import from_json

from noworse.core.errors import InputError, Where
from noworse.files import parquet, spreadsheets
from noworse.files.text import MAX_CASE_BYTES, read_bytes
from noworse.files.yaml_tree import Sequence, read_yaml
from noworse.logs.entries import Skip
from noworse.testgen.corpus.formats import YAML
from noworse.testgen.corpus.scalars import Cell

Entries = Iterator[tuple[str, Any]]
"""Each entry after its place in the file. An entry that cannot be read is a `Skip`."""

CONTAINERS = ("data", "observations", "resourceSpans", "resourceLogs", "logs", "items", "runs")
"""Keys under which an export lists its entries."""
MAX_DEPTH = 200
_FIRST_LINE = 1 << 20
_NOT_UTF8 = "not UTF-8 text"


class TableRow(dict[str, Cell]):
    """Cells by the names in the header."""


def read_entries(path: Path, recognise: spreadsheets.Recognise) -> Entries:
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix
    try:
        if suffix in YAML:
            yield from _items(path, read_yaml(path))
        elif suffix in parquet.SUFFIXES:
            with path.open("rb") as file:
                rows = enumerate(parquet.read_rows(file, path), 1)
                yield from ((f"{path}, row {number}", row) for number, row in rows)
        elif suffix in spreadsheets.WORKBOOKS:
            yield from _rows(path, spreadsheets.read_workbook(read_bytes(path), path, recognise))
        else:
            with _open(path) as text:
                if suffix in spreadsheets.DELIMITED:
                    yield from _rows(path, spreadsheets.read_delimited(text, path, recognise))
                elif suffix == ".json" or _is_indented_json(text):
                    yield from _document(path, text)
                else:
                    yield from _lines(path, text)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        problem = f"The file cannot be read: {getattr(error, 'strerror', None) or error}."
        raise InputError(problem, "Check its path and encoding.", Where(str(path))) from None


def _open(path: Path) -> IO[str]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() in (".gz", ".gzip") else open
    file = opener(path, "rb")
    is_wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    # A bad byte costs its own entry only.
    return io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", "surrogateescape", "")


def _is_indented_json(text: IO[str]) -> bool:
    """Exports are saved under any name. A pipe cannot be read twice, so it must hold lines."""
    if not text.seekable():
        return False
    first = text.readline(_FIRST_LINE)
    text.seek(0)
    return first.strip() in ("[", "{")


def _lines(path: Path, text: IO[str]) -> Entries:
    name, number = str(path), 0
    while line := text.readline(MAX_CASE_BYTES):
        number += 1
        if len(line) == MAX_CASE_BYTES:
            while line and not line.endswith(("\n", "\r")):
                line = text.readline(_FIRST_LINE)
            yield f"{name}:{number}", Skip(f"longer than {MAX_CASE_BYTES >> 20} MB")
        elif not line.isspace():
            yield f"{name}:{number}", _parsed(line)


def _parsed(line: str) -> Any:
    try:
        return from_json(line.encode(), cache_mode="keys")
    except UnicodeEncodeError:
        return Skip(_NOT_UTF8)
    except ValueError:
        return Skip("not valid JSON")


def _document(path: Path, text: IO[str]) -> Entries:
    """A .json file is a list, an object around a list, one entry, or JSON Lines after all."""
    first = text.readline(_FIRST_LINE)
    text.seek(0)
    if not first or isinstance(_parsed(first), dict):
        yield from _lines(path, text)
        return
    number = 0
    try:
        prefix = _list_prefix(text)
        text.seek(0)
        items = ijson.items(_events(text), prefix)
        for number, item in enumerate(items, 1):
            yield f"{path}, item {number}", item
    except (ijson.JSONError, Skip):
        yield f"{path}, item {number + 1}", Skip("not valid JSON, so the rest was not read")


def _list_prefix(text: IO[str]) -> str:
    for prefix, event, _ in _events(text):
        if event == "start_array" and prefix in ("", *CONTAINERS):
            return f"{prefix}.item".lstrip(".")
        if event == "end_map" and not prefix:
            break
    return ""


def _events(text: IO[str]) -> Iterator[tuple[str, str, Any]]:
    depth = 0
    for event in ijson.parse(_Bytes(text), multiple_values=True, use_float=True):
        depth += event[1].startswith("start") - event[1].startswith("end")
        if depth > MAX_DEPTH:
            raise Skip("nested too deep")
        yield event


class _Bytes:
    def __init__(self, text: IO[str]) -> None:
        self.text = text

    def read(self, size: int) -> bytes:
        return self.text.read(size // 4).encode(errors="surrogateescape")


def _items(path: Path, tree: Any) -> Entries:
    if isinstance(tree, Sequence):
        yield from ((f"{path}:{line}", item) for line, item in zip(tree.lines, tree, strict=True))
    elif tree is not None:
        yield str(path), tree


def _rows(path: Path, table: spreadsheets.Sheet) -> Entries:
    names = [name.strip() for name in table.header.cells]
    for row, following in pairwise(chain(table.any_rows, [None])):
        assert row
        entry: Any = TableRow(zip(names, map(Cell, row.cells), strict=False))
        if not row.cells:
            entry = Skip("has more or fewer cells than the header")
        elif not _is_text("".join(row.cells)):
            entry = Skip(_NOT_UTF8)
        elif following is None and spreadsheets.looks_like_totals(row):
            entry = Skip("is the last row, and looks like totals; move it up if it is a case")
        yield f"{path}:{row.line}", entry


def _is_text(text: str) -> bool:
    return text.isascii() or not any("\udc80" <= character <= "\udcff" for character in text)
