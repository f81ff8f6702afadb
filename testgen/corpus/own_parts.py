"""The tools and schemas that a corpus's cases carry. They are among the types that read it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError, Where
from noworse.core.shapes import Signature
from noworse.files import spreadsheets
from noworse.files.json_text import parse_json
from noworse.files.text import read_bytes
from noworse.testgen.corpus import formats
from noworse.testgen.corpus.chat_input import own_part
from noworse.testgen.corpus.columns import Header
from noworse.testgen.corpus.read import corpus_files
from noworse.testgen.corpus.references import References
from noworse.testgen.corpus.scalars import Cell, Mismatch

_KEYS = ("tools", "schema")


def own_parts(
    paths: Sequence[Path], signature: Signature, root: Path
) -> Iterator[tuple[dict[str, Any], Where]]:
    """What is wrong with a file is left for the corpus's reader to say."""
    for path in corpus_files(paths):
        references = References(path.parent, root)
        with suppress(InputError, Mismatch, OSError):
            for record, where in _records(path, signature):
                if not isinstance(record, dict):
                    continue
                named = record.get("input_ref")
                given = references.load(named) if named else record.get("input")
                both = record | given if isinstance(given, dict) else record
                if own := {key: own_part(key, both[key], where) for key in _KEYS if key in both}:
                    yield own, where


def _records(path: Path, signature: Signature) -> Iterator[tuple[Any, Where]]:
    suffix = path.suffix.lower()
    if suffix in formats.JSON_LINES and _is_utf8(path):
        # Line by line, so that an import's memory does not grow with the corpus.
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.lstrip()[:1] == b"{" and _may_hold_some(line):
                    yield parse_json(line, where := Where(str(path), number)), where
    elif suffix in (*spreadsheets.DELIMITED, *spreadsheets.WORKBOOKS):
        table = formats.read_table(read_bytes(path), path, header := Header(signature))
        columns = enumerate(header.meanings(table.header.cells))
        places = {n: column[-1] for n, column in columns if column and column[-1] in _KEYS}
        for row in table.rows(path) if places else ():
            cells = {key: Cell(row.cells[n]) for n, key in places.items() if row.cells[n].strip()}
            yield cells, Where(str(path), row.line)
    elif suffix in formats.SUFFIXES:
        data = read_bytes(path)
        if (
            suffix not in (*formats.JSON, *formats.YAML)
            or not _is_utf8(path)
            or _may_hold_some(data)
        ):
            yield from formats.read_objects(data, path)


def _may_hold_some(data: bytes) -> bool:
    return b"tools" in data or b"schema" in data or b"input_ref" in data


def _is_utf8(path: Path) -> bool:
    """False with any byte order mark."""
    with path.open("rb") as file:
        return file.read(1).isascii()
