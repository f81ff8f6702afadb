"""What no requirement covers, compared between a candidate and the incumbent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from noworse.core.evidence import INCUMBENT, Observation
from noworse.core.uncovered import Subject, Uncovered, alike, unlike
from noworse.harness.gate import MIN_CASES
from noworse.harness.statistics.observations import REDRAW, Cells, Counts, Flags
from noworse.harness.statistics.variation import RUNS_TO_KNOW, Runs, Variation

_FEWEST_PROBES = 12
_TRUSTED = 0.95


class _Answer(NamedTuple):
    sound: bool
    uncovered: Uncovered


_Answers = dict[int, _Answer]


class Slots(NamedTuple):
    """How many runs of each case one candidate's comparison has asked for."""

    planned: Counts
    asked: Counts
    """With the probes of both sides."""
    incumbent: Counts
    """With the probes of the incumbent alone too."""
    most: int


class Probes(NamedTuple):
    """The cases to run once more."""

    incumbent: Sequence[int] = ()
    both: Sequence[int] = ()


class UncoveredTable:
    def __init__(self, sides: int) -> None:
        self.answers: list[defaultdict[int, _Answers]] = [defaultdict(dict) for _ in range(sides)]
        """By side, case and slot."""
        self.mixed: set[int] = set()
        """The cases with answers that are not all the same. No look needs to read the others."""
        self.free_text: list[dict[str, None]] = [{} for _ in range(sides)]
        self.has_parts = [False] * sides
        self._first: dict[int, Uncovered] = {}

    def record(self, side: int, case: int, repeat: int, seen: Observation) -> None:
        if (uncovered := seen.uncovered) is None:
            return
        if (first := self._first.setdefault(case, uncovered)) == uncovered:
            uncovered = first
        else:
            self.mixed.add(case)
        self.answers[side][case][repeat % REDRAW] = _Answer(seen.passed is not False, uncovered)
        self.has_parts[side] |= bool(uncovered.parts)
        self.free_text[side].update(dict.fromkeys(uncovered.free_text))


