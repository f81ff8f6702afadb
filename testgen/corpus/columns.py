"""What each column of a table of cases means."""

import re
from collections.abc import Iterable
from typing import Any

from noworse.baml.value_types import admits
from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import EnumDef, ListOf, Shape, Signature, is_scalar
from noworse.files.spreadsheets import Row
from noworse.testgen.assertions.variants import field_names
from noworse.testgen.corpus.chat_fields import (
    OWN_PARTS,
    replies_in_text,
    sole_parameter,
)
from noworse.testgen.corpus.convert import fold, labels_of
from noworse.testgen.corpus.expectations import follow
from noworse.testgen.corpus.labels import ANSWERS, DATA_SET_LABELS, LABELS, USUAL_INPUTS
from noworse.testgen.corpus.records import KEYS, is_note
from noworse.testgen.corpus.scalars import Cell, Marks, marks_shown_by

Column = tuple[str, ...]
"""The keys under which a cell goes in the record. Empty for a column that is not read."""

_KEYS = {fold(key): key for key in KEYS}
MAP_IT = "Or take the file in with `noworse import`, whose --map says which field is which."
_ROW_NUMBERS = re.compile(r"(Unnamed: 0)?")


class Header:
    """Reads the names of columns, whatever their letter case and spacing."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.parameters = {fold(name): name for name in signature.parameters}
        self.sole = sole_parameter(signature)
        self.own_parts = OWN_PARTS if signature.takes_messages else ()
        self.result = signature.options(signature.result)
        self.fields = field_names(self.result)

    def recognise(self, names: list[str]) -> int:
        columns = self.meanings(names)
        has_input = any(column and column[0] in ("input", "input_ref") for column in columns)
        return len({*filter(None, columns)}) if has_input or not self.parameters else 0

    def columns(self, header: Row, file: str) -> list[Column]:
        where = Where(file, header.line)
        columns: list[Column] = []
        for name, column in zip(header.cells, self.meanings(header.cells), strict=True):
            if column is None:
                raise InputError(
                    f"The column `{name}` is not a parameter, a result field or a case's key.",
                    f"{suggest(name, self.known())} To keep it as a note, start its name with `#`. "
                    + MAP_IT,
                    where,
                )
            if column and (clashes := [c for c in columns if overlap(c, column)]):
                other = header.cells[columns.index(clashes[0])]
                raise InputError(f"`{other}` and `{name}` are the same column.", "Keep one.", where)
            columns.append(column)
        return columns

    def meanings(self, names: list[str]) -> list[Column | None]:
        """None for a name that means nothing."""
        names = [name.strip() for name in names]
        spelt_out = {self._prefixed(name) for name in names}
        columns = [self._prefixed(name) or self._bare(name, spelt_out) for name in names]
        if self.sole and not _has(columns, "input", "input_ref"):
            _claim(columns, names, USUAL_INPUTS, ("input", self.sole))
        if self.sole and not _has(columns, "input", "input_ref"):
            self._claim_text(columns, names)
        if not _has(columns, "expect"):
            _claim(columns, names, LABELS, ("expect",))
        if (not self.fields or replies_in_text(self.signature)) and not _has(columns, "expect"):
            enums = [fold(option.name) for option in self.result if isinstance(option, EnumDef)]
            _claim(columns, names, (*enums, *DATA_SET_LABELS, *ANSWERS), ("expect",))
            # Any other column would hold values outside the set, which the audit refuses.
            if self._is_closed() and columns.count(None) == 1 and not _has(columns, "expect"):
                columns[columns.index(None)] = ("expect",)
        elif not _has(columns, "expect"):
            _claim(columns, names, ("target",), ("expect",))
        return columns

    def _claim_text(self, columns: list[Column | None], names: list[str]) -> None:
        """A chat's reply is `text` too. With no other input, it is what data sets mean by it."""
        folded = list(map(fold, names))
        if self.sole and "text" in folded and replies_in_text(self.signature):
            columns[folded.index("text")] = ("input", self.sole)

    def spelt_out(self, name: str) -> Column | None:
        """What a name means by itself, with no guess."""
        return (self._prefixed(name) or self._bare(name, set())) if name else None

    def known(self) -> list[str]:
        return [*self.signature.parameters, *self.fields, *KEYS]

    def takes(self, column: Column, *kinds: str) -> bool:
        shape = self._shape(column)
        return shape is not None and any(admits(self.signature, shape, kind) for kind in kinds)

    def is_required_text(self, column: Column) -> bool:
        optional = any(self.takes(column[:end], "null") for end in range(2, len(column) + 1))
        if column == ("input", "messages") and self.own_parts:
            return False
        return column[:1] == ("input",) and self.takes(column, "string") and not optional

    def _shape(self, column: Column) -> Shape | None:
        found = None
        if column[:1] == ("expect",):
            found = follow(self.signature.result, ".".join(column[1:]), self.signature)
        elif column[:1] == ("input",) and len(column) > 1:
            parameter = self.signature.parameters[column[1]]
            found = follow(parameter, ".".join(column[2:]), self.signature)
        return found[1] if found else None

    def _is_closed(self) -> bool:
        options = [
            inner
            for option in self.result
            for inner in (
                self.signature.options(option.item) if isinstance(option, ListOf) else [option]
            )
        ]
        return all(labels_of(option) or is_scalar(option, "bool", "null") for option in options)

    def _prefixed(self, name: str) -> Column | None:
        prefix, _, rest = name.partition(".")
        match prefix.lower() if rest else "":
            case "input":
                return self._input(rest) or (self._key(rest) if rest in self.own_parts else None)
            case "expect" | "expected":
                return self._expected(rest) or ("expect", rest)
            case "assert":
                return ("assert", rest)
            case "case":
                return self._key(rest)
        return None

    def _bare(self, name: str, spelt_out: set[Column | None]) -> Column | None:
        """A parameter comes first, then a result field, unless another column spells that out."""
        if _ROW_NUMBERS.fullmatch(name):
            return ()
        meanings = [self._input(name), self._expected(name), self._key(name)]
        found = [column for column in meanings if column]
        free = [column for column in found if column not in spelt_out]
        if not found:
            return () if is_note(name) else None
        return (free or found)[0]

    def _input(self, name: str) -> Column | None:
        first, _, rest = name.partition(".")
        parameter = (
            first if first in self.signature.parameters else self.parameters.get(fold(first))
        )
        if parameter is None:
            return None
        found = follow(self.signature.parameters[parameter], rest, self.signature, fold)
        return found and ("input", parameter, *filter(None, found[0].split(".")))

    def _expected(self, name: str) -> Column | None:
        if self.signature.tools and fold(name) == "calls":
            return ("expect", "calls")
        if not self.fields and not name[0].isdecimal():
            return None
        found = follow(self.signature.result, name, self.signature, fold)
        return found and ("expect", found[0])

    def _key(self, name: str) -> Column | None:
        key = _KEYS.get(fold(name))
        if key == "input" and self.sole:
            return ("input", self.sole)
        if fold(name) in self.own_parts:
            return (fold(name),)
        return (key,) if key else None


