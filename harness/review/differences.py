"""Whether two models' trials on one case differ, in which direction, and whether they always do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from noworse.core.cases import Case
from noworse.core.trials import Outcome, Trial
from noworse.harness.providers.faults import classify
from noworse.harness.review.disagreements import Direction, Disagreement, ModelAnswer
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.trial_scorer import TrialScorer

_BAD_REQUEST = (400, 422)


class TrialSummary(NamedTuple):
    """All that counts of a trial. Its wording does not."""

    missed: frozenset[str]
    answer: str | None
    """None for free text alone, and where a label decides."""


class TrialPair(NamedTuple):
    """Both sides' trials on one repeat of a case."""

    old: Trial
    new: Trial
    summaries: tuple[TrialSummary, TrialSummary]

    @property
    def differs(self) -> bool:
        return self.summaries[0] != self.summaries[1]

    @property
    def rejected(self) -> bool:
        return Outcome.GAP in (self.old.outcome, self.new.outcome)

    @property
    def direction(self) -> Direction:
        old_fails, new_fails = (bool(summary.missed) for summary in self.summaries)
        if old_fails != new_fails:
            return "new_only_fails" if new_fails else "old_only_fails"
        return "differs" if self.differs else "agrees"


@dataclass(frozen=True)
class ModelPair:
    """An incumbent and a candidate, scored with the same requirements."""

    migration: str
    trial_scorer: TrialScorer
    old: CallableModel
    new: CallableModel

    def run(self, case: Case, old: Trial | None, new: Trial | None) -> TrialPair | None:
        """None if a call was not made or was lost, which says nothing of either side."""
        if old is None or new is None or old.outcome is new.outcome is Outcome.GAP:
            return None
        if _lost(self.old, old) or _lost(self.new, new):
            return None
        first, second = self._summary(self.old, case, old), self._summary(self.new, case, new)
        return None if first is None or second is None else TrialPair(old, new, (first, second))

    def row(self, case: Case, runs: Sequence[TrialPair], outside: bool = False) -> Disagreement:
        """Shown by the first of the runs that differs."""
        shown = next((run for run in runs if run.differs), runs[0])
        old, new = ({run.summaries[side] for run in runs} for side in (0, 1))
        return Disagreement(
            migration=self.migration,
            case=case,
            direction=shown.direction,
            old=self._reply(self.old, case, shown.old),
            new=self._reply(self.new, case, shown.new),
            found_on=date.today(),
            runs=len(runs),
            flaky=shown.differs and bool(old & new),
            labelled=self.trial_scorer.scorer.labelled(case),
            outside=outside,
        )

    def _summary(self, model: CallableModel, case: Case, trial: Trial) -> TrialSummary | None:
        seen = self.trial_scorer.observe(model, case, trial)
        if seen.unscored:
            return None
        return TrialSummary(frozenset([Outcome.GAP] if seen.gap else seen.failed), seen.answer)

    def _reply(self, model: CallableModel, case: Case, trial: Trial) -> ModelAnswer:
        return ModelAnswer(
            name=model.name,
            model=model.bundle.model,
            outcome=trial.outcome,
            value=trial.value,
            misses=self.trial_scorer.misses(case, trial),
            error=trial.error,
        )


def _lost(model: CallableModel, trial: Trial) -> bool:
    """A gap is the provider's fault, unless it turned down a parameter or a role."""
    if trial.outcome is not Outcome.GAP:
        return False
    attempts = trial.turns[-1].attempts
    if not attempts or attempts[-1].status not in _BAD_REQUEST:
        return True
    error = attempts[-1].error or ""
    named = any(name in error for name in model.bundle.params)
    return not (named or re.search("parameter|role", classify(400, {}, error).remedy))
