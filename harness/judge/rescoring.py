"""An earlier audit, held to today's cases, requirements and limits without any call."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from noworse.core.cases import Case
from noworse.harness.judge.grader import answer_of
from noworse.harness.judge.records import Audit, Pair
from noworse.harness.plan.plans import Plan
from noworse.harness.tasks.interface import CallableModel


def rescored(plan: Plan, sides: Sequence[CallableModel], audit: Audit) -> Audit:
    """Under another rubric or other fields its answers have other keys, and so no labels."""
    critical = (case for case in plan.cases if case.critical)
    return structs.replace(
        audit,
        terms=structs.replace(audit.terms, budget=plan.budget),
        pairs=list(_pairs(plan, sides, audit.pairs, plan.cases)),
        critical=list(_pairs(plan, sides, audit.critical, critical)),
    )


def _pairs(
    plan: Plan, sides: Sequence[CallableModel], pairs: Sequence[Pair], cases: Iterable[Case]
) -> Iterator[Pair]:
    by_digest = {case.digest: case for case in cases}
    for pair in pairs:
        if not (case := by_digest.get(pair.digest)):
            continue
        answers = []
        for model, trial, before in zip(sides, pair.trials, pair.answers, strict=True):
            sound = not plan.trial_scorer.observe(model, case, trial).is_wrong
            answer = answer_of(plan, model.bundle.model, case, trial.value, sound=sound)
            answers.append(structs.replace(answer, grade=before.grade))
        yield structs.replace(pair, case=case.id, tags=case.tags, old=answers[0], new=answers[1])
