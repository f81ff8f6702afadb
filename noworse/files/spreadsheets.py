"""CSV, TSV and Excel files as rows of text under a header."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from noworse.core.errors import InputError, Where
from noworse.files.text import MAX_CASE_BYTES, MAX_FILE_BYTES, too_large

DELIMITED = (".csv", ".tsv")
WORKBOOKS = (".xlsx",)
SUFFIXES = (*DELIMITED, *WORKBOOKS)
_TOTALS = re.compile(r"\s*(grand total|totals?|sum|summe|gesamt)\W*\d[\d\W]*", re.IGNORECASE)
SEPARATORS = ",;\t|"
MAX_CELLS = 20_000_000
HEADER_WITHIN = 30
"""The rows in which the header is looked for, since titles and notes may stand above it."""

Recognise = Callable[[list[str]], int]
"""How much a row looks like the header: 0 if it cannot be."""

csv.field_size_limit(MAX_CASE_BYTES)


class Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]


class Sheet(NamedTuple):
    header: Row
    any_rows: Iterator[Row]
    """Those below the header that hold data. Each is as wide as it, or else has no cells."""
    separator: str = ""
    sheet: str = ""

    def rows(self, path: Path) -> list[Row]:
        """All of them, if all fit the header."""
        rows = list(self.any_rows)
        if ragged := next((r for r in rows if not r.cells), None):
            raise InputError(
                f"This row does not fit the header's {_named(self.header)} columns.",
                "Quote a cell that holds the separator or a line break, and give every row "
                "one cell, even an empty one, for each column.",
                Where(str(path), ragged.line),
            )
        return rows


class NoHeader(InputError):
    """No row was recognised. The caller knows which names it was looking for."""


def looks_like_totals(row: Row) -> bool:
    return bool(_TOTALS.fullmatch("\t".join(row.cells)))


def read_delimited(lines: Iterable[str], path: Path, recognise: Recognise) -> Sheet:
    """`lines` keep their ends. They are consumed as the rows are."""
    lines = (_within_limit(line, number, path) for number, line in enumerate(lines, 1))
    top = list(islice(lines, HEADER_WITHIN))
    usual = "\t" if path.suffix.lower() == ".tsv" else ","
    tried = {mark: _header(_loose_rows(top, mark), recognise) for mark in usual + SEPARATORS}
    separator = max(tried, key=lambda mark: tried[mark][0])
    score, header = tried[separator]
    if not score:
        raise _no_header(tried[usual][1], path)
    # `a, b, c`: the header shows that the space belongs to the separator.
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    body = (line for part in (top[header.last_line :], lines) for line in part)
    rows = _strict_rows(body, separator, spaced, header.last_line, path)
    return Sheet(header, _data_rows(rows, header), separator)


def read_workbook(data: bytes, path: Path, recognise: Recognise) -> Sheet:
    sheets = _sheets(data, path)
    headers = {name: _header(rows[:HEADER_WITHIN], recognise) for name, rows in sheets.items()}
    found = [name for name, (score, _) in headers.items() if score]
    if not found:
        raise _no_header(next((row for _, row in headers.values()), Row(1, 1, [])), path)
    if len(found) > 1:
        raise InputError(
            f"The sheets `{found[0]}` and `{found[1]}` both hold cases.",
            "Save each as a file of its own, or hide the one that is not meant.",
            Where(str(path)),
        )
    header = headers[found[0]][1]
    return Sheet(header, _data_rows(sheets[found[0]][header.line :], header), sheet=found[0])


def _within_limit(line: str, number: int, path: Path) -> str:
    if len(line) > MAX_CASE_BYTES:
        raise too_large(len(line), Where(str(path), number))
    return line


def _header(rows: Iterable[Row], recognise: Recognise) -> tuple[int, Row]:
    scored = ((recognise(row.cells), row) for row in rows if any(row.cells))
    return max(scored, key=lambda pair: pair[0], default=(0, Row(1, 1, [])))


def _no_header(first: Row, path: Path) -> NoHeader:
    shown = ", ".join(f"`{cell[:40]}`" for cell in first.cells[:12] if cell) or "nothing"
    problem = f"No row names the input's columns. The first row holds {shown}."
    return NoHeader(problem, where=Where(str(path), first.line))


def _loose_rows(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator)
    done = 0
    # What is wrong with a row is said when it is read strictly.
    with suppress(csv.Error):
        for cells in reader:
            yield Row(done + 1, done := reader.line_num, cells)


def _strict_rows(
    lines: Iterable[str], separator: str, spaced: bool, above: int, path: Path
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    done = above
    try:
        for cells in reader:
            yield Row(done + 1, done := above + reader.line_num, cells)
    except csv.Error as error:
        raise InputError(
            f"The quotes in this row do not pair up ({error}).",
            'Put the whole cell in quotes, and double each quote inside it: "say ""hi""".',
            Where(str(path), done + 1),
        ) from None


def _named(header: Row) -> int:
    """A separator at the end of the header names no column."""
    return max(index for index, name in enumerate(header.cells, 1) if name.strip())


def _data_rows(rows: Iterable[Row], header: Row) -> Iterator[Row]:
    width, named = len(header.cells), _named(header)
    for row in rows:
        cells = row.cells
        comment = len(cells) == 1 < named and cells[0].startswith("#")
        if comment or cells == header.cells or not "".join(cells).strip():
            continue
        if len(cells) < named or "".join(cells[named:]).strip():
            yield row._replace(cells=[])
        else:
            yield row if len(cells) == width else row._replace(cells=(cells + [""] * width)[:width])


def _sheets(data: bytes, path: Path) -> dict[str, list[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_FILE_BYTES >> 20} MB")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            sheet.name: _sheet_rows(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except (BadZipFile, CalamineError, ValueError) as error:
        raise InputError(
            f"The workbook cannot be read: {error}.",
            "Save it again as .xlsx with no password and no stray cells, or as CSV UTF-8.",
            Where(str(path)),
        ) from None


def _sheet_rows(sheet: Any) -> list[Row]:
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > MAX_CELLS:
        raise ValueError(f"the sheet `{sheet.name}` spans over {MAX_CELLS:,} cells")
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [Row(line, line, [_text(cell) for cell in row]) for line, row in enumerate(values, 1)]
    # A cell that is merged downwards holds its value for each row that it spans.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row.cells[left : left + 1] = rows[top].cells[left : left + 1]
    return rows


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # Excel shows 15 digits; the rest is the noise of binary fractions.
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)
