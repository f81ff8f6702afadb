"""Types, values, corrections and proved conflicts, as findings word them."""

from collections.abc import Iterable
from typing import Any

import msgspec

from noworse.core.cases import Expression
from noworse.core.errors import suggest
from noworse.core.shapes import (
    ClassDef,
    Constant,
    Constraint,
    EnumDef,
    Form,
    ListOf,
    MapOf,
    Signature,
)
from noworse.testgen.assertions.parser import parse
from noworse.testgen.assertions.requirements import Conflict, Expectation, Requirement
from noworse.testgen.assertions.syntax import COMPARISONS, Call, Literal, Node, Op
from noworse.testgen.assertions.variants import closed_values, field_names
from noworse.testgen.audit.findings import Defect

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


_BOOLEAN_OPS = frozenset({*COMPARISONS, "in", "not", "and", "or", "if"})


def explained(conflict: Conflict, signature: Signature) -> Defect:
    parts = [*map(_named, conflict.requirements), *map(_named, conflict.constraints)]
    if len(parts) > 1:
        why = f"No answer can meet {', '.join(parts[:-1])} and {parts[-1]} together."
        return Defect(why, "Correct or remove one of them.")
    if not parts:
        return Defect(f"The type that {signature.name} returns has no value.", "Correct the type.")
    why = f"No value of the type that {signature.name} returns can meet {parts[0]}."
    only = next(iter(conflict.requirements), None)
    if isinstance(only, Expression) and not _is_condition(parse(only.source)):
        fix = f"An assertion must give true or false: compare, or write `({only.source})|bool`."
        return Defect(why, fix)
    return Defect(why, "Correct it, or the type.")


def listed(conflict: Conflict) -> str:
    """The requirements in the conflict, one to a line."""
    return "\n".join(map(_text, (*conflict.requirements, *conflict.constraints)))


def _named(part: Requirement | Constraint) -> str:
    if isinstance(part, Constraint):
        return f"the type's `@assert` at {part.where}" if part.where else "the type's `@assert`"
    if isinstance(part, Expectation):
        return f"the expected `{part.name}`" if len(part.outcomes) == 1 else "an accepted outcome"
    return f"the assertion `{part.name}`"


def _text(part: Requirement | Constraint) -> str:
    if isinstance(part, Constraint):
        return f"@assert: {part.expression}"
    if isinstance(part, Expectation):
        return "expect: " + " or ".join(
            shown(outcome.get("", outcome)) for outcome in part.outcomes
        )
    return part.source if isinstance(part, Expression) else f"schema: {shown(part.schema)}"


def _is_condition(node: Node) -> bool:
    if isinstance(node, Call):
        return node.kind != "filter" or node.name in ("regex_match", "bool")
    return isinstance(node, Literal) or (isinstance(node, Op) and node.op in _BOOLEAN_OPS)
