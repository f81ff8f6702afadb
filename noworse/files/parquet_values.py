"""What the values of a Parquet column stood for, before its writer gave them all one type."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Reader = Callable[[Any], Any]
"""Takes a value in its JSON form that is not null."""


def column_reader(file: Any, field: Any, feature: Any) -> Reader | None:
    """None if the values stay as they are. `feature` is what Hugging Face says of the column."""
    kind = field.type
    batches = (batch.column(0) for batch in file.iter_batches(columns=[field.name]))
    # pandas has no dates, and makes floats of whole numbers as soon as one is missing.
    if pa.types.is_timestamp(kind) and not kind.tz:
        is_date = all(_all_equal(each, pc.floor_temporal(each, unit="day")) for each in batches)
        return (lambda text: text[:10]) if is_date else None
    if pa.types.is_float64(kind):
        gaps = False
        for each in batches:
            known = each.filter(pc.is_finite(each))
            if not _all_equal(known, pc.floor(known)):
                return None
            gaps |= len(known) < len(each)
        return int if gaps else None
    return _reader(kind, feature)


def _all_equal(first: Any, second: Any) -> bool:
    return bool(pc.all(pc.equal(first, second), min_count=0).as_py())


def _reader(kind: Any, feature: Any) -> Reader | None:
    feature = {"feature": feature[0]} if isinstance(feature, list) else feature or {}
    if feature.get("_type") == "ClassLabel":
        # A class is stored by its number, and -1 where a row has no label.
        return dict(enumerate(feature["names"])).get
    if getattr(kind, "extension_name", "") == "arrow.json":
        return json.loads
    if pa.types.is_struct(kind):
        # A `Sequence` of objects is stored as one object of lists.
        listed = feature["feature"] if feature.get("_type") == "Sequence" else None
        inner = {name: [each] for name, each in listed.items()} if listed else feature
        return object_reader({each.name: _reader(each.type, inner.get(each.name)) for each in kind})
    if pa.types.is_map(kind) and (of_value := _reader(kind.item_type, None)):
        return lambda pairs: {key: _read(of_value, value) for key, value in pairs.items()}
    if _is_list(kind) and (of_item := _reader(kind.value_type, feature.get("feature"))):
        return lambda items: [_read(of_item, item) for item in items]
    return None


def object_reader(readers: Mapping[str, Reader | None]) -> Reader:
    """A null is left out, since Parquet writes one for each field that only other rows have."""
    changed = {name: reader for name, reader in readers.items() if reader}

    def read(fields: dict[str, Any]) -> dict[str, Any]:
        for name, reader in changed.items():
            fields[name] = _read(reader, fields[name])
        return {name: value for name, value in fields.items() if value is not None}

    return read


def _read(reader: Reader, value: Any) -> Any:
    return None if value is None else reader(value)


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_meant(column: Any) -> Any:
    def swapped(types: Mapping[Any, Any], kind: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct([each.with_type(swapped(types, each.type)) for each in kind])
        if _is_list(kind):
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
