"""The keys of `match`, checked against the result type: each must be able to have an effect."""

from noworse.core.cases import WHOLE, Match
from noworse.core.errors import InputError, suggest
from noworse.core.overlap import Overlap
from noworse.core.shapes import ClassDef, Constant, EnumDef, Form, ListOf, MapOf, Named, Signature
from noworse.testgen.assertions.variants import field_names, is_index, members, reachable

_EVERY_ITEM = "*"
_ARGUMENTS = ("calls", "args")


def route_of(signature: Signature, path: str, match: Match) -> tuple[str, ...]:
    """The fields that a key names. It covers every item of a list on the way."""
    written = path.replace("[]", "")
    keys = [] if written == WHOLE else written.split(".")
    found: list[Form] = list(signature.options(signature.result))
    if keys[:1] == ["this"] and "this" not in field_names(found):
        keys = keys[1:]
    route = tuple(key for key in keys if key != _EVERY_ITEM and not is_index(key))
    for depth, key in enumerate(route):
        parents = _through_lists(signature, found)
        if signature.tools and route[:depth] == _ARGUMENTS:
            # The result's type leaves a call's arguments open, but each tool declares its own.
            parents = _declared_arguments(signature)
        if not (found := members(signature, parents, key)):
            hint = suggest(key, field_names(parents)) or "For the whole result, write `this`."
            raise InputError(
                f"`match` names `{path}`, which is not a field of {signature.name}.", hint
            )
    if lacking := _lacking(match, _kinds(signature, found)):
        raise InputError(
            f"`match` has `{path}: {match}`, which can have no effect: it holds no {lacking}.",
            "Remove it. `loose` is for text, a tolerance for numbers, and `unordered` "
            "and `overlap` for lists; "
            "`ignore` leaves a field out.",
        )
    return route


def _declared_arguments(signature: Signature) -> list[Form]:
    classes = (each for each in signature.definitions.values() if isinstance(each, ClassDef))
    return [each for each in classes if each.fields and Named(each.name) != signature.result]


def _through_lists(signature: Signature, forms: list[Form]) -> list[Form]:
    opened = list(forms)
    for form in opened:
        if isinstance(form, ListOf):
            opened += [item for item in signature.options(form.item) if item not in opened]
    return opened


def _lacking(match: Match, kinds: set[str]) -> str | None:
    if match == "loose" and "string" not in kinds:
        return "text"
    if (match == "unordered" or isinstance(match, Overlap)) and "list" not in kinds:
        return "list"
    if isinstance(match, str | Overlap) or kinds & {"float"}:
        return None
    if "int" not in kinds:
        return "number"
    return "fraction" if 0 < match < 1 else None


def _kinds(signature: Signature, forms: list[Form]) -> set[str]:
    """Of all the values that can occur in or below these forms."""
    shapes = (Named(form.name) if isinstance(form, ClassDef | EnumDef) else form for form in forms)
    return {kind for s in shapes for one in reachable(signature, s) for kind in _own(one.form)}


def _own(form: Form) -> tuple[str, ...]:
    match form:
        case ClassDef():
            return ("string", "float", "list") if form.dynamic else ()
        case MapOf():
            return ()
        case ListOf():
            return ("list",)
        case EnumDef():
            return ("string",)
        case Constant():
            return ({str: "string", int: "int", bool: "bool"}[type(form.value)],)
    return (form.kind,)
