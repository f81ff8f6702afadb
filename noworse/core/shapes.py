"""The declared types of a task's inputs and result, whether from BAML or from a JSON Schema."""

from typing import Literal

from msgspec import Struct

from noworse.core.errors import Where

ScalarKind = Literal[
    "string", "int", "float", "bool", "null", "image", "audio", "pdf", "video", "any"
]


class Constraint(Struct, frozen=True):
    """An `@assert`, which a value must meet to parse, or a `@check`, which is only reported."""

    kind: Literal["assert", "check"]
    expression: str
    name: str | None = None
    where: Where | None = None


class _Shape(Struct, frozen=True, kw_only=True, tag=True):
    constraints: tuple[Constraint, ...] = ()


class Scalar(_Shape, frozen=True):
    kind: ScalarKind


ANY = Scalar("any")


class Constant(_Shape, frozen=True):
    """A literal type, such as `"mail"`, `3` or `true`."""

    value: str | int | bool


class Named(_Shape, frozen=True):
    """A class, enum or alias, defined in `Signature.definitions`."""

    name: str


class ListOf(_Shape, frozen=True):
    item: "Shape"


class MapOf(_Shape, frozen=True):
    key: "Shape"
    value: "Shape"


class OneOf(_Shape, frozen=True):
    """A union. An optional is a union with `Scalar("null")`."""

    members: tuple["Shape", ...]


ANY_OR_NULL = OneOf((ANY, Scalar("null")))


Shape = Scalar | Constant | Named | ListOf | MapOf | OneOf


class Field(Struct, frozen=True):
    name: str
    shape: Shape
    alias: str | None = None
    description: str | None = None


class ClassDef(Struct, frozen=True, tag=True):
    name: str
    fields: tuple[Field, ...]
    constraints: tuple[Constraint, ...] = ()
    dynamic: bool = False
    """Whether fields beyond the declared ones may exist."""


class EnumValue(Struct, frozen=True):
    name: str
    alias: str | None = None
    description: str | None = None


class EnumDef(Struct, frozen=True, tag=True):
    name: str
    values: tuple[EnumValue, ...]
    constraints: tuple[Constraint, ...] = ()
    dynamic: bool = False


class AliasDef(Struct, frozen=True, tag=True):
    name: str
    shape: Shape


Definition = ClassDef | EnumDef | AliasDef

Form = Scalar | Constant | ListOf | MapOf | ClassDef | EnumDef
"""A type with no union or alias left to open."""


def is_scalar(form: Form, *kinds: str) -> bool:
    return isinstance(form, Scalar) and form.kind in kinds


class Signature(Struct, frozen=True):
    """What a task takes and returns."""

    name: str
    parameters: dict[str, Shape]
    result: Shape
    definitions: dict[str, Definition] = {}
    tools: bool = False
    """Whether the task proposes tool calls, so that `expect.calls` lists calls and is no field."""

    @property
    def takes_messages(self) -> bool:
        """Whether it is a chat's."""
        return self.parameters.get("messages") == ListOf(ANY)

    def options(self, shape: Shape) -> list[Form]:
        """Each form that a value of `shape` can take, with unions and aliases opened."""
        if isinstance(shape, OneOf):
            return [option for member in shape.members for option in self.options(member)]
        if isinstance(shape, Named):
            definition = self.definitions[shape.name]
            if isinstance(definition, AliasDef):
                return self.options(definition.shape)
            return [definition]
        return [shape]
