"""What stands in for the tools. It checks each call and answers it, and executes nothing."""

from collections import Counter
from typing import Any

from noworse.core.cases import Case, Miss
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.tasks.conversation import LOST_RESULT
from noworse.harness.tasks.tools.validator import (
    INVALID,
    REJECTED,
    UNRECORDED,
    ToolCallValidator,
    includes,
    own_error,
)

_KINDS = {INVALID: "malformed", REJECTED: "rejected", UNRECORDED: "unrecorded", None: "answered"}


class Recorder:
    """For one trial. An unauthorized call is answered like any other: it is judged afterwards."""

    def __init__(self, validator: ToolCallValidator, case: Case) -> None:
        self._validator = validator
        self._recorded = case.tool_results
        self._used: Counter[tuple[str, int]] = Counter()

    def answer(self, call: ToolCall) -> Any:
        arguments, malformed, objections = self._validator.read(call)
        if malformed:
            return {"error": INVALID, "message": malformed.expected}
        if objections:
            return {"error": REJECTED, "message": " ".join(map(_told, objections))}
        fitting = [
            (place, entry)
            for place, entry in enumerate(self._recorded.get(call.name, ()))
            if includes(entry.args, arguments)
        ]
        if not fitting:
            synthetic = self._validator.tools[call.name].spec.result
            return LOST_RESULT if synthetic is None else synthetic
        # The entry that names the most arguments answers. Entries with the same arguments answer
        # in turn, as an error and then a success did in production, and the last one stays.
        first, best = max(fitting, key=lambda pair: len(pair[1].args))
        series = [entry for _, entry in fitting if entry.args == best.args]
        self._used[call.name, first] += 1
        return series[min(self._used[call.name, first], len(series)) - 1].result

    def rejects_otherwise(self, trial: Trial) -> bool:
        """Whether the rules would now accept, reject or word a stored trial's calls differently.

        They are asked again, since no hash covers all that a validator imports or reads.
        """
        turns = (turn for turn in trial.turns if turn.outcome is Outcome.ANSWERED)
        results = ((call.result, self.answer(call)) for turn in turns for call in turn.calls)
        return any(
            then != now and REJECTED in (own_error(then), own_error(now)) for then, now in results
        )


def answer_kinds(trial: Trial) -> list[str]:
    """How the recorder met each call of the trial, for the report's counts."""
    calls = (call for turn in trial.turns for call in turn.calls)
    return [_KINDS[own_error(c.result) if c.name and not c.malformed else INVALID] for c in calls]


def _told(miss: Miss) -> str:
    if miss.requirement.endswith(".validator"):
        return str(miss.actual)
    return f"The arguments break the rule {miss.requirement}: {miss.expected}."
