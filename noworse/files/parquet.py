"""The rows of a Parquet file as plain data, a batch at a time."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import msgspec

from noworse.core.errors import InputError, Where

SUFFIXES = (".parquet", ".pq")
_BATCH = 1000
_NO_PARTITION = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, OverflowError)
_encode = msgspec.json.Encoder(decimal_format="number").encode
"""As JSON, NaN is null, a date is text, and bytes are base64."""


def read_rows(file: IO[bytes], path: Path) -> Iterator[dict[str, Any]]:
    where = Where(str(path))
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            "Parquet is read with pyarrow.", "Run `pip install pyarrow`.", where
        ) from None
    from noworse.files.parquet_values import as_meant, column_reader, object_reader

    try:
        table = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        schema = table.schema_arrow
        _require_readable(schema, where)
        features = _noted(schema, b"huggingface", "info", "features") or {}
        readers = {f.name: column_reader(table, f, features.get(f.name)) for f in _fields(schema)}
        read, columns = object_reader(readers), list(readers)
        shared = {key: value for key, value in _partitions(path) if key not in readers}
        for batch in table.iter_batches(_BATCH, use_threads=False):
            plain = pyarrow.record_batch([as_meant(batch[name]) for name in columns], columns)
            for row in msgspec.json.decode(_encode(plain.to_pylist(maps_as_pydicts="strict"))):
                yield read(row) | shared
    except (pyarrow.ArrowException, *_UNREADABLE) as error:
        problem = f"The file cannot be read as Parquet: {str(error)[:200].rstrip('.')}."
        remedy = "Export it again, or in a git clone run `git lfs pull`."
        if isinstance(error, OverflowError):
            remedy = "Export it without the column that holds such dates."
        raise InputError(problem, remedy, where) from None


def _require_readable(schema: Any, where: Where) -> None:
    if twice := [name for name, times in Counter(schema.names).items() if times > 1]:
        problem = f"Two columns are named `{twice[0]}`."
        raise InputError(problem, "Rename one, and export it again.", where)
    for column in _noted(schema, b"pandas", "columns") or ():
        if str(column["numpy_type"]).startswith("period"):
            problem = f"The column `{column['name']}` holds periods, which are stored as counts."
            raise InputError(problem, "Convert it with `.astype(str)`, and export it again.", where)


def _fields(schema: Any) -> Iterator[Any]:
    """All but the row numbers of pandas, which its two writers name differently."""
    has_index = "index" in (_noted(schema, b"pandas", "index_columns") or ())
    for field in schema:
        if not (field.name.startswith("__index_level_") or (has_index and field.name == "index")):
            yield field


def _noted(schema: Any, writer: bytes, *keys: str) -> Any:
    """What a writer has put in the file's metadata, or None."""
    with suppress(TypeError, KeyError, ValueError):
        found = json.loads(schema.metadata[writer])
        for key in keys:
            found = found[key]
        return found
    return None


def _partitions(path: Path) -> Iterator[tuple[str, str]]:
    """A data set that is split by a column has that column only in its folders' names."""
    for folder in takewhile(lambda each: "=" in each.name, path.absolute().parents):
        key, _, value = folder.name.partition("=")
        if value not in _NO_PARTITION:
            yield unquote(key), unquote(value)
