"""Where a person's ruling on a disagreement becomes a label, and is written to the corpus."""

import dataclasses
from collections.abc import Sequence
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from noworse.core.cases import HARVEST, Case, Expression, History
from noworse.core.errors import InputError, Where
from noworse.files.git import keep_out_of_git
from noworse.files.json_text import parse_json
from noworse.files.splices import REMOVE
from noworse.harness.plan.plans import Plan
from noworse.harness.review import changelog
from noworse.harness.review.case_history import Result, forget_results, with_results
from noworse.harness.review.disagreements import Disagreement, ModelAnswer, ReviewChoice
from noworse.harness.review.labeller import Labeller, NoLabel, without_outcomes
from noworse.harness.review.rulings import judged
from noworse.harness.runner.store import Store
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.syntax import Malformed
from noworse.testgen.audit.suite import audit
from noworse.testgen.corpus.edit import append_cases, update_cases
from noworse.testgen.corpus.json_form import LABEL_KEYS, record_of
from noworse.testgen.corpus.read import make_case

_TYPED = Where("the label")
_LABEL_FIELDS = ("expect", "also_accept", "assertions", "calls", "forbid")


class LabelWriter:
    """For one migration."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._cases: dict[str, Case] | None = None
        self._files: dict[Path, tuple[int, int] | None] = {}

    @property
    def cases(self) -> dict[str, Case]:
        return self._take(self.plan.corpus) if self._cases is None else self._cases

    def refresh(self) -> None:
        """Reads the corpus again if one of its files has changed."""
        if self.cases and all(_stamp(path) == stamp for path, stamp in self._files.items()):
            return
        try:
            self._take(dataclasses.replace(self.plan).corpus)
        except InputError as error:
            raise InputError(f"The corpus can no longer be read. {error}") from None

    def _take(self, corpus: Sequence[Case]) -> dict[str, Case]:
        workspace, name = self.plan.workspace, self.plan.name
        files = map(Path, {case.where.file for case in corpus})
        paths = (*files, *workspace.corpus_paths(name), workspace.imported_path(name))
        self._files = {path: _stamp(path) for path in paths if not path.is_dir()}
        self._cases = {case.id: case for case in corpus}
        return self._cases

    def case_of(self, row: Disagreement) -> Case | None:
        """As the corpus now has it. None if it has gone, or no longer has the input that ran."""
        case = self.cases.get(row.case.id, row.case if row.outside else None)
        return case if case and row.case.digest.startswith(case.digest) else None

    def is_stale(self, row: Disagreement) -> bool:
        """Whether an edit of the corpus has overtaken a row that nobody has ruled on."""
        case = self.case_of(row)
        edited = case and not case.harvested and label_of(case) != label_of(row.case)
        return row.open and (case is None or bool(edited))

    def overruled(self, row: Disagreement) -> bool:
        """Whether the label that a review gave the row's case has been changed since."""
        case = self.case_of(row)
        return case is None or bool(row.saved and label_of(row.saved.after) != label_of(case))

    def ruled(self, row: Disagreement, case: Case, ruling: ReviewChoice) -> Case:
        """By a ruling on one row. It replaces a typed label, or what a review added."""
        if row.review == "corrected":
            case = replace(without_outcomes(case), assertions=row.case.assertions)
        if row.review and (row.uncovered or row.old.calls or row.new.calls):
            case = with_label_of(row.case, case)
        return judged(self.plan, case, [(row, ruling)])

    def corrected(
        self, case: Case, expect: str, assertions: Sequence[str], adding: bool = False
    ) -> Case:
        """The case with a typed label in place of its own. `expect` is JSON, or empty.

        Typed assertions replace the case's own too, unless they are for `adding` to them.
        """
        kept = case.assertions if adding or not assertions else ()
        taken = {rule.name for rule in kept}
        names = (name for n in count(1) if (name := f"correct_{n}") not in taken)
        record = {k: v for k, v in record_of(case).items() if k not in LABEL_KEYS[:3]}
        record["assert"] = {next(names): source for source in assertions}
        if expect.strip():
            record["expect"] = parse_json(expect.encode(), _TYPED)
        typed = make_case(record, self.plan.task.signature, case.where)
        after = replace(typed, digest=case.digest, assertions=kept + typed.assertions)
        _require_valid(typed)
        # A mistake in an assertion leaves the case unlabelled too, and is the better reason.
        self._vet(after)
        if not self.plan.scorer.labelled(typed):
            problem = "That label is vacuous: no answer could fail it."
            raise NoLabel(problem, "Require a field's value, or give an assertion that can fail.")
        return after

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
            written = self._write(before, after)
        self.cases[after.id] = written
        if was or rewrites:
            with Store(workspace.state) as store:
                forget_results(store, name, after.id)

    def _passes(self, row: Disagreement, case: Case, reply: ModelAnswer) -> bool:
        passes = Labeller(self.plan.trial_scorer, case).passes(case, reply)
        return passes and (row.labelled or not reply.misses)

    def _vet(self, case: Case) -> None:
        """A label that `check` would refuse must not reach the corpus, where it stops every run."""
        task = self.plan.task
        twins = [c for c in self.cases.values() if c.digest == case.digest and c.id != case.id]
        findings = audit(task.signature, [*twins, case], self.plan.shared_rules)
        for finding in (*findings, *task.findings([case], [])):
            if finding.severity == "error":
                raise NoLabel(finding.message, finding.fix or "")

    def _write(self, before: Case, after: Case) -> Case:
        """Returns the case as the file now gives it."""
        workspace, signature = self.plan.workspace, self.plan.task.signature
        if before.id not in self.cases:
            path = workspace.imported_path(self.plan.name)
            keep_out_of_git(path)
            append_cases(path, [record_of(after)], signature, workspace.root)
            self.refresh()
            return self.cases[after.id]
        path = Path(before.where.file)
        # An edit by hand that comes in between is then found by the next refresh.
        known, self._files[path] = self._files[path] == _stamp(path), None
        [written] = update_cases([(before, changes(before, after))], signature, workspace.root)
        self._files[path] = _stamp(path) if known else None
        return written


def _require_valid(typed: Case) -> None:
    try:
        for rule in typed.assertions:
            if isinstance(rule, Expression):
                compiled(rule.source)
    except Malformed as error:
        raise NoLabel(f"The assertion has a syntax error. {error}", error.fix or "") from None


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def with_label_of(source: Case, case: Case) -> Case:
    return replace(case, **{field: getattr(source, field) for field in _LABEL_FIELDS})


def label_only(case: Case) -> Case:
    return with_label_of(case, Case(id=case.id, input={}, digest="", where=case.where))


def label_of(case: Case) -> dict[str, Any]:
    return {key: value for key, value in record_of(case).items() if key in LABEL_KEYS}


def changes(before: Case, after: Case) -> dict[str, Any]:
    old, new = record_of(before), record_of(after)
    keys = [key for key in new | old if old.get(key, REMOVE) != new.get(key, REMOVE)]
    # The file may have given expected values among the assertions that are being replaced.
    keys += ["expect"] if "assert" in keys and "expect" in new else []
    return {key: new.get(key, REMOVE) for key in keys}
