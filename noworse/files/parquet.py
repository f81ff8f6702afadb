"""The rows of a Parquet file as plain data, a batch at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from noworse.core.errors import InputError, Where

SUFFIXES = (".parquet", ".pq")
_BATCH = 1000


def read_rows(file: IO[bytes], path: Path) -> Iterator[dict[str, Any]]:
    """A null is left out of its row, since Parquet has no other way to omit a field."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        remedy = "Run `pip install pyarrow`."
        raise InputError("Parquet is read with pyarrow.", remedy, Where(str(path))) from None
    try:
        table = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
        classes = _class_names(table.schema_arrow.metadata)
        for batch in table.iter_batches(_BATCH, use_threads=False):
            for row in msgspec.to_builtins(batch.to_pylist(maps_as_pydicts="strict")):
                for key, names in classes.items():
                    row[key] = names.get(row.get(key))
                # pandas stores its index as a column.
                yield {k: v for k, v in row.items() if v is not None and "__index_level_" not in k}
    except (pyarrow.ArrowException, OSError, ValueError, TypeError, KeyError) as error:
        problem = f"The file cannot be read as Parquet: {str(error)[:200].rstrip('.')}."
        raise InputError(problem, "Export it again.", Where(str(path))) from None


def _class_names(metadata: Any) -> dict[str, dict[Any, str]]:
    """Hugging Face stores a class by its number, and -1 where a row has no label."""
    with suppress(TypeError, KeyError, ValueError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            key: dict(enumerate(feature["names"]))
            for key, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}
