"""What the declared types say about a place in a result."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

from noworse.core.shapes import (
    ANY,
    AliasDef,
    ClassDef,
    Constant,
    Constraint,
    EnumDef,
    Form,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Scalar,
    Shape,
    Signature,
    is_scalar,
)

_CLOSED_KINDS: dict[str, tuple[Any, ...]] = {"bool": (True, False), "null": (None,)}
_ANY_FORMS: tuple[Form, ...] = (
    Scalar("string"),
    Scalar("int"),
    Scalar("float"),
    Scalar("bool"),
    Scalar("null"),
    ListOf(ANY),
    MapOf(Scalar("string"), ANY),
)


class Variant(Struct, frozen=True):
    """One form that a value can take, with the constraints that BAML holds it to."""

    form: Form
    constraints: tuple[Constraint, ...] = ()
    wrapping: Literal["never", "always", "maybe"] = "never"
    """Whether `@check`s put `{value, checks}` around it."""

    @property
    def is_null(self) -> bool:
        return is_scalar(self.form, "null")


def forms(
    signature: Signature, shape: Shape, outer: tuple[Constraint, ...] = ()
) -> list[tuple[Form, tuple[Constraint, ...]]]:
    """Like `Signature.options`, but with the constraints of all the layers around each form."""
    outer = (*outer, *shape.constraints)
    if isinstance(shape, OneOf):
        return [found for part in shape.members for found in forms(signature, part, outer)]
    if not isinstance(shape, Named):
        return [(shape, outer)]
    definition = signature.definitions[shape.name]
    if isinstance(definition, AliasDef):
        return forms(signature, definition.shape, outer)
    return [(definition, (*outer, *definition.constraints))]


def variants(signature: Signature, shape: Shape) -> list[Variant]:
    found = forms(signature, shape)
    # A reply to a function that returns plain text is not parsed, so nothing is checked.
    if shape is signature.result and len(found) == 1 and is_text(found[0][0]):
        return [_unchecked(*found[0])]
    return [variant for pair in found for variant in _variants(*pair)]


def _variants(form: Form, constraints: tuple[Constraint, ...]) -> list[Variant]:
    if is_any(form):
        return [Variant(one) for one in _ANY_FORMS]
    if Variant(form).is_null:
        # BAML falls back on null when an optional value is missing or fails an `@assert`.
        return [_unchecked(form, constraints)]
    return [Variant(form, constraints, "always" if checks(constraints) else "never")]


def _unchecked(form: Form, constraints: tuple[Constraint, ...]) -> Variant:
    return Variant(form, (), "maybe" if checks(constraints) else "never")


def closed_values(form: Form) -> tuple[Any, ...] | None:
    """All the values of a form that has few: an enum, a literal, a boolean or null."""
    if isinstance(form, Scalar):
        return _CLOSED_KINDS.get(form.kind)
    if isinstance(form, EnumDef) and not form.dynamic:
        return tuple([value.name for value in form.values])
    return (form.value,) if isinstance(form, Constant) else None


def map_keys(signature: Signature, form: MapOf) -> list[str] | None:
    """The only keys that a map can have, if its key type is an enum or literals."""
    each = [closed_values(option) for option in signature.options(form.key)]
    return None if None in each else [str(key) for keys in each for key in keys or ()]


def is_text(form: Form) -> bool:
    return is_scalar(form, "string")


def is_any(form: Form) -> bool:
    return is_scalar(form, "any")


def member(form: Form, key: str | int) -> Shape | None:
    """The type under a field, map key or list index, if the form has such a member."""
    if isinstance(form, ClassDef) and isinstance(key, str):
        declared = next((field.shape for field in form.fields if field.name == key), None)
        return declared or (ANY if form.dynamic else None)
    if isinstance(form, ListOf):
        return form.item if isinstance(key, int) or is_index(key) else None
    if isinstance(form, MapOf):
        return form.value
    return ANY if is_any(form) else None


def is_index(key: str) -> bool:
    return key.isascii() and key.isdigit() and len(key) < 10


def members(signature: Signature, parents: Iterable[Form], key: str | int) -> list[Form]:
    shapes = dict.fromkeys(shape for form in parents if (shape := member(form, key)))
    return [form for shape in shapes for form in signature.options(shape)]


def field_names(parents: Iterable[Form]) -> list[str]:
    return [field.name for form in parents if isinstance(form, ClassDef) for field in form.fields]


def reachable(signature: Signature, shape: Shape) -> Iterator[Variant]:
    """Every variant that can occur in a value of `shape`."""
    pending, seen = [shape], {id(shape)}
    while pending:
        for variant in variants(signature, pending.pop()):
            yield variant
            fresh = [part for part in _parts(variant.form) if id(part) not in seen]
            seen.update(map(id, fresh))
            pending += fresh


def _parts(form: Form) -> list[Shape]:
    if isinstance(form, ClassDef):
        return [field.shape for field in form.fields]
    if isinstance(form, MapOf):
        return [form.value]
    return [form.item] if isinstance(form, ListOf) else []


def checks(constraints: Iterable[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if constraint.kind == "check"]


def asserts(constraints: Iterable[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if constraint.kind == "assert"]


def is_wrapper(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"value", "checks"}


def unwrapped(value: Any) -> Any:
    """A result without the `{value, checks}` that BAML puts around each `@check`ed part."""
    if isinstance(value, list):
        return [unwrapped(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_wrapper(value) and _is_report(value["checks"]):
        return unwrapped(value["value"])
    return {key: unwrapped(item) for key, item in value.items()}


def _is_report(found: Any) -> bool:
    reports = list(found.values()) if isinstance(found, dict) else []
    return bool(reports) and all(
        isinstance(report, dict) and report.keys() == {"name", "expression", "status"}
        for report in reports
    )
