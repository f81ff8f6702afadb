"""The value of `assert:`, in a case or in a migration."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from noworse.core.cases import Assertion, Expression, PythonRule, SchemaRule
from noworse.core.errors import InputError, Where, suggest
from noworse.files.yaml_tree import Mapping, Sequence, untyped
from noworse.testgen.corpus.references import References
from noworse.testgen.corpus.scalars import Mismatch, is_null, to_text, wrong

_KEYS = {
    "schema": ("schema_ref", "schema"),
    "field_equals": ("path", "value"),
    "python": ("ref",),
}
_TYPE_NAME = re.compile(r"(?!this$)[\w-]+")
_PYTHON_REF = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_PATH_ROOT = re.compile(r"^(\$|this)(\.|$|(?=\[))")


class FieldEquals(NamedTuple):
    """Becomes an expectation, so that its value is converted and compared like any other."""

    path: str
    value: Any


def read_assertions(tree: Any, where: Where, folder: Path) -> tuple[Assertion, ...]:
    """A migration's assertions. A `schema_ref` starts at `folder`."""
    try:
        assertions, equalities = parse_assertions([tree], where, References(folder))
    except Mismatch as mismatch:
        raise mismatch.under("assert").at(where) from None
    if equalities:
        raise InputError(
            "`field_equals` belongs in a case.",
            f"For every case, write an expression: this.{equalities[0].path} == ...",
            where,
        )
    return assertions


def parse_assertions(
    trees: list[Any], where: Where, references: References
) -> tuple[tuple[Assertion, ...], list[FieldEquals]]:
    assertions: dict[str, Assertion] = {}
    equalities = []
    entries = (entry for tree in trees for entry in _entries(tree, where))
    for position, (name, body, place) in enumerate(entries, 1):
        try:
            rule = _rule(name or f"assert_{position}", body, place, references)
            if isinstance(rule, FieldEquals):
                equalities.append(rule)
            elif assertions.setdefault(rule.name, rule) is not rule:
                raise Mismatch("names two assertions", "Rename one.")
        except Mismatch as mismatch:
            raise mismatch.under(name) from None
    return tuple(assertions.values()), equalities


def _entries(tree: Any, where: Where) -> Iterator[tuple[str, Any, Where]]:
    """Each assertion with its name, which is empty if it has none."""
    if _is_typed(tree):
        yield to_text(tree.get("name", "")), tree, where
    elif isinstance(tree, dict):
        for name, body in tree.items():
            line = tree.lines[name] if isinstance(tree, Mapping) else where.line
            yield name, body, Where(where.file, line)
    elif isinstance(tree, list):
        for index, item in enumerate(tree):
            line = tree.lines[index] if isinstance(tree, Sequence) else where.line
            yield from _entries(item, Where(where.file, line))
    elif not is_null(tree):
        yield "", tree, where


def _is_typed(tree: Any) -> bool:
    """An assertion may itself be named `type`, but its expression is never one bare word."""
    kind = tree.get("type") if isinstance(tree, dict) else None
    return isinstance(kind, str) and bool(_TYPE_NAME.fullmatch(kind))


def _rule(name: str, body: Any, where: Where, references: References) -> Assertion | FieldEquals:
    if isinstance(body, str) and (source := _unwrapped(body)):
        return Expression(name, source, where)
    if not _is_typed(body):
        raise wrong(body, "an expression, such as `this.total > 0`, or an object with `type`")
    _check_keys(body)
    if body["type"] == "field_equals":
        return FieldEquals(_PATH_ROOT.sub("", to_text(body["path"]).strip()), body["value"])
    if body["type"] == "python":
        if not _PYTHON_REF.fullmatch(ref := to_text(body["ref"]).strip()):
            raise wrong(ref, "module:function").under("ref")
        return PythonRule(name, ref, where)
    schema = body["schema"] if "schema" in body else references.load(body["schema_ref"])
    if not isinstance(schema, dict):
        raise wrong(schema, "a JSON Schema")
    return SchemaRule(name, untyped(schema) if isinstance(schema, Mapping) else schema, where)


def _unwrapped(source: str) -> str:
    source = source.strip()
    return source[2:-2].strip() if source.startswith("{{") and source.endswith("}}") else source


def _check_keys(body: dict[str, Any]) -> None:
    if (kind := body["type"]) not in _KEYS:
        raise Mismatch(f"has the unknown type `{kind}`", suggest(kind, _KEYS))
    known = _KEYS[kind]
    if unknown := sorted(body.keys() - {"type", "name", *known}):
        raise Mismatch(f"has the unknown key `{unknown[0]}`", suggest(unknown[0], known))
    missing = [key for key in known if key not in body]
    if missing and not (kind == "schema" and len(missing) == 1):
        raise Mismatch(f"of type `{kind}` needs `{missing[0]}`")
