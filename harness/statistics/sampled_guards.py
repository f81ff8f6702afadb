"""The guards on a large corpus: each on a random sample of its own cases."""

from collections.abc import Iterator
from math import inf, sqrt

import numpy as np

from noworse.core.guards import Guard, Profile
from noworse.core.verdicts import Budget
from noworse.harness.gate import guarded
from noworse.harness.statistics.bounds import Floats
from noworse.harness.statistics.guards import SUSPICIOUS, Group, Guards
from noworse.harness.statistics.observations import Cells, Counts, Flags
from noworse.harness.statistics.sample_plan import SamplePlan

NEAR = 0.6
"""Harm below this part of the margin is not worth more cases. At 5 points, one case in 30 is."""


class SampledGuards(Guards):
    def __init__(
        self, old: Cells, new: Cells, counted: Flags, profiles: list[Profile], plan: SamplePlan
    ) -> None:
        columns = plan.strata.columns
        super().__init__(old, new, counted, columns.labels, columns.tags, profiles)
        self._plan = plan
        self._unfinished: dict[tuple[Guard, str | None], Counts] = {}
        """All the cases of each guard of which only some have run."""

    def in_doubt(self, budget: Budget, disagree: Flags) -> Iterator[Counts]:
        """The cases of each guard that its other cases could well make fail."""
        margin = budget.limits.get("accuracy_drop", inf)
        for guard, part, _, means in self._groups:
            scope = self._unfinished.get((guard, part))
            if scope is not None and guarded(guard.tag, budget) and _may_exceed(means, margin):
                yield scope
        for (guard, _), means in self.unreviewed(disagree).items() if disagree.any() else ():
            scope = self._tags[tag := guard.tag or ""]
            limit = budget.tags.get(tag, {}).get("accuracy_drop", margin)
            if not self._plan.is_whole(scope) and _may_exceed(means, limit):
                yield scope

    def _samples_by_tag(self) -> dict[str, Counts]:
        return {tag: self._plan.sample(places) for tag, places in self._tags.items()}

    def _harmed(self, margin: float) -> Iterator[Group]:
        """More cases tell more than repeats, so a guard's cases are repeated once all have run."""
        return (g for g in super()._harmed(margin) if (g.guard, g.part) not in self._unfinished)

    def _applies(self, requirement: str, seen: Flags) -> Flags:
        requirements = self._plan.strata.requirements
        unseen = self._labels.given & (self._runs == 0)
        applies = seen.copy()
        applies[requirements.get(requirement, unseen)] = True
        return applies

    def _group(self, guard: Guard, part: str | None, means: Floats, on: Flags) -> Group:
        scope, sampled = np.flatnonzero(on), np.zeros_like(on)
        sampled[sample := self._plan.sample(scope)] = True
        if len(sample) < len(scope):
            self._unfinished[guard, part] = scope
        return super()._group(guard, part, means, sampled)


def _may_exceed(means: Floats, margin: float) -> bool:
    harm, allowed = float(means.sum()), margin * len(means)
    return harm > max(NEAR * allowed, allowed - SUSPICIOUS * sqrt(means @ means))
