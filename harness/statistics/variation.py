"""Whether the models differ in one subject by more than the incumbent differs from itself."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import starmap
from math import sqrt
from statistics import fmean, quantiles
from typing import NamedTuple

from noworse.core.uncovered import ABSENT_PART, NO_SLACK, Part, Slack, alike

ENOUGH_REPEATED = 8
"""On so many repeated cases, what the incumbent does there is taken to be its habit."""

RUNS_TO_KNOW = 8
"""So many runs of the incumbent on a case show the values that it commonly gives there."""

_RESTLESS = 0.85
_OFTEN = 0.3
_MOST_SLACK = 0.9
"""However much a number varies, ten times as much is another number."""
_STRAY_ERRORS, _EXCESS_ERRORS, _UNSEEN_NEGATIVES = 2.6, 3.0, 2
"""Set by simulation (benchmarks/variation.py)."""
_RUNS_IF_STEADY, _RUNS_IF_VARYING = 2, 4


class Runs(NamedTuple):
    """One subject on one case, by slot."""

    old: Mapping[int, Part]
    new: Mapping[int, Part]
    compared: Sequence[int]
    """The slots that were not run because of an earlier result."""
    tries: int
    """How many runs the incumbent was asked for, answered or not."""


class Strays(NamedTuple):
    """Each side's share of answers to a case that no other run of the incumbent gave.

    Both are held to the same other runs, so between equal models neither tends to be larger.
    """

    old: float
    new: float


class Variation:
    """`differing` holds the cases on which a compared slot differs, of `cases` in all."""

    def __init__(self, differing: Mapping[int, Runs], cases: int, most_runs: int) -> None:
        self._differing = differing
        repeated = [list(runs.old.values()) for runs in differing.values() if len(runs.old) > 1]
        changed = [(one, other) for one, other, *_ in repeated if not alike(one, other)]
        varies = any(not alike(runs[0], run) for runs in repeated for run in runs[1:])
        self.old_runs = min(RUNS_TO_KNOW if varies else _RUNS_IF_STEADY, most_runs)
        self.new_runs = min(_RUNS_IF_VARYING if varies else _RUNS_IF_STEADY, most_runs)
        """What it takes of each side to tell a difference from chance."""
        self.widespread = len(differing) >= _OFTEN * cases
        known = self.widespread and len(repeated) >= ENOUGH_REPEATED
        in_form = [(one, other) for one, other in changed if one.shape == other.shape]
        restless = known and len(in_form) >= _RESTLESS * len(repeated)
        self.slack = _slack(in_form) if restless else NO_SLACK
        reworded = sum(one.words != other.words for one, other in in_form)
        self.is_wording = known and reworded >= _OFTEN * len(repeated)
        """Whether it is a text for which the incumbent keeps finding other words."""

    def beyond(self) -> set[int]:
        """The cases that the incumbent's variation does not explain, or not yet."""
        # Until a case has had all its runs, it can only count against the candidate.
        strays = {
            case: new - old * (self._differing[case].tries >= self.old_runs)
            for case, (old, new) in self.strays.items()
        }
        excess = self._excesses
        worst = sorted(strays, key=lambda c: (c not in self.steady, -strays[c], -excess[c]))
        shown = _shown_strays(strays.values()), _shown_excess(excess.values())
        return set(worst[: max(len(self.steady), *shown)])

    def shown(self) -> int:
        """By how many cases the repeats so far show the candidate to exceed that variation."""
        repeated = (case for case, runs in self._differing.items() if len(runs.old) > 1)
        return _shown_excess([self._excesses[case] for case in repeated])

    @cached_property
    def steady(self) -> set[int]:
        return {case for case, runs in self._differing.items() if self._always_differs(runs)}

    @cached_property
    def strays(self) -> dict[int, Strays]:
        return {case: self._strays(runs) for case, runs in self._differing.items()}

    @cached_property
    def _excesses(self) -> dict[int, float]:
        return {case: self._excess(runs) for case, runs in self._differing.items()}

    def _always_differs(self, runs: Runs) -> bool:
        """No answer of one side is among the other's, and one side keeps to its answer."""
        old, new = list(runs.old.values()), list(runs.new.values())
        if any(alike(one, other, self.slack) for one in old for other in new):
            return False
        return any(all(alike(own[0], run, self.slack) for run in own) for own in (old, new))

    def _excess(self, runs: Runs) -> float:
        """How much more often the incumbent's other runs match its own answer than the candidate's.

        It is zero where the two are the same, so only the cases that differ need a repeat.
        """

        def gain(own: Part, new: Part, others: list[Part]) -> float:
            # Later runs were made because of what the earlier ones gave, which would bias this.
            first = others[: max(len(runs.compared) - 1, 1)]
            return fmean(alike(o, own, self.slack) - alike(o, new, self.slack) for o in first)

        return sum(starmap(gain, self._unlike(runs))) / len(runs.compared)

    def _strays(self, runs: Runs) -> Strays:
        old = new = 0
        for own, other, known in self._unlike(runs):
            old += not any(alike(each, own, self.slack) for each in known)
            new += not any(alike(each, other, self.slack) for each in known)
        return Strays(old / len(runs.compared), new / len(runs.compared))

    def _unlike(self, runs: Runs) -> Iterator[tuple[Part, Part, list[Part]]]:
        """For each compared slot that differs: both answers, and the incumbent's other ones."""
        for slot in runs.compared:
            own, new = runs.old[slot], runs.new.get(slot, ABSENT_PART)
            if not alike(own, new, self.slack):
                yield own, new, [part for at, part in runs.old.items() if at != slot] or [own]


def _shown_strays(scores: Iterable[float]) -> int:
    """Between equal models a score is as likely negative as positive, so those show the noise.

    A few more are assumed, since a small sample may have none by luck.
    """
    own = [score for score in scores if score] or [0.0]
    unseen = _UNSEEN_NEGATIVES * fmean(score**2 for score in own)
    return _unless_chance(sum(own), 2 * (sum(s**2 for s in own if s < 0) + unseen), _STRAY_ERRORS)


def _shown_excess(scores: Collection[float]) -> int:
    """These scores are skewed and noisy, so they must show more."""
    return _unless_chance(sum(scores), sum(score**2 for score in scores), _EXCESS_ERRORS)


def _unless_chance(total: float, variance: float, errors: float) -> int:
    return round(total) if total > errors * sqrt(variance) else 0


def _slack(changes: list[tuple[Part, Part]]) -> Slack:
    """Two answers that are never the same can still be near each other, or far apart."""
    gaps = [
        max(
            abs(a - b) / (max(abs(a), abs(b)) or 1)
            for a, b in zip(one.numbers, other.numbers, strict=True)
        )
        for one, other in changes
        if one.numbers
    ]
    usual = quantiles(gaps, n=5, method="inclusive")[-1] if len(gaps) > 1 else 0.0
    reworded = sum(one.words != other.words for one, other in changes)
    return Slack(2 * reworded > len(changes), min(2 * usual, _MOST_SLACK))
