"""The rows of a Parquet file as plain data, a batch at a time."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from noworse.core.errors import InputError, Where

SUFFIXES = (".parquet", ".pq")
_BATCH = 1000
_encode = msgspec.json.Encoder(decimal_format="number").encode
"""As JSON, NaN is null, a date is text, and bytes are base64."""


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
        columns = table.schema_arrow.names
        if twice := [name for name, times in Counter(columns).items() if times > 1]:
            problem = f"Two columns are named `{twice[0]}`."
            raise InputError(problem, "Rename one, and export it again.", Where(str(path)))
        for batch in table.iter_batches(_BATCH, use_threads=False):
            plain = pyarrow.record_batch([*map(_as_meant, batch.columns)], columns)
            for row in msgspec.json.decode(_encode(plain.to_pylist(maps_as_pydicts="strict"))):
                for key, names in classes.items():
                    row[key] = names.get(row.get(key))
                # pandas stores its index as a column.
                yield {k: v for k, v in row.items() if v is not None and "__index_level_" not in k}
    except (pyarrow.ArrowException, OSError, ValueError, TypeError, KeyError) as error:
        problem = f"The file cannot be read as Parquet: {str(error)[:200].rstrip('.')}."
        raise InputError(problem, "Export it again.", Where(str(path))) from None


def _as_meant(column: Any) -> Any:
    import pyarrow as pa

    def swapped(types: Mapping[Any, Any], kind: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct([each.with_type(swapped(types, each.type)) for each in kind])
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return pa.large_list(swapped(types, kind.value_type))
        if pa.types.is_null(kind):
            # pyarrow loses the length of such a field when it casts what holds it.
            return pa.string()
        # pandas counts nanoseconds, which Python's dates cannot hold.
        is_too_fine = pa.types.is_timestamp(kind) and kind.unit == "ns"
        return pa.timestamp("us", kind.tz) if is_too_fine else types.get(kind, kind)

    # By way of text, a 32-bit 0.1 stays 0.1.
    written = column.cast(swapped({pa.float32(): pa.string()}, column.type), safe=False)
    column = written.cast(swapped({pa.float32(): pa.float64()}, column.type))
    # Hive and Impala store text as bytes. An image is no valid UTF-8, and stays as it is.
    texts = dict.fromkeys((pa.binary(), pa.large_binary()), pa.large_string())
    with suppress(pa.ArrowInvalid):
        return column.cast(swapped(texts, column.type))
    return column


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
