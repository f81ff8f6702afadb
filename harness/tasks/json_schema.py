"""JSON Schemas as declared types, by which cases are converted and assertions are audited."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from noworse.core.cases import SchemaRule
from noworse.core.digest import digest
from noworse.core.shapes import (
    ANY,
    AliasDef,
    ClassDef,
    Constant,
    Definition,
    Field,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Scalar,
    ScalarKind,
    Shape,
    Signature,
)
from noworse.testgen.corpus.chat_fields import REPLY
from noworse.testgen.satisfiability.schemas import referred_to

Schema = dict[str, Any]

_TEXT = Scalar("string")
_NULL = Scalar("null")
_SCALARS: dict[str, ScalarKind] = {
    "string": "string",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "null",
}
_CALL = ClassDef("ToolCall", (Field("name", _TEXT), Field("args", ANY), Field("result", ANY)))
_RESULT = "ChatResult"
_MOST_RESULTS = 50
"""Past so many schemas, the result may be anything. Each reply is still held to its own."""


def chat_signature(
    name: str, tools: Sequence[SchemaRule], results: Sequence[tuple[bool, SchemaRule | None]]
) -> Signature:
    """`results` says of each agent whether it has tools, and what its schema is."""
    definitions: dict[str, Definition] = {}
    for tool in tools:
        _Reader(tool.schema, tool.name, definitions).class_of(tool.name, tool.schema)
    forms = [(calls, rule.schema) if rule else (bool(tools), None) for calls, rule in results]
    distinct = {digest(form): form for form in forms}.values()
    shapes = [
        _result(calls, schema, f"#{number + 1}" if number else "", definitions)
        for number, (calls, schema) in enumerate(islice(distinct, _MOST_RESULTS))
    ]
    if len(distinct) > _MOST_RESULTS:
        shapes.append(ANY)
    result = _union(shapes)
    return Signature(name, {"messages": ListOf(ANY)}, result, definitions, tools=bool(tools))


def _result(
    tools: bool, schema: Schema | None, suffix: str, definitions: dict[str, Definition]
) -> Shape:
    """The schema's value, or `text`; with tools it also has `text` and `calls`."""
    name, reply = _RESULT + suffix, REPLY + suffix
    reader = _Reader(schema or {}, name, definitions)
    if schema is not None and not tools:
        return reader.shape(schema, name)
    parsed = ClassDef(name, ()) if schema is None else reader.class_of(name, schema)
    calls = [Field("calls", ListOf(Named(_CALL.name)))] if tools else []
    fields = (Field("text", _TEXT), *calls, *parsed.fields)
    definitions |= {_CALL.name: _CALL, reply: ClassDef(reply, fields, (), parsed.dynamic)}
    return Named(reply)


class _Reader:
    """What has no counterpart becomes `any`, which allows all that the schema does."""

    def __init__(self, root: Schema, name: str, definitions: dict[str, Definition]) -> None:
        self.root = root
        self.name = name
        self.definitions = definitions
        self._opening: set[str] = set()

    def shape(self, schema: Any, name: str) -> Shape:
        match schema:
            case {"$ref": str(ref)} | {"allOf": [{"$ref": str(ref)}]}:
                return self._reference(ref)
            case {"const": value}:
                return _constant(value)
            case {"enum": list(values)} if values:
                return _union([_constant(value) for value in values])
            case {"properties": dict()} if schema.get("type", "object") == "object":
                return Named(self.class_of(name, schema).name)
            case {"anyOf": list(parts)} | {"oneOf": list(parts)}:
                return _union([self.shape(part, f"{name}.{i}") for i, part in enumerate(parts)])
            case {"type": list(kinds)}:
                return _union([self.shape({**schema, "type": kind}, name) for kind in kinds])
            case {"type": "array"}:
                item = None if "prefixItems" in schema else schema.get("items")
                return ListOf(self._inside(item, f"{name}.item"))
            case {"type": "object"}:
                return MapOf(_TEXT, self._inside(schema.get("additionalProperties"), f"{name}.*"))
            case {"type": str(kind)} if kind in _SCALARS:
                return Scalar(_SCALARS[kind])
        return ANY

    def class_of(self, name: str, schema: Schema) -> ClassDef:
        fields = []
        for key, part in schema.get("properties", {}).items():
            shape = self._inside(part, f"{name}.{key}")
            required = key in schema.get("required", ())
            fields.append(Field(key, shape if required else _union([shape, _NULL])))
        # Most schemas are open only by omission, and a misspelt field should still be named.
        extras = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf")
        dynamic = not fields or any(schema.get(keyword, False) is not False for keyword in extras)
        self.definitions[name] = defined = ClassDef(name, tuple(fields), dynamic=dynamic)
        return defined

    def _inside(self, schema: Any, name: str) -> Shape:
        """Within an object or a list, a type may refer to itself."""
        opening, self._opening = self._opening, set()
        shape = self.shape(schema, name)
        self._opening = opening
        return shape

    def _reference(self, ref: str) -> Shape:
        name = f"{self.name}{ref}"
        if name in self._opening or not ref.startswith("#"):
            return ANY
        if name not in self.definitions:
            target = referred_to(self.root, ref)
            self.definitions[name] = AliasDef(name, ANY)
            self._opening.add(name)
            if (shape := self.shape(target, name)) != Named(name):
                self.definitions[name] = AliasDef(name, shape)
            self._opening.remove(name)
        return Named(name)


def _constant(value: Any) -> Shape:
    if isinstance(value, str | int):
        return Constant(value)
    return _NULL if value is None else ANY


def _union(shapes: list[Shape]) -> Shape:
    if ANY in shapes or not shapes:
        return ANY
    return shapes[0] if len(shapes) == 1 else OneOf(tuple(shapes))
