"""What every section of the spec shares: its keys, and how its text becomes typed values."""

import re
from datetime import date
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from noworse.core.errors import InputError, Where, suggest
from noworse.files.dates import read_date
from noworse.files.yaml_tree import Mapping, Unquoted, untyped

# `4,000` is left out: it is four thousand to some readers and four to others.
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(?!\d{3}$)\d+")


def _number(value: Any) -> Any:
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
        return value.replace(",", ".")
    return value


def _share(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("%"):
        return float(_number(value[:-1].strip())) / 100
    return _number(value)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_finite = Field(allow_inf_nan=False, ge=0)
Number = Annotated[float, _finite, BeforeValidator(_number)]
Positive = Annotated[float, _finite, Field(gt=0), BeforeValidator(_number)]
Share = Annotated[float, _finite, BeforeValidator(_share, json_schema_input_type=float | str)]
"""A number, or a percentage such as `5%`."""
Day = Annotated[date, BeforeValidator(lambda value: read_date(str(value)))]
Count = Annotated[int, Field(ge=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
"""One text, or a list of them."""
Data = Annotated[Any, BeforeValidator(untyped)]
Params = Annotated[dict[str, Any], BeforeValidator(untyped)]
Assertions = Annotated[Any, WithJsonSchema({"type": ["object", "array", "string"]})]
"""Kept as YAML, with its lines, for the reader of assertions."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, Mapping):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        values: dict[str, Any] = {}
        for key, value in data.items():
            where = Where(str(info.context), data.lines[key])
            if key.lower() not in known:
                raise InputError(f"`{key}` is not a known key here.", suggest(key, known), where)
            if key.lower() in values:
                raise InputError(f"`{key}` is set twice.", "Keep one.", where)
            values[key.lower()] = value
        return {key: value for key, value in values.items() if not _is_null(value)}


def _is_null(value: Any) -> bool:
    return isinstance(value, Unquoted) and untyped(value) is None