class UncoveredSample:
    """One candidate's slots, beside the incumbent's same slots. Cases go by their place."""

    def __init__(self, table: UncoveredTable, side: int, labelled: Flags, slots: Slots) -> None:
        self._table, self._side, self._labelled = table, side, labelled
        self._planned, self._asked, self._incumbent, self._most_runs = slots
        self._trusted: dict[Subject, bool] = {}
        differing: defaultdict[Subject, dict[int, Runs]] = defaultdict(dict)
        for case in sorted(table.mixed):
            for subject, runs in self._differences(case):
                differing[subject][case] = runs
        self._differing, ran = differing, int((self._planned > 0).sum())
        self._variations = {s: Variation(cases, ran, slots.most) for s, cases in differing.items()}
        self.beyond = {subject: self._beyond(subject) for subject in sorted(differing)}
        """By subject, the cases on which the models disagree."""

    @property
    def unjudged(self) -> tuple[str, ...]:
        """Fields with sentences, or with words that vary too much to be compared."""
        wording = (s.field for s, variation in self._variations.items() if variation.is_wording)
        fields = {*self._table.free_text[self._side], *wording}
        return tuple(sorted(field or "result" for field in fields))

    @property
    def has_parts(self) -> bool:
        """Whether the two models have given anything to compare."""
        return self._table.has_parts[INCUMBENT] or self._table.has_parts[self._side]

    @cached_property
    def disagreeing(self) -> set[int]:
        return set().union(*self.beyond.values())

    def reconciled(self, old: Cells, new: Cells) -> tuple[Cells, Cells]:
        """With equal hashes where answers to an unlabelled case differ in nothing that counts."""
        if cases := [case for case in self._table.mixed if not self._labelled[case]]:
            old, new = old.copy(), new.copy()
        for case in cases:
            for slot, one, other in self._pairs(case, self._asked[case]):
                if not any(
                    self._counts(s, case, one, other)
                    for s in unlike(one.uncovered, other.uncovered)
                ):
                    agreed = old["answer"][slot, case] * self._has_facts(one.uncovered)
                    old["answer"][slot, case] = new["answer"][slot, case] = agreed
        return old, new

    def to_repeat(self, allowed: float, critical: Flags) -> Probes:
        """A batch of runs that could explain disagreements. None, if over so many will stay."""
        if any(each.shown() > allowed + _FEWEST_PROBES for each in self._variations.values()):
            return Probes()
        unexplained, steady, offsetting = set[int](), set[int](), set[int]()
        for subject in filter(self.beyond.__getitem__, self.beyond):
            variation = self._variations[subject]
            for case, strays in variation.strays.items():
                old_runs, new_runs = self._runs_needed(variation, case, critical[case])
                if self._incumbent[case] < old_runs and any(strays):
                    (unexplained if strays.new else offsetting).add(case)
                if self._asked[case] < new_runs and case in variation.steady:
                    steady.add(case)
        if len(self._left_to_review()) > allowed:
            return Probes()
        if unexplained or not steady:
            return Probes(incumbent=self._batch(unexplained or offsetting, self._incumbent))
        return Probes(both=self._batch(steady, self._asked))

    def _batch(self, cases: set[int], runs: Counts) -> list[int]:
        """Batches double, so that a habit that shows early saves the rest."""
        size = max(_FEWEST_PROBES, int((self._incumbent > self._planned).sum()))
        return sorted(cases, key=lambda case: (runs[case], case))[:size]

    def _runs_needed(self, variation: Variation, case: int, critical: bool) -> tuple[int, int]:
        """Of the incumbent and the candidate. See `_beyond` for an unlabelled case."""
        if self._labelled[case] or variation.is_wording:
            # One critical case bars a pass, so it gets every chance to be explained.
            most = min(RUNS_TO_KNOW, self._most_runs)
            return most if critical else variation.old_runs, variation.new_runs
        return min(1 + variation.widespread, variation.old_runs), 1

    def _left_to_review(self) -> set[int]:
        """The unlabelled cases that no repeat can excuse."""
        return {
            case
            for subject, cases in self.beyond.items()
            if not self._variations[subject].widespread
            for case in cases
            if not self._labelled[case]
        }

    def _beyond(self, subject: Subject) -> set[int]:
        """Until it is reviewed, either answer to an unlabelled case may be the wrong one. So one
        that varies is overlooked only if that is the incumbent's habit in this subject."""
        variation = self._variations[subject]
        if variation.is_wording:
            return variation.beyond()
        return variation.beyond() | {
            case
            for case, runs in self._differing[subject].items()
            if not self._labelled[case]
            and not alike(runs.old[first := runs.compared[0]], runs.new[first], variation.slack)
        }

    def _counts(self, subject: Subject, case: int, one: _Answer, other: _Answer) -> bool:
        if (variation := self._variations.get(subject)) is None:
            return True
        if variation.is_wording:
            return case in self.beyond[subject]
        return not alike(
            one.uncovered.part(subject), other.uncovered.part(subject), variation.slack
        )

    def _has_facts(self, uncovered: Uncovered) -> bool:
        wording = {s for s, variation in self._variations.items() if variation.is_wording}
        return any(p.states_something for s, p in uncovered.parts.items() if s not in wording)

    def _slots(self, side: int, case: int, count: int) -> _Answers:
        slots = self._table.answers[side].get(case, {})
        return {slot: slots[slot] for slot in sorted(slots) if slot < count}

    def _pairs(self, case: int, count: int) -> Iterator[tuple[int, _Answer, _Answer]]:
        old, new = (self._slots(side, case, count) for side in (INCUMBENT, self._side))
        return ((slot, old[slot], new[slot]) for slot in old if slot in new)

    def _differences(self, case: int) -> Iterator[tuple[Subject, Runs]]:
        pairs = list(self._pairs(case, self._planned[case]))
        tries = int(self._incumbent[case])
        old = self._slots(INCUMBENT, case, tries)
        new = self._slots(self._side, case, self._asked[case])
        for subject in {
            s for _, one, other in pairs for s in unlike(one.uncovered, other.uncovered)
        }:
            slots = [at for at, one, other in pairs if self._compares(subject, case, one, other)]
            ours, theirs = (
                {at: a.uncovered.part(subject) for at, a in s.items()} for s in (old, new)
            )
            if not all(alike(ours[at], theirs[at]) for at in slots):
                yield subject, Runs(ours, theirs, slots, tries)

    def _compares(self, subject: Subject, case: int, old: _Answer, new: _Answer) -> bool:
        if not new.uncovered.leaves_open(subject):
            return False
        if old.sound or not self._labelled[case]:
            # A labelled case that the candidate broke has already counted against it.
            return new.sound or not self._labelled[case]
        if subject.tool and subject not in new.uncovered.parts:
            # A call that the incumbent made on its way to a wrong answer is no standard.
            return False
        return not (new.sound and self._is_trusted(subject))

    def _is_trusted(self, subject: Subject) -> bool:
        """A fix changes the fields that depend on it. That is all it is, if the candidate gives
        the incumbent's values wherever both are right."""
        if subject not in self._trusted:
            same = [
                alike(old.uncovered.part(subject), new.uncovered.part(subject))
                for case in self._table.answers[self._side]
                for _, old, new in self._pairs(case, min(self._planned[case], 1))
                if old.sound and new.sound
                if not subject.tool or subject in old.uncovered.parts | new.uncovered.parts
            ]
            self._trusted[subject] = len(same) >= MIN_CASES and sum(same) >= _TRUSTED * len(same)
        return self._trusted[subject]
