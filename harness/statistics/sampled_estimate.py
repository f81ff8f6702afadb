"""What the gate is told about one candidate on a large corpus."""

from collections.abc import Mapping
from functools import cached_property
from math import hypot

import numpy as np
from msgspec.structs import replace

from noworse.core.evidence import Estimate, Figures, Measure, Sample
from noworse.core.guards import UNREVIEWED, Profile
from noworse.core.verdicts import Budget
from noworse.harness.statistics import bounds
from noworse.harness.statistics.bounds import Bounded, Level
from noworse.harness.statistics.estimate import PairedSample
from noworse.harness.statistics.measures import Pairs, agreement, measure
from noworse.harness.statistics.observations import Cells, Counts, Flags, agreeing
from noworse.harness.statistics.sample_plan import SamplePlan
from noworse.harness.statistics.sampled_guards import SampledGuards
from noworse.harness.statistics.sampled_measures import SampledPairs, needs_incumbent
from noworse.harness.statistics.uncovered_table import UncoveredSample


class LargeSample(PairedSample):
    guards: SampledGuards

    def __init__(
        self,
        plan: SamplePlan,
        old: Cells,
        new: Cells,
        planned: Counts,
        asked: Counts,
        level: Level,
        profiles: list[Profile],
        unscored: Mapping[str, int],
        uncovered: UncoveredSample,
    ) -> None:
        self.plan = plan
        columns = plan.strata.columns
        super().__init__(columns, old, new, planned, asked, level, profiles, unscored, uncovered)
        self._made = self._asked.copy()
        self._made[0] |= plan.drawn()

    def summary(self, budget: Budget) -> Estimate:
        whole, plan = super().summary(budget), self.plan
        everything, ran = plan.strata.everything, int(self._answered.sum())
        unrun = ~self._settled & (plan.drawn() if plan.covered else True)
        estimate = replace(
            whole,
            cases_run=ran,
            unrun=int(unrun.sum()),
            skipped=int((~plan.drawn()).sum()) * plan.covered,
        )
        if plan.is_whole(everything):
            return estimate
        sample = plan.sample(everything)
        inputs = self._columns.labels.inputs.at(sample)
        # As on a whole corpus, an input disagrees if any of its cases does.
        lost = np.ceil(inputs.means(self._disagree[sample].astype(np.float64)))
        return replace(
            estimate,
            sample=Sample(len(sample), inputs.count, self._harm(lost, whole)),
            disagreements_apart=len(whole.disagreements) - int(lost.sum()),
            agreement=self._agreement(sample),
            rounds=float(self._all.old.runs.sum()) / max(len(sample), 1),
        )

    def unanswered(self) -> Counts:
        """The cases that were drawn, and still lack an answer that they need."""
        short = self._columns.critical & (self._paired.sum(0) < self.plan.needed())
        return np.flatnonzero(self.plan.drawn() & (short | ~self._settled))

    def doubtful(self, budget: Budget) -> list[Counts]:
        """The sets of cases on which more calls might yet show a guard to fail."""
        suspected = np.flatnonzero(self.guards.suspected(budget))
        return [*self.guards.in_doubt(budget, self._disagree), suspected]

    @cached_property
    def _answered(self) -> Flags:
        answered: Flags = np.logical_or.reduce(self._made & self._new["answered"])
        return answered

    @cached_property
    def _settled(self) -> Flags:
        """The cases with all the answers that matter."""
        alone = self._answered & ~self._planned[0] & ~needs_incumbent(self._new[0])
        settled: Flags = alone | self._paired.any(0)
        return settled

    def _harm(self, lost: bounds.Floats, whole: Estimate) -> Measure | None:
        if not len(lost) or not (whole.unlabelled or self.uncovered.has_parts):
            return None
        level = self.plan.level(self.plan.strata.everything, self._level)
        share, drop = bounds.sampled_share(lost, level), self._all.drop()
        if share.value and drop.high < 1:
            # A gain makes up for no disagreement, and the doubt about both figures adds up.
            both = share.value + drop.value
            low = both - hypot(share.value - share.low, drop.value - drop.low)
            high = both + hypot(share.high - share.value, drop.high - drop.value)
            share = Bounded(*map(max, share, (both, low, high)))
        return measure(UNREVIEWED, share)

    def _agreement(self, sample: Counts) -> Measure | None:
        differ = self._disagreements()[sample]
        alike = (self._paired & agreeing(self._old, self._new)).any(0) & ~self._columns.labelled
        return agreement(int((alike[sample] | differ).sum()), int(differ.sum()), self._level)

    def _guards(self, profiles: list[Profile]) -> SampledGuards:
        counted = self._paired & self._planned
        return SampledGuards(self._old, self._new, counted, profiles, self.plan)

    def _pairs(self, places: Counts | slice, level: Level) -> SampledPairs:
        scope = self.plan.strata.everything[places]
        return SampledPairs(self._old, self._new, self._planned, scope, self.plan, level)

    def _figures(self, pairs: Pairs, places: Counts | slice) -> tuple[Figures, Figures]:
        assert isinstance(pairs, SampledPairs)
        return pairs.figures(self._asked[:, places], self._made[:, places])
