"""Types, values and corrections as findings word them."""

from collections.abc import Iterable
from typing import Any

import msgspec

from noworse.core.errors import suggest
from noworse.core.shapes import ClassDef, Constant, EnumDef, Form, ListOf, MapOf
from noworse.testgen.rules.forms import closed_values, field_names
from noworse.testgen.rules.syntax import Node

MAX_SHOWN = 80
_KINDS = {"string": "text", "int": "an int", "null": "null"}


def shown(value: Any) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= MAX_SHOWN else text[: MAX_SHOWN - 3] + "..."


def described(forms: Iterable[Form]) -> str:
    return " or ".join(dict.fromkeys(map(_described, forms)))


def _described(form: Form) -> str:
    if isinstance(form, ClassDef | EnumDef):
        return f"the {'class' if isinstance(form, ClassDef) else 'enum'} {form.name}"
    if isinstance(form, ListOf | MapOf):
        return "a list" if isinstance(form, ListOf) else "a map"
    if isinstance(form, Constant):
        return shown(form.value)
    return _KINDS.get(form.kind, f"a {form.kind}")


def respelled(source: str, node: Node, text: str) -> str:
    return f"Write `{source[: node.start]}{text}{source[node.end :]}`."


def nearest_field(key: str, forms: list[Form]) -> str:
    for form in forms:
        for field in form.fields if isinstance(form, ClassDef) else ():
            if field.alias == key:
                return _alias(key, field.name)
    return suggest(key, field_names(forms))


def _alias(alias: str, name: str) -> str:
    return f"`{alias}` is an alias, which only the model sees. Write `{name}`."


def nearest_value(text: str, forms: Iterable[Form]) -> str:
    """A sentence that offers the enum value or literal that was probably meant."""
    known: list[Any] = []
    for form in forms:
        for value in form.values if isinstance(form, EnumDef) else ():
            if value.alias == text:
                return _alias(text, value.name)
        known += closed_values(form) or ()
    return suggest(text, [one for one in known if isinstance(one, str)])
