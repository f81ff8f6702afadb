"""After the sequential test: the audit of free text, for each candidate that has not failed."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.evidence import Sampling
from noworse.core.results import CandidateResult, Side
from noworse.core.verdicts import Verdict
from noworse.harness.gate import judge
from noworse.harness.judge.audit_status import AuditStatus
from noworse.harness.judge.auditor import Auditor
from noworse.harness.judge.evidence import with_audit, without_audit
from noworse.harness.judge.questions import questions
from noworse.harness.judge.records import JudgeStore
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Runner
from noworse.harness.tasks.interface import CallableModel


async def audited(
    plan: Plan,
    runner: Runner,
    incumbent: Side,
    results: Mapping[CallableModel, CandidateResult],
    cases: Sequence[Case],
    sampling: Sampling,
    series: str = "",
    shares: Sequence[float] = (),
) -> tuple[Side, list[CandidateResult]]:
    """The incumbent and the candidates, with their free text judged."""
    found = []
    with JudgeStore(plan.workspace.state) as store:
        if not (series or plan.selection.candidates):
            store.set_aside(plan.name)
        for (model, result), share in zip(
            results.items(), shares or [1.0] * len(results), strict=True
        ):
            assert result.estimate
            if result.halted or result.decision.verdict is Verdict.FAIL:
                store.set_aside(plan.name, model.name)
                estimate, halted = without_audit(result.estimate), result.halted
            else:
                runner.progress.stage(f"Drawing pairs of answers with {model.name}")
                auditor = Auditor(plan, runner, store, model, cases, sampling, series)
                status = await auditor.run(len(results), share)
                estimate = with_audit(plan, result.estimate, status)
                # A bet may be looked at anywhere, so a halt takes nothing from a settled one.
                halted = auditor.halted if status.needs_pairs else None
            accuracy = estimate.candidate.accuracy if estimate.audit else None
            found.append(
                structs.replace(
                    result,
                    side=_updated(result.side, accuracy, runner.account(model).spent),
                    decision=judge(estimate, plan.budget, halted),
                    estimate=estimate,
                    halted=halted,
                )
            )
    known = (r.estimate.incumbent.accuracy for r in found if r.estimate and r.estimate.audit)
    return _updated(incumbent, next(known, None), runner.account(plan.incumbent).spent), found


def _updated(side: Side, accuracy: float | None, spend: float) -> Side:
    """A share of calls that met their assertions is not the accuracy of judged text."""
    return structs.replace(
        side, figures=structs.replace(side.figures, accuracy=accuracy), spend=spend
    )


def awaiting_review(plan: Plan) -> int:
    """For all candidates together, which share the incumbent's answers."""
    with JudgeStore(plan.workspace.state) as store:
        labels = store.labels()
        return len(questions([AuditStatus(audit, labels) for audit in store.current(plan.name)]))
