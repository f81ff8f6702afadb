"""The tools and schemas that a corpus's cases carry. They are among the types that read it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError, Where
from noworse.core.shapes import Signature
from noworse.files import parquet, spreadsheets
from noworse.files.text import open_text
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
    if suffix in spreadsheets.SUFFIXES:
        yield from _rows(path, Header(signature))
    elif suffix in parquet.SUFFIXES or (suffix in formats.SUFFIXES and _may_hold_some(path)):
        yield from formats.read_objects(path)


def _rows(path: Path, header: Header) -> Iterator[tuple[Any, Where]]:
    with formats.open_table(path, header) as table:
        columns = enumerate(header.meanings(table.header.cells))
        places = {n: column[-1] for n, column in columns if column and column[-1] in _KEYS}
        for row in table.rows(path) if places else ():
            cells = {key: Cell(row.cells[n]) for n, key in places.items() if row.cells[n].strip()}
            yield cells, Where(str(path), row.line)


def _may_hold_some(path: Path) -> bool:
    with open_text(path) as text:
        chunks = chain([""], iter(partial(text.read, 1 << 20), ""))
        seen = (before[-10:] + chunk for before, chunk in pairwise(chunks))
        return any(key in chunk for chunk in seen for key in (*_KEYS, "input_ref"))
