"""What the gate and the reports are told of free text. It is stored, so it is a format."""

from typing import Literal

from msgspec import Struct

Standard = Literal["people", "judge"]
"""Whose word on an answer decides."""

RUBRIC = "judge.rubric"
"""The requirement that an answer misses when it is not acceptable."""


class Grade(Struct, frozen=True):
    """The judge's word on one answer."""

    acceptable: bool | None
    """None after an outage or an unreadable reply, and `reason` then says which."""
    reason: str


class Suspect(Struct, frozen=True):
    """A candidate's answer that the judge rejected, where it accepted the incumbent's."""

    case: str
    answer: str
    reason: str


class JudgeView(Struct, frozen=True, kw_only=True):
    """What the judge made of the pairs. Under people's standard it decides nothing."""

    model: str
    incumbent: float | None = None
    """The share of its answers that were accepted, in the pairs with both answers graded."""
    candidate: float | None = None
    ungraded: int = 0
    """Answers without a usable grade."""
    problem: str | None = None
    """Why the last of those has none."""
    compared: int = 0
    """Answers with both a grade and a person's label."""
    too_kind: int = 0
    """Of those, the ones that only the judge accepted."""
    too_harsh: int = 0
    suspects: tuple[Suspect, ...] = ()

    @property
    def drop(self) -> float | None:
        if self.incumbent is None or self.candidate is None:
            return None
        return self.incumbent - self.candidate

    @property
    def agreement(self) -> float | None:
        return 1 - (self.too_kind + self.too_harsh) / self.compared if self.compared else None


class FreeTextAudit(Struct, frozen=True, kw_only=True):
    """One candidate's pairs of answers. Their bounds are in the estimate's `measures`."""

    standard: Standard = "people"
    started: float = 0.0
    """When its first pairs were drawn, in seconds since the epoch."""
    pairs: int = 0
    lost: int = 0
    """Draws left out for lack of an answer, or of a grade where the judge is the standard."""
    one_sided: int = 0
    """Of those, how many more could hide a loss of the candidate's than a gain."""
    has_text: bool = True
    """Whether any answer holds text in the judged fields."""
    labelled: int = 0
    """Different pairs that people have labelled."""
    awaiting: int = 0
    likely_left: int = 0
    """How many of those that await review it will probably take."""
    critical_open: tuple[str, ...] = ()
    """Critical cases with an answer that nobody has judged."""
    critical_past: tuple[str, ...] = ()
    """Critical cases on which the candidate's text was rejected in an earlier audit."""
    overrules: bool = False
    """The judge is to be the standard, but people had failed the candidate in this audit."""
    judge: JudgeView | None = None
    labels: dict[str, bool | None] = {}
    """By key, each answer whose label the verdict rests on. None if it had none."""
