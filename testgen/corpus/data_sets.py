"""The rows of a data set, whose fields are read as the columns of a table are."""

from typing import Any

from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import Signature
from noworse.files.splices import REMOVE
from noworse.testgen.corpus.columns import MAP_IT, Column, Header, overlap, put
from noworse.testgen.corpus.records import KEYS, is_note


class Renamed(dict[str, Any]):
    """The record of a row that names some keys in its own way."""

    written: dict[str, Any]
    columns: dict[str, Column]

    def replaced_by(self, values: dict[str, Any]) -> dict[str, Any]:
        """Removes the row's fields that these new values take the place of."""
        return {name: REMOVE for name, column in self.columns.items() if column[0] in values}


class DataSetRows:
    def __init__(self, signature: Signature) -> None:
        self._header = Header(signature)
        self._keys = frozenset((*KEYS, *self._header.own_parts))
        self._columns: dict[tuple[str, ...], dict[str, Column]] = {}

    def record(self, row: Any, where: Where) -> Any:
        if not isinstance(row, dict) or row.keys() <= self._keys:
            return row
        if (columns := self._columns.get(names := tuple(row))) is None:
            columns = self._columns[names] = self._meanings(names, where)
        if not columns:
            return row
        record = Renamed((key, value) for key, value in row.items() if key not in columns)
        record.written, record.columns = row, columns
        for name, column in columns.items():
            put(record, column, row[name])
        return record

    def _meanings(self, names: tuple[str, ...], where: Where) -> dict[str, Column]:
        """Of the names that are no key. One that is left without a meaning is reported later."""
        given = {"input" if name == "input_ref" else name for name in names if name in self._keys}
        columns: dict[str, Column] = {}
        for name, column in zip(names, self._header.meanings(list(names)), strict=True):
            if name in self._keys or (is_note(name) and "input" in given):
                continue
            if column is None and "input" not in given:
                problem = f"The field `{name}` is no parameter, result field or key of a case."
                raise InputError(problem, f"{suggest(name, self._header.known())} {MAP_IT}", where)
            if column and column[0] in {"input", "expect"} - given:
                if other := next((k for k, c in columns.items() if overlap(c, column)), None):
                    raise InputError(
                        f"`{other}` and `{name}` are the same field.", "Keep one.", where
                    )
                columns[name] = column
        return columns
