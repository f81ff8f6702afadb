"""What one side did in a comparison, kept small: the trials themselves stay in the store."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from noworse.core.cases import Case
from noworse.core.evidence import Figures, Observation
from noworse.core.labels import label_digest
from noworse.core.results import CaseAnswer, Side, Timing
from noworse.core.trials import Outcome, Trial
from noworse.harness.migrate.steps import StepTally
from noworse.harness.migrate.traces import case_answer
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.runner.store import Scores
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.repeat_cache import NO_CACHE, cache_use
from noworse.harness.tasks.tools.recorder import answer_kinds
from noworse.harness.tasks.trial_scorer import TrialScorer

_LABELS = frozenset(outcome.value for outcome in Outcome)


@dataclass
class _Times:
    total: "array[float]" = field(default_factory=lambda: array("f"))
    first: "array[float]" = field(default_factory=lambda: array("f"))
    trials: int = 0
    turns: int = 0
    attempts: int = 0

    def add(self, trial: Trial, ms: float | None) -> None:
        self.trials += 1
        self.turns += sum(bool(turn.attempts) for turn in trial.turns)
        self.attempts += sum(len(turn.attempts) for turn in trial.turns)
        if ms is not None:
            self.total.append(ms)
            if (first := trial.turns[0].first_ms) is not None:
                self.first.append(first)

    def timing(self) -> Timing:
        first = _quantiles(self.first, [0.5, 0.95]) if self.first else (None, None)
        total = _quantiles(self.total, [step / 20 for step in range(21)])
        retries = max(0, self.attempts - self.turns)
        return Timing(total, first[0], first[1], self.turns / self.trials, retries)


def _quantiles(values: "array[float]", shares: list[float]) -> tuple[float, ...]:
    ordered = np.sort(np.asarray(values))
    return tuple(round(float(ordered[round(share * (len(ordered) - 1))]), 1) for share in shares)


class Tally:
    def __init__(
        self,
        model: CallableModel,
        cases: Sequence[Case],
        trial_scorer: TrialScorer,
        runner: Runner,
        series: str,
    ) -> None:
        self.model = model
        self.cases = cases
        self.runs = [0] * len(cases)
        self.failures = [0] * len(cases)
        self.missed: dict[int, Counter[str]] = {}
        """For each case that failed: how often it missed each requirement."""
        self.lost: dict[int, str] = {}
        """For each case that had a gap: the provider's last message."""
        self.unauthorized: dict[str, list[Trial]] = {}
        """By case id: the trials with an unauthorized call, even those that ended in a gap."""
        self.made = array("d")
        """When each of its calls ended, which tells them from the others in the store."""
        self.steps = StepTally(model)
        self._trial_scorer, self._runner, self._series = trial_scorer, runner, series
        self._first_cached = [NO_CACHE] * len(cases)
        self._shown_repeat = [0] * len(cases)
        self._outcomes: Counter[Outcome] = Counter()
        self._tool_calls: Counter[str] = Counter()
        self._times: defaultdict[str, _Times] = defaultdict(_Times)
        self._reused = 0
        self._oldest = runner.started

    def job(self, case: int, repeat: int) -> Job:
        return Job(self.model, self.cases[case], repeat, self._series)

    def observe(self, index: int, repeat: int, trial: Trial) -> Observation:
        """Give a case's trials in the order of their repeats."""
        case, is_repeat = self.cases[index], self.runs[index] > 0
        first_cached = self._first_cached[index] if is_repeat else None
        seen = self._trial_scorer.observe(self.model, case, trial, first_cached)
        self._outcomes[trial.outcome] += 1
        self.made.append(trial.at)
        if seen.unauthorized:
            self.unauthorized.setdefault(case.id, []).append(trial)
        if self.model.program:
            self.steps.add(case.id, trial)
            if seen.ms is not None and not seen.gap:
                self.steps.time(index, case.tags, trial)
        if any(turn.calls for turn in trial.turns):
            self._tool_calls.update(answer_kinds(trial))
        for tag in ("", *case.tags):
            self._times[tag].add(trial, seen.ms)
        if trial.at < self._runner.started:
            self._reused += 1
            self._oldest = min(self._oldest, trial.at)
        if seen.gap:
            if not seen.unscored:
                self.lost[index] = trial.error or self.lost.get(index, "")
            return seen
        if not is_repeat:
            self._first_cached[index] = cache_use(trial)
        if not is_repeat or (seen.failed and not self.failures[index]):
            self._shown_repeat[index] = repeat
        self.runs[index] += 1
        if seen.failed:
            self.failures[index] += 1
            self.missed.setdefault(index, Counter()).update(set(seen.failed))
        return seen

    def side(self, figures: Figures, weights: Sequence[float] | None = None) -> Side:
        """`weights` says for how many cases each stands, where only a sample has run."""
        return Side(
            bundle=self.model.bundle,
            facts=self.model.facts,
            figures=figures,
            spend=self._runner.account(self.model).spent,
            reused=self._reused,
            oldest_at=self._oldest if self._reused else None,
            outcomes=dict(self._outcomes),
            tool_calls=dict(self._tool_calls),
            requirements=self._requirements(weights or [1.0] * len(self.cases)),
            timing={tag: times.timing() for tag, times in self._times.items() if times.total},
            steps=self.steps.steps(),
        )

    def _requirements(self, weights: Sequence[float]) -> dict[str, tuple[float, int]]:
        """By case and not by call: the gate repeats the cases that differ more than the others."""
        applied: Counter[str] = Counter()
        missed: defaultdict[str, float] = defaultdict(float)
        weighed: defaultdict[str, float] = defaultdict(float)
        ran = [(index, runs) for index, runs in enumerate(self.runs) if runs and weights[index]]
        for index, runs in ran:
            names = self._trial_scorer.scorer.requirements(self.cases[index])
            applied.update(names)
            for name in names:
                weighed[name] += weights[index]
            for name, count in self.missed.get(index, {}).items():
                # A call with no answer met none of its requirements.
                for each in names if name in _LABELS and name not in names else (name,):
                    missed[each] += weights[index] * count / runs
        total = sum(weights[index] for index, _ in ran)

        def met(name: str) -> tuple[float, int]:
            cases = applied[name] or len(ran)
            return round(cases * (1 - missed[name] / (weighed[name] or total)), 4), cases

        return {name: met(name) for name in (*applied, *missed)}

    def answer(self, index: int, trial: Trial | None = None) -> CaseAnswer:
        """Shown by this trial, or else by a repeat that failed, if one did."""
        runs = self.runs[index]
        if trial is None and runs:
            trial = self._runner.stored(self.job(index, self._shown_repeat[index]))
        if trial is None:
            return CaseAnswer(passes=0, runs=0, outcome=Outcome.GAP)
        passes = runs - self.failures[index]
        return case_answer(self._trial_scorer, self.cases[index], trial, passes, runs)

    def scores(self) -> Scores:
        labelled = self._trial_scorer.scorer.labelled
        ran = [(c, i) for i, c in enumerate(self.cases) if self.runs[i] and labelled(c)]
        return Scores(
            self._oldest,
            self.model.bundle.model,
            passed=[case.id for case, index in ran if not self.failures[index]],
            failed=[case.id for case, index in ran if self.failures[index]],
            labels={case.id: label_digest(case) for case, _ in ran},
        )
