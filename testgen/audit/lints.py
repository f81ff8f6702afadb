"""Parts of an assertion that do not mean what they seem to. They explain what z3 only proves."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from noworse.core.errors import suggest
from noworse.core.shapes import ClassDef, EnumDef, ListOf
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.matching import Style
from noworse.testgen.assertions.syntax import COMPARISONS, Call, Literal, Name, Node, Op
from noworse.testgen.assertions.variants import Variant, field_names
from noworse.testgen.audit.expected_values import can_be
from noworse.testgen.audit.explanations import (
    described,
    nearest_field,
    nearest_value,
    respelled,
    shown,
)
from noworse.testgen.audit.findings import Defect
from noworse.testgen.audit.scope import Scope

_ORDERINGS = COMPARISONS[2:]

_NULLS = frozenset({"null", "nil", "undefined"})
_SIZES = frozenset({"length", "len", "size", "count"})
_BY_ATTRIBUTE = frozenset({"selectattr", "rejectattr", "groupby"})


def lints(source: str, nodes: list[Node], scope: Scope) -> Iterator[Defect]:
    for node in nodes:
        match node:
            case Call(name="regex_match", args=(_, Literal(value=str(pattern)))):
                yield from _pattern(pattern)
            case Op(args=(Op(args=(_, middle)) as left, _)) if {node.op, left.op} <= {*_ORDERINGS}:
                both = f"{source[left.start : left.end]} and {source[middle.start : middle.end]}"
                why = "Comparisons do not chain: the second one is given true or false."
                yield Defect(why, respelled(source, left, both))
            case Op(op="in", args=(subject, Op(op="list", args=options))):
                for option in options:
                    yield from _compared(source, subject, "==", option, scope)
            case Op(args=(left, right)) if node.op in COMPARISONS:
                pair = (right, left) if isinstance(left, Literal) else (left, right)
                yield from _compared(source, pair[0], node.op, pair[1], scope)


def needless_null_tests(source: str, nodes: list[Node], scope: Scope) -> Iterator[Defect]:
    """Harmless as a guard, so only worth telling where the whole assertion hangs on one."""
    for node in nodes:
        if isinstance(node, Call) and (node.kind, node.name) == ("test", "none"):
            held = scope.type_of(subject := node.args[0])
            if held and not any(one.is_null for one in held):
                text, forms = source[subject.start : subject.end], (one.form for one in held)
                why = f"`{text}` is {described(forms)}, and is never null."
                yield Defect(why, "Make the type optional, or test the value itself.")


def _pattern(pattern: str) -> Iterator[Defect]:
    if searcher(pattern) is None:
        why = f"BAML cannot read the pattern `{pattern}`, and then `regex_match` is just false."
        yield Defect(why, "Close its brackets, and use no lookaround or backreference.")
    elif any(f"\\\\{letter}" in pattern for letter in "dwsb."):
        why = "A backslash needs no escape here, so `\\\\` in a pattern matches a real backslash."
        single = pattern.replace("\\\\", "\\")
        yield Defect(why, f"Write `{single}`.")


def _compared(source: str, subject: Node, op: str, other: Node, scope: Scope) -> Iterator[Defect]:
    if not isinstance(other, Literal):
        return
    if isinstance(subject, Call) and subject.kind != "test" and isinstance(other.value, str):
        yield from _cased(source, subject.name, other, other.value)
    if not (held := scope.type_of(subject)):
        return
    text, forms = source[subject.start : subject.end], [one.form for one in held]
    if any(one.wrapping == "always" for one in held) and other.value is not None:
        why = f"`{text}` has a `@check`, so it is an object that holds `value` and `checks`."
        yield Defect(why, respelled(source, subject, f"{text}.value"))
    elif not any(can_be(form, _like(other.value, op), Style()) for form in forms):
        if op in _ORDERINGS and isinstance(other.value, str) and nearest_value("", forms):
            return
        never = "is not ordered with" if op in _ORDERINGS else "is never"
        why = f"`{text}` is {described(forms)}, and {never} {shown(other.value)}."
        hint = nearest_value(other.value, forms) if isinstance(other.value, str) else ""
        yield Defect(why, hint or "Compare it with a value of its own type.")


def _like(value: Any, op: str) -> Any:
    """An int is never 2.5, but can be more or less than that."""
    return round(value) if op in _ORDERINGS and isinstance(value, float) else value


def _cased(source: str, name: str, other: Node, text: str) -> Iterator[Defect]:
    cased = {"lower": text.lower(), "upper": text.upper()}.get(name, text)
    if cased != text:
        why = f"After `{name}`, text is never {shown(text)}."
        yield Defect(why, respelled(source, other, f'"{cased}"'))


def undefined_names(source: str, nodes: list[Node], scope: Scope) -> Iterator[Defect]:
    """Names and fields that do not exist. BAML reads them as undefined, and says nothing."""
    for node in nodes:
        match node:
            case Name() if node.name not in scope.names:
                yield _unknown_name(source, node, nodes, scope)
            case Op(op=".", args=(base, Literal(value=str(key)))):
                holders = scope.type_of(base)
                if holders and not scope.members(holders, key):
                    yield _unknown_field(source, node, key, holders, scope)
            case Call(kind="filter") if attribute := _attribute(node):
                yield from _unknown_attribute(source, node, attribute, scope)


def _unknown_name(source: str, node: Name, nodes: list[Node], scope: Scope) -> Defect:
    name = node.name
    why = f"`{name}` is an undefined name."
    if name.lower() in _NULLS:
        spots = [one for one in nodes if isinstance(one, Name) and one.name == name]
        for spot in sorted(spots, key=lambda one: -one.start):
            source = f"{source[: spot.start]}none{source[spot.end :]}"
        why = f"`{name}` is an undefined name, which a null value does not equal."
        return Defect(why, f"Write `none`: `{source}`.")
    if name in field_names(one.form for one in scope.names["this"]):
        return Defect(why, respelled(source, node, f"this.{name}"))
    if isinstance(enum := scope.signature.definitions.get(name), EnumDef) and enum.values:
        return Defect(why, f'An enum value is its name in quotes, as in `"{enum.values[0].name}"`.')
    if nearest := get_close_matches(name.lower(), [*scope.names, "true", "false", "none"], 1, 0.7):
        return Defect(why, respelled(source, node, nearest[0]))
    if source[node.end :].lstrip().startswith((".", "[")) or node.start == 0:
        return Defect(why, f"The result is `this`. {suggest('', scope.names)}")
    return Defect(why, "If it is text, quote it. " + respelled(source, node, f'"{name}"'))


def _unknown_field(source: str, node: Op, key: str, holders: list[Variant], scope: Scope) -> Defect:
    base = source[node.start : node.args[1].start].rstrip(".[ ")
    why = f"`{base}` is {described(one.form for one in holders)}, which has no field `{key}`."
    if base == "_.checks":
        why = f"No `@@check` named `{key}` comes before this assertion."
        return Defect(
            why, nearest_field(key, [one.form for one in holders]) or "Write it out in full."
        )
    if any(one.wrapping == "always" for one in holders):
        why = f"`{base}` has a `@check`, so it holds only `value` and `checks`."
        return Defect(why, respelled(source, node, f"{base}.value.{key}"))
    if key in _SIZES and not any(isinstance(one.form, ClassDef) for one in holders):
        return Defect(why, respelled(source, node, f"{base}|length"))
    if any(isinstance(one.form, ListOf) for one in holders):
        every = f'`{base}|map(attribute="{key}")`'
        return Defect(why, f"Read one item, as in `{base}[0].{key}`, or all with {every}.")
    return Defect(why, nearest_field(key, [one.form for one in holders]) or None)


def _attribute(node: Call) -> Literal | None:
    if "attribute" in node.keywords:
        given = node.args[node.keywords.index("attribute") - len(node.keywords)]
    elif node.name in _BY_ATTRIBUTE and len(node.args) > 1:
        given = node.args[1]
    else:
        return None
    return given if isinstance(given, Literal) and isinstance(given.value, str) else None


def _unknown_attribute(source: str, node: Call, path: Literal, scope: Scope) -> Iterator[Defect]:
    holders = scope.items(scope.type_of(node.args[0]))
    for key in str(path.value).split("."):
        found = scope.members(holders, int(key) if key.isdecimal() else key)
        if holders and not found and "," not in key:
            subject = source[node.args[0].start : node.args[0].end]
            why = f"The items of `{subject}` have no field `{path.value}`."
            yield Defect(why, nearest_field(key, [one.form for one in holders]) or None)
        holders = found
