"""The retirement rule. Nothing here reads a file or the clock."""

from collections.abc import Collection, Sequence
from datetime import date, timedelta
from typing import Literal

from msgspec import Struct

from noworse.core.cases import Case, Expression, History
from noworse.harness.suite.history import Result
from noworse.testgen.rules.demands import outcomes
from noworse.testgen.rules.expressions import compiled
from noworse.testgen.rules.scoring import Scorer
from noworse.testgen.rules.syntax import Malformed

QUARTER = timedelta(days=91)


class Release(Struct, frozen=True):
    """Why a case may go."""

    condition: Literal["type", "validator", "age"]
    reason: str


BY_TYPE = Release("type", "The result's type now enforces all that it required.")


def enforced_by_type(case: Case, scorer: Scorer) -> bool:
    """Whether it has requirements, and every value that parses is proved to meet them."""
    sources = [rule.source for rule in case.assertions if isinstance(rule, Expression)]
    try:
        # One that never reads the answer is a slip, or limits latency, which no type enforces.
        about_answer = all(compiled(source).reads_answer for source in sources)
    except Malformed:
        return False
    accepted = outcomes(case)
    # Beside an alternative that any answer meets, an outcome is void but not enforced.
    settled = not any(map(scorer.matching.tells_apart, accepted))
    required = bool(accepted or case.assertions)
    return required and about_answer and settled and not scorer.labelled(case)


def outgrown(
    case: Case, results: Sequence[Result], roster: Collection[str], today: date
) -> Release | None:
    """Every model of the roster has passed it, with no failure by any, for two quarters."""
    history, start = case.history or History(), today - 2 * QUARTER
    if case.critical or history.provenance == "incident" or history.incident_ref:
        return None
    results = [result for result in results if result.day <= today]
    failures = [result.day for result in results if not result.passed and result.model in roster]
    # The file's own date may come from another machine, or from a model that has left the roster.
    last_failed = max([*failures, history.last_failed_on or date.min])
    if max(last_failed, history.discovered_on or date.min) > start:
        return None
    for model in roster:
        days = [r.day for r in results if r.passed and r.model == model and r.day > last_failed]
        if not _spans(days, start):
            return None
    reason = f"It has passed on {', '.join(roster)} for two consecutive quarters, since {start}."
    return Release("age", reason)


def _spans(days: Sequence[date], start: date) -> bool:
    """Two passes a day apart can lie in two quarters, so one must also open the period."""
    middle = start + QUARTER
    opened = any(day <= start for day in days)
    return opened and any(start <= day <= middle for day in days) and max(days) > middle
