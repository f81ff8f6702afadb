"""File a disagreement in exactly one bucket: a new case, a rewritten case, or an adapter bug."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from noworse.core.cases import Bucket, Case, History
from noworse.core.errors import InputError, suggest
from noworse.files.git import keep_out_of_git
from noworse.files.text import write_atomically
from noworse.harness.plan.plans import Plan
from noworse.harness.review.disagreements import Disagreement, Disagreements, ReviewChoice
from noworse.harness.review.harvest import selected_rows, stored_rows
from noworse.harness.review.label_writer import LabelWriter, label_of
from noworse.harness.review.labeller import NoLabel
from noworse.harness.runner.runner import Runner
from noworse.testgen.corpus.media import with_media

_GIVE_A_LABEL = "Give the label with --accept old|new|both, --expect JSON or --assert EXPRESSION."
_PASSING_SIDE: dict[str, ReviewChoice] = {"new_only_fails": "old", "old_only_fails": "new"}


@dataclass(frozen=True)
class TriageRequest:
    bucket: Bucket
    accept: ReviewChoice | None = None
    expect: str | None = None
    assertions: Sequence[str] = ()
    critical: bool = False
    incident: str | None = None
    owner: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        if self.accept and self.typed:
            raise InputError("The label is given twice.", "Use --accept, or --expect and --assert.")
        if self.bucket == "C" and (self.accept or self.typed or self.critical or self.incident):
            raise InputError("Bucket C adds no case, so it takes no label.", "Leave that out.")

    @property
    def typed(self) -> bool:
        return self.expect is not None or bool(self.assertions)


class TriageResult(Struct, frozen=True):
    """`--json` prints it as it is."""

    migration: str
    id: str
    bucket: Bucket
    file: str
    label: dict[str, object] | None = None


def triage(plans: Sequence[Plan], case_id: str, request: TriageRequest) -> TriageResult:
    """The rows of all candidates on this case get the same bucket."""
    with Disagreements(plans[0].workspace.state) as table:
        plan, rows = _find(plans, table, case_id)
        if other := next(
            (row.bucket for row in rows if row.bucket not in (None, request.bucket)), None
        ):
            problem = f"`{case_id}` is already in bucket {other}, and it can be in only one."
            raise InputError(problem, f"To change its label, give it again with --bucket {other}.")
        if request.bucket == "C":
            result = _reproduce(plan, rows, request)
        else:
            result = _into_corpus(LabelWriter(plan), rows, request)
        for row in rows:
            table.put(replace(row, bucket=request.bucket))
    return result


def _find(
    plans: Sequence[Plan], table: Disagreements, case_id: str
) -> tuple[Plan, list[Disagreement]]:
    found = [(plan, rows) for plan in plans if (rows := _harvested(plan, table, case_id))]
    found = found or [
        (plan, rows) for plan in plans if (rows := asyncio.run(_gated(plan, case_id)))
    ]
    if len(found) > 1:
        names = " and ".join(f"`{plan.name}`" for plan, _ in found)
        raise InputError(f"Both {names} have a case `{case_id}`.", "Name one with --migration.")
    if not found:
        known = [row.case.id for plan in plans for row in table.of(plan.name)]
        remedy = "`noworse harvest` finds them; with --all, on labelled cases too."
        problem = f"No disagreement has the id `{case_id}`."
        raise InputError(problem, f"{suggest(case_id, known[:2000])} {remedy}".strip())
    return found[0]


def _harvested(plan: Plan, table: Disagreements, case_id: str) -> list[Disagreement]:
    rows = (row for row in selected_rows(plan, table) if row.case.id == case_id)
    return sorted(rows, key=lambda row: row.review is None)


async def _gated(plan: Plan, case_id: str) -> list[Disagreement]:
    """A labelled case that broke in `migrate` is in no table, but its calls are in the store."""
    if not (cases := [case for case in plan.cases if case.id == case_id]):
        return []
    async with Runner(plan.workspace, plan.spec) as runner:
        runner.since = 0
        rows = [row for each in plan.candidates for row in stored_rows(plan, runner, each, cases)]
    return [row for row in rows if row.direction != "agrees"]


def _into_corpus(
    writer: LabelWriter, rows: list[Disagreement], request: TriageRequest
) -> TriageResult:
    row = rows[0]
    if (before := writer.case_of(row)) is None:
        problem = f"The case `{row.case.id}` was deleted, or its input changed."
        raise InputError(problem, "Put it back: only `noworse retire` deletes a case.")
    try:
        after = _labelled(writer, row, before, request)
    except NoLabel as error:
        raise InputError(error.problem, error.remedy or _GIVE_A_LABEL, before.where) from None
    after = _with_provenance(writer.with_history(rows, before, after), request)
    again = row.bucket and label_of(after) == label_of(before)
    was = row.case if request.bucket == "B" and not again else None
    why = request.note or ("Bucket B: its label fitted only the old model." if was else "Bucket A.")
    writer.save(before, after, why, was)
    file = writer.cases[after.id].where.file
    return TriageResult(row.migration, after.id, request.bucket, file, label_of(after))


def _labelled(writer: LabelWriter, row: Disagreement, case: Case, request: TriageRequest) -> Case:
    has_label = writer.plan.scorer.labelled(case)
    if request.typed:
        case = writer.corrected(case, request.expect or "", request.assertions)
    elif ruling := request.accept or _implied(row, case, has_label, request.bucket):
        case = writer.ruled(row, case, ruling)
    if not writer.plan.scorer.labelled(case):
        if label_of(case) or row.labelled:
            raise NoLabel("The case would be vacuous: no answer could fail it.")
        raise NoLabel("Nothing says which answer is right: `noworse review` has not labelled it.")
    if request.bucket == "B" and label_of(case) == label_of(row.case):
        raise NoLabel("Bucket B rewrites a case, and this would leave its label as it was.")
    return case


def _implied(row: Disagreement, case: Case, has_label: bool, bucket: Bucket) -> ReviewChoice | None:
    """None where a review, an edit or the case itself has already given the label."""
    if label_of(case) != label_of(row.case) or (has_label and bucket == "A"):
        return None
    if bucket == "B":
        return "new" if row.old.misses else "both"
    return _PASSING_SIDE.get(row.direction)


def _with_provenance(case: Case, request: TriageRequest) -> Case:
    history = case.history or History()
    history = replace(history, bucket=request.bucket, owner=request.owner or history.owner)
    if request.incident:
        history = replace(history, provenance="incident", incident_ref=request.incident)
    return replace(case, history=history, critical=case.critical or request.critical)


def _reproduce(plan: Plan, rows: list[Disagreement], request: TriageRequest) -> TriageResult:
    """All that a unit test needs to make the failing call again. A bundle holds no key."""
    row = next((row for row in rows if row.rejected), rows[0])
    reply = row.old if row.direction == "old_only_fails" else row.new
    sides = [plan.incumbent] if reply is row.old else plan.candidates
    model = next((side for side in sides if side.name == reply.name), None)
    reproduction = {
        "format": 1,
        "migration": plan.name,
        "case": row.case.id,
        "found_on": row.found_on,
        "note": request.note,
        "input": with_media(row.case.input),
        "tool_results": row.case.tool_results,
        "bundle": model and model.bundle,
        "observed": reply,
        "other_model": row.new if reply is row.old else row.old,
    }
    path = _reproduction_path(plan, row.case.id)
    if row.case.imported:
        keep_out_of_git(path)
    write_atomically(path, msgspec.json.format(msgspec.json.encode(reproduction)) + b"\n")
    return TriageResult(plan.name, row.case.id, "C", str(path))


def _reproduction_path(plan: Plan, case_id: str) -> Path:
    """An id is the user's text, so it is escaped to stay one file's name."""
    name = re.sub(r"[^\w-]", lambda found: f"%{ord(found[0]):02x}", case_id, flags=re.ASCII)
    return plan.workspace.reproductions / f"{plan.name}.{name[:150]}.json"
