"""`expect`, nested or dotted, as typed values by path."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from noworse.core.cases import WHOLE
from noworse.core.shapes import ANY, ClassDef, ListOf, MapOf, OneOf, Shape, Signature
from noworse.testgen.corpus.chat_fields import replies_in_text
from noworse.testgen.corpus.convert import Convert, Converter, structured, structured_if_json
from noworse.testgen.corpus.scalars import Cell, Mismatch, is_null

MAX_STEPS = 200
_INDEX = re.compile(r"\[(\d+)\]")


def follow(
    shape: Shape, path: str, signature: Signature, spelling: Callable[[str], str] = str
) -> tuple[str, Shape] | None:
    """The declared spelling and the shape of a dotted path, or None if nothing lies there."""
    names = []
    for part in _INDEX.sub(r".\1", path).removeprefix(".").split(".") if path else ():
        steps = _steps(shape, part, signature, str) or _steps(shape, part, signature, spelling)
        if not steps:
            return None
        names.append(steps[0][0])
        shape = steps[0][1] if len(steps) == 1 else OneOf(tuple(inner for _, inner in steps))
    return ".".join(names), shape


def _steps(
    shape: Shape, part: str, signature: Signature, spelling: Callable[[str], str]
) -> list[tuple[str, Shape]]:
    steps: list[tuple[str, Shape]] = []
    for option in signature.options(shape):
        if isinstance(option, ClassDef):
            named = [f for f in option.fields if spelling(f.name) == spelling(part)]
            aliased = [f for f in option.fields if f.alias and spelling(f.alias) == spelling(part)]
            steps += [(field.name, field.shape) for field in named or aliased]
        elif isinstance(option, ListOf) and part.isdecimal():
            steps.append((part, option.item))
        elif isinstance(option, MapOf):
            steps.append((part, option.value))
    return steps


def _is_bare_text(value: Any) -> bool:
    return not (isinstance(structured_if_json(value), dict) or is_null(value))


class _Target(NamedTuple):
    path: str
    convert: Convert
    has_fields: bool
    """Whether an object here lists some fields, each a requirement. A map is compared whole."""
    holds_json: bool


class Expectations:
    def __init__(self, converter: Converter) -> None:
        self.converter = converter
        self.signature = converter.signature
        self.is_reply = replies_in_text(self.signature)
        self._targets: dict[str, _Target] = {}

    def add(self, expected: dict[str, Any], path: str, value: Any) -> None:
        if path == WHOLE and self.is_reply and _is_bare_text(value):
            path = "text"
        target = self._targets.get(path) or self._target(path)
        try:
            if target.holds_json and isinstance(value, Cell):
                value = structured(value)
            if not (target.has_fields and isinstance(value, dict)):
                value = target.convert(value)
                if expected.setdefault(target.path, value) != value:
                    raise Mismatch("is expected twice, with different values", "Keep one.")
                return
        except Mismatch as mismatch:
            raise mismatch.under(path) from None
        prefix = f"{target.path}." if target.path else WHOLE
        for key, item in value.items():
            if not key:
                raise Mismatch("has a field without a name").under(path)
            self.add(expected, prefix + key, item)

    def _target(self, path: str) -> _Target:
        if path.count(".") + path.count("[") > MAX_STEPS:
            raise Mismatch(f"has a path of over {MAX_STEPS} steps", "Flatten it.")
        declared, shape = follow(self.signature.result, path, self.signature) or (path, ANY)
        options = self.signature.options(shape)
        has_class = any(isinstance(option, ClassDef) for option in options)
        is_map = not has_class and any(isinstance(option, MapOf) for option in options)
        # At the top, fields of a result that has none are kept too: the audit names them.
        has_fields = has_class or ANY in options or (path == WHOLE and not is_map)
        target = _Target(declared, self.converter.compile(shape), has_fields, has_class)
        self._targets[path] = target
        return target
