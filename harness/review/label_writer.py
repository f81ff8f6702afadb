"""Where a person's ruling on a disagreement becomes a label, and is written to the corpus."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from noworse.core.cases import HARVEST, Case, History
from noworse.core.errors import Where
from noworse.files.git import keep_out_of_git
from noworse.files.json_text import parse_json
from noworse.files.splices import REMOVE
from noworse.harness.plan.plans import Plan
from noworse.harness.review import changelog
from noworse.harness.review.call_label import calls_cannot_tell, with_calls
from noworse.harness.review.case_history import Result, forget_results, with_results
from noworse.harness.review.disagreements import Disagreement, ModelAnswer, ReviewChoice
from noworse.harness.review.extended_label import LabelExtender
from noworse.harness.review.labeller import Labeller, NoLabel, meets_calls, without_outcomes
from noworse.harness.runner.store import Store
from noworse.testgen.audit.suite import audit
from noworse.testgen.corpus.edit import append_cases, update_cases
from noworse.testgen.corpus.json_form import LABEL_KEYS, record_of
from noworse.testgen.corpus.read import make_case

_TYPED = Where("the label")


class LabelWriter:
    """For one migration."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.labeller = Labeller(plan.scorer)

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.plan.corpus}

    def case_of(self, row: Disagreement) -> Case | None:
        """As the corpus now has it. None if it has gone, or no longer has the input that ran."""
        case = self.cases.get(row.case.id, row.case if row.outside else None)
        return case if case and row.case.digest.startswith(case.digest) else None

    def is_stale(self, row: Disagreement) -> bool:
        """Whether an edit of the corpus has overtaken a row that nobody has ruled on."""
        case = self.case_of(row)
        edited = case and not case.harvested and label_of(case) != label_of(row.case)
        return row.open and (case is None or bool(edited))

    def ruled(self, row: Disagreement, case: Case, ruling: ReviewChoice) -> Case:
        """The case, labelled so that it accepts the replies that the ruling does."""
        sides = {"old": row.old, "new": row.new}
        right = [reply for side, reply in sides.items() if ruling in (side, "both")]
        # A reply that breaks a rule of the whole migration needs no label to fail.
        others = [reply for side, reply in sides.items() if ruling not in (side, "both")]
        wrong = [reply for reply in others if row.labelled or not reply.misses]
        if right and row.direction == "agrees":
            wrong = []
        if row.old.calls or row.new.calls:
            return self._with_calls(row, case, right, wrong)
        return self._on_fields(row, case, right, wrong)

    def _with_calls(
        self, row: Disagreement, case: Case, right: list[ModelAnswer], wrong: list[ModelAnswer]
    ) -> Case:
        """The calls are labelled beside the fields, which need not turn down what the calls do."""
        if row.review:
            case = replace(case, calls=row.case.calls, forbid=row.case.forbid)
        fields = tuple(subject for subject in row.uncovered if not subject.tool)
        of_calls = fields != row.uncovered
        called = case
        if of_calls or not row.uncovered:
            called = with_calls(case, right, wrong, self._read_only)
        if of_calls and label_of(called) == label_of(case):
            raise calls_cannot_tell()
        wrong = [reply for reply in wrong if meets_calls(called, reply)]
        has_facts = any(map(self.labeller.outcome, right))
        if not (fields or wrong or (has_facts and not row.uncovered) or called is case):
            return called
        bare = replace(case, calls=None, forbid=())
        ruled = self._on_fields(replace(row, uncovered=fields), bare, right, wrong)
        return replace(ruled, calls=called.calls, forbid=called.forbid)

    @property
    def _read_only(self) -> list[str]:
        return [name for name, tool in self.plan.spec.tools.items() if tool.read_only]

    def _on_fields(
        self, row: Disagreement, case: Case, right: list[ModelAnswer], wrong: list[ModelAnswer]
    ) -> Case:
        if row.uncovered:
            return self._extended(row, case, right, wrong)
        if row.review == "corrected":
            case = replace(without_outcomes(case), assertions=row.case.assertions)
        return self.labeller.relabel(case, right, wrong)

    def _extended(
        self, row: Disagreement, case: Case, right: list[ModelAnswer], wrong: list[ModelAnswer]
    ) -> Case:
        # A second choice replaces the first.
        case = (
            replace(row.case, history=case.history, where=case.where, digest=case.digest)
            if row.review
            else case
        )
        return LabelExtender(self.plan.scorer, row.uncovered, self._read_only).extended(
            case, right, wrong
        )

    def corrected(self, case: Case, expect: str, assertions: Sequence[str]) -> Case:
        """The case with a typed label in place of its own. `expect` is JSON, or empty."""
        record = {k: v for k, v in record_of(case).items() if k not in LABEL_KEYS[:3]}
        record["assert"] = {f"correct_{n}": source for n, source in enumerate(assertions, 1)}
        if expect.strip():
            record["expect"] = parse_json(expect.encode(), _TYPED)
        typed = make_case(record, self.plan.task.signature, case.where)
        if not self.plan.scorer.labelled(typed):
            problem = "That label is vacuous: no answer could fail it."
            raise NoLabel(problem, "Require a field's value, or give an assertion that can fail.")
        rules = typed.assertions or case.assertions
        return replace(typed, digest=case.digest, assertions=rules)

    def with_history(self, rows: Sequence[Disagreement], before: Case, after: Case) -> Case:
        """Where the case came from, and how each model of these rows fares under its new label."""
        history, first = before.history or History(), rows[0]
        if not first.labelled:
            found_by = f"{HARVEST} {first.old.model} -> {first.new.model}"
            history = replace(
                history,
                provenance=history.provenance or "differential-run",
                provenance_ref=history.provenance_ref or found_by,
                discovered_on=history.discovered_on or first.found_on,
            )
        results = [
            Result(row.found_on, reply.model, self._passes(row, after, reply))
            for row in rows
            for reply in (row.old, row.new)
        ]
        cleared = {result.model for result in results if result.passed}
        if failing := history.models_seen_failing:
            failing = tuple(model for model in failing if model not in cleared)
            last_failed = history.last_failed_on if failing else None
            history = replace(history, models_seen_failing=failing, last_failed_on=last_failed)
        return replace(after, history=with_results(history, results))

    def save(self, before: Case, after: Case, why: str, was: Case | None = None) -> None:
        """Logs a change to a label that review did not make, and always one from `was`."""
        self._vet(after)
        workspace, name = self.plan.workspace, self.plan.name
        rewrites = label_of(before) not in ({}, label_of(after))
        was = was or (before if rewrites and not before.harvested else None)
        labels = {"was": label_of(was or before), "now": label_of(after)}
        entries = [changelog.entry(date.today(), "rewrote", after.id, why, **labels)] if was else []
        with changelog.logging(workspace, name, entries, before.imported):
            self.cases[after.id] = self._write(before, after)
        if was or rewrites:
            with Store(workspace.state) as store:
                forget_results(store, name, after.id)

    def _passes(self, row: Disagreement, case: Case, reply: ModelAnswer) -> bool:
        return self.labeller.passes(case, reply) and (row.labelled or not reply.misses)

    def _vet(self, case: Case) -> None:
        """A label that `check` would refuse must not reach the corpus, where it stops every run."""
        for finding in audit(self.plan.task.signature, [case], self.plan.rubric):
            if finding.severity == "error":
                raise NoLabel(finding.message, finding.fix or "")

    def _write(self, before: Case, after: Case) -> Case:
        workspace, signature = self.plan.workspace, self.plan.task.signature
        if before.id in self.cases:
            update_cases([(before, changes(before, after))], signature, workspace.root)
            return after
        path = workspace.imported_path(self.plan.name)
        keep_out_of_git(path)
        append_cases(path, [record_of(after)], signature, workspace.root)
        return replace(after, where=Where(str(path)))


def label_of(case: Case) -> dict[str, Any]:
    return {key: value for key, value in record_of(case).items() if key in LABEL_KEYS}


def changes(before: Case, after: Case) -> dict[str, Any]:
    old, new = record_of(before), record_of(after)
    keys = [key for key in new | old if old.get(key, REMOVE) != new.get(key, REMOVE)]
    # The file may have given expected values among the assertions that are being replaced.
    keys += ["expect"] if "assert" in keys and "expect" in new else []
    return {key: new.get(key, REMOVE) for key in keys}
