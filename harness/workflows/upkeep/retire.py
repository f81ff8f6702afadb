"""Upkeep from the dated results of gate runs: each case's history, and its retirement."""

import os
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

from noworse.core.cases import Case, History
from noworse.core.digest import digest
from noworse.core.errors import InputError, suggest
from noworse.harness.running.store import Store
from noworse.harness.suite import changelog
from noworse.harness.suite.history import Result, read_results, with_results
from noworse.harness.suite.retirement import BY_TYPE, Release, enforced_by_type, outgrown
from noworse.harness.workflows.plan import Plan
from noworse.testgen.corpus.changes import REMOVE
from noworse.testgen.corpus.edit import delete_cases, update_cases
from noworse.testgen.corpus.json_form import record_of
from noworse.testgen.corpus.read import CorpusReader

Released = list[tuple[Case, Release]]

_FROM_RESULTS = ("models_seen_failing", "models_seen_passing", "last_failed_on")


def outdated_histories(plan: Plan) -> list[tuple[Case, dict[str, object]]]:
    """The cases whose history fields lag behind the results, each with the new values."""
    results = _results(plan)
    histories = ((c, with_results(c.history, results.get(c.id, ()))) for c in plan.corpus)
    return [
        (case, {key: getattr(history, key) for key in _FROM_RESULTS})
        for case, history in histories
        if history != (case.history or History())
    ]


def write_histories(plan: Plan, updates: Sequence[tuple[Case, dict[str, object]]]) -> None:
    edits = [(c, {key: value or REMOVE for key, value in new.items()}) for c, new in updates]
    update_cases(edits, plan.task.signature, plan.workspace.root)


def roster(plan: Plan) -> list[str]:
    return list(dict.fromkeys(side.bundle.model for side in (plan.incumbent, *plan.candidates)))


def released(plans: Sequence[Plan], today: date, validators: Mapping[str, str]) -> list[Released]:
    """`validators` names, by case id, the code that the user says now enforces the property."""
    holders = Counter(case.id for plan in plans for case in plan.corpus)
    for case_id, validator in validators.items():
        if not holders[case_id]:
            raise InputError(f"No case has the id `{case_id}`.", suggest(case_id, holders))
        if holders[case_id] > 1:
            raise InputError(f"Several migrations have a case `{case_id}`.", "Name one of them.")
        if not validator.strip():
            raise InputError(f"No validator is named for `{case_id}`.", "The changelog needs it.")
    return [_released(plan, today, validators) for plan in plans]


def _released(plan: Plan, today: date, validators: Mapping[str, str]) -> Released:
    results, models = _results(plan), roster(plan)

    def release(case: Case) -> Release | None:
        if validator := validators.get(case.id):
            return Release("validator", f"A validator now enforces it: {validator}.")
        if enforced_by_type(case, plan.scorer):
            return BY_TYPE
        return outgrown(case, results.get(case.id, ()), models, today)

    return [(case, why) for case in plan.corpus if (why := release(case))]


def retire(plan: Plan, leaving: Released, today: date) -> None:
    files = {case.where.file for case, _ in leaving}
    committed = {file: _committed(plan, Path(file)) for file in files}
    entries = []
    for case, why in leaving:
        held = _content(case) in committed[case.where.file]
        body = {} if held else {"case": record_of(case)}
        reason = f"Condition: {why.condition}. {why.reason}"
        entries.append(changelog.entry(today, "retired", case.id, reason, **body))
    with changelog.logging(changelog.changelog_path(plan.workspace, plan.name), entries):
        delete_cases([case for case, _ in leaving], plan.task.signature, plan.workspace.root)


def _results(plan: Plan) -> Mapping[str, list[Result]]:
    with Store(plan.workspace.state) as store:
        return read_results(store, plan.name)


def _committed(plan: Plan, path: Path) -> set[str]:
    """The cases in the last commit's version of a file. None, if git cannot show it."""
    command = ["git", "-C", os.fspath(path.parent), "cat-file", "blob", f"HEAD:./{path.name}"]
    try:
        content = subprocess.run(command, capture_output=True, check=True).stdout
        cases = CorpusReader(plan.task.signature, plan.workspace.root).cases(content, path)
    except (OSError, subprocess.CalledProcessError, InputError):
        return set()
    return set(map(_content, cases))


def _content(case: Case) -> str:
    return digest(record_of(case))
