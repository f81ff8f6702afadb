"""Prompts of a BAML function: one template, with demonstrations as role turns inside it."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from noworse.baml.project import Project
from noworse.baml.prompt_variables import undefined_names, used_names
from noworse.baml.prompts import BUILT_IN, join_turns, literal, turns, variables
from noworse.baml.runtime import Runtime, Unparseable
from noworse.baml.value_types import PYTHON_TYPES
from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.errors import InputError
from noworse.core.messages import Message
from noworse.core.shapes import (
    AliasDef,
    ClassDef,
    Constant,
    EnumDef,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Scalar,
    Shape,
    Signature,
)
from noworse.core.trials import Trial
from noworse.testgen.assertions.variants import is_wrapper

_FORMAT = "ctx.output_format"

_LABEL_CHARS = 40
"""A line this short beside an input is its label or delimiter, and belongs in the same turn."""

_PLAIN_CLIENT = "openai/renderer"
"""Never called: its requests are built to read the text that BAML makes of a case."""


class _Layout(NamedTuple):
    opening: list[tuple[str | None, str]]
    """The turns that are the same for every case."""
    question: str


class BamlPromptForm:
    rules = (
        "The instruction is a Jinja template. Keep every {{ ... }} and {% ... %} tag exactly as "
        "it is, and add no new one."
    )

    def __init__(self, project: Project, function: str, candidate: Bundle) -> None:
        self._project = project
        self._function = function
        self._candidate = candidate
        self._signature = project.function(function).signature
        self._layout = cache(self._lay_out)
        self._runtime = cache(self._compile)

    def complete(self, rewrite: str, instructions: str) -> str:
        if _has_tag(rewrite):
            return rewrite
        first, *later = turns(instructions)
        tags = [line for line in _statements(first[1]) if _has_tag(line)]
        return join_turns([(first[0], "\n\n".join([literal(rewrite), *tags])), *later])

    def fault(self, instructions: str) -> str | None:
        try:
            self._project.with_prompt(self._function, instructions)
            used = self._needs(instructions)
            invented = self._undefined(instructions) - self._undefined(self._candidate.prompt)
        except InputError as error:
            return f"it does not compile: {error.problem}"
        if invented:
            return f"it invents the variable `{min(invented)}`"
        dropped = [need for need in self._needs(self._candidate.prompt) if not _covers(used, need)]
        if _FORMAT in dropped:
            return "it drops the output format"
        return f"it drops the input `{min(dropped)}`" if dropped else None

    def messages(self, instructions: str, case: Case, trial: Trial) -> tuple[Message, ...]:
        layout, reply = self._layout(instructions), reply_for(trial.value, self._signature)
        if layout is None or not reply or _has_media([*case.input.values()]):
            return ()
        runtime = self._runtime(layout.question)
        try:
            if runtime.parse(reply) != trial.value:
                return ()
            question = _text(runtime.request(case.input).body)
        except (InputError, Unparseable):
            return ()
        shown = ({"role": "user", "content": question}, {"role": "assistant", "content": reply})
        return shown if question else ()

    def bundle(self, instructions: str, messages: Sequence[Message]) -> Bundle:
        if messages and (layout := self._layout(instructions)):
            shown = [(message["role"], literal(message["content"])) for message in messages]
            instructions = join_turns([*layout.opening, *shown, ("user", layout.question)])
        return structs.replace(self._candidate, prompt=instructions)

    def _needs(self, template: str) -> set[str]:
        """The inputs, their fields and the output format, as far as a template uses them."""
        paths = used_names(self._project, template)
        inputs = {path for path in paths if path.partition(".")[0] in self._signature.parameters}
        return inputs | (paths & {_FORMAT})

    def _undefined(self, template: str) -> set[str]:
        return set(undefined_names(self._project, self._function, template))

    def _varies(self, template: str) -> bool:
        roots = {path.partition(".")[0] for path in used_names(self._project, template)}
        return bool(roots - BUILT_IN - self._signature.definitions.keys())

    def _compile(self, question: str) -> Runtime:
        project = self._project.with_prompt(self._function, join_turns([("user", question)]))
        return Runtime(project, self._function, _PLAIN_CLIENT, {})

    def _lay_out(self, instructions: str) -> _Layout | None:
        """None unless all the inputs stand in the last turn."""
        *opening, (speaker, last) = turns(instructions)
        if speaker == "assistant":
            return None
        if not all(_stands_alone(text) and not self._varies(text) for _, text in opening):
            return None
        question, fixed = self._divide(_statements(last))
        if not question or self._undefined(question):
            return None
        if fixed and opening:
            opening[0] = (opening[0][0], f"{opening[0][1]}\n\n{fixed}")
        return _Layout(opening or ([("system", fixed)] if fixed else []), question)

    def _divide(self, lines: list[str]) -> tuple[str, str]:
        """The part of a turn that each demonstration must repeat, and the part to say once."""
        varying = [number for number, line in enumerate(lines) if self._varies(line)]
        if not varying:
            return "", ""
        start, end = varying[0], varying[-1] + 1
        while start and _is_label(lines[start - 1]):
            start -= 1
        while end < len(lines) and _is_label(lines[end]):
            end += 1
        asked = {n for n in range(start, end) if n in varying or _FORMAT not in lines[n]}
        question = "\n".join(line for n, line in enumerate(lines) if n in asked)
        fixed = "\n".join(line for n, line in enumerate(lines) if n not in asked)
        return question.strip(), fixed.strip()


def _covers(used: set[str], need: str) -> bool:
    """A whole input stands for each of its fields."""
    return any(need == path or need.startswith(f"{path}.") for path in used)


def _has_tag(template: str) -> bool:
    return "{{" in template or "{%" in template


def _is_label(line: str) -> bool:
    return 0 < len(line.strip()) <= _LABEL_CHARS and "{" not in line


def _stands_alone(template: str) -> bool:
    try:
        variables(template)
    except InputError:
        return False
    return True


def _statements(template: str) -> list[str]:
    """Its lines, with each block that spans several kept whole. Empty if a block is left open."""
    whole, pending = [], []
    for line in template.split("\n"):
        pending.append(line)
        if _stands_alone(text := "\n".join(pending)):
            whole.append(text)
            pending.clear()
    return [] if pending else whole


def _has_media(value: object) -> bool:
    """A template cannot hold media, and BAML may fetch a URL while it builds a request."""
    if isinstance(value, dict):
        is_media = "media_type" in value or value.keys() == {"url"}
        return is_media or any(map(_has_media, value.values()))
    return isinstance(value, list) and any(map(_has_media, value))


def _text(body: bytes) -> str:
    """The text of a request that is one message of plain text; otherwise nothing."""
    match msgspec.json.decode(body)["messages"]:
        case [{"content": str(text)}] | [{"content": [{"type": "text", "text": str(text)}]}]:
            return text
    return ""


class _Mismatch(Exception):
    """The value does not have this shape, so it belongs to another member of a union."""


def reply_for(value: Any, signature: Signature) -> str | None:
    """The shortest plain reply: aliases as the model must write them, and no `@check` results."""
    try:
        written = _write(value, signature.result, signature)
    except _Mismatch:
        return None
    return written if isinstance(written, str) else json.dumps(written, ensure_ascii=False)


def _write(value: Any, shape: Shape | ClassDef | EnumDef, signature: Signature) -> Any:
    if is_wrapper(value) and any(rule.kind == "check" for rule in shape.constraints):
        value = value["value"]
    match shape, value:
        case Named(name=name), _:
            definition = signature.definitions[name]
            inner = definition.shape if isinstance(definition, AliasDef) else definition
            return _write(value, inner, signature)
        case OneOf(), _:
            return _write_member(value, shape, signature)
        case ListOf(), list():
            return [_write(item, shape.item, signature) for item in value]
        case MapOf(), dict():
            return {key: _write(item, shape.value, signature) for key, item in value.items()}
        case ClassDef(), dict() if value.keys() <= {field.name for field in shape.fields}:
            return {
                field.alias or field.name: _write(value.get(field.name), field.shape, signature)
                for field in shape.fields
            }
        case EnumDef(), str() if named := [each for each in shape.values if each.name == value]:
            return named[0].alias or value
        case Constant(), _ if value == shape.value:
            return value
        case Scalar(), _ if isinstance(value, PYTHON_TYPES.get(shape.kind, object)):
            return value
    raise _Mismatch


def _write_member(value: Any, union: OneOf, signature: Signature) -> Any:
    for member in union.members:
        try:
            return _write(value, member, signature)
        except _Mismatch:
            continue
    raise _Mismatch
