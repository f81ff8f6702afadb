"""Whether the models differ in one subject by more than the incumbent differs from itself."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import sqrt
from statistics import fmean, quantiles
from typing import NamedTuple

from noworse.core.uncovered import ABSENT_PART, NO_SLACK, Part, Slack, alike

ENOUGH_REPEATED = 8
"""On so many repeated cases, what the incumbent does there is taken to be its habit."""

_RESTLESS = 0.85
_OFTEN = 0.3
_MOST_SLACK = 0.9
"""However much a number varies, ten times as much is another number."""
_ERRORS = 2.0
_RUNS_IF_STEADY, _RUNS_IF_VARYING = 2, 4


class Runs(NamedTuple):
    """One subject on one case, by slot."""

    old: Mapping[int, Part]
    new: Mapping[int, Part]
    compared: Sequence[int]
    """The slots that were not run because of an earlier result."""


class Variation:
    """`differing` holds the cases on which a compared slot differs, of `cases` in all."""

    def __init__(self, differing: Mapping[int, Runs], cases: int) -> None:
        self._differing = differing
        repeated = [list(runs.old.values()) for runs in differing.values() if len(runs.old) > 1]
        changed = [(one, other) for one, other, *_ in repeated if not alike(one, other)]
        self._varies = any(not alike(runs[0], run) for runs in repeated for run in runs[1:])
        self.widespread = len(differing) >= _OFTEN * cases
        known = self.widespread and len(repeated) >= ENOUGH_REPEATED
        in_form = [(one, other) for one, other in changed if one.shape == other.shape]
        restless = known and len(in_form) >= _RESTLESS * len(repeated)
        self.slack = _slack(in_form) if restless else NO_SLACK
        reworded = sum(one.words != other.words for one, other in in_form)
        self.is_wording = known and reworded >= _OFTEN * len(repeated)
        """Whether it is a text for which the incumbent keeps finding other words."""

    @property
    def runs_needed(self) -> int:
        """To tell a difference from chance."""
        return _RUNS_IF_VARYING if self._varies else _RUNS_IF_STEADY

    def beyond(self) -> set[int]:
        """The cases that the incumbent's variation does not explain, or not yet."""
        steady = {case for case, runs in self._differing.items() if self._always_differs(runs)}
        scores = self._scores
        worst = sorted(scores, key=lambda case: (case not in steady, -scores[case]))
        return set(worst[: max(len(steady), _shown(list(scores.values())))])

    def shown(self) -> int:
        """By how many cases the repeats so far show the candidate to exceed that variation."""
        return _shown([s for case, s in self._scores.items() if len(self._differing[case].old) > 1])

    @cached_property
    def _scores(self) -> dict[int, float]:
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

        def gain(slot: int) -> float:
            own, new = runs.old[slot], runs.new.get(slot, ABSENT_PART)
            others = [part for at, part in runs.old.items() if at != slot] or [own]
            return fmean(alike(o, own, self.slack) - alike(o, new, self.slack) for o in others)

        return fmean(map(gain, runs.compared))


def _shown(scores: list[float]) -> int:
    """Between equal models a score is as likely negative as positive, so those show the noise."""
    noise = sqrt(2 * sum(score**2 for score in scores if score < 0))
    return round(sum(scores) - _ERRORS * noise)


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
