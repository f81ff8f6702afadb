"""A run as the JSON that scripts read. An unknown figure is null."""

from typing import Any

import msgspec
from msgspec.structs import asdict

from noworse.core.evidence import Estimate, Measure
from noworse.core.results import CandidateResult, MigrationResult, RunResult, Search, Side
from noworse.core.verdicts import Finding
from noworse.harness.gate import frontier
from noworse.harness.reports import advice, pairing, sentences
from noworse.harness.reports.free_text import audit_document

Document = dict[str, Any]

_LISTS = ("broke", "fixed", "flaky", "disagreements", "critical_failed", "critical_shared")


def run_document(run: RunResult) -> Document:
    migrations = [_migration(migration, run.started) for migration in run.migrations]
    return _as_json({**asdict(run), "exit_code": run.exit_code, "migrations": migrations})


def finding_document(finding: Finding) -> Document:
    fields = asdict(finding)
    where = fields.pop("where")
    del fields["needs_run"]
    return {**fields, "file": where and where.file, "line": where and where.line}


def _as_json(document: Document) -> Document:
    """Plain data. Through JSON, since that turns an infinite bound into null."""
    return msgspec.json.decode(msgspec.json.encode(document), type=Document)


def _migration(migration: MigrationResult, started: float) -> Document:
    return {
        **asdict(migration),
        "findings": [finding_document(finding) for finding in migration.findings],
        "incumbent": _side(migration.incumbent, migration, started)
        | {"unauthorized": migration.incumbent.unauthorized},
        "candidates": [_candidate(each, migration, started) for each in migration.candidates],
        "unjudged": sentences.unjudged(sentences.leader(migration)),
        "frontier": frontier(migration.candidates),
        "next_steps": [advice.next_step(migration)],
    }


def _side(side: Side, migration: MigrationResult, started: float) -> Document:
    price = side.facts.price
    other = price and price.other
    return {
        "name": side.bundle.name,
        "model": side.bundle.model,
        "provider": side.bundle.provider,
        "bundle": side.bundle.digest,
        **asdict(pairing.totals(side, migration)),
        "spend": side.spend,
        "reused": side.reused,
        "reused_age_s": sentences.reused_age(side, started),
        "price": price and {**asdict(price.rates), "source": price.source},
        "other_price": other and {**asdict(other.rates), "source": other.source},
        "shutdown": side.facts.shutdown,
        "outcomes": side.outcomes,
        "tool_calls": side.tool_calls,
        "requirements": {
            name: {"met": met, "applied": applied}
            for name, (met, applied) in side.requirements.items()
        },
        "steps": side.steps,
        "timing": side.timing.get(""),
        "timing_by_tag": {tag: timing for tag, timing in side.timing.items() if tag},
    }


def _candidate(candidate: CandidateResult, migration: MigrationResult, started: float) -> Document:
    return {
        **_side(candidate.side, migration, started),
        **asdict(candidate.decision),
        "repaired_from": candidate.repaired_from,
        "edits": candidate.edits,
        "halted": candidate.halted,
        "cases_run": candidate.cases_run,
        "free_text": audit_document(candidate.audit),
        "differs_in": migration.incumbent.bundle.differences(candidate.side.bundle),
        **_evidence(candidate.estimate),
        "paired": _pairing(pairing.paired(candidate), candidate, trained=False),
        "training": _pairing(pairing.on_training(candidate), candidate, trained=True),
        "search": candidate.search and _search(candidate.search),
    }


def _pairing(
    own: pairing.Pairing | None, candidate: CandidateResult, *, trained: bool
) -> Document | None:
    if not (own and candidate.estimate):
        return None
    training = set(candidate.estimate.in_training)
    lists = {
        name: [case for case in getattr(candidate.estimate, name) if (case in training) == trained]
        for name in _LISTS
    }
    return {"cases": own.cases, "incumbent": own.old, "candidate": own.new, **lists}


def _evidence(estimate: Estimate | None) -> Document:
    """Null throughout for a candidate that was never called: no broken case is not known."""
    claims = estimate and {claim: figure_document(drop) for claim, drop in estimate.claims.items()}
    agreement = estimate and figure_document(estimate.agreement)
    listed = {
        name: estimate and getattr(estimate, name)
        for name in (*_LISTS, "unrun", "tags", "unauthorized", "waived")
    }
    differences = estimate and [
        {"field": field or None, "tool": tool or None, "cases": each.cases}
        for each in estimate.differences
        for field, tool in [each.subject]
    ]
    return {"claims": claims, "agreement": agreement, "differences": differences, **listed}


def figure_document(figure: Measure | None) -> Document | None:
    return {"value": figure.value, "interval": (figure.low, figure.high)} if figure else None


def _search(search: Search) -> Document:
    return {**asdict(search), "steps": len(search.steps)}
