"""A part of the result, as an assertion in a test block reaches it."""

import re

from msgspec import Struct

from noworse.baml.values import Inexpressible
from noworse.core.shapes import ClassDef, Constant, EnumDef, Form, ListOf, Scalar, Shape, Signature
from noworse.testgen.rules.forms import member, variants
from noworse.testgen.rules.matching import Place

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# BAML ends an assertion at `}}`, and reads no escape in its strings.
_NEEDS_ESCAPE = re.compile(r"\{\{|\}\}|[\x00-\x1f\x7f]")


class Part(Struct, frozen=True):
    source: str
    """The expression that reads it."""
    forms: list[Form]
    present: bool
    """Whether every answer has it."""
    place: Place
    signature: Signature

    @classmethod
    def whole(cls, signature: Signature, place: Place) -> "Part":
        return cls._typed("this", [signature.result], True, place, signature)

    def child(self, key: str | int, present: bool = False) -> "Part":
        shapes = [member(form, key) for form in self.forms]
        declared = all(isinstance(form, ClassDef) and not form.dynamic for form in self.forms)
        return self._typed(
            self.source + _accessor(key),
            [shape for shape in shapes if shape],
            present or (declared and all(shapes)),
            self.place.child(str(key)),
            self.signature,
        )

    def guard(self, kind: str) -> list[str]:
        """The test that it is of this kind, unless its type leaves no doubt."""
        certain = self.present and {_kind(form) for form in self.forms} == {kind}
        return [] if certain else [f"{self.source} is {kind}"]

    @classmethod
    def _typed(
        cls, source: str, shapes: list[Shape], present: bool, place: Place, signature: Signature
    ) -> "Part":
        found = [variant for shape in shapes for variant in variants(signature, shape)]
        wrapping = {variant.wrapping for variant in found}
        if wrapping == {"always"} and present:
            source = f"{source}.value"
        elif wrapping - {"never"}:
            has_checks = f"{source} is mapping and {source}.checks is mapping"
            source = f"({source}.value if {has_checks} else {source})"
        return cls(source, [variant.form for variant in found], present, place, signature)


def text_literal(text: str) -> str | None:
    """None where no string in an assertion can hold the text."""
    quote = "'" if '"' in text else '"'
    return None if quote in text or _NEEDS_ESCAPE.search(text) else f"{quote}{text}{quote}"


def text_pattern(text: str) -> str:
    """A regular expression for exactly this text, which a string in an assertion can hold."""
    return "".join(c if c.isalnum() or c == " " else rf"\x{{{ord(c):x}}}" for c in text)


def _accessor(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    if _NAME.fullmatch(key):
        return f".{key}"
    if literal := text_literal(key):
        return f"[{literal}]"
    raise Inexpressible(f"An assertion cannot name the key {key!r}.")


def _kind(form: Form) -> str:
    """The name of the Jinja test that a value of this form passes."""
    match form:
        case Scalar(kind="int" | "float"):
            return "number"
        case Scalar(kind=kind):
            return kind
        case Constant(value=value):
            return {str: "string", int: "number", bool: "bool"}[type(value)]
        case EnumDef():
            return "string"
    return "sequence" if isinstance(form, ListOf) else "mapping"
