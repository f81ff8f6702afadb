"""Each case's history, from the dated results of gate runs, and the rule that retires a case."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from noworse.core.cases import Case, Expression, History
from noworse.core.digest import digest
from noworse.core.errors import InputError, suggest
from noworse.files.git import committed_bytes
from noworse.files.splices import REMOVE
from noworse.harness.plan.plans import Plan
from noworse.harness.review import changelog
from noworse.harness.review.case_history import Result, read_results, with_results
from noworse.harness.runner.store import Store
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.requirements import outcomes
from noworse.testgen.assertions.syntax import Malformed
from noworse.testgen.corpus.edit import delete_cases, update_cases
from noworse.testgen.corpus.json_form import record_of
from noworse.testgen.corpus.read import CorpusReader
from noworse.testgen.scoring import Scorer

QUARTER = timedelta(days=91)


class RetirementReason(Struct, frozen=True):
    """Why a case may go."""

    condition: Literal["type", "validator", "age"]
    reason: str


BY_TYPE = RetirementReason("type", "The result's type now enforces all that it required.")


def enforced_by_type(case: Case, scorer: Scorer) -> bool:
    """Whether it has requirements, and every value that parses is proved to meet them."""
    sources = [rule.source for rule in case.assertions if isinstance(rule, Expression)]
    try:
        # One that never reads the answer is a mistake, or limits latency, which no type enforces.
        about_answer = all(compiled(source).reads_answer for source in sources)
    except Malformed:
        return False
    accepted = outcomes(case)
    # Beside an alternative that any answer meets, an outcome is void but not enforced.
    settled = not any(map(scorer.matching.tells_apart, accepted))
    required = bool(accepted or case.assertions)
    return required and about_answer and settled and not scorer.labelled(case)


def passed_long_enough(
    case: Case, results: Sequence[Result], models: Collection[str], today: date
) -> RetirementReason | None:
    """Each of the models has passed it, with no failure by any, for two quarters."""
    history, start = case.history or History(), today - 2 * QUARTER
    if case.critical or case.incident:
        return None
    results = [result for result in results if result.day <= today]
    failures = [result.day for result in results if not result.passed and result.model in models]
    # The file's own date may come from another machine, or from a model that is not compared now.
    last_failed = max([*failures, history.last_failed_on or date.min])
    if max(last_failed, history.discovered_on or date.min) > start:
        return None
    for model in models:
        days = [r.day for r in results if r.passed and r.model == model and r.day > last_failed]
        if not _spans(days, start):
            return None
    reason = f"It has passed on {', '.join(models)} for two consecutive quarters, since {start}."
    return RetirementReason("age", reason)


def _spans(days: Sequence[date], start: date) -> bool:
    """Two passes a day apart can lie in two quarters, so one must also open the period."""
    middle = start + QUARTER
    opened = any(day <= start for day in days)
    return opened and any(start <= day <= middle for day in days) and max(days) > middle


Retirable = list[tuple[Case, RetirementReason]]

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


def _compared_models(plan: Plan) -> list[str]:
    return list(dict.fromkeys(side.bundle.model for side in (plan.incumbent, *plan.candidates)))


def retirable(plans: Sequence[Plan], today: date, validators: Mapping[str, str]) -> list[Retirable]:
    """`validators` names, by case id, the code that the user says now enforces the property."""
    holders = Counter(case.id for plan in plans for case in plan.corpus)
    for case_id, validator in validators.items():
        if not holders[case_id]:
            raise InputError(f"No case has the id `{case_id}`.", suggest(case_id, holders))
        if holders[case_id] > 1:
            raise InputError(f"Several migrations have a case `{case_id}`.", "Name one of them.")
        if not validator.strip():
            raise InputError(f"No validator is named for `{case_id}`.", "The changelog needs it.")
    return [_retirable(plan, today, validators) for plan in plans]


def _retirable(plan: Plan, today: date, validators: Mapping[str, str]) -> Retirable:
    results, models = _results(plan), _compared_models(plan)

    def reason_for(case: Case) -> RetirementReason | None:
        if validator := validators.get(case.id):
            return RetirementReason("validator", f"A validator now enforces it: {validator}.")
        if enforced_by_type(case, plan.scorer):
            return BY_TYPE
        return passed_long_enough(case, results.get(case.id, ()), models, today)

    return [(case, why) for case in plan.corpus if (why := reason_for(case))]


def retire(plan: Plan, leaving: Retirable, today: date) -> None:
    files = {case.where.file for case, _ in leaving}
    committed = {file: _committed(plan, Path(file)) for file in files}
    entries: dict[bool, list[str]] = {False: [], True: []}
    for case, why in leaving:
        held = _content(case) in committed[case.where.file]
        body = {} if held else {"case": record_of(case)}
        reason = f"Condition: {why.condition}. {why.reason}"
        entries[case.imported].append(changelog.entry(today, "retired", case.id, reason, **body))
    log = partial(changelog.logging, plan.workspace, plan.name)
    with log(entries[False], imported=False), log(entries[True], imported=True):
        delete_cases([case for case, _ in leaving], plan.task.signature, plan.workspace.root)


def _results(plan: Plan) -> Mapping[str, list[Result]]:
    with Store(plan.workspace.state) as store:
        return read_results(store, plan.name, plan.corpus)


def _committed(plan: Plan, path: Path) -> set[str]:
    """The cases in the last commit's version of a file. Empty, if git cannot show it."""
    if (content := committed_bytes(path)) is None:
        return set()
    try:
        cases = CorpusReader(plan.task.signature, plan.workspace.root).cases(path, content)
    except (OSError, InputError):
        return set()
    return set(map(_content, cases))


def _content(case: Case) -> str:
    return digest(record_of(case))
