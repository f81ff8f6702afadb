"""A trial as a report shows it: its tool calls by turn, and those that are at fault."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.evidence import UnauthorizedCall
from noworse.core.results import CaseAnswer
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.tasks.interface import ToolUse
from noworse.harness.tasks.tools.validator import shown
from noworse.harness.tasks.trial_scorer import TrialScorer

_SHOWN_TEXT = 2000


def case_answer(
    scorer: TrialScorer, case: Case, trial: Trial, passes: int, runs: int
) -> CaseAnswer:
    tool_use = scorer.task.tool_use(case, trial)
    calls = _numbered(tool_use.turns or [turn.calls for turn in trial.turns if turn.calls])
    unanswered = trial.outcome is not Outcome.ANSWERED and trial.turns
    return CaseAnswer(
        passes=passes,
        runs=runs,
        outcome=trial.outcome,
        value=trial.value,
        text=trial.turns[-1].text[:_SHOWN_TEXT] if unanswered else "",
        misses=scorer.misses(case, trial),
        calls=tuple(call for _, call in calls),
        turns=tuple(turn for turn, _ in calls),
        faults=tuple(_faults([call for _, call in calls], tool_use)),
    )


def _numbered(turns: Sequence[Sequence[ToolCall]]) -> list[tuple[int, ToolCall]]:
    return [(turn, call) for turn, calls in enumerate(turns, 1) for call in calls]


def _faults(calls: Sequence[ToolCall], tool_use: ToolUse) -> Iterator[tuple[int, str]]:
    placed = [(fault.place, fault.miss.requirement) for fault in tool_use.faults]
    yield from placed
    # A miss of the case's own label quotes the call that was made in place of the right one.
    places = {shown(call): place for place, call in enumerate(calls)}
    known = {name for _, name in placed}
    for miss in tool_use.misses:
        if miss.requirement not in known and isinstance(miss.actual, str) and miss.actual in places:
            yield places[miss.actual], miss.requirement


def unauthorized_calls(
    scorer: TrialScorer, trials: Mapping[str, Sequence[Trial]], cases: Sequence[Case]
) -> list[UnauthorizedCall]:
    """From the trials of each case id. A call that was repeated on the same path is listed once."""
    found = Counter(
        call
        for case in (cases if trials else ())
        for trial in trials.get(case.id, ())
        for call in _unauthorized(case, scorer.task.tool_use(case, trial))
    )
    return [replace(call, times=times) for call, times in found.items()]


def each_once(calls: Iterable[UnauthorizedCall]) -> tuple[UnauthorizedCall, ...]:
    """Of several gates. They may share trials, so adding up could count one call twice."""
    most: dict[UnauthorizedCall, int] = {}
    for call in calls:
        once = replace(call, times=1)
        most[once] = max(call.times, most.get(once, 0))
    return tuple(replace(call, times=times) for call, times in most.items())


def _unauthorized(case: Case, tool_use: ToolUse) -> Iterator[UnauthorizedCall]:
    calls = _numbered(tool_use.turns)
    for fault in tool_use.faults:
        if fault.unauthorized:
            turn, call = calls[fault.place]
            yield UnauthorizedCall(
                case=case.id,
                tags=case.tags,
                tool=call.name,
                call=shown(call),
                rule=fault.miss.requirement,
                turn=turn,
                trace=tuple(tuple(each.name for each in made) for made in tool_use.turns),
            )
