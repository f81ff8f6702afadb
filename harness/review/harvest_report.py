"""A harvest's result, for the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, structs
from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from noworse.core.evidence import Measure
from noworse.core.formatting import count, literal, one_line, percent, plain, usd
from noworse.core.verdicts import Finding, Verdict
from noworse.harness.reports.diagnostics import print_findings
from noworse.harness.reports.document import figure_document, finding_document
from noworse.harness.reports.tables import Table
from noworse.harness.reports.terminal import draw
from noworse.harness.review.disagreements import Disagreement

SHOWN = 30


class HarvestResult(Struct, kw_only=True):
    """What one candidate's harvest came to."""

    migration: str
    incumbent: str
    candidate: str
    cases: int = 0
    compared: int = 0
    differing: int = 0
    """Of those compared, in the first run; so flaky cases are among them."""
    flaky: int = 0
    free_text: int = 0
    unanswered: int = 0
    agreement: Measure | None = None
    spend: float = 0.0
    halted: str | None = None
    findings: list[Finding] = []
    """The errors for which it was refused."""

    @property
    def exit_code(self) -> int:
        if self.findings:
            return Verdict.REFUSED.exit_code
        return Verdict.INCONCLUSIVE.exit_code if self.unanswered else 0


def harvest_document(
    rows: Sequence[Disagreement], results: Sequence[HarvestResult]
) -> dict[str, Any]:
    return {
        "disagreements": [_row(r) for r in rows if r.direction != "agrees" and not r.flaky],
        "flaky": [_row(row) for row in rows if row.flaky],
        "spot_checks": [_row(row) for row in rows if row.direction == "agrees"],
        "harvests": list(map(_result, results)),
    }


def _row(row: Disagreement) -> dict[str, Any]:
    return {
        "id": row.case.id,
        "direction": row.direction,
        "input": row.case.input,
        "migration": row.migration,
        "old": replace(row.old, turns=()),
        "new": replace(row.new, turns=()),
        "runs": row.runs,
        "review": row.review,
        "suggested_bucket": "C" if row.rejected else None,
    }


def _result(each: HarvestResult) -> dict[str, Any]:
    return structs.asdict(each) | {
        "agreement": figure_document(each.agreement),
        "findings": list(map(finding_document, each.findings)),
    }


def print_harvest(
    rows: Sequence[Disagreement], results: Sequence[HarvestResult], console: Console
) -> None:
    """The answers are left out, so that a review stays blind."""

    def say(lines: Iterator[str]) -> None:
        console.print(Text(plain("\n".join(lines))), soft_wrap=True)

    for each in results:
        print_findings(each.findings, console)
        say(_summary(each))
    if listed := sorted((r for r in rows if r.direction != "agrees"), key=lambda r: r.flaky):
        cells = [
            (one_line(r.case.id), r.direction, one_line(r.new.name), _state(r), _excerpt(r))
            for r in listed[:SHOWN]
        ]
        header = ("Id", "Direction", "Candidate", "State", "Input")
        console.print("", draw(Table(header, cells, len(header), len(listed) - len(cells))), "")
    if rows or not any(each.exit_code for each in results):
        say(_next_steps(rows))


def _summary(each: HarvestResult) -> Iterator[str]:
    heading = f"{each.migration}: {each.incumbent} to {each.candidate}"
    if each.findings:
        yield f"{heading} is refused, and was not called."
    elif not each.cases:
        yield f"{heading}: every case is labelled. Import logs, or add --all."
    else:
        yield f"{heading}, on {count(each.cases, 'case')}, for {usd(each.spend)}."
    if share := each.agreement:
        yield (
            f"They agree on {percent(share.value)} of {count(each.compared, 'case')} (between "
            f"{percent(share.low)} and {percent(share.high)}), and differ on {each.differing:,}."
        )
    if each.flaky:
        yield f"Flaky, since the difference did not hold when run again: {each.flaky:,}."
    if each.free_text:
        yield (
            f"Not compared, since both answers are only free text: {each.free_text:,}. "
            "A `judge:` with a `rubric` lets `noworse migrate` judge it, and a `model` that "
            "answers lets a harvest compare it."
        )
    if each.unanswered:
        remedy = each.halted or "Run again; finished calls are kept."
        yield f"Without an answer from one model or both: {each.unanswered:,}. {remedy}"


def _state(row: Disagreement) -> str:
    if row.rejected:
        return "suggest C"
    return "reviewed" if row.review else "flaky" if row.flaky else "open"


def _excerpt(row: Disagreement) -> str:
    match list(row.case.input.values()):
        case [[*_, {"content": said}]] | [said]:
            return literal(said, 30)
    return literal(row.case.input, 30)


def _next_steps(rows: Sequence[Disagreement]) -> Iterator[str]:
    waiting = [row for row in rows if row.reviewable or (row.by_judge and row.open)]
    if rejected := next((row for row in rows if row.rejected), None):
        yield (
            f"A provider rejected a parameter or role: {rejected.new.error or rejected.old.error}\n"
            f"That suggests a bug in the call: `noworse triage {rejected.case.id} --bucket C`."
        )
    if waiting and all(row.direction == "agrees" for row in waiting):
        yield (
            "Agreement alone is not enough to pass. Next: `noworse review` shows "
            f"{count(len(waiting), 'agreed answer')} to check."
        )
    elif waiting:
        yield f"Next: `noworse review` for {count(len(waiting), 'row')}, then `noworse migrate`."
    elif not rejected:
        yield "Nothing awaits review. `noworse migrate` gives the verdict."
