"""Expected values that the result type cannot produce."""

from collections.abc import Iterator
from typing import Any

from noworse.core.shapes import ClassDef, EnumDef, Form, ListOf, MapOf, Scalar
from noworse.testgen.assertions.matching import (
    Matching,
    Partial,
    Place,
    Style,
    as_tree,
)
from noworse.testgen.assertions.same_text import loosened, trimmed
from noworse.testgen.assertions.variants import closed_values, is_any
from noworse.testgen.audit.explanations import described, nearest_field, nearest_value, shown
from noworse.testgen.audit.findings import Defect


def misfits(matching: Matching, outcome: dict[str, Any]) -> Iterator[Defect]:
    for path, expected in outcome.items():
        place = matching.locate(path)[1]
        # Most expected values are a scalar of the first type that their field allows.
        usual = place.forms and not isinstance(expected, dict | list)
        if not (usual and can_be(place.forms[0], expected, place.style)):
            yield from _misfits(matching.root, "", as_tree(path, expected))


def can_be(form: Form, value: Any, style: Style) -> bool:
    """Whether some value of the form has this one's kind or, for a scalar, would match it."""
    if is_any(form):
        return True
    if isinstance(value, dict | list):
        keyed = isinstance(value, dict) and isinstance(form, ClassDef | MapOf)
        return keyed or (isinstance(form, ListOf) and isinstance(value, list | Partial))
    closed = closed_values(form)
    kind = form.kind if isinstance(form, Scalar) else None
    if isinstance(value, str):
        if closed is None:
            return kind == "string" or isinstance(form, EnumDef)
        plain = loosened if style.loose else trimmed
        return value in closed or plain(value) in (plain(one) for one in closed if type(one) is str)
    if value is None or isinstance(value, bool):
        return any(value is one for one in closed or ())
    if closed is not None:
        return any(type(one) is int and abs(one - value) <= style.tolerance for one in closed)
    return kind == "float" or (kind == "int" and min(value % 1, -value % 1) <= style.tolerance)


def _misfits(place: Place, path: str, expected: Any) -> Iterator[Defect]:
    if place.ignored and place.forms:
        return
    subject = f"`{path}`" if path else "the result"
    if not any(can_be(form, expected, place.style) for form in place.forms):
        yield _wrong_kind(place, subject, expected)
    elif isinstance(expected, list):
        defects = [
            list(_misfits(place.child("0"), f"{path}.{index}".lstrip("."), item))
            for index, item in enumerate(expected)
        ]
        if defects.count([]) < place.style.lengths(len(expected))[0]:
            yield from (defect for of_item in defects for defect in of_item)
    elif isinstance(expected, dict):
        for key, item in expected.items():
            if (child := place.child(key)).forms:
                yield from _misfits(child, f"{path}.{key}".lstrip("."), item)
            else:
                yield _no_field(place, subject, key)


def _wrong_kind(place: Place, subject: str, expected: Any) -> Defect:
    if isinstance(expected, Partial):
        return _no_field(place, subject, next(iter(expected)))
    why = f"It expects {shown(expected)}, but {subject} is {described(place.forms)}."
    hint = nearest_value(expected, place.forms) if isinstance(expected, str) else ""
    if expected is None:
        hint = "Make the type optional, or state no expectation for it."
    return Defect(why, hint or "Correct the expected value, or the type.")


def _no_field(place: Place, subject: str, key: str) -> Defect:
    why = f"It expects a field `{key}`, but {subject} is {described(place.forms)}, which has none."
    if any(isinstance(form, ListOf) for form in place.forms):
        return Defect(why, f"Name an item by its index, as in `0.{key}`.")
    return Defect(why, nearest_field(key, place.forms) or "Remove it.")
