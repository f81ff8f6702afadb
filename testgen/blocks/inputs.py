"""A case's input as the `args` of a test block."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from noworse.baml.forms import MEDIA, admits, form_of, is_optional
from noworse.baml.values import Inexpressible
from noworse.core.shapes import ClassDef, Form, ListOf, MapOf, Scalar, Shape, Signature


class Inputs:
    """BAML reads `null` as the text "null" wherever a test's argument could be text."""

    def __init__(self, signature: Signature, given: Mapping[str, Any], folder: Path) -> None:
        self._signature = signature
        self._folder = folder
        self.omitted: list[str] = []
        """The optional texts that are left out, since they cannot be null."""
        self.args = self._members(signature.parameters, given)

    def _members(self, shapes: Mapping[str, Shape], given: Mapping[str, Any]) -> dict[str, Any]:
        members = {}
        for name, shape in shapes.items():
            if given.get(name) is None and admits(self._signature, shape, "string"):
                self.omitted.append(name)
            elif name in given or is_optional(self._signature, shape):
                members[name] = self._value(shape, given.get(name))
        return members

    def _value(self, shape: Shape, value: Any) -> Any:
        if value is None and admits(self._signature, shape, "string"):
            raise Inexpressible('In a list or map of text, BAML would read null as "null".')
        form = form_of(self._signature, shape, value)
        if form and isinstance(value, int | float) and self._text_precedes(shape, form):
            raise Inexpressible(f"BAML would pass {value!r} as text, which its type allows too.")
        match form:
            case ListOf(item=item):
                return [self._value(item, each) for each in value]
            case MapOf(value=item) if isinstance(value, dict):
                return {key: self._value(item, each) for key, each in value.items()}
            case ClassDef(fields=fields) if isinstance(value, dict):
                shapes = {field.name: field.shape for field in fields}
                extra = {key: each for key, each in value.items() if key not in shapes}
                return self._members(shapes, value) | extra
            case Scalar(kind=kind) if kind in MEDIA and "file" in value:
                path = os.path.relpath(value["file"], self._folder.resolve())
                return value | {"file": Path(path).as_posix()}
        return value

    def _text_precedes(self, shape: Shape, form: Form) -> bool:
        forms = self._signature.options(shape)
        return any(getattr(each, "kind", None) == "string" for each in forms[: forms.index(form)])
