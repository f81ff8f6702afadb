"""The pairs of answers that await a person, from the audits, the harvest and an app's shadow."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.formatting import count
from noworse.harness.judge.audit_status import AuditStatus
from noworse.harness.judge.questions import Question, paired, questions
from noworse.harness.judge.records import Audit, JudgeStore
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.text_labels import Labels
from noworse.harness.review.call_pairs import RUBRIC, call_pairs
from noworse.harness.review.disagreements import Disagreement, Disagreements
from noworse.harness.review.graded_rows import row_answers, ruling


class WaitingPair(NamedTuple):
    plan: Plan
    case: Case
    question: Question

    @property
    def is_call(self) -> bool:
        """Whether it is one of an app's model calls, and no free text."""
        return self.question.rubric == RUBRIC


class Outlook(NamedTuple):
    """It says nothing of which way an audit leans."""

    needed: set[str]
    """The keys of the answers whose labels can still matter."""
    likely_left: int
    settled: bool | None
    """None with no audit: the pairs are a harvest's, or their rubric or cases have changed."""
    calls: bool = False
    """Whether an app's shadow has pairs here."""

    @property
    def sentence(self) -> str:
        if self.calls and self.settled is None:
            return "Labels on the shadow's calls count toward `canary`, `promote` and `apply`."
        if self.calls and self.settled:
            return "The verdict has all the pairs that it needs. The rest are the shadow's calls."
        if self.settled is None:
            return "No verdict waits for these pairs."
        if self.settled:
            return "The verdict has all the pairs that it needs, so you can stop."
        if not (left := self.likely_left):
            return "The prepared pairs are used up, so stop here."
        # Rounded, so that one choice does not show how it moved the count.
        return f"Likely left: about {count(left if left < 5 else 5 * round(left / 5), 'pair')}."


class WaitingPairs:
    def __init__(self, plans: Sequence[Plan], store: JudgeStore, table: Disagreements) -> None:
        self.store, self._table = store, table
        self._audits: list[Audit] = []
        self._rows: list[tuple[Plan, Disagreement]] = []
        self.pairs: list[WaitingPair] = []
        self.earlier: list[WaitingPair] = []
        """Those that were judged on the page before."""
        labels = store.labels()
        for plan in (plan for plan in plans if plan.spec.judge):
            cases = {case.digest: case for case in plan.cases}
            audits = [each for each in store.current(plan.name) if _holds(each, plan, cases)]
            asked = questions([AuditStatus(audit, labels) for audit in audits])
            self.pairs += [WaitingPair(plan, cases[each.digest], each) for each in asked]
            self.earlier += _earlier(plan, store, cases)
            self._audits += audits
            self._rows += [(plan, r) for r in table.of(plan.name) if r.by_judge and not r.bucket]
        self.pairs += self._harvested({*labels, *(k for p in self.pairs for k in p.question.keys)})
        for plan in plans:
            self.pairs += [WaitingPair(plan, *each) for each in call_pairs(plan, labels, False)]
            self.earlier += [WaitingPair(plan, *each) for each in call_pairs(plan, labels, True)]

    def save(self, labels: Labels) -> None:
        self.store.put_labels(labels)
        known = self.store.labels()
        for plan, row in self._rows:
            if (choice := ruling(row_answers(plan, row), known)) and _concerns(plan, row, labels):
                self._table.put(replace(row, review=choice))

    def outlook(self) -> Outlook:
        labels = self.store.labels()
        statuses = [AuditStatus(audit, labels) for audit in self._audits]
        waiting = [a for each in statuses for pair in each.waiting for a in each.unread(pair)]
        picked = [a for row in self._rows for a in row_answers(*row) if a.key not in labels]
        left = min(sum(each.likely_left for each in statuses), len(questions(statuses)))
        settled = not waiting and not any(each.needs_pairs for each in statuses)
        calls = {k for p in (*self.pairs, *self.earlier) if p.is_call for k in p.question.keys}
        needed = {answer.key for answer in (*waiting, *picked)} | (calls - labels.keys())
        return Outlook(needed, left, settled if statuses else None, bool(calls))

    def _harvested(self, taken: set[str]) -> Iterator[WaitingPair]:
        """The judge picked these, so they come last, and count only if the coin picks them too."""
        for plan, row in self._rows:
            answers = [answer for answer in row_answers(plan, row) if answer.key not in taken]
            taken.update(answer.key for answer in answers)
            for question in paired([(row.case.digest, plan.rubric_of(row.case), answers)]):
                yield WaitingPair(plan, row.case, question)


def _concerns(plan: Plan, row: Disagreement, labels: Labels) -> bool:
    return any(answer.key in labels for answer in row_answers(plan, row))


def _earlier(plan: Plan, store: JudgeStore, cases: dict[str, Case]) -> Iterator[WaitingPair]:
    for record in store.asked(plan.name):
        question = msgspec.json.decode(record, type=Question)
        if (case := cases.get(question.digest)) and plan.rubric_of(case) == question.rubric:
            yield WaitingPair(plan, case, question)


def _holds(audit: Audit, plan: Plan, cases: dict[str, Case]) -> bool:
    """Whether its cases and rubrics are still those of the project."""
    pairs = (*audit.critical, *audit.pairs)
    return all(p.digest in cases and plan.rubric_of(cases[p.digest]) == p.rubric for p in pairs)
