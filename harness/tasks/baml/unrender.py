"""Recovers a BAML function's arguments from the prompt that it rendered."""

import json
import re
from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any, NamedTuple

from noworse.baml.project import Project
from noworse.baml.prompts import variables
from noworse.baml.runtime import Runtime
from noworse.baml.value_types import MEDIA, admits, is_optional
from noworse.core.errors import InputError, Where
from noworse.core.messages import Message
from noworse.core.shapes import ClassDef, Constant, EnumDef, ListOf, MapOf, Shape, Signature
from noworse.logs.entries import Skip
from noworse.logs.normalize import normalised, unpacked
from noworse.testgen.corpus.expectations import follow
from noworse.testgen.corpus.read import CorpusReader
from noworse.testgen.corpus.scalars import Cell

TAKEN_WHOLE = (
    "The prompt was not the function's own, so the user's last message was taken as the argument"
)
OTHER_INSTRUCTIONS = "The arguments were found, in a prompt whose other messages have since changed"
MAX_VARIANTS = 16
_BETWEEN = "\ue002"
_HOLE = re.compile("\ue000([\\w.]+)\ue001")
_TAG = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_CLIENT = "openai/gpt-4o"
"""Only renders; nothing is sent."""
_TELLING_LINE = 25


class _Template(NamedTuple):
    literals: list[str]
    holes: list[str]
    """The dotted path of the value that stands between each two literals."""
    is_plain: bool
    """Whether the prompt does nothing with its arguments but print them."""


class Unrenderer:
    def __init__(self, project: Project, function: str) -> None:
        self.project, self.function = project, project.function(function)
        self.signature = self.function.signature
        parameters = self.signature.parameters
        optional = [name for name in parameters if is_optional(self.signature, parameters[name])]
        self.required = [name for name in parameters if name not in optional]
        subsets = (c for size in range(len(optional) + 1) for c in combinations(optional, size))
        found = (self._template(absent) for absent in islice(subsets, MAX_VARIANTS))
        self.templates = [template for template in found if template]
        self.runtime = Runtime(project, function, _CLIENT, {})
        self.maker = CorpusReader(self.signature).maker(project.folder)
        lines = map(str.strip, self.function.prompt.splitlines())
        self.own_lines = [line for line in lines if len(line) >= _TELLING_LINE and "{" not in line]

    def arguments(self, messages: list[Message], notes: set[str]) -> dict[str, Any]:
        text = _flattened(messages)
        for template in self.templates:
            found = _filled(template, text)
            if found is not None and (template.is_plain or self._renders(found, text)):
                return found
        return self._from_user(messages, notes)

    def _from_user(self, messages: list[Message], notes: set[str]) -> dict[str, Any]:
        said = [message for message in messages if message["role"] == "user"]
        text = _flattened(said[-1:])
        for template in filter(None, map(_own_message, self.templates)):
            if (found := _filled(template, text)) is not None:
                notes.add(OTHER_INSTRUCTIONS)
                return found
        if isinstance(given := unpacked(text), dict) and given.keys() >= {*self.required} > set():
            return given
        is_one = len(self.required) == 1 and text and _BETWEEN not in text
        if is_one and not any(line in text for line in self.own_lines):
            notes.add(TAKEN_WHOLE)
            content = said[-1]["content"]
            return {self.required[0]: content if isinstance(content, str) else text}
        names = ", ".join(f'"{name}": ...' for name in self.signature.parameters)
        cause = "is not what it renders today" if self.templates else "cannot be read backwards"
        raise Skip(f'the prompt of `{self.signature.name}` {cause}; log {{"input": {{{names}}}}}')

    def _template(self, absent: tuple[str, ...]) -> _Template | None:
        """Renders the prompt with a marker in the place of each value."""
        parameters = self.signature.parameters
        given = {name: shape for name, shape in parameters.items() if name not in absent}
        prompt = _TAG.sub(lambda tag: self._marked(tag, given), self.function.prompt)
        try:
            examples = {name: _example(given[name], name, self.signature) for name in given}
            project = self.project.with_prompt(self.function.name, prompt)
            text = _rendered(Runtime(project, self.function.name, _CLIENT, {}), examples)
        except (InputError, RecursionError):
            return None
        pieces = _HOLE.split(text)
        if not {path.partition(".")[0] for path in pieces[1::2]} >= {*self.required}:
            return None
        return _Template(pieces[::2], pieces[1::2], not variables(prompt) & parameters.keys())

    def _marked(self, tag: re.Match[str], given: dict[str, Shape]) -> str:
        name, _, rest = tag[1].partition(".")
        if not (found := name in given and follow(given[name], rest, self.signature)):
            return tag[0]
        is_media = any(admits(self.signature, found[1], kind) for kind in MEDIA)
        return f"{_BETWEEN * is_media}{_marker(tag[1])}{_BETWEEN * is_media}"

    def _renders(self, arguments: dict[str, Any], text: str) -> bool:
        try:
            case = self.maker.make({"input": arguments}, Where(""))
            # To render a file or a PDF's URL, BAML would read or fetch it.
            return not _has_media(case.input) and _rendered(self.runtime, case.input) == text
        except InputError:
            return False


