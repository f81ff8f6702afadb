"""All that the gate and the reports are told about one candidate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec import structs

from noworse.core.cases import Case
from noworse.core.evidence import Branch, Claim, Estimate, Figures, Measure, Sampling
from noworse.core.guards import Profile
from noworse.core.uncovered import Difference
from noworse.core.verdicts import Budget, Check
from noworse.harness.statistics import bounds
from noworse.harness.statistics.bounds import Level
from noworse.harness.statistics.guards import Guards, Harms, measured, shown
from noworse.harness.statistics.measures import MEASURES, Pairs, agreement, known, measure
from noworse.harness.statistics.observations import (
    Cells,
    Counts,
    Flags,
    agreeing,
    differing,
    labels_of,
)
from noworse.harness.statistics.uncovered_table import UncoveredSample

CLAIMS: tuple[Claim, ...] = ("corpus", "traffic")


class CaseColumns:
    """The cases in the order in which they run, as columns, and how they are sampled."""

    def __init__(self, cases: Sequence[Case], labelled: Sequence[bool], sampling: Sampling) -> None:
        self.sampling = sampling
        self.ids = np.array([case.id for case in cases], dtype=object)
        self.labels = labels_of(cases, labelled)
        self.labelled = self.labels.given
        self.critical: Flags = np.array([case.critical for case in cases], dtype=np.bool_)
        tagged = defaultdict(list)
        for place, case in enumerate(cases):
            for tag in set(case.tags):
                tagged[tag].append(place)
        self.tags: dict[str, Counts] = {tag: np.array(tagged[tag]) for tag in sorted(tagged)}

    def concerned(self, checks: Sequence[Check]) -> Flags:
        """The cases whose repeats would narrow these checks; given no check, every case."""
        chosen = np.full(len(self.ids), not checks)
        for check in checks:
            on_all = check.name != "accuracy_drop" or (self.labels.pooled and not check.part)
            useful = self.labels.picked | on_all
            places = slice(None) if check.tag is None else self.tags.get(check.tag, slice(0))
            chosen[places] |= useful[places]
        return chosen

    def named(self, chosen: Flags) -> tuple[str, ...]:
        return tuple(sorted(self.ids[chosen]))


class PairedSample:
    """The slots that one candidate was asked for, beside the incumbent's same slots.

    The incumbent may have run further for another candidate. Leaving those calls out keeps a
    verdict as it was when its candidate stopped.
    """

    def __init__(
        self,
        columns: CaseColumns,
        old: Cells,
        new: Cells,
        planned: Counts,
        asked: Counts,
        level: Level,
        profiles: list[Profile],
        unscored: Mapping[str, int],
        uncovered: UncoveredSample,
    ) -> None:
        self._unscored = dict(unscored)
        slots, self.uncovered = np.arange(len(old))[:, None], uncovered
        old, new = uncovered.reconciled(old, new)
        self._columns, self._old, self._new, self._level = columns, old, new, level
        self._planned: Flags = slots < planned
        self._asked: Flags = slots < asked
        self._paired: Flags = old["answered"] & new["answered"] & self._asked
        self._all = self._pairs(slice(None), level)
        self.guards = self._guards(profiles)

    def summary(self, budget: Budget) -> Estimate:
        """What a verdict under this budget rests on."""
        columns, pairs = self._columns, self._all
        old_failed, new_failed = (self._failed(cells) for cells in (self._old, self._new))
        short = columns.critical & (self._paired.sum(0) < columns.sampling.repeats)
        differ, disagree = self._disagreements(), self._disagree
        alike = (self._paired & agreeing(self._old, self._new)).any(0)
        agreed = int((alike & ~differ & ~columns.labelled).sum())
        inputs = columns.labels.inputs
        scored = inputs.at(columns.labelled | (alike & ~differ & columns.labels.pooled))
        incumbent, candidate = self.figures()
        return Estimate(
            incumbent=incumbent,
            candidate=candidate,
            measures=(*pairs.measures(budget.limits), *self._by_tag(budget)),
            guards=shown(self.guards.harms, self._level),
            claims={claim: measure("accuracy_drop", pairs.drop(claim)) for claim in CLAIMS},
            claim=columns.sampling.claim,
            cases=len(columns.ids),
            cases_run=int((self._asked & self._new["answered"]).any(0).sum()),
            cost_ratios=tuple(known(ratio.value) for ratio in pairs.disputed_cost_ratios),
            copies=inputs.cases - inputs.count,
            scored_copies=scored.cases - scored.count,
            rounds=float(pairs.old.runs.sum()) / max(len(columns.ids), 1),
            unseen_flips=bounds.unseen_flips(self._level),
            calls_for_p95=bounds.calls_for_p95(self._level),
            unseen_share=bounds.unseen_share(float(pairs.new.runs.sum()), self._level),
            unrun=int((~pairs.old.ran).sum()),
            unscored=self._unscored,
            critical_failed=columns.named(
                columns.critical & new_failed & ~old_failed & self._paired.any(0)
            ),
            critical_shared=columns.named(columns.critical & new_failed & old_failed),
            critical_open=columns.named(short),
            unlabelled=int((~columns.labelled).sum()),
            disagreements=columns.named(disagree),
            disagreements_apart=int(disagree.sum()) - inputs.at(disagree).count,
            unreviewed=measured(self.unreviewed, self._level) if disagree.any() else (),
            critical_differs=columns.named(disagree & columns.critical),
            differences=self._differences(disagree),
            unjudged=self.uncovered.unjudged,
            agreement=agreement(agreed + int(differ.sum()), int(differ.sum()), self._level),
            agreed=agreed if columns.labels.pooled else 0,
            unvouched=columns.labels.pooled and not self._some_label_is_met(),
        )

    def figures(self) -> tuple[Figures, Figures]:
        """The incumbent's and the candidate's."""
        return self._figures(self._all, slice(None))

    def detailed(self, budget: Budget) -> Estimate:
        """The summary, with every measure, the cases that changed and the figures for each tag."""
        summary = self.summary(Budget(dict.fromkeys(MEASURES, 0.0), budget.tags))
        columns, runs = self._columns, self._paired.sum(0)
        old, new = ((self._paired & cells["sound"]).sum(0) for cells in (self._old, self._new))
        flaky = columns.labelled & (((old > 0) & (old < runs)) | ((new > 0) & (new < runs)))
        steady = columns.labelled & ~flaky
        return structs.replace(
            summary,
            broke=columns.named(steady & (new < old)),
            fixed=columns.named(steady & (new > old)),
            flaky=columns.named(flaky),
            tags={tag: self._branch(places) for tag, places in columns.tags.items()},
        )

    @property
    def unreviewed(self) -> Harms:
        return self.guards.unreviewed(self._disagree)

    @cached_property
    def _disagree(self) -> Flags:
        marked = self._marked(self.uncovered.disagreeing)
        return self._disagreements() | (self._columns.labelled & marked)

    def _failed(self, cells: Cells) -> Flags:
        failed: Flags = np.logical_or.reduce(self._asked & cells["answered"] & ~cells["sound"])
        return failed

    def _disagreements(self) -> Flags:
        """Unlabelled cases on which the sides differ."""
        # Only the first pair counts, or every further repeat would add disagreements. But a pooled
        # drop counts each pair against the candidate, so each must come up for review.
        counted = self._paired & ((self._paired.cumsum(0) == 1) | self._columns.labels.pooled)
        found: Flags = ~self._columns.labelled & (counted & differing(self._old, self._new)).any(0)
        return found

    def _marked(self, places: set[int]) -> Flags:
        marked = np.zeros(len(self._columns.ids), np.bool_)
        marked[list(places)] = True
        return marked

    def _differences(self, disagree: Flags) -> tuple[Difference, ...]:
        found = (
            Difference(subject, self._columns.named(disagree & self._marked(places)))
            for subject, places in self.uncovered.beyond.items()
        )
        return tuple(sorted((each for each in found if each.cases), key=lambda d: -len(d.cases)))

    def _some_label_is_met(self) -> bool:
        return bool(((self._old["sound"] | self._new["sound"]) & self._columns.labelled).any())

    def _by_tag(self, budget: Budget) -> Iterator[Measure]:
        shared = self._level._replace(ways_to_fail=1 + sum(map(len, budget.tags.values())))
        for tag, places in self._columns.tags.items():
            if tag in budget.tags:
                yield from self._pairs(places, shared).measures(MEASURES, tag)

    def _branch(self, places: Counts) -> Branch:
        return Branch(len(places), *self._figures(self._pairs(places, self._level), places))

    def _figures(self, pairs: Pairs, places: Counts | slice) -> tuple[Figures, Figures]:
        asked = self._asked[:, places]
        return pairs.old.figures(asked), pairs.new.figures(asked)

    def _guards(self, profiles: list[Profile]) -> Guards:
        labels, tags = self._columns.labels, self._columns.tags
        return Guards(self._old, self._new, self._all.old.counted, labels, tags, profiles)

    def _pairs(self, places: Counts | slice, level: Level) -> Pairs:
        old, new, planned = self._old[:, places], self._new[:, places], self._planned[:, places]
        columns = self._columns
        return Pairs(old, new, planned, columns.labels.at(places), columns.sampling.claim, level)
