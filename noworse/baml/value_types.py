"""Which member of a declared type a value belongs to, and so where its media lie."""

from collections.abc import Callable
from typing import Any

from noworse.core.shapes import (
    ClassDef,
    Constant,
    EnumDef,
    Form,
    ListOf,
    MapOf,
    Scalar,
    Shape,
    Signature,
    is_scalar,
)

MEDIA = ("image", "audio", "pdf", "video")


PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "null": (type(None),),
}


def is_optional(signature: Signature, shape: Shape) -> bool:
    return admits(signature, shape, "null")


def admits(signature: Signature, shape: Shape, kind: str) -> bool:
    return any(is_scalar(form, kind) for form in signature.options(shape))


def form_of(signature: Signature, shape: Shape, value: Any) -> Form | None:
    """The first member that `value` fits."""
    return next((form for form in signature.options(shape) if _fits(signature, form, value)), None)


def _fits(signature: Signature, form: Form, value: Any) -> bool:
    match form:
        case Constant():
            return type(value) is type(form.value) and value == form.value
        case EnumDef():
            return isinstance(value, str) and (
                form.dynamic or value in (v.name for v in form.values)
            )
        case ListOf():
            return isinstance(value, list) and all(form_of(signature, form.item, v) for v in value)
        case MapOf():
            return isinstance(value, dict) and all(
                form_of(signature, form.value, each) for each in value.values()
            )
        case ClassDef():
            return isinstance(value, dict) and _fits_class(signature, form, value)
        case Scalar(kind=kind) if kind in MEDIA:
            return isinstance(value, dict) and _fits_media(kind, value)
    return form.kind == "any" or type(value) in PYTHON_TYPES[form.kind]


def _fits_class(signature: Signature, form: ClassDef, value: dict[str, Any]) -> bool:
    known = form.dynamic or value.keys() <= {field.name for field in form.fields}
    return known and all(form_of(signature, f.shape, value.get(f.name)) for f in form.fields)


def _fits_media(kind: str, value: dict[str, Any]) -> bool:
    has_content = any(key in value for key in ("url", "file", "base64"))
    return has_content and kind in value.get("media_type", kind)


def with_files(
    signature: Signature, given: dict[str, Any], change: Callable[[dict[str, str]], dict[str, str]]
) -> dict[str, Any]:
    """A function's arguments, with `change` applied to each media value that names a file."""

    def members(shapes: dict[str, Shape], values: dict[str, Any]) -> dict[str, Any]:
        return {k: changed(shapes[k], v) if k in shapes else v for k, v in values.items()}

    def changed(shape: Shape, value: Any) -> Any:
        match form_of(signature, shape, value) if isinstance(value, dict | list) else None:
            case ListOf(item=item):
                return [changed(item, each) for each in value]
            case MapOf(value=item):
                return members(dict.fromkeys(value, item), value)
            case ClassDef(fields=fields):
                return members({field.name: field.shape for field in fields}, value)
            case Scalar(kind=kind) if kind in MEDIA and "file" in value:
                return change(value)
        return value

    return members(signature.parameters, given)
