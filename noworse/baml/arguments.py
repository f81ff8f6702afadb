"""Turns a case's input into what a generated client hands to BAML."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from baml_py import Audio, Image, Pdf, Video
from pydantic import BaseModel

from noworse.baml.value_types import MEDIA, form_of, is_optional
from noworse.core.shapes import ClassDef, ListOf, MapOf, Scalar, Shape, Signature

_MEDIA_TYPES: dict[str, Any] = {"image": Image, "audio": Audio, "pdf": Pdf, "video": Video}


class _Instance(BaseModel, extra="allow"):
    """Stands for any generated class. BAML keeps the order of its fields, and shuffles a dict's."""


def arguments(signature: Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """As in a generated client, an optional that is not given is None."""
    return _members(signature, signature.parameters, given)


def _members(
    signature: Signature, shapes: Mapping[str, Shape], given: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        name: _argument(signature, shape, given.get(name))
        for name, shape in shapes.items()
        if name in given or is_optional(signature, shape)
    }


def _argument(signature: Signature, shape: Shape, value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    forms = signature.options(shape)
    match forms[0] if len(forms) == 1 else form_of(signature, shape, value):
        case ListOf(item=item) if isinstance(value, list):
            return [_argument(signature, item, each) for each in value]
        case MapOf(value=item) if isinstance(value, dict):
            return {key: _argument(signature, item, each) for key, each in value.items()}
        case ClassDef(fields=fields) if isinstance(value, dict):
            declared = _members(signature, {field.name: field.shape for field in fields}, value)
            extra = {key: each for key, each in value.items() if key not in declared}
            return _Instance.model_validate(declared | extra)
        case Scalar(kind=kind) if kind in MEDIA and isinstance(value, dict):
            return _media(kind, value)
    return value


def _media(kind: str, value: Mapping[str, str]) -> Any:
    maker = _MEDIA_TYPES[kind]
    if "url" in value:
        return maker.from_url(value["url"])
    data = (
        b64encode(Path(value["file"]).read_bytes()).decode() if "file" in value else value["base64"]
    )
    return (
        maker.from_base64(data) if kind == "pdf" else maker.from_base64(value["media_type"], data)
    )
