"""A repair that people audit is kept, since a later search might write another prompt."""

import msgspec
from msgspec import Struct

from noworse.core.bundles import Bundle
from noworse.core.digest import digest
from noworse.core.results import CandidateResult, PromptEdits, Search
from noworse.core.verdicts import Verdict
from noworse.harness.judge.auditor import audits_since
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Runner
from noworse.harness.tasks.interface import CallableModel


class AuditedRepair(Struct, frozen=True):
    at: float
    bundle: Bundle
    edits: PromptEdits | None
    search: Search
    series: str
    training: list[str]
    """The ids of the training cases that its prompt does not show."""
    searched: tuple[list[str], ...] = ()
    """For the incumbent and the repair, the ids of those whose answers in the search stand."""


class KeptRepair:
    """Of one candidate, for as long as the cases, the rubric and the optimizer's settings stay."""

    def __init__(self, plan: Plan, runner: Runner, candidate: CallableModel) -> None:
        self._runner = runner
        inputs = [(case.digest, plan.rubric_of(case)) for case in plan.cases if plan.spec.judge]
        settings = plan.spec.optimize.model_dump()
        subject = digest(plan.name, plan.incumbent.key, candidate.key, inputs, settings)
        self._key = f"audited repair/1/{subject}"

    def get(self) -> AuditedRepair | None:
        note = self._runner.store.note(self._key)
        kept: AuditedRepair | None = msgspec.convert(note, AuditedRepair) if note else None
        return kept if kept and kept.at >= audits_since(self._runner) else None

    def put(
        self,
        result: CandidateResult,
        search: Search,
        series: str,
        training: list[str],
        searched: tuple[list[str], ...],
    ) -> None:
        audit = result.audit
        if audit and audit.standard == "people" and result.decision.verdict is not Verdict.FAIL:
            bundle = result.side.bundle
            kept = AuditedRepair(
                audit.started, bundle, result.edits, search, series, training, searched
            )
            self._runner.store.put_note(self._key, kept)

    def drop(self) -> None:
        self._runner.store.put_note(self._key, None)
