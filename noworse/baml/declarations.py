"""Reads a BAML file into its top-level declarations, each with its place in the text."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from noworse.baml.clients import Client, provider_name
from noworse.baml.cursor import RAW_STRING, Cursor, Unreadable
from noworse.baml.prompts import check_size
from noworse.baml.type_parser import (
    Attribute,
    constraints_in,
    read_attribute,
    read_class,
    read_enum,
    read_parameters,
    read_shape,
)
from noworse.baml.values import raw_text, read_key, read_value
from noworse.core.cases import Expression
from noworse.core.errors import Where
from noworse.core.shapes import AliasDef, Constraint, Definition, Shape, Signature

_LLM_BODY = re.compile(r"(?:client|prompt)[ \t:]+[\w\"#]")
_PARAMETERS = re.compile(r"(?=\()")


class Span(Struct, frozen=True):
    start: int
    end: int


class Function(Struct, frozen=True):
    """A function that calls a model."""

    name: str
    signature: Signature
    client: str
    prompt: str
    where: Where
    client_span: Span
    prompt_span: Span
    header: tuple[str, ...]
    """The tokens of its parameters and result type."""


class Template(Struct, frozen=True):
    """A `template_string`."""

    name: str
    parameters: dict[str, Shape]
    text: str
    where: Where


class TestBlock(Struct, frozen=True):
    __test__ = False

    name: str
    functions: tuple[str, ...]
    args: dict[str, Any]
    """As written: `EnvRef` for `env.NAME`, and a media file relative to the block's file."""
    assertions: tuple[Expression, ...]
    where: Where
    type_builder: bool = False
    """Whether it adds to dynamic types."""
    checks: frozenset[str] = frozenset()
    """The names of the assertions that are a `@@check`."""
    misplaced: tuple[Expression, ...] = ()
    """Those written with a single `@`, which BAML never runs."""


class Generator(Struct, frozen=True):
    name: str
    version: str | None
    where: Where


Content = Definition | Function | Client | Template | TestBlock | Generator | None


class Declaration(Struct, frozen=True):
    keyword: str
    name: str
    content: Content
    """None for what only BAML needs to understand, such as a retry policy."""
    span: Span
    where: Where
    tokens: tuple[str, ...]


class _Body(Struct):
    """The `key value` lines and `@@attributes` of a block."""

    values: dict[str, Any] = {}
    spans: dict[str, Span] = {}
    attributes: list[Attribute] = []
    misplaced: list[Attribute] = []


# An optimizer edits one file many times; the others are read once.
@lru_cache(maxsize=1024)
def read_declarations(file: str, text: str) -> tuple[Declaration, ...]:
    cursor = Cursor(file, text)
    declarations = []
    while cursor.skip_space():
        if not cursor.match(RAW_STRING):
            declarations.append(_declaration(cursor))
    return tuple(declarations)


def _declaration(cursor: Cursor) -> Declaration:
    start, where = cursor.at, cursor.where
    cursor.tokens.clear()
    keyword = cursor.word()
    cursor.take("<llm>")
    name = cursor.word()
    content = _READERS.get(keyword, _other)(cursor, name, where)
    return Declaration(keyword, name, content, Span(start, cursor.at), where, tuple(cursor.tokens))


def _body(cursor: Cursor) -> _Body:
    body = _Body()
    for _ in cursor.items("{", "}"):
        if cursor.take("@@"):
            body.attributes.append(read_attribute(cursor))
        elif cursor.take("@"):
            body.misplaced.append(read_attribute(cursor))
        elif (key := read_key(cursor)) == "type_builder":
            cursor.skip_until("}")
            body.values[key] = True
        else:
            cursor.skip_blanks()
            start = cursor.at
            body.values[key] = read_value(cursor)
            body.spans[key] = Span(start, start + len(cursor.text[start : cursor.at].rstrip()))
    return body


def _function(cursor: Cursor, name: str, where: Where) -> Function | None:
    parameters = read_parameters(cursor)
    if not cursor.take("->"):
        _other(cursor, name, where)
        return None
    signature = Signature(name, parameters, read_shape(cursor))
    header = tuple(cursor.tokens)
    if not _calls_a_model(cursor):
        _other(cursor, name, where)
        return None
    body = _body(cursor)
    if not {"client", "prompt"} <= body.spans.keys():
        raise cursor.error("a client and a prompt")
    client, prompt = str(body.values["client"]), str(body.values["prompt"])
    check_size(prompt, where)
    spans = body.spans["client"], body.spans["prompt"]
    return Function(name, signature, client, prompt, where, *spans, header)


def _calls_a_model(cursor: Cursor) -> bool:
    start = cursor.at
    cursor.expect("{")
    cursor.skip_space()
    found = cursor.match(_LLM_BODY)
    cursor.at = start
    return found is not None


def _client(cursor: Cursor, name: str, where: Where) -> Client:
    values = _body(cursor).values
    provider = provider_name(str(values.get("provider")))
    return Client(name, provider, values.get("options", {}), values.get("retry_policy"), where)


def _template(cursor: Cursor, name: str, where: Where) -> Template:
    cursor.take("=")
    parameters = read_parameters(cursor) if cursor.match(_PARAMETERS) else {}
    if found := cursor.match(RAW_STRING):
        check_size(found[2], where)
        return Template(name, parameters, raw_text(found[2]), where)
    raise cursor.error("a raw string")


def _test(cursor: Cursor, name: str, where: Where) -> TestBlock | None:
    start = cursor.at
    try:
        body = _body(cursor)
    except Unreadable:
        # No run needs a test block, so one in syntax that is new to us must not stop it.
        cursor.at = start
        _other(cursor, name, where)
        return None
    functions, args = body.values.get("functions"), body.values.get("args", {})
    if not isinstance(functions, list) or not isinstance(args, dict):
        return None
    constraints = constraints_in(body.attributes)
    return TestBlock(
        name,
        tuple(map(str, functions)),
        args,
        _expressions(constraints),
        where,
        type_builder="type_builder" in body.values,
        checks=frozenset(each.name for each in constraints if each.kind == "check" and each.name),
        misplaced=_expressions(constraints_in(body.misplaced)),
    )


def _expressions(constraints: tuple[Constraint, ...]) -> tuple[Expression, ...]:
    return tuple(
        Expression(each.name or f"assert_{number}", each.expression, each.where)
        for number, each in enumerate(constraints, 1)
    )


def _alias(cursor: Cursor, name: str, where: Where) -> AliasDef:
    cursor.expect("=")
    return AliasDef(name, read_shape(cursor))


def _generator(cursor: Cursor, name: str, where: Where) -> Generator:
    version = _body(cursor).values.get("version")
    return Generator(name, None if version is None else str(version), where)


def _binding(cursor: Cursor, name: str, where: Where) -> None:
    cursor.skip_until(";")


def _other(cursor: Cursor, name: str, where: Where) -> None:
    cursor.skip_until("}")


_READERS: dict[str, Callable[[Cursor, str, Where], Content]] = {
    "class": lambda cursor, name, where: read_class(cursor, name),
    "client": _client,
    "enum": lambda cursor, name, where: read_enum(cursor, name),
    "function": _function,
    "generator": _generator,
    "let": _binding,
    "string_template": _template,
    "template_string": _template,
    "test": _test,
    "type": _alias,
}
