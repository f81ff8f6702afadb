"""Edits to CSV, TSV and Excel files. A key that has no column yet gets one at the right."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from noworse.core.errors import InputError, Where
from noworse.core.shapes import Signature
from noworse.files.splices import (
    REMOVE,
    Changes,
    Record,
    line_end,
    lines_added,
    regrouped,
    spliced,
)
from noworse.files.text import decode
from noworse.testgen.corpus.columns import Column, Header, RowReader
from noworse.testgen.corpus.convert import split_words
from noworse.testgen.corpus.formats import open_table

Cells = dict[int, Any]
"""New values by column. REMOVE empties a cell."""

_FORMULA = re.compile(r"\s*(=|[-+@].*[(|!])")
_WORD_LISTS = ("tags", "forbid", "models_seen_failing", "models_seen_passing")
_FRAGILE_PARTS = ("xl/charts/", "xl/media/", "xl/pivotTables/", "xl/threadedComments/")


class _Grid:
    """A table, and the cells that some changes put into it."""

    def __init__(self, data: bytes, path: Path, signature: Signature, changes: Changes) -> None:
        self.header = Header(signature)
        with open_table(path, self.header, data) as self.table:
            self.rows = self.table.rows(path)
        columns = self.header.columns(self.table.header, str(path))
        marks = RowReader(self.header, columns).marks(self.rows, self.table.separator)
        self.decimal = marks.decimal or ("," if self.table.separator == ";" else ".")
        self.names = list(self.table.header.cells)
        while not self.names[-1].strip():
            self.names.pop()
        self.old_width = len(self.names)
        self.columns = [_parts(column) for column in columns[: self.old_width]]
        self.updated = {position: self._cells(v) for position, v in changes.updated.items()}
        self.added = [self._cells(record) for record in changes.added]

    def _cells(self, values: Record) -> Cells:
        cells: Cells = {}
        for key, value in values.items():
            cells |= {i: REMOVE for i, column in enumerate(self.columns) if column[:1] == (key,)}
            if value is not REMOVE:
                cells.update(self._placed((key,), value))
        return cells

    def _placed(self, column: Column, value: Any) -> Iterator[tuple[int, Any]]:
        is_split = any(other[: len(column)] == column for other in self.columns)
        spreads = is_split or column in (("input",), ("expect",))
        if column not in self.columns and isinstance(value, dict) and spreads:
            for key, item in regrouped(value, lambda key: (*column, key) in self.columns).items():
                yield from self._placed((*column, *key.split(".")), item)
            return
        if column not in self.columns:
            name = ".".join(column)
            is_plain = len(column) > 1 or self.header.meanings([*self.names, name])[-1] == column
            self.names.append(name if is_plain else f"case.{name}")
            self.columns.append(column)
        yield self.columns.index(column), _cell_value(column, value)


def edit_delimited(data: bytes, path: Path, signature: Signature, changes: Changes) -> str:
    grid = _Grid(data, path, signature, changes)
    text = decode(data, path)
    lines = io.StringIO(text, newline="").readlines()
    header, separator = grid.table.header, grid.table.separator
    writer = _RowWriter(grid, lines[header.line - 1].startswith('"'), path)
    gap = " " if grid.old_width > 1 and grid.names[1].startswith(" ") else ""
    new_names = [gap + name for name in grid.names[grid.old_width :]]

    def rewrite(first: int, last: int, row: str | None) -> None:
        end = lines[last - 1][len(lines[last - 1].rstrip("\r\n")) :]
        lines[first - 1 : last] = [""] * (last - first) + ["" if row is None else row + end]

    if new_names:
        rewrite(
            header.line, header.last_line, writer.line(grid.names[: grid.old_width] + new_names)
        )
    for position, row in enumerate(grid.rows):
        if position in changes.deleted:
            rewrite(row.line, row.last_line, None)
        elif position in grid.updated:
            rewrite(row.line, row.last_line, writer.row(row.cells, grid.updated[position]))
        elif new_names:
            widened = lines[row.last_line - 1].rstrip("\r\n") + separator * len(new_names)
            rewrite(row.last_line, row.last_line, widened)
    kept = "".join(lines)
    added = [writer.row([], cells) for cells in grid.added]
    return spliced(kept, [lines_added(kept, len(kept), added, line_end(text))])


class _RowWriter:
    def __init__(self, grid: _Grid, quote_all: bool, path: Path) -> None:
        self.grid = grid
        self.quote_all = quote_all
        self.path = path

    def row(self, old: list[str], cells: Cells) -> str:
        texts = old + [""] * (len(self.grid.names) - len(old))
        for index, value in cells.items():
            if value != texts[index]:
                texts[index] = self._text(value)
        return self.line(texts)

    def line(self, texts: list[str]) -> str:
        line = io.StringIO()
        quoting: Any = csv.QUOTE_ALL if self.quote_all else csv.QUOTE_MINIMAL
        csv.writer(line, delimiter=self.grid.table.separator, quoting=quoting).writerow(texts)
        return line.getvalue().removesuffix("\r\n")

    def _text(self, value: Any) -> str:
        if isinstance(value, float):
            # With exactly three decimals, the mark could be taken for one that groups digits.
            return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value)).replace(".", self.grid.decimal)
        if not isinstance(value, str):
            return "" if value is REMOVE else json.dumps(value)
        if _FORMULA.match(value):
            raise InputError(
                f"A spreadsheet would run `{value[:40]}` as a formula, so it was not written.",
                "Keep this case in a .jsonl or .xlsx file.",
                Where(str(self.path)),
            )
        return value


def edit_workbook(data: bytes, path: Path, signature: Signature, changes: Changes) -> bytes:
    from openpyxl import load_workbook

    grid = _Grid(data, path, signature, changes)
    book = load_workbook(io.BytesIO(data), rich_text=True)
    _check_nothing_is_lost(book, data, path)
    sheet = book[grid.table.sheet]
    header = grid.table.header.line
    _write(sheet, header, dict(list(enumerate(grid.names))[grid.old_width :]))
    for position, cells in grid.updated.items():
        _write(sheet, grid.rows[position].line, cells)
    for line, cells in enumerate(grid.added, (grid.rows[-1].line if grid.rows else header) + 1):
        _write(sheet, line, cells)
    for position in sorted(changes.deleted, reverse=True):
        sheet.delete_rows(grid.rows[position].line)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def empty_table(path: Path, signature: Signature) -> bytes:
    from openpyxl import Workbook

    names = ["id", *signature.parameters]
    if path.suffix.lower() != ".xlsx":
        return (("\t" if path.suffix.lower() == ".tsv" else ",").join(names) + "\n").encode()
    book = Workbook()
    book.worksheets[0].append(names)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def _write(sheet: Any, line: int, cells: Cells) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    for index, value in cells.items():
        cell = sheet.cell(line, index + 1)
        if isinstance(value, str):
            cell.value = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
            # Text that starts with `=` stays text.
            cell.data_type = "s"
        else:
            cell.value = None if value is REMOVE else value


def _check_nothing_is_lost(book: Any, data: bytes, path: Path) -> None:
    cells = (cell for sheet in book.worksheets for row in sheet.iter_rows() for cell in row)
    parts = ZipFile(io.BytesIO(data)).namelist()
    if any(cell.data_type == "f" for cell in cells) or any(
        part.startswith(_FRAGILE_PARTS) for part in parts
    ):
        raise InputError(
            "The workbook holds formulas, charts, pictures or threads, which an edit would lose.",
            "Make the change in Excel, or keep the cases in a workbook of plain values.",
            Where(str(path)),
        )


def _parts(column: Column) -> Column:
    return tuple(part for key in column for part in key.split("."))


def _cell_value(column: Column, value: Any) -> Any:
    if column[0] in _WORD_LISTS and value and split_words(joined := ", ".join(value)) == value:
        return joined
    if value is None and column[0] not in ("input", "expect"):
        return REMOVE
    return value if isinstance(value, str | int | float) else json.dumps(value, ensure_ascii=False)