def _own_message(template: _Template) -> _Template | None:
    """The template of just the message that holds the arguments, if it has words of its own."""
    if not (template.is_plain and template.holes):
        return None
    first, *middle, last = template.literals
    literals = [first.rpartition(_BETWEEN)[2], *middle, last.partition(_BETWEEN)[0]]
    return template._replace(literals=literals) if "".join(literals).strip() else None


def _marker(path: str) -> str:
    return f"\ue000{path}\ue001"


def _example(shape: Shape, path: str, signature: Signature) -> Any:
    """Some value of the type, so that BAML will render. Text is its own marker."""
    match signature.options(shape)[0]:
        case ClassDef(fields=fields):
            needed = (field for field in fields if not is_optional(signature, field.shape))
            return {f.name: _example(f.shape, f"{path}.{f.name}", signature) for f in needed}
        case EnumDef(values=values):
            return values[0].name if values else ""
        case Constant(value=value):
            return value
        case ListOf():
            return []
        case MapOf():
            return {}
        case scalar if scalar.kind in MEDIA:
            return {"base64": "", "media_type": f"{scalar.kind}/unknown"}
        case scalar:
            return {"string": _marker(path), "int": 1, "float": 1.0, "bool": True}.get(scalar.kind)


def _has_media(value: Any) -> bool:
    if isinstance(value, dict):
        return "url" in value or "file" in value or any(map(_has_media, value.values()))
    return isinstance(value, list) and any(map(_has_media, value))


def _rendered(runtime: Runtime, arguments: dict[str, Any]) -> str:
    return _flattened(normalised(json.loads(runtime.request(arguments).body)["messages"], set()))


def _flattened(messages: list[Message]) -> str:
    """The prompt as one text, since providers differ in roles and in how they group parts."""
    asked = (i for i, message in enumerate(messages, 1) if message["role"] in ("system", "user"))
    before_reply = messages[: max(asked, default=0)]
    pieces = (piece for message in before_reply for piece in _texts(message["content"]))
    parts = (part.strip() for piece in pieces for part in piece.split(_BETWEEN))
    return _BETWEEN.join(filter(None, parts))


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
        return
    for part in content or ():
        body = part[part["type"]]
        yield body if isinstance(body, str) else str(body.get("url") or body.get("file_data"))


def _filled(template: _Template, text: str) -> dict[str, Any] | None:
    """None unless there is exactly one way to cut the text."""
    values = _between(template.literals, text)
    if values is None:
        return None
    if len(values) > 1:
        backwards = _between([each[::-1] for each in reversed(template.literals)], text[::-1])
        if [value[::-1] for value in reversed(backwards or [])] != values:
            return None
    arguments: dict[str, Any] = {}
    for path, value in zip(template.holes, values, strict=True):
        *parents, name = path.split(".")
        holder = arguments
        for parent in parents:
            holder = holder.setdefault(parent, {})
        if not isinstance(holder, dict) or holder.setdefault(name, Cell(value)) != value:
            return None
    return arguments


def _between(literals: list[str], text: str) -> list[str] | None:
    if len(literals) == 1:
        return [] if text == literals[0] else None
    start, end = len(literals[0]), len(text) - len(literals[-1])
    if start > end or not (text.startswith(literals[0]) and text.endswith(literals[-1])):
        return None
    values = []
    for literal in literals[1:-1]:
        if (found := text.find(literal, start, end)) < 0:
            return None
        values.append(text[start:found])
        start = found + len(literal)
    values.append(text[start:end])
    return None if any(_BETWEEN in value for value in values) else values
