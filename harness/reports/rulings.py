"""The two rules beyond the gate's. A run, `report --budget` and the page's sliders share them."""

from collections.abc import Iterable
from datetime import date

from msgspec.structs import replace

from noworse.core.evidence import Estimate
from noworse.core.results import CandidateResult
from noworse.core.verdicts import Budget, Decision, Verdict
from noworse.harness.gate import judge, recommend
from noworse.harness.scan.deadlines import about_to_go


def decide(estimate: Estimate, budget: Budget, halted: str | None) -> Decision:
    """Calls that were cut short are no look that the error rate allows for: they pass nothing."""
    decision = judge(estimate, budget)
    if halted is None:
        return decision
    if decision.verdict is Verdict.FAIL:
        return replace(decision, reasons=(*decision.reasons, halted))
    return replace(decision, verdict=Verdict.INCONCLUSIVE, reasons=(halted,))


def recommended(candidates: Iterable[CandidateResult], started: float) -> str | None:
    """The gate's choice, among the models that were not about to shut down when the run began."""
    day = date.fromtimestamp(started)
    return recommend([each for each in candidates if not about_to_go(each.side.facts, day)])
