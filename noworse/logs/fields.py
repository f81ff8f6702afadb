"""The fields of a plain entry: those that the user maps, its label, and those that nothing uses."""

from collections.abc import Iterable, Mapping
from typing import Any

from noworse.core.errors import InputError, suggest
from noworse.core.shapes import Signature
from noworse.logs.normalize import unpacked
from noworse.testgen.corpus.columns import Column, Header, put
from noworse.testgen.corpus.convert import fold
from noworse.testgen.corpus.labels import DATA_SET_LABELS, LABELS

IGNORE = "ignore"
_OF_A_CALL = frozenset({"model", "request", "response", "usage", "choices"})


class FieldMap:
    """What the user said that some fields of the entries hold."""

    def __init__(self, signature: Signature, meanings: Mapping[str, str]) -> None:
        self._header = header = Header(signature)
        self.columns = {name: _column(header, name, to) for name, to in meanings.items()}
        self.found: set[str] = set()

    def record(self, entry: dict[str, Any]) -> dict[str, Any]:
        """The keys of a case that the mapped fields give."""
        record: dict[str, Any] = {}
        for name, column in self.columns.items():
            if (value := value_at(entry, name)) is None and name not in entry:
                continue
            self.found.add(name)
            if column and is_given(self._header, column, value):
                put(record, column, value)
        return record

    def others(self, entry: dict[str, Any]) -> dict[str, Any]:
        return type(entry)((key, item) for key, item in entry.items() if key not in self.columns)

    def check(self) -> None:
        if missing := [name for name in self.columns if name not in self.found]:
            problem = f"No entry has the field `{missing[0]}`, so nothing was imported."
            raise InputError(problem, "Spell it in --map as the file does.")


def is_given(header: Header, column: Column, value: Any) -> bool:
    """A null is a label only for a field of the result that may be null."""
    if value is None:
        return column[0] == "expect" and len(column) > 1 and header.takes(column, "null")
    return bool(value != "")


def _column(header: Header, name: str, meaning: str) -> Column:
    if meaning == IGNORE:
        return ()
    if not (column := header.spelt_out(meaning)):
        problem = f"--map {name}={meaning}: that is no parameter, result field or key of a case."
        raise InputError(problem, suggest(meaning, [*header.known(), IGNORE]))
    return column


def label_field(names: Iterable[str]) -> str | None:
    """The field that holds the label, by its usual names. A logged reply is none of them."""
    folded = {fold(name): name for name in names}
    usual = LABELS if folded.keys() & _OF_A_CALL else (*LABELS, *DATA_SET_LABELS)
    return next((folded[name] for name in ("expect", *usual) if name in folded), None)


def value_at(holder: Any, path: str) -> Any:
    if not isinstance(holder, dict):
        return None
    if path in holder:
        return holder[path]
    head, _, rest = path.partition(".")
    return value_at(unpacked(holder.get(head)), rest) if rest else None
