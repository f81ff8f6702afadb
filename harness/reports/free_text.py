"""What every format says of judged free text."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from msgspec.structs import asdict

from noworse.core.formatting import count, one_line, percent, percents, some
from noworse.core.free_text import FreeTextAudit, JudgeView
from noworse.core.results import CandidateResult, MigrationResult
from noworse.harness.statistics.audit_reasons import checked_by_people

METHOD = {
    "people": "People labelled a random share of the pairs of answers, blind. A judge's grades "
    "only lower the number of labels that it takes, so its bias cannot raise the risk.",
    "judge": "A model graded each answer alone. A person's label, where there is one, outranks it.",
}


def judges_verdict(audit: FreeTextAudit | None) -> str:
    return f"This is the judge's verdict: {checked_by_people(audit)}."


def judges_drop(candidate: CandidateResult) -> float | None:
    return candidate.audit.judge.drop if candidate.audit and candidate.audit.judge else None


def ranking(migration: MigrationResult) -> Iterator[tuple[str, str]]:
    drops = {each.name: judges_drop(each) for each in migration.candidates}
    known = sorted((drop, name) for name, drop in drops.items() if drop is not None)
    if len(known) > 1:
        listed = ", ".join(f"{one_line(name)} ({-100 * drop:+z.1f})" for drop, name in known)
        yield "By the judge", f"{listed}: best first, in points against the incumbent"


def facts(audit: FreeTextAudit) -> Iterator[tuple[str, str]]:
    drawn = (
        f"{count(audit.pairs, 'pair')} of answers, made since {date.fromtimestamp(audit.started)}"
    )
    if audit.standard == "judge":
        yield "Free text", f"{drawn}; the judge decides, not people"
    elif audit.overrules:
        yield "Free text", f"{drawn}; people failed it on those, which `audit: 0` does not undo"
    else:
        yield (
            "Free text",
            f"{drawn}; {audit.labelled:,} labelled, {audit.awaiting:,} awaiting review",
        )
    if audit.judge:
        yield "Judge", one_line("; ".join(_of_judge(audit.judge)))
    if audit.judge and (suspects := audit.judge.suspects):
        cases, ids = count(len(suspects), "case"), some([each.case for each in suspects])
        yield (
            "Suspect",
            f"{cases} where the judge accepts only the incumbent's answer: {ids}. "
            f"Of the first, the judge says: {one_line(suspects[0].reason, 200)}",
        )


def _of_judge(judge: JudgeView) -> Iterator[str]:
    if judge.drop is None:
        yield f"{judge.model} graded no pair"
    else:
        yield f"{judge.model} accepts {' → '.join(percents(judge.incumbent, judge.candidate))}"
    if judge.compared:
        yield (
            f"it agreed with people on {percent(judge.agreement)} of "
            f"{count(judge.compared, 'answer')} (it wrongly accepted {judge.too_kind:,}, "
            f"and wrongly rejected {judge.too_harsh:,})"
        )
    else:
        yield "its grades have not been compared with a person's"
    if judge.problem:
        yield f"some answers have no grade, which counts against neither model. {judge.problem}"


def audit_document(audit: FreeTextAudit | None) -> dict[str, Any] | None:
    if audit is None:
        return None
    judge = audit.judge
    derived = {"drop": judge.drop, "agreement": judge.agreement} if judge else {}
    return asdict(audit) | {"judge": judge and asdict(judge) | derived}
