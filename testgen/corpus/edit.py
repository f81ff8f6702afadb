"""Append, update and delete cases in the user's files.

A file is replaced whole, and only if it then reads back as intended. Its format, order, comments,
line ends and encoding stay. An edit that was made since a case was read is never overwritten.
`root` is as in `read_corpus`.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from msgspec.structs import replace

from noworse.core.cases import Case, placeless
from noworse.core.digest import digest
from noworse.core.errors import InputError, Where
from noworse.core.shapes import Signature
from noworse.files import parquet, spreadsheets
from noworse.files.splices import REMOVE, Changes, Record, regrouped
from noworse.files.text import decode, encode_like, read_bytes, write_atomically
from noworse.files.yaml_editor import edit_yaml
from noworse.files.yaml_tree import untyped
from noworse.testgen.corpus import formats
from noworse.testgen.corpus.chat_fields import OWN_PARTS
from noworse.testgen.corpus.data_sets import Renamed
from noworse.testgen.corpus.edit_json import edit_json, edit_json_lines
from noworse.testgen.corpus.edit_table import edit_delimited, edit_workbook, empty_table
from noworse.testgen.corpus.json_form import LABEL_KEYS, plain_record, record_of
from noworse.testgen.corpus.read import CorpusReader, with_unique_ids
from noworse.testgen.corpus.records import derived_id


def append_cases(
    path: Path, records: Iterable[Mapping[str, Any]], signature: Signature, root: Path | None = None
) -> None:
    """Add cases, given in their JSON form, at the end of a file. It is created if need be."""
    with locked(path):
        file = _CaseFile(path, CorpusReader(signature, root))
        file.changes.added.extend(plain_record(record) for record in records)
        _write({file: file.edited()})


def update_cases(
    updates: Iterable[tuple[Case, Mapping[str, Any]]],
    signature: Signature,
    root: Path | None = None,
) -> list[Case]:
    """Give keys of cases new values, in their JSON form or as `Case` holds them, or `REMOVE`.

    Returns those cases as they now read.
    """
    return _change(updates, CorpusReader(signature, root))


def delete_cases(cases: Iterable[Case], signature: Signature, root: Path | None = None) -> None:
    _change(((case, None) for case in cases), CorpusReader(signature, root))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other noworse processes from editing the file, and leaves nothing beside it."""
    name = f"noworse-{digest(os.fspath(Path.home()), os.fspath(path.resolve()))}.lock"
    with FileLock(Path(tempfile.gettempdir(), name)):
        yield


def _change(
    changes: Iterable[tuple[Case, Mapping[str, Any] | None]], reader: CorpusReader
) -> list[Case]:
    by_file = defaultdict(list)
    for case, values in changes:
        by_file[Path(case.where.file)].append((case, values))
    with ExitStack() as locks:
        contents = {}
        for path in sorted(by_file):
            locks.enter_context(locked(path))
            file = _CaseFile(path, reader)
            for case, values in by_file[path]:
                file.change(case, values)
            contents[file] = file.edited()
        _write(contents)
    return [case for file in contents for case in file.updated()]


def _write(contents: Mapping["_CaseFile", bytes]) -> None:
    # A person's editor takes no lock, and a large file takes a while to edit.
    for file in contents:
        if _bytes_of(file.path) != file.found:
            problem = "The file was saved by another program just now, so it was left as it is."
            raise InputError(problem, "Try again.", Where(str(file.path)))
    for file, content in contents.items():
        write_atomically(file.path, content)


def _bytes_of(path: Path) -> bytes:
    return read_bytes(path) if path.exists() else b""


