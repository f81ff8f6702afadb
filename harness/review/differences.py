"""Whether two models' trials on one case differ, in which direction, and whether they always do."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.trials import Outcome, Trial
from noworse.core.uncovered import Subject, Uncovered, unlike
from noworse.harness.providers.faults import classify
from noworse.harness.review.disagreements import Direction, Disagreement, ModelAnswer
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.trial_scorer import TrialScorer

_BAD_REQUEST = (400, 422)


class TrialSummary(NamedTuple):
    """All that counts of a trial. Its wording does not."""

    missed: frozenset[str]
    answer: str | None
    """None for free text alone, and on a labelled case."""
    uncovered: Uncovered | None

    def differs_from(self, old: "TrialSummary") -> bool:
        if self.missed != old.missed or (self.answer is None) != (old.answer is None):
            return True
        return bool(self.subjects(old))

    def subjects(self, old: "TrialSummary") -> set[Subject]:
        """What differs of that which no requirement covers, under the migration's `match`."""
        if self.uncovered is None or old.uncovered is None:
            return set()
        comparable = self.uncovered.comparable or old.uncovered.comparable
        return set(unlike(old.uncovered, self.uncovered)) if comparable else set()


class TrialPair(NamedTuple):
    """Both sides' trials on one repeat of a case."""

    old: Trial
    new: Trial
    summaries: tuple[TrialSummary, TrialSummary]

    @property
    def differs(self) -> bool:
        return self.summaries[1].differs_from(self.summaries[0])

    @property
    def subjects(self) -> set[Subject]:
        return self.summaries[1].subjects(self.summaries[0])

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

    def row(
        self,
        case: Case,
        runs: Sequence[TrialPair],
        outside: bool = False,
        subjects: Collection[Subject] = (),
    ) -> Disagreement:
        """Shown by the first of the runs that differs, in the `subjects` that a gate counted."""
        differing = [run for run in runs if run.differs] or runs
        shown = max(differing, key=lambda run: len(run.subjects.intersection(subjects)))
        labelled, uncovered = self.trial_scorer.scorer.labelled(case), shown.subjects
        if subjects or shown.summaries[0].missed != shown.summaries[1].missed:
            uncovered = uncovered.intersection(subjects)
        alike = (not a.summaries[1].differs_from(b.summaries[0]) for a in runs for b in runs)
        return Disagreement(
            migration=self.migration,
            case=case,
            direction=shown.direction,
            old=self._reply(self.old, case, shown.old),
            new=self._reply(self.new, case, shown.new),
            found_on=date.today(),
            runs=len(runs),
            flaky=shown.differs and any(alike),
            labelled=labelled,
            uncovered=tuple(sorted(uncovered)) if labelled else (),
            outside=outside,
        )

    def _summary(self, model: CallableModel, case: Case, trial: Trial) -> TrialSummary | None:
        seen = self.trial_scorer.observe(model, case, trial)
        if seen.unscored:
            return None
        return TrialSummary(
            frozenset([Outcome.GAP] if seen.gap else seen.failed), seen.answer, seen.uncovered
        )

    def _reply(self, model: CallableModel, case: Case, trial: Trial) -> ModelAnswer:
        made = self.trial_scorer.task.tool_use(case, trial).calls if model.program else ()
        return ModelAnswer(
            name=model.name,
            model=model.bundle.model,
            outcome=trial.outcome,
            value=trial.value,
            misses=self.trial_scorer.misses(case, trial),
            error=trial.error,
            turns=tuple(
                tuple(replace(call, id="") for call in turn.calls)
                for turn in trial.turns
                if turn.calls
            ),
            calls=tuple({"name": call.name, "args": call.args} for call in made),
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
