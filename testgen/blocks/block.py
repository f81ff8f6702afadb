"""One case as one test block."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from noworse.baml.values import Inexpressible, indented, write_block
from noworse.core.cases import Assertion, Case, Expression, Rubric
from noworse.core.shapes import Signature
from noworse.testgen.blocks.conditions import condition
from noworse.testgen.blocks.inputs import Inputs
from noworse.testgen.blocks.parts import Part
from noworse.testgen.rules.demands import outcomes, requirement_name
from noworse.testgen.rules.expressions import EvaluationError, compiled
from noworse.testgen.rules.matching import Matching, keys_of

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

    def claim(self, wish: str) -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", wish))[:80]
        name = stem = stem if stem[:1].isalpha() else f"n{stem}"
        while name in self._taken:
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name)
        return name


class BlockWriter:
    def __init__(self, signature: Signature, rubric: Rubric) -> None:
        self._signature = signature
        self._rubric = rubric
        self._matching = Matching(signature, rubric.match)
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
        for path, value in right[0].items() if len(right) == 1 else ():
            yield requirement_name(path), partial(self._expected, path, value)
        for rule in (*case.assertions, *self._rubric.assertions):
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
        compiled(rule.source)
    except EvaluationError as error:
        raise Inexpressible(f"It is not a valid expression: {error}") from None
    return rule.source


def _bounded(source: str) -> str:
    if len(source) > MAX_EXPRESSION:
        raise Inexpressible(f"It would take over {MAX_EXPRESSION:,} characters.")
    return source


def _omission(name: str) -> str:
    return f"`{name}` is undefined, where the gate passes null: a test cannot make a text null."
