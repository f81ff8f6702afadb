"""One case as one test block."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from noworse.baml.value_types import MEDIA, admits, form_of, is_optional
from noworse.baml.values import Inexpressible, indented, write_block
from noworse.core.cases import Assertion, Case, Expression, SharedRules
from noworse.core.shapes import ClassDef, Form, ListOf, MapOf, Scalar, Shape, Signature
from noworse.testgen.assertions.expressions import EvaluationError, compiled
from noworse.testgen.assertions.matching import Matching, keys_of
from noworse.testgen.assertions.requirements import outcomes, requirement_name
from noworse.testgen.blocks.conditions import Part, condition

MAX_EXPRESSION = 100_000


class Block(Struct, frozen=True):
    text: str
    gaps: tuple[str, ...]
    """Each way in which it differs from what the gate does with the case."""


class Names:
    """Hands out names that BAML accepts, each once."""

    def __init__(self, taken: set[str] | None = None) -> None:
        self._taken = {"env", "true", "false", "null", *(taken or ())}
        self._repeats: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", wanted))[:80]
        name = stem = stem if stem[:1].isalpha() else f"n{stem}"
        while name in self._taken:
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name)
        return name


class BlockWriter:
    def __init__(self, signature: Signature, shared_rules: SharedRules) -> None:
        self._signature = signature
        self._shared_rules = shared_rules
        self._matching = Matching(signature, shared_rules.match)
        self._whole = Part.whole(signature, self._matching.root)

    def block(self, case: Case, name: str, folder: Path) -> Block:
        """For a file in `folder`. Raises Inexpressible if the case's input cannot be written."""
        inputs = Inputs(self._signature, case.input, folder)
        lines = [indented(f"functions [{self._signature.name}]\nargs {write_block(inputs.args)}")]
        gaps = [_omission(key) for key in dict.fromkeys(inputs.omitted)]
        if case.calls is not None or case.forbid:
            gaps.append("the expected and forbidden tool calls are not tested.")
        names = Names()
        for label, source in self._requirements(case):
            try:
                lines.append(f"  @@assert({names.claim(label)}, {{{{ {_bounded(source())} }}}})")
            except Inexpressible as error:
                gaps.append(f"`{label}` is not tested. {error.problem}")
        notes = [f"Case {case.id}{' (critical)' * case.critical}", *gaps]
        body = "\n".join(lines)
        return Block(f"{''.join(map(comment, notes))}test {name} {{\n{body}\n}}\n", tuple(gaps))

    def _requirements(self, case: Case) -> Iterator[tuple[str, Callable[[], str]]]:
        right = outcomes(case)
        if len(right) > 1:
            yield "expected", partial(self._any_of, right)
        for path, value in self._matching.counted(right[0]).items() if len(right) == 1 else ():
            yield requirement_name(path), partial(self._expected, path, value)
        for rule in (*case.assertions, *self._shared_rules.assertions):
            yield rule.name, partial(_expression, rule)

    def _expected(self, path: str, value: Any) -> str:
        return condition(self._whole, keys_of(path), value)

    def _any_of(self, right: list[dict[str, Any]]) -> str:
        each = (" and ".join(self._expected(*pair) for pair in one.items()) for one in right)
        return " or ".join(f"({terms})" for terms in each)


def comment(text: str) -> str:
    """A comment line that no text can break out of."""
    return f"// {text if text.isprintable() else json.dumps(text)}\n"


def _expression(rule: Assertion) -> str:
    if not isinstance(rule, Expression):
        raise Inexpressible("BAML can run neither a JSON Schema nor Python.")
    if "{{" in rule.source or "}}" in rule.source:
        raise Inexpressible("BAML allows no `{{` or `}}` inside an assertion.")
    try:
        reads = compiled(rule.source).reads
    except EvaluationError as error:
        raise Inexpressible(f"It is not a valid expression: {error}") from None
    if "cost_usd" in (reads.get("_") or ()):
        raise Inexpressible("BAML does not know the cost of a call.")
    return rule.source


def _bounded(source: str) -> str:
    if len(source) > MAX_EXPRESSION:
        raise Inexpressible(f"It would take over {MAX_EXPRESSION:,} characters.")
    return source


def _omission(name: str) -> str:
    return f"`{name}` is undefined, where the gate passes null: a test cannot make a text null."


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
