"""What to do about a verdict: which candidate to take and why, and the one next step."""

import shlex
from collections.abc import Iterator

from noworse.core.evidence import COST_AND_LATENCY
from noworse.core.formatting import count, one_line, some
from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Verdict
from noworse.harness.gate import frontier
from noworse.harness.reports import free_text, pairing
from noworse.harness.reports.sentences import is_in_use, leader, ranked
from noworse.harness.statistics.settling import TOO_NEAR

_REVIEW = "`noworse review`"


def trade_off(migration: MigrationResult) -> Iterator[tuple[str, str]]:
    """How the candidates with the best verdict compare. A worse verdict is no choice at all."""
    yield from free_text.ranking(migration)
    rivals = [each for each in ranked(migration) if each.decision.verdict is migration.verdict]
    if migration.recommended and len(rivals) > 1:
        yield "Recommended", _why_recommended(migration, rivals)
    if migration.verdict is not Verdict.FAIL and len(names := frontier(rivals)) > 1:
        yield "Trade-off", f"{some(names, 10)}: none is best on accuracy, cost and p95 at once."


def _why_recommended(migration: MigrationResult, passing: list[CandidateResult]) -> str:
    scaled = zip(migration.candidates, pairing.on_one_scale(migration)[1:], strict=True)
    costs = {each.name: own.figures.cost_per_completed for each, own in scaled}
    chosen, *others = passing
    cost = costs[chosen.name]
    rivals = {each.name: costs[each.name] for each in others}
    cheaper = [name for name, c in rivals.items() if c is not None and (cost is None or c < cost)]
    told = f"{one_line(chosen.name)} has the lowest cost per completed case"
    others_too = f"Also passed: {some(list(rivals), 10)}."
    if cheaper:
        return f"{told}, apart from {some(cheaper)}, which will soon shut down. {others_too}"
    if cost in rivals.values():
        return f"{told}, and a tie goes to the more accurate, then the faster. {others_too}"
    return f"{told}. {others_too}"


def adoption(migration: MigrationResult) -> str:
    command = f"noworse migrate {shlex.quote(migration.name)}{' --cost-down' * migration.cost_down}"
    return f"To adopt this budget, write it into the spec and run `{command}`."


def next_step(migration: MigrationResult) -> str:
    if migration.rejudged:
        return adoption(migration)
    name = shlex.quote(migration.name)
    again = f"`noworse migrate {name}`"
    another = f"`noworse migrate {name} --candidate PROVIDER/MODEL`"
    cut_off = [each for each in migration.findings if each.code == "cut_off"]
    match migration.verdict:
        case _ if is_in_use(migration):
            return "There is nothing to apply. For the next move, change `candidates` in the spec."
        case Verdict.PASS if not migration.recommended:
            return f"What passed will soon shut down too, so try a model that lasts: {another}."
        case Verdict.PASS:
            apply = f"Run `noworse apply {name}` to write the change into your source."
            return apply + _optional_review(migration)
        case _ if cut_off:
            fixes = (
                f"{each.candidate} was cut off by its token limit. {each.fix}" for each in cut_off
            )
            return f"{' '.join(fixes)} Then run {again}."
        case Verdict.INCONCLUSIVE if migration.awaiting_review:
            return (
                f"Label pairs of answers in {_REVIEW} ({migration.awaiting_review:,} are "
                f"ready, and it says when to stop), then run {again}."
            )
        case Verdict.INCONCLUSIVE if _needs_review(migration):
            return f"Settle the disagreements with {_REVIEW}, then run {again}."
        case Verdict.INCONCLUSIVE if _says(migration, TOO_NEAR):
            return (
                "More calls will not decide this. Improve the prompt, or change the limit that is "
                f"too near, then run {again}."
            )
        case Verdict.INCONCLUSIVE:
            return f"Do what the reasons above say, then run {again}. Stored calls are reused."
        case Verdict.FAIL if limits := _only_cost_or_time(migration):
            return (
                f"Try another model: {another}. If you can accept these figures, raise {limits} "
                f"in the budget and run {again}."
            )
        case Verdict.FAIL:
            return (
                "Read the failed checks and broken cases in the report, then change the prompt or "
                f"try another model: {another}.{_optional_review(migration)}"
            )
        case Verdict.REFUSED if any(finding.needs_run for finding in migration.findings):
            return f"Fix the errors, then run {again}. Only a run can find them."
        case Verdict.REFUSED:
            return (
                f"Fix the errors, then confirm with `noworse check {name}`, which calls no model."
            )


def _says(migration: MigrationResult, words: str) -> bool:
    first = leader(migration)
    return first is not None and any(words in reason for reason in first.decision.reasons)


def _needs_review(migration: MigrationResult) -> bool:
    estimate = (first := leader(migration)) and first.estimate
    # No label makes up for an answer that could not be scored.
    is_enough = estimate and estimate.disagreements and not estimate.unscored
    return bool(is_enough) and _says(migration, _REVIEW)


def _only_cost_or_time(migration: MigrationResult) -> str:
    """The limits that failed, if no reason is about the answers."""
    if not (first := leader(migration)):
        return ""
    failed = [check for check in first.decision.checks if check.verdict is Verdict.FAIL]
    # A cost with no figure, as when no case was completed, is over every limit.
    names = [c.name for c in failed if c.name in COST_AND_LATENCY and c.value is not None]
    if len(names) < len(first.decision.reasons):
        return ""
    return " and ".join(f"`{name}`" for name in dict.fromkeys(names))


def _optional_review(migration: MigrationResult) -> str:
    estimate = (first := leader(migration)) and first.estimate
    # After a FAIL, only the disagreements on unlabelled cases are up for review.
    if not estimate or (migration.verdict is Verdict.FAIL and not estimate.unlabelled):
        return ""
    cases = count(len(estimate.disagreements), "case")
    return f" {_REVIEW} shows the {cases} on which the models disagree." * bool(
        estimate.disagreements
    )
