"""Where an audit stands with the labels given so far, and which pairs still need one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import nan

import numpy as np

from noworse.harness.judge.records import Answer, Audit, Pair
from noworse.harness.plan.text_labels import Labels
from noworse.harness.statistics.pair_stream import PairStream, assess

SPOT_CHECKS = 3
"""Two models can agree on nonsense, so a person sees a few answers even if none differ."""


def by_judge(answer: Answer) -> bool | None:
    return answer.sound and (answer.grade.acceptable if answer.grade else None)


def by_label_or_judge(answer: Answer, labels: Labels) -> bool | None:
    """A person's label stands above the judge's grade."""
    return answer.sound and labels.get(answer.key, by_judge(answer))


class AuditStatus:
    def __init__(self, audit: Audit, labels: Labels) -> None:
        self.audit, self.labels = audit, labels
        self._by_people = audit.standard == "people"
        self.assessment = assess(self._stream(), audit.terms)

    def accepted(self, answer: Answer) -> bool | None:
        """Under the standard that decides. A call must meet its label and assertions too."""
        if self._by_people:
            return answer.sound and self.labels.get(answer.key)
        return by_label_or_judge(answer, self.labels)

    def unread(self, pair: Pair) -> list[Answer]:
        return [answer for answer in pair.answers if self.accepted(answer) is None]

    @property
    def rejected_before(self) -> list[Pair]:
        return [each.pair for each in self.audit.past if self.accepted(each.pair.new) is False]

    @property
    def critical_read(self) -> set[str]:
        """The critical cases of this audit whose every answer has been judged."""
        pairs = self.audit.critical
        return {pair.case for pair in pairs} - {pair.case for pair in pairs if self.unread(pair)}

    def critical(self, old: bool, new: bool) -> set[str]:
        """The critical cases on which each side was, or was not, ever found unacceptable."""
        failed: list[set[str]] = [set(), set()]
        past = self.rejected_before
        for pair in (*self.audit.critical, *past):
            for side, answer in zip(failed, pair.answers, strict=True):
                side.update([pair.case] * (self.accepted(answer) is False))
        read = self.critical_read | {pair.case for pair in past if not self.unread(pair)}
        return {case for case in read if (case in failed[0], case in failed[1]) == (old, new)}

    @property
    def rests_on(self) -> dict[str, bool | None]:
        """The label, if any, of each answer that a person's word on would count."""
        audit = self.audit
        drawn = (pair for pair in audit.pairs if pair.picked or pair.same or not self._by_people)
        pairs = (*audit.critical, *(each.pair for each in audit.past), *drawn)
        keys = (a.key for pair in pairs for a in pair.answers if a.sound)
        return {key: self.labels.get(key) for key in keys}

    @property
    def failed(self) -> bool:
        return self.assessment.failed or bool(self.critical(old=False, new=True))

    @property
    def needs_pairs(self) -> bool:
        return bool(self.assessment.open) and not self.failed

    @property
    def settled(self) -> bool:
        """Whether people's labels have given a verdict."""
        return self.failed or bool(self.labelled and not self.needs_pairs)

    @cached_property
    def seen(self) -> list[Pair]:
        """The pairs on which each side's share of acceptable answers is taken."""
        pairs = self.audit.pairs
        if self._by_people:
            pairs = [p for p in pairs[: self.labelled_up_to] if p.picked or p.same]
        return [pair for pair in pairs if not self.unread(pair)]

    @cached_property
    def labelled_up_to(self) -> int:
        read = (n for n, pair in enumerate(self.audit.pairs, 1) if self._has_label(pair))
        return max(read, default=0)

    @property
    def labelled(self) -> int:
        return _distinct(filter(self._has_label, self.seen))

    @cached_property
    def waiting(self) -> list[Pair]:
        """In the order in which they are needed. A pair may come more than once."""
        if self.failed or not self._by_people:
            return []
        return [
            p for p in (*self.audit.critical, *self._drawn, *self._spot_checks) if self.unread(p)
        ]

    @property
    def likely_left(self) -> int:
        """Different pairs, since an answer that comes again needs no second label."""
        later = {id(pair) for pair in self._drawn[max(1, self.assessment.likely_left) :]}
        return _distinct(pair for pair in self.waiting if id(pair) not in later)

    @property
    def prepared(self) -> float:
        """How much of a sitting is ready, for the open limit that has the least."""
        pairs, first = self.audit.pairs, next(iter(self._drawn), None)
        start = next((n for n, pair in enumerate(pairs) if pair is first), len(pairs))
        ahead = Counter(tag for p in pairs[start:] if p.picked for tag in {None, *p.tags})
        shares = (ahead[tag] / self.audit.terms.picks(tag) for tag in self.assessment.open)
        return min(shares, default=1.0)

    @cached_property
    def _drawn(self) -> list[Pair]:
        scopes = set(self.assessment.open)
        return [
            pair
            for pair in self.audit.pairs
            if pair.picked and not pair.same and scopes & {None, *pair.tags} and self.unread(pair)
        ]

    @property
    def _spot_checks(self) -> list[Pair]:
        if any(self.accepted(pair.old) for pair in self.seen):
            return []
        usable = (p for p in self.audit.pairs if p.old.sound and (p.picked or p.same))
        first: dict[str, Pair] = {}
        for pair in usable:
            first.setdefault(pair.old.key, pair)
        return list(first.values())[:SPOT_CHECKS]

    def _has_label(self, pair: Pair) -> bool:
        return any(answer.sound and answer.key in self.labels for answer in pair.answers)

    def _stream(self) -> PairStream:
        pairs, tagged = self.audit.pairs, defaultdict(list)
        for place, pair in enumerate(pairs):
            for tag in set(pair.tags):
                tagged[tag].append(place)
        return PairStream(
            _columns(pairs, self.accepted),
            _columns(pairs, self._expected),
            np.array([pair.same for pair in pairs], np.bool_),
            np.array([pair.chance for pair in pairs], np.float64),
            np.array([pair.picked for pair in pairs], np.bool_),
            {tag: np.array(places) for tag, places in sorted(tagged.items())},
        )

    def _expected(self, answer: Answer) -> bool | None:
        return by_judge(answer) if answer.grade and self._by_people else answer.sound


def _columns(pairs: Sequence[Pair], read: Callable[[Answer], bool | None]) -> np.ndarray:
    said = (read(answer) for pair in pairs for answer in pair.answers)
    return np.array([nan if each is None else each for each in said], np.float64).reshape(-1, 2).T


def _distinct(pairs: Iterable[Pair]) -> int:
    return len({(pair.old.key, pair.new.key) for pair in pairs})
