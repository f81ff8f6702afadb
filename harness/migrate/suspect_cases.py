"""What a gate's calls showed of the cases themselves: doubtful labels, and no whole answer."""

from collections.abc import Sequence

from noworse.core.cases import Case, Miss
from noworse.core.formatting import some
from noworse.core.results import CandidateResult, Side
from noworse.core.trials import Outcome
from noworse.core.verdicts import Finding, Verdict
from noworse.harness.migrate.compare import Comparison
from noworse.harness.providers.adaptations import as_params
from noworse.harness.providers.token_limits import more_room
from noworse.testgen.audit.findings import Defect, FindingList


def case_findings(
    comparison: Comparison, results: Sequence[CandidateResult], margin: float
) -> list[Finding]:
    """`results` hold the repairs too. One that passed shows that the token limit is enough."""
    repaired = {each.repaired_from for each in results if each.decision.verdict is Verdict.PASS}
    cut_off = [each for each in _cut_off(comparison, margin) if each.candidate not in repaired]
    fixed = {case for each in results if each.estimate for case in each.estimate.fixed}
    return _suspect_labels(comparison, fixed) + _unanswered(comparison) + cut_off


def _cut_off(comparison: Comparison, margin: float) -> list[Finding]:
    """Only where it takes up half the margin: a stray long reply is no cause of a verdict."""
    usual = _share_cut_off(comparison.incumbent)
    return [
        Finding(
            code="cut_off",
            severity="warning",
            message=f"{side.bundle.name} ran into its token limit in {share:.0%} of its calls, "
            f"and the incumbent in {usual:.0%}. Any reasoning counts against that limit.",
            fix=f"Give it {as_params(more_room(side.bundle.params, side.facts.context))}.",
            candidate=side.bundle.name,
        )
        for side in (each.side for each in comparison.candidates)
        if (share := _share_cut_off(side)) > usual + margin / 2
    ]


def _share_cut_off(side: Side) -> float:
    return side.outcomes.get(Outcome.TRUNCATED, 0) / (sum(side.outcomes.values()) or 1)


def _unanswered(comparison: Comparison) -> list[Finding]:
    """Of a model that answers nothing, the verdict's reason says it all."""
    found = FindingList()
    for tally in (each for each in comparison.tallies if any(each.runs)):
        for index, error in tally.lost.items():
            if error and not tally.runs[index]:
                case, why = tally.cases[index], f"{tally.model.name} gave no answer. {error}"
                defect = Defect(why, "If that continues, fix or remove the case.")
                found.add(defect.finding("unanswered", "warning", case.id, case.where))
    return found.findings()


def _suspect_labels(comparison: Comparison, fixed: set[str]) -> list[Finding]:
    """A repair that `fixed` a case shows that its label can be met."""
    suspects, incumbent = comparison.suspects(), comparison.tallies[0]
    return [
        _suspect(case, suspects[case.id], incumbent.answer(index).misses)
        for index, case in enumerate(incumbent.cases)
        if case.id in suspects and case.id not in fixed
    ]


def _suspect(case: Case, names: list[str], misses: Sequence[Miss]) -> Finding:
    message = f"Every model that ran it missed {some([f'`{name}`' for name in names])} every time."
    fix = "Check the label. If it is right, the case is just hard."
    if broken := next((miss for miss in misses if miss.error and miss.requirement in names), None):
        message += f" `{broken.requirement}` could not be evaluated: {broken.error}"
        fix = "Fix the assertion and run again. Stored answers are scored anew, for free."
    return Finding(
        code="suspect_label",
        severity="warning",
        message=message,
        fix=fix,
        case=case.id,
        where=case.where,
    )
