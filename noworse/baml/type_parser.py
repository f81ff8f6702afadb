"""Reads BAML's types, classes and enums into shapes."""

import re
from contextlib import ExitStack
from typing import Any, get_args

from msgspec import Struct, structs

from noworse.baml.cursor import QUOTED_STRING, WORD, Cursor
from noworse.baml.values import Jinja, read_value, unescape
from noworse.core.errors import Where
from noworse.core.shapes import (
    ANY,
    ClassDef,
    Constant,
    Constraint,
    EnumDef,
    EnumValue,
    Field,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Scalar,
    ScalarKind,
    Shape,
)

_SCALARS = {kind: Scalar(kind) for kind in get_args(ScalarKind) if kind != "any"}
_BUILT_IN: dict[str, Shape] = {**_SCALARS, "true": Constant(True), "false": Constant(False)}
_INTEGER = re.compile(r"-?\d{1,400}")
_MAP = re.compile(r"map[ \t]*<")
_SUFFIX = re.compile(r"\[\]|\?")
_METHOD = re.compile(r"function[ \t]+\w+[ \t]*\(")
_ARGUMENTS = re.compile(r"(?=\()")


class Attribute(Struct, frozen=True):
    """`@name(arguments)`, or `@@name(arguments)` on a whole block."""

    name: str
    arguments: list[Any]
    where: Where

    @property
    def constraint(self) -> Constraint | None:
        *label, body = self.arguments or [None]
        if self.name not in ("assert", "check") or not isinstance(body, Jinja):
            return None
        name = str(label[0]) if label else None
        if self.name == "check":
            return Constraint("check", body.source, name, self.where)
        return Constraint("assert", body.source, name, self.where)


def read_attribute(cursor: Cursor) -> Attribute:
    """The attribute whose `@` or `@@` was just taken."""
    where, name = cursor.where, cursor.word()
    if not cursor.match(_ARGUMENTS):
        return Attribute(name, [], where)
    return Attribute(name, [read_value(cursor) for _ in cursor.items("(", ")")], where)


def read_shape(cursor: Cursor) -> Shape:
    return _attributed_shape(cursor)[0]


def read_parameters(cursor: Cursor) -> dict[str, Shape]:
    parameters = {}
    for _ in cursor.items("(", ")"):
        name = cursor.word()
        parameters[name] = read_shape(cursor) if cursor.take(":") else ANY
    return parameters


def read_class(cursor: Cursor, name: str) -> ClassDef:
    fields, attributes = [], []
    for _ in cursor.items("{", "}"):
        if cursor.take("@@"):
            attributes.append(read_attribute(cursor))
        elif cursor.match(_METHOD):
            cursor.skip_until("}")
        else:
            field = cursor.word()
            cursor.take(":")
            shape, own = _attributed_shape(cursor)
            fields.append(Field(field, shape, _text(own, "alias"), _text(own, "description")))
    return ClassDef(name, tuple(fields), constraints_in(attributes), _is_dynamic(attributes))


def read_enum(cursor: Cursor, name: str) -> EnumDef:
    values, attributes = [], []
    for _ in cursor.items("{", "}"):
        if cursor.take("@@"):
            attributes.append(read_attribute(cursor))
        else:
            value, own = cursor.word(), _field_attributes(cursor)
            values.append(EnumValue(value, _text(own, "alias"), _text(own, "description")))
    return EnumDef(name, tuple(values), constraints_in(attributes), _is_dynamic(attributes))


def _attributed_shape(cursor: Cursor) -> tuple[Shape, list[Attribute]]:
    """A type, and the attributes after it. Those constrain a union as a whole."""
    with cursor.nested():
        members, attributes = [_member(cursor)], _field_attributes(cursor)
        while cursor.take("|"):
            members[-1] = _constrained(members[-1], attributes)
            members.append(_member(cursor))
            attributes = _field_attributes(cursor)
    shape = members[0] if len(members) == 1 else OneOf(tuple(members))
    return _constrained(shape, attributes), attributes


def _member(cursor: Cursor) -> Shape:
    shape = _atom(cursor)
    with ExitStack() as levels:
        while suffix := cursor.match(_SUFFIX):
            levels.enter_context(cursor.nested())
            shape = OneOf((shape, Scalar("null"))) if suffix[0] == "?" else ListOf(shape)
    return shape


def _atom(cursor: Cursor) -> Shape:
    cursor.skip_space()
    if cursor.sees("("):
        parts = [read_shape(cursor) for _ in cursor.items("(", ")")]
        return parts[0] if len(parts) == 1 else ListOf(OneOf(tuple(parts)))
    if cursor.match(_MAP):
        key = read_shape(cursor)
        cursor.expect(",")
        value = read_shape(cursor)
        cursor.expect(">")
        return MapOf(key, value)
    if found := cursor.match(QUOTED_STRING):
        return Constant(unescape(found[1]))
    if found := cursor.match(_INTEGER):
        return Constant(int(found[0]))
    if found := cursor.match(WORD):
        return _BUILT_IN.get(found[0]) or Named(found[0])
    raise cursor.error("a type")


def _field_attributes(cursor: Cursor) -> list[Attribute]:
    attributes = []
    while not cursor.sees("@@") and cursor.take("@"):
        attributes.append(read_attribute(cursor))
    return attributes


def _constrained(shape: Shape, attributes: list[Attribute]) -> Shape:
    return structs.replace(shape, constraints=shape.constraints + constraints_in(attributes))


def constraints_in(attributes: list[Attribute]) -> tuple[Constraint, ...]:
    return tuple(filter(None, (attribute.constraint for attribute in attributes)))


def _is_dynamic(attributes: list[Attribute]) -> bool:
    return any(attribute.name == "dynamic" for attribute in attributes)


def _text(attributes: list[Attribute], name: str) -> str | None:
    given = (value for each in attributes if each.name == name for value in each.arguments)
    return next((value for value in given if isinstance(value, str)), None)
