"""A trial, scored: what it missed, and what the gate is told of it."""

from typing import Any

from noworse.core.cases import Case, Miss
from noworse.core.digest import digest
from noworse.core.evidence import Observation
from noworse.core.formatting import one_line
from noworse.core.trials import Outcome, Trial
from noworse.core.uncovered import Uncovered
from noworse.harness.tasks.coverage import Coverage
from noworse.harness.tasks.interface import CallableModel, Task, ToolUse
from noworse.harness.tasks.judged_text import JudgedText
from noworse.harness.tasks.profiles import profile
from noworse.harness.tasks.repeat_cache import CacheUse, as_first_call, cache_use
from noworse.harness.tasks.tools.expected_calls import arranged, listed_calls
from noworse.testgen.scoring import Scorer

_ECHO_SHARE = 0.1
"""How much more of its prompt a repeat may find cached before its time is no longer typical."""


class TrialScorer:
    def __init__(self, task: Task, scorer: Scorer, judged: JudgedText | None = None) -> None:
        self.task = task
        self.scorer = scorer
        self._coverage = Coverage(scorer)
        self._judged = judged

    def counts(self, case: Case) -> bool:
        """Whether it counts toward accuracy. Where free text is judged, the rubric is its label."""
        return self._judged is not None or self.scorer.labelled(case)

    def misses(self, case: Case, trial: Trial, usd: float | None = None) -> tuple[Miss, ...]:
        """Empty for a pass. With no answer to score, the outcome's label stands for them all."""
        return self._misses(case, trial, self.task.tool_use(case, trial), usd)

    def _misses(
        self, case: Case, trial: Trial, tool_use: ToolUse, usd: float | None
    ) -> tuple[Miss, ...]:
        if trial.outcome is not Outcome.ANSWERED:
            return (Miss(trial.outcome.value, error=trial.error), *tool_use.misses)
        value = self._arranged(case, trial.value, tool_use)
        return self.scorer.score(case, value, trial.ms, usd or 0.0) + tool_use.misses

    def observe(
        self, model: CallableModel, case: Case, trial: Trial, first: CacheUse | None = None
    ) -> Observation:
        """`first` is the `cache_use` of the first call on this case, if this is a repeat.

        A repeat finds its whole prompt in the provider's cache, as a new request in production
        would not. It is priced as the first call was, and its time is left out.
        """
        tool_use = self.task.tool_use(case, trial)
        if trial.outcome is Outcome.GAP:
            timed_out = any(a.timed_out for turn in trial.turns for a in turn.attempts)
            ms = trial.ms if timed_out else None
            return Observation(passed=None, gap=True, ms=ms, unauthorized=tool_use.unauthorized)
        echo = 0 if first is None else max(0, cache_use(trial).read - first.read)
        costs = model.costs(as_first_call(trial, first) if first and echo else trial.turns)
        typical = not trial.cold and not (echo and echo > _ECHO_SHARE * _prompt_tokens(trial))
        cost = None if costs is None else max(costs) + tool_use.cost
        misses = self._misses(case, trial, tool_use, cost)
        if why := _why_unscored(trial, misses):
            return Observation(
                passed=None, gap=True, unscored=why, unauthorized=tool_use.unauthorized
            )
        labelled = self.counts(case)
        uncovered = self._uncovered(case, trial, tool_use, misses)
        return Observation(
            passed=False if misses else labelled or None,
            cost=cost,
            cost_spread=costs[1] - costs[0] if costs else 0.0,
            ms=trial.ms if typical and trial.ms else None,
            failed=tuple(miss.requirement for miss in misses),
            raised=tuple(miss.requirement for miss in misses if miss.error) if misses else (),
            only_limits=bool(misses) and self.scorer.only_limits(case, misses),
            answer=None if labelled else _fingerprint(trial, uncovered),
            uncovered=uncovered,
            unauthorized=tool_use.unauthorized,
            malformed=tool_use.malformed,
            profile=profile(self.scorer, case, trial, misses),
        )

    def _arranged(self, case: Case, value: Any, tool_use: ToolUse) -> Any:
        """With its calls in the order of a whole list under `also_accept` that they amount to."""
        if not (case.also_accept and isinstance(value, dict) and tool_use.calls):
            return value
        # A malformed call is counted by itself, and fails no case once it is made properly.
        calls = tool_use.well_formed(value["calls"]) if isinstance(value.get("calls"), list) else []
        if len(calls) != len(tool_use.calls):
            return value
        for outcome in case.also_accept:
            listed = listed_calls(outcome)
            if listed is not None and (places := arranged(listed, tool_use.calls)) is not None:
                ordered = value | {"calls": [calls[place] for place in places]}
                if not self.scorer.matching.differences(outcome, ordered):
                    return ordered
        return value

    def _uncovered(
        self, case: Case, trial: Trial, tool_use: ToolUse, misses: tuple[Miss, ...]
    ) -> Uncovered | None:
        if trial.outcome is not Outcome.ANSWERED:
            return None
        value = self._arranged(case, trial.value, tool_use)
        uncovered = self._coverage.uncovered(case, value, tool_use, misses)
        return self._judged.beside(uncovered) if self._judged else uncovered


def _why_unscored(trial: Trial, misses: tuple[Miss, ...]) -> str | None:
    """An answer that has other misses too is left out as well, or only failures would count."""
    if trial.outcome is Outcome.UNREAD:
        return f"{trial.error} Split its input, or remove the case."
    if down := next((miss for miss in misses if miss.outage), None):
        error = one_line(down.error or "", 200)
        return (
            f"The assertion `{down.requirement}` had an outage ({error}). "
            "Run again once it works: stored answers are scored anew."
        )
    return None


def _fingerprint(trial: Trial, uncovered: Uncovered | None) -> str | None:
    """Free text alone shows neither that two models agree nor that they differ."""
    if uncovered is None:
        return digest(trial.outcome)
    return digest(repr(sorted(uncovered.parts.items()))) if uncovered.comparable else None


def _prompt_tokens(trial: Trial) -> int:
    return sum(a.usage.prompt for turn in trial.turns for a in turn.attempts if a.usage)
