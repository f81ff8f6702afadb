"""The judge in a harvest: two answers that are otherwise alike differ if it rejects just one."""

from collections.abc import Sequence

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.harness.judge.audit_status import by_label_or_judge
from noworse.harness.judge.grader import answer_of, graded, rubric_miss
from noworse.harness.judge.records import Answer, JudgeStore
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.text_labels import Labels
from noworse.harness.review.disagreements import RULINGS, Disagreement, ModelAnswer, ReviewChoice
from noworse.harness.runner.runner import Runner


def row_answers(plan: Plan, row: Disagreement) -> list[Answer]:
    """The incumbent's, then the candidate's."""
    sides = row.old, row.new
    return [answer_of(plan, side.model, row.case, side.value, sound=True) for side in sides]


def ruling(answers: Sequence[Answer], labels: Labels) -> ReviewChoice | None:
    return RULINGS.get(tuple(labels.get(answer.key) for answer in answers))


async def graded_rows(
    plan: Plan, runner: Runner, rows: Sequence[Disagreement]
) -> tuple[list[Disagreement], list[Case]]:
    """Of rows that differ in nothing else: those whose grades do, and the cases not graded."""
    asked = [(row.case, answer) for row in rows for answer in row_answers(plan, row)]
    answers = await graded(plan, runner, asked)
    with JudgeStore(plan.workspace.state) as store:
        labels = store.labels()
    found, ungraded = [], []
    for row, old, new in zip(rows, answers[::2], answers[1::2], strict=True):
        old_ok, new_ok = (by_label_or_judge(answer, labels) for answer in (old, new))
        if old_ok is None or new_ok is None:
            ungraded.append(row.case)
        elif old_ok != new_ok:
            found.append(
                replace(
                    row,
                    direction="new_only_fails" if old_ok else "old_only_fails",
                    old=row.old if old_ok else _rejected(plan, row.case, row.old, old),
                    new=row.new if new_ok else _rejected(plan, row.case, row.new, new),
                    by_judge=True,
                    review=ruling((old, new), labels),
                )
            )
    return found, ungraded


def _rejected(plan: Plan, case: Case, side: ModelAnswer, answer: Answer) -> ModelAnswer:
    by_grade = answer.grade and answer.grade.acceptable is False
    reason = answer.grade.reason if answer.grade and by_grade else "A person rejected it."
    return replace(side, misses=(rubric_miss(plan, case, reason),))
