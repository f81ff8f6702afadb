"""The tool calls that the proxy sees. The app declares its tools only in its requests."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import structs

from noworse.core.cases import Case, Miss, SchemaRule
from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import Named, Signature
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.app.signature import ARGUMENTS
from noworse.harness.tasks.conversation import arguments_of
from noworse.harness.tasks.interface import ToolUse
from noworse.harness.tasks.tools.rules import Declared, Tool, load_tools
from noworse.harness.tasks.tools.tool_use import ToolUseScorer, mentions
from noworse.harness.tasks.tools.validator import MAX_NESTING, ParsedCall, ToolCallValidator, shown
from noworse.testgen.assertions.schema_validation import schema_check
from noworse.testgen.assertions.user_code import RuleCheck

_ANY_OTHER = "*"
_LONGEST_ID = 200


class _OpenTools(dict[str, Tool]):
    """A tool that the spec does not name has no rules."""

    def __init__(self, tools: dict[str, Tool]) -> None:
        self._plain = tools.pop(_ANY_OTHER)
        super().__init__(tools)

    def __missing__(self, name: str) -> Tool:
        return replace(self._plain, name=name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]


class AppToolValidator(ToolCallValidator):
    """Raises `InputError` for a broken rule."""

    def __init__(self, workspace: Workspace, migration: str, signature: Signature) -> None:
        rules = workspace.spec.migrations[migration].tools
        names = (*rules, *(rule.after.tool for rule in rules.values() if rule.after), _ANY_OTHER)
        declared = dict.fromkeys(names, Declared(Named(ARGUMENTS)))
        super().__init__(_OpenTools(load_tools(workspace, migration, signature, declared)))

    def read(self, call: ToolCall) -> ParsedCall:
        parsed = super().read(call)
        return ParsedCall(parsed.arguments, call.malformed) if call.malformed else parsed

    def tool_use(self, case: Case, trial: Trial) -> ToolUse:
        turns = [
            calls
            for turn in trial.turns
            if (calls := [call for call in turn.calls if not _is_the_result(call, trial.value)])
        ]
        if not turns and case.calls is None:
            return ToolUse()
        told = " ".join(text for calls in turns for call in calls for text in call.cited)
        finished = trial.outcome is Outcome.ANSWERED
        use = ToolUseScorer(self, told).tool_use(case, turns, (), finished=finished)
        if all(call.result is None for calls in turns for call in calls):
            # An app that samples several answers gets equal calls, and runs none of them.
            kept = tuple(miss for miss in use.misses if miss.requirement != "repeated_call")
            use = structs.replace(use, misses=kept)
        # A result of null must not read as "compare the result as it is", which skips the calls.
        return structs.replace(use, fields={} if trial.value is None else trial.value)


def _is_the_result(call: ToolCall, value: Any) -> bool:
    """Frameworks get structured output through a tool that nobody runs."""
    if call.result is not None or call.malformed:
        return False
    return call.name.startswith("final_result") or (bool(value) and arguments_of(call) == value)


def as_requested(call: ToolCall, offered: Mapping[str, Any], request: bytes) -> ToolCall:
    """The call, with what only its request can tell of it."""
    if (arguments := arguments_of(call)) is None:
        return call
    malformed = None
    if call.name not in offered:
        expected = f"There is no tool `{call.name}`. {suggest(call.name, offered)}"
        malformed = Miss("unknown_tool", expected, shown(call))
    elif (check := _schema_check(msgspec.json.encode(offered[call.name]))) and (
        miss := check(arguments, None)
    ):
        malformed = Miss("schema_violation", miss.error or miss.expected, shown(call))
    said = request.decode(errors="replace").casefold()
    # A JSON writer may escape what is not ASCII, so such a value cannot be looked for.
    values = scalars(arguments)
    cited = (v for v in values if not v.isascii() or '"' in v or mentions(said, v.casefold()))
    return structs.replace(call, malformed=malformed, cited=tuple(dict.fromkeys(cited)))


def scalars(value: Any, depth: int = 0) -> Iterator[str]:
    """The values that could be ids."""
    if isinstance(value, dict | list) and depth < MAX_NESTING:
        for item in value.values() if isinstance(value, dict) else value:
            yield from scalars(item, depth + 1)
    elif (
        type(value) in (str, int) and 0 < len(text := str(value).strip().lstrip("#")) < _LONGEST_ID
    ):
        yield text


@lru_cache(maxsize=1024)
def _schema_check(schema: bytes) -> RuleCheck | None:
    """None for a schema that is none, which is for the vendor to object to."""
    try:
        document = msgspec.json.decode(schema, type=dict[str, Any])
        return schema_check(SchemaRule("arguments", document, Where("")))
    except (InputError, ValueError):
        return None
