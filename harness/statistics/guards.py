"""The guards' figures: harm to a tag, a requirement or usable answers, that an average can hide."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from noworse.core.evidence import Measure
from noworse.core.guards import (
    REQUIREMENT_DROP,
    TAG_DROP,
    UNREVIEWED,
    UNUSABLE,
    Guard,
    Profile,
    harms,
)
from noworse.core.verdicts import Budget
from noworse.harness.gate import guarded
from noworse.harness.statistics import bounds
from noworse.harness.statistics.bounds import Floats, Level
from noworse.harness.statistics.observations import (
    HAND_PICKED,
    Cells,
    Counts,
    Flags,
    Labels,
    differing,
)

FEWEST_CASES = 7
"""No harm can be shown where fewer change, either way, so such a guard takes no share of the risk.

This is Tarone's correction: how many cases change says nothing of which model they favour."""

SUSPICIOUS = 1.6
"""Standard errors over the margin at which a guard's cases are worth repeating."""
MOST_RUNS = 8


BOTH_PARTS = "held-out and training"

Harms = dict[tuple[Guard, str | None], Floats]
"""By guard and part: the mean harm on each input."""


def measured(by_guard: Harms, level: Level) -> tuple[Measure, ...]:
    """Those with some harm."""
    found, sharing = [], sum(abs(means).sum() >= FEWEST_CASES for means in by_guard.values())
    for ((name, tag, requirement), part), means in by_guard.items():
        if means.sum() > 0:
            value, low, high = bounds.guarded_share(means, sharing, level)
            found.append(Measure(name, value, low, high, tag, part, requirement))
    return tuple(found)


def shown(by_guard: Harms, level: Level) -> tuple[Measure, ...]:
    """Those that show some harm. No limit could fail the others."""
    return tuple(each for each in measured(by_guard, level) if (each.low or 0) > 0)


def shown_together(held_out: Harms, training: Harms) -> tuple[Measure, ...]:
    """A split leaves a small tag too few cases in either part to show anything."""
    both: Harms = {
        (guard, part or BOTH_PARTS): np.concatenate([means, training[guard, part]])
        for (guard, part), means in held_out.items()
        if (guard, part) in training
    }
    return shown(both, Level(bounds.GUARDS_RISK, rounds=1))


class Group(NamedTuple):
    """The cases of one guard that have run, and the mean harm on each input."""

    guard: Guard
    part: str | None
    places: Counts
    means: Floats


class Guards:
    """`counted` marks the slots that both sides answered, and that were not chosen by a result."""

    def __init__(
        self,
        old: Cells,
        new: Cells,
        counted: Flags,
        labels: Labels,
        tags: Mapping[str, Counts],
        profiles: list[Profile],
    ) -> None:
        self._old, self._new, self._counted = old, new, counted
        self._labels, self._tags, self._profiles = labels, tags, profiles
        self._runs = counted.sum(0)

    @property
    def harms(self) -> Harms:
        return {(group.guard, group.part): group.means for group in self._groups}

    def unreviewed(self, disagree: Flags) -> Harms:
        """The harm to each tag, if a review went against the candidate on all these cases."""
        inputs, lost = self._labels.inputs, disagree.astype(np.float64)
        return {
            (Guard(UNREVIEWED, tag), None): inputs.at(places).means(lost[places])
            for tag, places in self._samples_by_tag().items()
        }

    def suspected(self, budget: Budget) -> Flags:
        """The cases of guards that look harmed, where noise that repeats remove may hide that."""
        chosen = np.zeros(len(self._runs), np.bool_)
        margin = budget.limits.get("accuracy_drop", inf)
        for guard, _, places, means in self._harmed(margin):
            runs, noisy = self._runs[places].min(), (means % 1).any()
            chosen[places] |= guarded(guard.tag, budget) and runs < (MOST_RUNS if noisy else 2)
        return chosen

    def _samples_by_tag(self) -> Mapping[str, Counts]:
        return self._tags

    def _harmed(self, margin: float) -> Iterator[Group]:
        for group in self._groups:
            excess = group.means.sum() - margin * len(group.means)
            if len(group.means) >= FEWEST_CASES and excess > SUSPICIOUS * sqrt(
                group.means @ group.means
            ):
                yield group

    @cached_property
    def _groups(self) -> list[Group]:
        return [*self._of_tags(), *self._of_profiles()]

    def _of_tags(self) -> Iterator[Group]:
        if not self._tags:
            return
        drops = self._per_case(self._old["sound"].astype(np.float64) - self._new["sound"])
        for tag, places in self._tags.items():
            tagged = np.zeros(len(drops), np.bool_)
            tagged[places] = True
            given = tagged & self._labels.given
            yield from self._by_label(Guard(TAG_DROP, tag), drops, given, tagged)

    def _of_profiles(self) -> Iterator[Group]:
        size = len(self._profiles)
        codes = self._old["profile"].astype(np.int64) * size + self._new["profile"]
        kinds, inverse, counts = np.unique(
            codes[self._counted], return_inverse=True, return_counts=True
        )
        pairs = [(self._profiles[k // size], self._profiles[k % size]) for k in kinds.tolist()]
        cases, runs = self._counted.nonzero()[1], np.maximum(self._runs, 1)

        def per_case(values: Mapping[int, int]) -> Floats:
            by_pair = np.zeros(len(pairs))
            by_pair[list(values)] = list(values.values())
            means: Floats = np.bincount(cases, by_pair[inverse], len(runs)) / runs
            return means

        asked: dict[Guard, dict[int, int]] = {}
        for place, (old, _) in enumerate(pairs):
            for name in old.required:
                asked.setdefault(Guard(REQUIREMENT_DROP, None, name), {})[place] = 1
        found, everywhere = harms(pairs, counts.tolist()), np.ones(len(runs), np.bool_)
        for guard in dict.fromkeys([UNUSABLE, *asked, *found]):
            if guard not in asked:
                yield self._group(guard, None, per_case(found.get(guard, {})), everywhere)
            elif counts[list(asked[guard])].sum() >= FEWEST_CASES:
                means = per_case(found.get(guard, {}))
                applies = self._applies(guard.requirement or "", per_case(asked[guard]) > 0)
                yield from self._by_label(guard, means, applies, everywhere)

    def _applies(self, requirement: str, seen: Flags) -> Flags:
        """The cases that have a requirement, given those that were seen to have it."""
        return seen

    def _by_label(self, guard: Guard, means: Floats, known: Flags, scope: Flags) -> Iterator[Group]:
        """As for accuracy: after a review, once on all cases and once on the hand-picked ones."""
        labels = self._labels
        if not labels.pooled:
            yield self._group(guard, None, means, known)
            return
        yield self._group(guard, HAND_PICKED, means, known & labels.picked)
        # Until it is reviewed, a disagreement may be in the candidate's favour.
        unsure = self._per_case(differing(self._old, self._new))
        pooled = known | (scope & ~labels.given)
        yield self._group(guard, None, np.where(known, means, -unsure), pooled)

    def _group(self, guard: Guard, part: str | None, means: Floats, on: Flags) -> Group:
        places = np.flatnonzero(on & (self._runs > 0))
        return Group(guard, part, places, self._labels.inputs.at(places).means(means[places]))

    def _per_case(self, values: Floats | Flags) -> Floats:
        means: Floats = np.where(self._counted, values, 0).sum(0) / np.maximum(self._runs, 1)
        return means
