"""Whether a result is prose, which takes a judge and a wider margin."""

import re

from noworse.core.shapes import ClassDef, Scalar, Shape, Signature

RUBRIC = "The answer does what was asked, is correct, and invents nothing."

_PROSE_NAME = re.compile(
    r"(^|_)(answer|body|draft|message|reply|response|summary|translation)(_text)?$"
)


def prose_fields(signature: Signature) -> tuple[str, ...] | None:
    """None if the result is no prose, and empty if all of it is."""
    if _is_text(signature, signature.result):
        return ()
    classes = [form for form in signature.options(signature.result) if isinstance(form, ClassDef)]
    names = (
        field.name
        for definition in classes
        for field in definition.fields
        if _is_text(signature, field.shape) and _PROSE_NAME.search(snake_case(field.name))
    )
    return tuple(dict.fromkeys(names)) or None


def _is_text(signature: Signature, shape: Shape) -> bool:
    return any(isinstance(f, Scalar) and f.kind == "string" for f in signature.options(shape))


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower()
