"""What the declared types say about a place in a result."""

from collections.abc import Iterable, Iterator
from typing import Any

from noworse.core.shapes import (
    AliasDef,
    ClassDef,
    Constant,
    Constraint,
    EnumDef,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Scalar,
    Shape,
    Signature,
)

Form = Scalar | Constant | ListOf | MapOf | ClassDef | EnumDef
ANY = Scalar("any")


def forms(
    signature: Signature, shape: Shape, outer: tuple[Constraint, ...] = ()
) -> list[tuple[Form, tuple[Constraint, ...]]]:
    """Each form that a value can take, with the constraints of all the layers around it."""
    outer = (*outer, *shape.constraints)
    if isinstance(shape, OneOf):
        return [found for member in shape.members for found in forms(signature, member, outer)]
    if not isinstance(shape, Named):
        return [(shape, outer)]
    definition = signature.definitions[shape.name]
    if isinstance(definition, AliasDef):
        return forms(signature, definition.shape, outer)
    return [(definition, (*outer, *definition.constraints))]


def is_any(form: Form) -> bool:
    return isinstance(form, Scalar) and form.kind == "any"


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


def reachable(signature: Signature) -> Iterator[tuple[Form, tuple[Constraint, ...]]]:
    """Every form that can occur in a result."""
    pending, seen = [signature.result], {signature.result}
    while pending:
        for form, constraints in forms(signature, pending.pop()):
            yield form, constraints
            fresh = [shape for shape in dict.fromkeys(_parts(form)) if shape not in seen]
            seen.update(fresh)
            pending += fresh


def _parts(form: Form) -> list[Shape]:
    if isinstance(form, ClassDef):
        return [field.shape for field in form.fields]
    if isinstance(form, MapOf):
        return [form.value]
    return [form.item] if isinstance(form, ListOf) else []


def checks(constraints: Iterable[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if constraint.kind == "check"]


def unwrapped(value: Any) -> Any:
    """A result without the `{value, checks}` that BAML puts around each `@check`ed part."""
    if isinstance(value, list):
        return [unwrapped(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"value", "checks"} and _is_report(value["checks"]):
        return unwrapped(value["value"])
    return {key: unwrapped(item) for key, item in value.items()}


def _is_report(found: Any) -> bool:
    reports = list(found.values()) if isinstance(found, dict) else []
    return bool(reports) and all(
        isinstance(report, dict) and report.keys() == {"name", "expression", "status"}
        for report in reports
    )
