"""Figures on a part of a large corpus.

Bounds come from the random sample on which both models ran. The other calls make the figure more
exact, and widen a bound where they point beyond it. They never narrow one, so leaving the
incumbent out can bring about neither a PASS nor a FAIL.
"""

from functools import cached_property
from math import inf, isnan, nan

import numpy as np
from msgspec.structs import replace

from noworse.core.evidence import Claim, Figures
from noworse.harness.statistics import bounds
from noworse.harness.statistics.bounds import Bounded, Floats, Level
from noworse.harness.statistics.measures import UNKNOWN, Calls, Pairs, known
from noworse.harness.statistics.observations import Cells, Counts, Flags
from noworse.harness.statistics.sample_plan import SamplePlan


class SampledPairs(Pairs):
    """`old`, `new` and `planned` span the corpus, and `scope` has the places that are measured."""

    def __init__(
        self, old: Cells, new: Cells, planned: Flags, scope: Counts, plan: SamplePlan, level: Level
    ) -> None:
        columns = plan.strata.columns
        labels, self._plan, self._scope = columns.labels.at(scope), plan, scope
        self._in_sample: Flags = np.arange(len(scope)) < len(plan.sample(scope))
        super().__init__(
            old.take(scope, axis=1),
            new.take(scope, axis=1),
            planned.take(scope, axis=1) & self._in_sample,
            labels,
            columns.sampling.claim,
            plan.level(scope, level),
        )
        self._picked: SampledPairs | None = None
        """The hand-picked cases, if they are only some. They have a sample of their own."""
        if labels.picked.any() and not labels.picked.all():
            self._picked = SampledPairs(old, new, planned, scope[labels.picked], plan, level)
        if self._picked and not labels.pooled:
            completed = self._picked.old.completed, self._picked.new.completed
        else:
            sides = zip((self.old, self.new), self._moves(self._sound), strict=True)
            one, other = (min(max(side.completed + move, 0.0), 1.0) for side, move in sides)
            completed = one, other
        self.old.completed, self.new.completed = completed

    def figures(self, old_made: Flags, new_made: Flags) -> tuple[Figures, Figures]:
        picked = self._picked or (self if self._labels.picked.any() else None)

        def of(calls: Calls, made: Flags, accuracy: float, timed: Calls) -> Figures:
            own = timed.figures(made)
            return replace(
                own,
                cases=int(calls.ran.sum()),
                accuracy=known(accuracy),
                cost_per_call=known(calls.cost),
                cost_per_completed=known(calls.cost / calls.completed) if calls.completed else None,
            )

        return (
            of(self.old, old_made, picked.old.completed if picked else nan, self.old),
            of(self.new, new_made, picked.new.completed if picked else nan, self._timed),
        )

    def malformed_rise(self) -> Bounded:
        old, new = self._moves((~self.old.cells["malformed"][0], ~self.new.cells["malformed"][0]))
        return _moved(super().malformed_rise(), old - new)

    def cost_ratio(self) -> Bounded:
        ratio, costs = super().cost_ratio(), self.new.cells["cost"][0]
        if self._weights is None or not ratio.value:
            return ratio
        sample, _, wide = self._weights
        there, everywhere = (_mean(costs, weights) for weights in (sample, wide))
        if isnan(everywhere):
            return UNKNOWN
        if not there > 0:
            return ratio
        # The sample's bound knows nothing of calls that cost more than any in the sample.
        beyond = (wide * np.maximum(costs - costs[sample > 0].max(), 0))[wide > 0]
        parts = beyond / (everywhere * wide.sum())
        error, factor = float(np.linalg.norm(parts)), max(everywhere / there, 1)
        most = bounds.around_ratio(factor, error, float(parts.max()), len(parts), self._level).high
        return ratio._replace(high=ratio.high * most)

    def p95_ms(self) -> Bounded:
        return self._p95(self._timed)

    def p95_ratio(self) -> Bounded:
        """Load comes and goes, so only calls that were made side by side can decide.

        Those that the candidate made alone can hold up a verdict, if they speak against it.
        """
        every, staggered = self._p95_ratio(self.old, self._timed), np.zeros_like(self.old.counted)
        staggered[0] = self._plan.staggered[self._scope]
        if not staggered.any() or isnan(every.value):
            return every
        together = self._p95_ratio(self.old.without(staggered), self.new.without(staggered))
        if isnan(together.value):
            return Bounded(every.value, 0.0, inf)
        return Bounded(together.value, min(every.low, together.low), max(together.high, every.low))

    @cached_property
    def _timed(self) -> Calls:
        """A p95 needs no pairs, so the candidate's rests on all of its own random sample."""
        cells, drawn = self.new.cells, len(self._plan.sample(self._scope, wide=True))
        if drawn == self._in_sample.sum():
            return self.new
        counted = self.new.counted.copy()
        counted[0, :drawn] |= cells["answered"][0, :drawn]
        return Calls(cells, counted, self._labels)

    def _drop_on(self, on: Flags) -> dict[Claim, Bounded]:
        if self._picked:
            return self._picked._drop_on(self._picked.old.scored)
        return self._with_other_calls(super()._drop_on(on))

    def _pooled_drop(self) -> dict[Claim, Bounded]:
        return self._with_other_calls(super()._pooled_drop())

    def _with_other_calls(self, drops: dict[Claim, Bounded]) -> dict[Claim, Bounded]:
        old, new = self._moves(self._sound)
        return {claim: _moved(drop, old - new) for claim, drop in drops.items()}

    @property
    def _sound(self) -> tuple[Flags, Flags]:
        return self.old.cells["sound"][0], self.new.cells["sound"][0]

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats] | None:
        """Of each first run: in the sample, among all pairs, and among all of the candidate's.

        None if nothing ran outside the sample.
        """
        plan, scope, old, new = self._plan, self._scope, self.old.cells[0], self.new.cells[0]
        wide = plan.weights(scope, wide=True)
        if not wide[~self._in_sample].any():
            return None
        both = old["answered"] & new["answered"]
        followed = both | (new["answered"] & ~needs_incumbent(new))

        def by_input(weights: Floats) -> Floats:
            weights[weights > 0] *= self._labels.inputs.at(weights > 0).weights()
            return weights

        sample, paired = 1.0 * (self._in_sample & both), plan.weights(scope) * both
        return by_input(sample), by_input(paired), by_input(wide * followed)

    def _moves(self, good: tuple[Flags, Flags]) -> tuple[float, float]:
        """By how much each side's share of good answers differs from that in the sample."""
        if self._weights is None or not all(weights.any() for weights in self._weights):
            return 0.0, 0.0
        (old, new), (sample, paired, wide) = good, self._weights
        # The incumbent ran wherever the candidate did badly, and on a sample of the other cases.
        kept = _mean(old, paired * new) if (paired * new).any() else 1.0
        old_share = _mean(old & ~new, wide) + kept * _mean(new, wide)
        # Rounded, so that two models with the same answers show no difference at all.
        old_move, new_move = old_share - _mean(old, sample), _mean(new, wide) - _mean(new, sample)
        return new_move + round(old_move - new_move, 12), new_move


def needs_incumbent(candidate: Cells) -> Flags:
    """Any other answer can be no worse than the incumbent's."""
    found: Flags = candidate["answered"] & (~candidate["sound"] | candidate["malformed"])
    return found


def _moved(figure: Bounded, by: float) -> Bounded:
    value, low, high = figure
    if isnan(value):
        return figure
    return Bounded(value + by, max(low + min(by, 0), -1.0), min(high + max(by, 0), 1.0))


def _mean(values: Floats | Flags, weights: Floats) -> float:
    counted = weights > 0
    return float(weights[counted] @ values[counted] / weights.sum()) if counted.any() else nan
