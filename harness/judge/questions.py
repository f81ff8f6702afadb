"""What a person is asked: two answers to one input, neither of which has a label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from noworse.core.digest import digest
from noworse.harness.judge.audit_status import AuditStatus
from noworse.harness.judge.records import Answer, Pair

Acceptable = Literal["left", "right", "both", "neither"]


class Question(NamedTuple):
    """Where only one answer needs a label, it stands on both sides."""

    digest: str
    """Of the case."""
    rubric: str
    left: Answer
    right: Answer

    @property
    def keys(self) -> tuple[str, str]:
        return self.left.key, self.right.key

    @property
    def id(self) -> str:
        # The letter keeps a spreadsheet from reading it as a number.
        return f"p{digest(*self.keys)[:15]}"


def labels_from(keys: tuple[str, str], acceptable: Acceptable) -> dict[str, bool]:
    left, right = keys
    if left == right:
        return {left: acceptable != "neither"}
    return {left: acceptable in ("left", "both"), right: acceptable in ("right", "both")}


def questions(statuses: Sequence[AuditStatus]) -> list[Question]:
    """The answers of all candidates to one draw are paired anew, so that none comes twice.

    One that did would be known for the incumbent's.
    """
    draws: defaultdict[tuple[str, int, str], list[Answer]] = defaultdict(list)
    for row in zip_longest(*(status.waiting for status in statuses)):
        for status, pair in zip(statuses, row, strict=True):
            if isinstance(pair, Pair):
                draws[pair.digest, pair.repeat, pair.rubric] += status.unread(pair)
    return list(paired((case, rubric, answers) for (case, _, rubric), answers in draws.items()))


def paired(groups: Iterable[tuple[str, str, Iterable[Answer]]]) -> Iterator[Question]:
    """Each group has a case's digest, its rubric, and answers to it."""
    asked: set[str] = set()
    for case, rubric, answers in groups:
        # A key is a hash of the text, so its order tells nothing of the model.
        new = dict(sorted({a.key: a for a in answers if a.key not in asked}.items()))
        asked.update(new)
        listed = list(new.values())
        for start in range(0, len(listed), 2):
            two = listed[start : start + 2]
            yield Question(case, rubric, two[0], two[-1])
