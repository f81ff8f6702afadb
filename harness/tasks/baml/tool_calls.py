"""A BAML result that is a union of classes, read as tool calls."""

from collections.abc import Collection
from typing import Any

from msgspec import structs

from noworse.baml.declarations import Function
from noworse.baml.value_types import form_of
from noworse.core.cases import Case
from noworse.core.messages import as_text
from noworse.core.shapes import ClassDef, Constant, ListOf, Named, Shape
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import ToolUse
from noworse.harness.tasks.tools.rules import Declared, load_tools
from noworse.harness.tasks.tools.tool_use import ToolUseScorer
from noworse.harness.tasks.tools.validator import ToolCallValidator
from noworse.testgen.assertions.requirements import outcomes
from noworse.testgen.assertions.variants import unwrapped


class BamlTools:
    """A tool goes by its class's name, or by its literal field's value if `tools:` uses those."""

    def __init__(self, workspace: Workspace, migration: str, function: Function) -> None:
        self._signature = signature = function.signature
        listed = workspace.spec.migrations[migration].tools
        classes = self._choices(listed) if listed else []
        by_literal = any(_literal(each) in listed for each in classes)
        self._names = {c.name: (by_literal and _literal(c)) or c.name for c in classes}
        declared = {name: Declared(Named(own)) for own, name in self._names.items()}
        self.validator = ToolCallValidator(load_tools(workspace, migration, signature, declared))
        self._scorer = ToolUseScorer(self.validator, function.prompt)

    def tool_use(self, case: Case, trial: Trial) -> ToolUse:
        if trial.outcome is not Outcome.ANSWERED:
            return ToolUse(malformed=trial.outcome is Outcome.UNPARSEABLE)
        calls: list[tuple[str, ToolCall]] = []
        fields = self._without_calls(self._signature.result, "", trial.value, calls)
        turn, paths = [call for _, call in calls], {call.name: path for path, call in calls}
        tool_use = self._scorer.tool_use(case, [turn], self.history(case), paths=paths)
        if any(self._may_hold_calls(path) for each in outcomes(case) for path in each):
            # The label speaks of the calls as fields, so they are compared as fields.
            return structs.replace(tool_use, calls=())
        return structs.replace(tool_use, fields={} if fields is None else fields)

    def _may_hold_calls(self, path: str) -> bool:
        classes = self._classes(self._signature.result)
        fields = (f for each in classes for f in each.fields if f.name == path.partition(".")[0])
        holders = [*classes, *(each for field in fields for each in self._classes(field.shape))]
        return not path or any(each.name in self._names for each in holders)

    def history(self, case: Case) -> list[ToolCall]:
        """A function is one step of the app's own loop, so what is recorded came before it."""
        return [
            ToolCall("", name, as_text(entry.args), entry.result)
            for name, entries in case.tool_results.items()
            for entry in entries
        ]

    def _choices(self, listed: Collection[str]) -> list[ClassDef]:
        """The classes of the result; or of its fields, if it is one class that only holds them."""
        found = self._classes(self._signature.result)
        if len(found) != 1 or found[0].name in listed or _literal(found[0]) in listed:
            return found
        return [each for field in found[0].fields for each in self._classes(field.shape)]

    def _classes(self, shape: Shape) -> list[ClassDef]:
        forms = self._signature.options(shape)
        lists = [form for form in forms if isinstance(form, ListOf)]
        items = [item for each in lists for item in self._signature.options(each.item)]
        return [form for form in (*forms, *items) if isinstance(form, ClassDef)]

    def _without_calls(
        self, shape: Shape, path: str, value: Any, calls: list[tuple[str, ToolCall]]
    ) -> Any:
        """What is left of the value once its calls, each with its path, have moved to `calls`."""
        form = form_of(self._signature, shape, plain := unwrapped(value))
        if isinstance(form, ListOf):
            items = value if isinstance(value, list) else plain
            left = (self._without_calls(form.item, path, item, calls) for item in items)
            return [item for item in left if item is not None] or None
        if not isinstance(form, ClassDef):
            return plain
        if form.name in self._names:
            # A literal field tells the tools apart. It is no argument that two could share.
            tags = {field.name for field in form.fields if isinstance(field.shape, Constant)}
            arguments = {key: item for key, item in value.items() if key not in tags}
            calls.append((path, ToolCall("", self._names[form.name], as_text(arguments))))
            return None
        return plain | {
            f.name: self._without_calls(
                f.shape, f"{path}.{f.name}".lstrip("."), value.get(f.name, plain.get(f.name)), calls
            )
            for f in form.fields
        }


def _literal(form: ClassDef) -> str | None:
    shapes = (field.shape for field in form.fields)
    return next((str(shape.value) for shape in shapes if isinstance(shape, Constant)), None)
