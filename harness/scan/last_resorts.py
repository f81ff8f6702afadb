"""What is left to try when the incumbent is about to go and no candidate has passed."""

import math
from collections.abc import Iterator
from datetime import date

from noworse.core.evidence import Branch
from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Budget, Finding, Verdict
from noworse.harness.gate import about_to_go
from noworse.harness.scan.alternatives import replacements
from noworse.harness.scan.deadlines import SUGGESTIONS
from noworse.harness.spec.catalog import Catalog

_FEWEST_TAG_CASES = 5


def last_resort_findings(result: MigrationResult, catalog: Catalog, today: date) -> list[Finding]:
    lasting = [each for each in result.candidates if not about_to_go(each.side.facts, today)]
    passed = any(each.decision.verdict is Verdict.PASS for each in lasting)
    if passed or not about_to_go(result.incumbent.facts, today):
        return []
    partial = (_partial_move(each, result.budget) for each in lasting)
    return [_other_models(result, catalog, today), *filter(None, partial)]


def _other_models(result: MigrationResult, catalog: Catalog, today: date) -> Finding:
    old = result.incumbent.bundle
    tried = {each.side.bundle.model for each in result.candidates} | {old.model}
    declared = [
        name
        for name, entry in catalog.models.items()
        if entry.price
        and (entry.base_url or entry.local)
        and not about_to_go(catalog.facts("", name), today)
    ]
    listed = replacements(old.provider, old.model, catalog, today, only_cheaper=False)
    names = [name for name in declared + listed if not tried & {name, name.partition("/")[2]}]
    options = " ".join(f"--candidate {name}" for name in names[: SUGGESTIONS + 1])
    return Finding(
        code="other_models",
        severity="warning",
        message=f"No lasting candidate has passed, and `{old.model}` is about to go.",
        fix=f"Try other supported, priced models: `noworse migrate {result.name} {options}`."
        if names
        else "No other model of its family is listed with a price. Try another provider's.",
    )


def _partial_move(candidate: CandidateResult, budget: Budget) -> Finding | None:
    if candidate.estimate is None:
        return None
    branches = candidate.estimate.tags
    barred = set(_barred_tags(candidate))
    movable = [
        f"`{tag}` ({branch.cases:,} cases)"
        for tag, branch in branches.items()
        if tag not in barred and _held(branch, budget.limits | budget.tags.get(tag, {}))
    ]
    if not movable:
        return None
    return Finding(
        code="partial_move",
        severity="note",
        message=f"{candidate.name} was measured inside the budget on {', '.join(movable)}. "
        "These tags could move while the rest goes to a person.",
        fix="This is no verdict: the tags were picked after the results were seen. "
        "Gate new cases of those tags as a migration of their own.",
        candidate=candidate.name,
    )


def _barred_tags(candidate: CandidateResult) -> Iterator[str]:
    """Tags with a fault that their averages do not show."""
    assert candidate.estimate
    for check in candidate.decision.checks:
        if check.verdict is Verdict.FAIL and check.name in ("unauthorized", "malformed_rise"):
            yield from [check.tag] if check.tag else candidate.estimate.tags
    for change in candidate.changes:
        if change.case in candidate.estimate.critical_failed:
            yield from change.tags


def _held(branch: Branch, limits: dict[str, float]) -> bool:
    old, new = branch.incumbent, branch.candidate
    if branch.cases < _FEWEST_TAG_CASES or old.accuracy is None or not new.accuracy:
        return False
    measured = {
        "accuracy_drop": old.accuracy - new.accuracy,
        "cost_ratio": _ratio(new.cost_per_completed, old.cost_per_completed),
        "p95_ratio": _ratio(new.p95_ms, old.p95_ms),
        "p95_ms": math.inf if new.p95_ms is None else new.p95_ms,
    }
    return all(value <= limits[key] for key, value in measured.items() if key in limits)


def _ratio(new: float | None, old: float | None) -> float:
    return new / old if new is not None and old else math.inf
