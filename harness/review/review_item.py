"""One case under review, with each different answer to it once.

Pair by pair, the answer that came back in every pair would be the incumbent's.
"""

from collections.abc import Collection, Sequence
from random import SystemRandom

from noworse.core.cases import Case
from noworse.harness.review.disagreements import RULINGS, Disagreement, ModelAnswer, ReviewChoice
from noworse.harness.review.label_writer import LabelWriter, label_of, with_label_of
from noworse.harness.review.labeller import Labeller


def up_for_review(writer: LabelWriter, rows: Sequence[Disagreement]) -> list[Disagreement]:
    """Of one case's rows: the open ones, or else those of the choice that gave it its label."""
    rows = [r for r in rows if not (r.bucket or r.rejected or r.by_judge) and writer.case_of(r)]
    if found := [row for row in rows if row.open and not writer.is_stale(row)]:
        return found
    judged = [row for row in rows if row.review]
    latest = max(map(chosen_at, judged), default=0)
    return [row for row in judged if chosen_at(row) == latest and not writer.overruled(row)]


def chosen_at(row: Disagreement) -> float:
    return row.saved.at if row.saved else 0


class Item:
    """`case` is as the corpus has it, and `base` as it would be with no choice made."""

    def __init__(self, writer: LabelWriter, rows: list[Disagreement], case: Case) -> None:
        self.rows, self.case = rows, case
        self.labeller = Labeller(writer.plan.trial_scorer, self.base)
        self._answers: list[ModelAnswer] = []
        self._sides: list[tuple[int, int]] = []
        """For each row, where its two answers are in `_answers`."""
        for row in rows:
            old = self._place(row.old)
            self._sides.append((old, self._place(row.new, apart_from=old)))
        self._order = SystemRandom().sample(range(len(self._answers)), len(self._answers))

    @property
    def base(self) -> Case:
        saved = self.rows[0].saved
        return with_label_of(saved.before, self.case) if saved else self.case

    @property
    def answers(self) -> list[ModelAnswer]:
        """In the order of the page."""
        return [self._answers[place] for place in self._order]

    @property
    def accepted(self) -> list[int]:
        """The answers that the saved choice accepts."""
        places = {
            place
            for row, sides in zip(self.rows, self._sides, strict=True)
            for side, place in zip(("old", "new"), sides, strict=True)
            if row.review in (side, "both")
        }
        return sorted(map(self._order.index, places))

    @property
    def choice(self) -> str | None:
        review, accepted = self.rows[0].review, self.accepted
        if review in (None, "corrected"):
            return review
        if len(accepted) in (0, len(self._answers)):
            return "both" if accepted else "neither"
        return "some" if len(self._answers) > 2 else ("left", "right")[accepted[0]]

    def rulings(self, accepted: Collection[int]) -> list[ReviewChoice]:
        """For each row."""
        places = {self._order[index] for index in accepted}
        return [RULINGS[old in places, new in places] for old, new in self._sides]

    def is_current(self, rows: list[Disagreement], case: Case) -> bool:
        return rows == self.rows and label_of(case) == label_of(self.case)

    def keep_order_of(self, earlier: "Item") -> None:
        if self._answers == earlier._answers:
            self._order = earlier._order

    def _place(self, reply: ModelAnswer, apart_from: int | None = None) -> int:
        for place, known in enumerate(self._answers):
            if place != apart_from and self.labeller.alike(known, reply):
                return place
        self._answers.append(reply)
        return len(self._answers) - 1
