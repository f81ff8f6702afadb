"""Names and fields that do not exist. BAML reads them as undefined, and says nothing."""

from collections.abc import Iterator
from difflib import get_close_matches

from noworse.core.errors import suggest
from noworse.core.shapes import ClassDef, EnumDef, ListOf
from noworse.testgen.assertions.syntax import Call, Literal, Name, Node, Op
from noworse.testgen.assertions.variants import Variant, field_names
from noworse.testgen.audit.explanations import described, nearest_field, respelled
from noworse.testgen.audit.findings import Defect
from noworse.testgen.audit.scope import Scope

_NULLS = frozenset({"null", "nil", "undefined"})
_SIZES = frozenset({"length", "len", "size", "count"})
_BY_ATTRIBUTE = frozenset({"selectattr", "rejectattr", "groupby"})


def undefined_names(source: str, nodes: list[Node], scope: Scope) -> Iterator[Defect]:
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
