"""Writes a parsed result back as the reply that a model should give for it."""

import json
from typing import Any

from noworse.baml.forms import PYTHON_TYPES
from noworse.core.shapes import (
    AliasDef,
    ClassDef,
    Constant,
    EnumDef,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Scalar,
    Shape,
    Signature,
)


class _Mismatch(Exception):
    """The value does not have this shape, so it belongs to another member of a union."""


def reply_for(value: Any, signature: Signature) -> str | None:
    """The shortest plain reply: aliases as the model must write them, and no `@check` results."""
    try:
        written = _write(value, signature.result, signature)
    except _Mismatch:
        return None
    return written if isinstance(written, str) else json.dumps(written, ensure_ascii=False)


def _write(value: Any, shape: Shape | ClassDef | EnumDef, signature: Signature) -> Any:
    if _is_checked(value) and any(rule.kind == "check" for rule in shape.constraints):
        value = value["value"]
    match shape, value:
        case Named(name=name), _:
            definition = signature.definitions[name]
            inner = definition.shape if isinstance(definition, AliasDef) else definition
            return _write(value, inner, signature)
        case OneOf(), _:
            return _write_member(value, shape, signature)
        case ListOf(), list():
            return [_write(item, shape.item, signature) for item in value]
        case MapOf(), dict():
            return {key: _write(item, shape.value, signature) for key, item in value.items()}
        case ClassDef(), dict() if value.keys() <= {field.name for field in shape.fields}:
            return {
                field.alias or field.name: _write(value.get(field.name), field.shape, signature)
                for field in shape.fields
            }
        case EnumDef(), str() if named := [each for each in shape.values if each.name == value]:
            return named[0].alias or value
        case Constant(), _ if value == shape.value:
            return value
        case Scalar(), _ if isinstance(value, PYTHON_TYPES.get(shape.kind, object)):
            return value
    raise _Mismatch


def _write_member(value: Any, union: OneOf, signature: Signature) -> Any:
    for member in union.members:
        try:
            return _write(value, member, signature)
        except _Mismatch:
            continue
    raise _Mismatch


def _is_checked(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"value", "checks"}
