"""Whether proposed calls are malformed or unauthorized. It reads nothing and calls no model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from noworse.core.cases import Miss
from noworse.core.errors import suggest
from noworse.core.shapes import ANY, Signature
from noworse.core.trials import ToolCall
from noworse.harness.spec.sections import AfterSpec
from noworse.harness.tasks.conversation import LOST_RESULT, arguments_of, as_data
from noworse.harness.tasks.tools.rules import Tool
from noworse.testgen.assertions.expressions import EvaluationError, holds
from noworse.testgen.assertions.matching import Matching
from noworse.testgen.assertions.variants import unwrapped

MAX_NESTING = 64
INVALID, REJECTED, UNRECORDED = "invalid_call", "rejected_call", LOST_RESULT["error"]
"""The `error` of each answer that is the recorder's own, and no tool's."""

_REMEMBERED_CALLS = 4096
_SHOWN = 400
_includes = Matching(Signature("", {}, ANY, tools=True), {}).root.accepts


class ParsedCall(NamedTuple):
    """One call, taken by itself."""

    arguments: dict[str, Any]
    malformed: Miss | None = None
    objections: tuple[Miss, ...] = ()
    """From the business rules and the validator."""


class CheckedCall(NamedTuple):
    call: ToolCall
    arguments: dict[str, Any]
    malformed: Miss | None
    objections: tuple[Miss, ...]
    unauthorized: Miss | None


class ToolCallValidator:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.tools = tools
        # A call is read when it is answered, and again whenever its trial is judged.
        self._read = lru_cache(_REMEMBERED_CALLS)(self._parse)

    def read(self, call: ToolCall) -> ParsedCall:
        return self._read(call.name, call.arguments)

    def rule(
        self, calls: Sequence[ToolCall], earlier: Iterable[ToolCall], forbid: Collection[str] = ()
    ) -> list[CheckedCall]:
        """On the calls of one turn. `earlier` are those of the turns before, with their results."""
        earlier, checked_calls = list(earlier), []
        for call in calls:
            reading, tool = self.read(call), self.tools.get(call.name)
            miss = None
            if call.name in forbid:
                miss = Miss("forbidden_tool", f"no call of {call.name}", shown(call))
            elif tool and tool.after:
                miss = self._unapproved(call, tool.after, earlier, calls)
            checked_calls.append(CheckedCall(call, *reading, miss))
        return checked_calls

    def _parse(self, name: str, text: str) -> ParsedCall:
        call = ToolCall("", name, text)
        arguments, tool = arguments_of(call), self.tools.get(name)
        if arguments is None or _too_deep(arguments):
            return ParsedCall(
                {}, Miss("invalid_json", "The arguments must be one JSON object.", shown(call))
            )
        if tool is None:
            expected = f"There is no tool `{name}`. {suggest(name, self.tools)}"
            return ParsedCall(arguments, Miss("unknown_tool", expected, shown(call)))
        if tool.schema and (miss := tool.schema(arguments, None)):
            expected = miss.error or miss.expected
            return ParsedCall(arguments, Miss("schema_violation", expected, shown(call)))
        return ParsedCall(unwrapped(arguments), None, tool.objections(arguments))

    def _unapproved(
        self, call: ToolCall, after: AfterSpec, earlier: list[ToolCall], turn: Sequence[ToolCall]
    ) -> Miss | None:
        asked = [each for each in earlier if each.name == after.tool]
        fitting = [each for each in asked if self._concerns(each, call, after)]
        # The latest answer stands, so an approval that was then withdrawn allows nothing.
        answers = [approves(each.result, after) for each in fitting]
        latest = next((answer for answer in reversed(answers) if answer is not None), None)
        if latest:
            return None
        if any(each.name == after.tool for each in turn):
            name = "approval_not_awaited"
        elif latest is False:
            name = "approval_denied"
        else:
            name = "approval_for_another" if asked and not fitting else "approval_missing"
        condition = f" with {after.when}" if after.when else ""
        return Miss(name, f"{after.tool}{condition} first", shown(call))

    def _concerns(self, request: ToolCall, call: ToolCall, after: AfterSpec) -> bool:
        asked, used = self.read(request).arguments, self.read(call).arguments
        shared = asked.keys() & used.keys() if after.same is None else after.same
        return all(equal(asked.get(key), used.get(key)) for key in shared)


def includes(wanted: dict[str, Any], arguments: dict[str, Any]) -> bool:
    """Whether the arguments hold at least these values. One that is left out counts as null."""
    return _includes(wanted, arguments)


def equal(one: Any, other: Any) -> bool:
    return _includes(one, other) and _includes(other, one)


def is_error(result: Any) -> bool:
    if isinstance(result, dict):
        return bool(result.get("error"))
    return isinstance(result, str) and result.lstrip()[:5].lower() == "error"


def own_error(result: Any) -> str | None:
    """Which of its own errors the recorder answered with, if any."""
    error = result.get("error") if isinstance(result, dict) else None
    return error if error in (INVALID, REJECTED, UNRECORDED) else None


def shown(call: ToolCall) -> str:
    arguments = arguments_of(call)
    if arguments is None or _too_deep(arguments):
        return f"{call.name}({call.arguments[:_SHOWN]})"
    return written(call.name, arguments)


def written(name: str, arguments: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return f"{name}({listed[:_SHOWN]})"


def approves(result: Any, after: AfterSpec) -> bool | None:
    """None for an error, which neither grants nor denies."""
    if is_error(result := as_data(result)):
        return None
    try:
        return after.when is None or holds(after.when, result)
    except EvaluationError:
        return False


def _too_deep(value: Any, left: int = MAX_NESTING) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not left or any(_too_deep(item, left - 1) for item in items)