class RowReader:
    """Turns the rows under one header into records."""

    def __init__(self, header: Header, columns: list[Column]) -> None:
        self.columns = columns
        self.numeric = [
            i for i, column in enumerate(columns) if header.takes(column, "int", "float")
        ]
        # An empty cell says nothing, except that a required text may be empty.
        self.keeps_empty = [header.is_required_text(column) for column in columns]
        self.has_input = any(column[:1] == ("input",) for column in columns)

    def marks(self, rows: Iterable[Row], separator: str) -> Marks:
        cells = (row.cells[index] for row in rows for index in self.numeric)
        return marks_shown_by(cells, separator)

    def record(self, cells: list[str]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for column, keeps_empty, text in zip(self.columns, self.keeps_empty, cells, strict=True):
            if column and (keeps_empty or text.strip()):
                put(record, column, Cell(text))
        if "input_ref" in record:
            if not any(record.get("input", {}).values()):
                record.pop("input", None)
        elif self.has_input:
            record.setdefault("input", {})
        return record


def put(record: dict[str, Any], column: Column, value: Any) -> None:
    for key in column[:-1]:
        record = record.setdefault(key, {})
    record[column[-1]] = value


def overlap(one: Column, other: Column) -> bool:
    return bool(one and other) and all(a == b for a, b in zip(one, other, strict=False))


def _has(columns: list[Column | None], *keys: str) -> bool:
    return any(column and column[0] in keys for column in columns)


def _claim(
    columns: list[Column | None], names: list[str], usual: tuple[str, ...], meaning: Column
) -> None:
    """Give `meaning` to the one unexplained column that has a usual name for it."""
    found = [i for i, name in enumerate(names) if columns[i] is None and fold(name) in usual]
    if len(found) == 1:
        columns[found[0]] = meaning