class _CaseFile:
    def __init__(self, path: Path, reader: CorpusReader) -> None:
        self.path, self.reader = path, reader
        self.suffix = path.suffix.lower()
        self.data = self.found = _bytes_of(path)
        if not self.data.strip() and self.suffix in spreadsheets.SUFFIXES:
            self.data = empty_table(path, reader.signature)
        entries, marks = formats.read_records(path, reader.signature, self.data)
        self.make = reader.maker(path.parent, marks).make
        self.records: list[Record] = []
        self.cases: list[Case] = []
        self.by_digest: dict[str, list[int]] = defaultdict(list)
        for position, (record, where) in enumerate(entries):
            self.records.append(record)
            self.cases.append(case := self.make(record, where))
            self.by_digest[case.digest].append(position)
        self.changes = Changes({}, set(), [])
        self._named: dict[int, Case] = {}

    def change(self, case: Case, values: Mapping[str, Any] | None) -> None:
        position = self._position(case)
        _require_unedited(case, self.cases[position], values)
        self._named[position] = case
        if values is None:
            self.changes.deleted.add(position)
        else:
            record = self.records[position]
            fitted = _fitted(plain_record(values), record)
            if isinstance(record, Renamed):
                fitted |= record.replaced_by(fitted)
            self.changes.updated.setdefault(position, {}).update(fitted)

    def updated(self) -> Iterator[Case]:
        for position in self.changes.updated:
            case = self._named[position]
            yield replace(self._updated(position), id=case.id, digest=case.digest)

    def edited(self) -> bytes:
        intended = [_content_of(case) for case in self._intended()]
        content = self._content()
        try:
            cases = self.reader.cases(self.path, content)
        except InputError as error:
            raise self._refusal(error.problem) from None
        if [_content_of(case) for case in cases] != intended:
            raise self._refusal("It would read back differently.")
        with_unique_ids(cases)
        return content

    def _position(self, case: Case) -> int:
        """By id and input, since lines move. Among repeats with no id, the likest and nearest."""
        # A plan numbers the digests of repeated inputs.
        hashed = case.digest.partition(":")[0]
        derived = derived_id(hashed)
        names = {case.id, derived} if case.id.startswith(derived) else {case.id}
        found = [
            position
            for position in self.by_digest[hashed]
            if self.cases[position].id in names and position not in self.changes.deleted
        ]
        if not found:
            problem = f"Case `{case.id}` has changed or gone since the file was read."
            raise InputError(problem, "Run the command again.", case.where)

        def likeness(position: int) -> tuple[bool, bool, bool]:
            other = replace(self.cases[position], id=case.id, digest=case.digest)
            untouched = position not in self.changes.updated
            return _content_of(other) == _content_of(case), other.where == case.where, untouched

        return max(found, key=likeness)

    def _intended(self) -> Iterator[Case]:
        for position, case in enumerate(self.cases):
            if position in self.changes.updated:
                yield self._updated(position)
            elif position not in self.changes.deleted:
                yield case
        yield from (self.make(record, Where(str(self.path))) for record in self.changes.added)

    def _updated(self, position: int) -> Case:
        record = self.records[position] | self.changes.updated[position]
        kept = {key: value for key, value in record.items() if value is not REMOVE}
        return self.make(kept, self.cases[position].where)

    def _content(self) -> bytes:
        if self.suffix in parquet.SUFFIXES:
            raise self._refusal("Parquet is only read.")
        if self.suffix in spreadsheets.WORKBOOKS:
            return edit_workbook(self.data, self.path, self.reader.signature, self.changes)
        if self.suffix in spreadsheets.DELIMITED:
            text = edit_delimited(self.data, self.path, self.reader.signature, self.changes)
        elif self.suffix in formats.YAML:
            before = decode(self.data, self.path)
            written = [r.written if isinstance(r, Renamed) else r for r in self.records]
            text = edit_yaml(before, self.changes, written, formats.LIST_KEY)
        elif self.suffix in formats.JSON:
            text = edit_json(decode(self.data, self.path), self.changes)
        else:
            text = edit_json_lines(decode(self.data, self.path), self.changes)
        return encode_like(text, self.data)

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"The file cannot hold this change, so it was left as it is. {reason}",
            "Make the change by hand, or keep the case in a .jsonl file.",
            Where(str(self.path)),
        )


def _require_unedited(read: Case, now: Case, values: Mapping[str, Any] | None) -> None:
    """A change rests on the case's label, and on the keys that it writes. A deletion, on all."""
    if _content_of(read) == _content_of(now):
        return
    before, after = record_of(read), record_of(now)
    keys = (before.keys() | after.keys()) - {"id"} if values is None else {*LABEL_KEYS, *values}
    if edited := sorted(key for key in keys if before.get(key) != after.get(key)):
        problem = f"`{edited[0]}` of case `{read.id}` has been edited since the file was read."
        raise InputError(problem, "The edit was kept. Run the command again.", now.where)


def _content_of(case: Case) -> Case:
    return replace(case, where=Where(""), assertions=placeless(case.assertions))


def _fitted(values: Record, old: Record) -> Record:
    """New values take the place of the other ways in which the record gave the old ones."""
    if "input" in values and "input_ref" in old:
        values["input_ref"] = REMOVE
    if "input" in values:
        values |= {key: REMOVE for key in OWN_PARTS if key in old}
    if "assert" in values and "assert_extra" in old:
        values.setdefault("assert_extra", REMOVE)
    if "expect" in values:
        values["expect"] = _nested_like(values["expect"], old.get("expect"))
        for key in ("assert", "assert_extra"):
            if key not in values and (rest := _without_equalities(old.get(key))) != old.get(key):
                values[key] = untyped(rest) or REMOVE
    return values


def _nested_like(new: Any, old: Any) -> Any:
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return new
    nested = regrouped(new, lambda key: isinstance(old.get(key), dict))
    return {key: _nested_like(value, old.get(key)) for key, value in nested.items()}


def _without_equalities(tree: Any) -> Any:
    def is_equality(item: Any) -> bool:
        return isinstance(item, dict) and item.get("type") == "field_equals"

    if isinstance(tree, list):
        return [item for item in tree if not is_equality(item)]
    if isinstance(tree, dict):
        return {} if is_equality(tree) else {k: v for k, v in tree.items() if not is_equality(v)}
    return tree
