"""A call of a BAML function from production."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from noworse.core.cases import RecordedResult
from noworse.core.errors import InputError, suggest
from noworse.core.shapes import Signature
from noworse.core.trials import Trial
from noworse.harness.tasks.interface import CallableModel, Task
from noworse.harness.tasks.live_request import LiveRequest, Violation, failure, misuse


class FunctionRequest(LiveRequest):
    def __init__(self, task: Task, given: Any, forbid: Sequence[str], tool_results: Any) -> None:
        recorded = _recorded(tool_results) if tool_results else {}
        super().__init__(_arguments(given, task.signature), forbid, recorded)
        self._task = task

    def violation(self, model: CallableModel, trial: Trial) -> Violation | None:
        return failure(trial) or misuse(self._task.tool_use(self.case, trial))


def _arguments(arguments: dict[str, Any], signature: Signature) -> dict[str, Any]:
    """BAML would pass over a misspelt optional one."""
    if not isinstance(arguments, dict):
        raise InputError(f"`{signature.name}` takes its arguments as a dict, by name.")
    for name in arguments.keys() - signature.parameters.keys():
        problem = f"`{signature.name}` has no parameter `{name}`."
        raise InputError(problem, suggest(name, signature.parameters))
    return arguments


def _recorded(results: Mapping[str, Any]) -> dict[str, tuple[RecordedResult, ...]]:
    try:
        return msgspec.convert(results, dict[str, tuple[RecordedResult, ...]])
    except msgspec.ValidationError as error:
        remedy = 'Write {"tool": [{"args": {...}, "result": ...}]}.'
        raise InputError(f"`tool_results` is not valid: {error}.", remedy) from None
