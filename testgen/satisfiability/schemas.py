"""A JSON Schema in the terms of an assertion, so that the same search can reason about it."""

from itertools import count
from typing import Any

from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.syntax import Call, Literal, Name, Node, Op

UNMODELLED = "unmodelled"
"""The name whose members stand for the keywords that have no translation."""

MAX_SUBSCHEMAS = 300

_TESTS = {
    "string": "string",
    "number": "number",
    "boolean": "boolean",
    "null": "none",
    "object": "mapping",
}
_LIMITS = {
    "minimum": ("number", ">="),
    "maximum": ("number", "<="),
    "exclusiveMinimum": ("number", ">"),
    "exclusiveMaximum": ("number", "<"),
    "minLength": ("string", ">="),
    "maxLength": ("string", "<="),
    "minItems": ("array", ">="),
    "maxItems": ("array", "<="),
}
_ANNOTATIONS = frozenset(
    {"$schema", "$id", "$defs", "$comment", "definitions", "title", "description", "default"}
    | {"examples", "format", "deprecated", "readOnly", "writeOnly"}
)


def as_assertion(schema: dict[str, Any]) -> Node:
    """True of every valid value. Of a list it asks only about the first item."""
    return _Translator(schema).valid(Name(0, 0, "this"), schema, 0)


def _op(op: str, *args: Node) -> Node:
    if op in ("and", "or") and len(args) < 2:
        return args[0] if args else _literal(op == "and")
    return Op(0, 0, op, args)


def _literal(value: Any) -> Node:
    return Literal(0, 0, value)


def _is(subject: Node, test: str) -> Node:
    return Call(0, 0, "test", test, (subject,))


def _filter(subject: Node, name: str, *args: Node) -> Node:
    return Call(0, 0, "filter", name, (subject, *args))


def _of_type(subject: Node, kind: str) -> Node:
    if kind in _TESTS:
        return _is(subject, _TESTS[kind])
    if kind == "integer":
        whole = _op("==", _op("%", subject, _literal(1)), _literal(0))
        return _op("or", _is(subject, "integer"), _op("and", _is(subject, "float"), whole))
    return _op("not", _op("or", *(_is(subject, test) for test in _TESTS.values())))


def _for_type(subject: Node, kind: str, requirement: Node) -> Node:
    """A keyword says nothing about values of another type."""
    return _op("or", _op("not", _of_type(subject, kind)), requirement)


class _Translator:
    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self.numbers = count()
        # Before 2019, a reference silenced the keywords beside it.
        self.old = "/draft-0" in str(root.get("$schema"))

    def unmodelled(self) -> Node:
        return _op(".", Name(0, 0, UNMODELLED), _literal(next(self.numbers)))

    def valid(self, subject: Node, schema: Any, depth: int) -> Node:
        if isinstance(schema, bool):
            return _literal(schema)
        rebased = depth and "$id" in schema
        if depth > 8 or rebased or next(self.numbers) > MAX_SUBSCHEMAS:
            return self.unmodelled()
        keywords = ["$ref"] if self.old and "$ref" in schema else schema.keys() - _ANNOTATIONS
        parts = [self.keyword(subject, schema, keyword, depth + 1) for keyword in sorted(keywords)]
        return _op("and", *(part or self.unmodelled() for part in parts))

    def keyword(self, subject: Node, schema: Any, keyword: str, depth: int) -> Node | None:
        match keyword, schema[keyword]:
            case "type", str(kind):
                return _of_type(subject, kind)
            case "type", list(kinds):
                return _op("or", *(_of_type(subject, kind) for kind in kinds))
            case "enum", list(options) if all(isinstance(one, str | None) for one in options):
                return _op("in", subject, _op("list", *map(_literal, options)))
            case "const", str(text):
                return _op("==", subject, _literal(text))
            case "pattern", str(pattern) if searcher(pattern):
                return _for_type(
                    subject, "string", _filter(subject, "regex_match", _literal(pattern))
                )
            case _, int(limit) | float(limit) if keyword in _LIMITS and not isinstance(limit, bool):
                kind, op = _LIMITS[keyword]
                size = subject if kind == "number" else _filter(subject, "length")
                return _for_type(subject, kind, _op(op, size, _literal(limit)))
            case "allOf" | "anyOf", list(parts):
                each = (self.valid(subject, part, depth) for part in parts)
                return _op("and" if keyword == "allOf" else "or", *each)
            case "$ref", str(ref) if (target := self.resolve(ref)) is not None:
                return self.valid(subject, target, depth)
            case "items", dict(item) if "prefixItems" not in schema:
                first = self.valid(_op(".", subject, _literal(0)), item, depth)
                return _for_type(subject, "array", _op("or", _op("not", subject), first))
        found = self.of_object(subject, schema, keyword, depth)
        return found and _for_type(subject, "object", found)

    def of_object(self, subject: Node, schema: Any, keyword: str, depth: int) -> Node | None:
        def has(key: str) -> Node:
            return _op("in", _literal(key), subject)

        def valid_if_present(key: str, part: Any) -> Node:
            value = _op(".", subject, _literal(key))
            return _op("or", _op("not", has(key)), self.valid(value, part, depth))

        match keyword, schema[keyword]:
            case "required", list(keys):
                return _op("and", *map(has, keys))
            case "properties", dict(parts):
                return _op("and", *(valid_if_present(*pair) for pair in parts.items()))
            case "additionalProperties", True:
                return _literal(True)
            case "additionalProperties", False if "patternProperties" not in schema:
                listed = _literal(0)
                for key in schema.get("properties", ()):
                    listed = _op("+", listed, _op("if", has(key), _literal(1), _literal(0)))
                return _op("==", _filter(subject, "length"), listed)
        return None

    def resolve(self, ref: str) -> Any:
        target = referred_to(self.root, ref) if ref == "#" or ref.startswith("#/") else None
        return target if isinstance(target, dict | bool) else None


def referred_to(root: dict[str, Any], ref: str) -> Any:
    """The part of a schema that a reference such as `#/$defs/item` leads to, or None."""
    target: Any = root
    for key in ref.split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return target
