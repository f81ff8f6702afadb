"""A run as one HTML file that needs nothing else."""

import re
import shlex
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from minijinja import Environment

from noworse.core.formatting import moment, span, usd
from noworse.core.results import CandidateResult, MigrationResult, RunResult, Side
from noworse.harness.gate import frontier
from noworse.harness.reports import charts, diffs, sentences, tables
from noworse.harness.reports.sliders import Controls, View

ASSETS = Path(__file__).parent / "assets"
ROWS = 200
HUES = 4


def render_page(run: RunResult) -> str:
    # MiniJinja, since Jinja2 takes longer to load and compile than the rest of a rerun.
    templates = Environment(
        loader=_asset,
        filters={
            "code_spans": re.compile("`([^`]+)`").split,
            "json": lambda data: msgspec.json.encode(data).decode(),
        },
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = _asset("budgets.js") + _asset("cases.js")
    return templates.render_template(
        "page.html",
        run=run.run,
        started=moment(run.started),
        took=span(run.seconds),
        rejudged=sentences.REJUDGED,
        migrations=[_migration(migration, run) for migration in run.migrations],
        style=_asset("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _table(table: tables.Table) -> dict[str, Any]:
    return table.first(ROWS)._asdict()


def _migration(migration: MigrationResult, run: RunResult) -> View:
    controls = Controls(migration)
    sides = sentences.sides(migration)
    return {
        **_verdict(migration),
        "sides": _sides(migration),
        "candidates": [
            {**_candidate(each, migration), **controls.evidence(each)}
            for each in migration.candidates
        ],
        "sliders": controls.sliders(),
        "budgets": controls.lookup(run.started),
        "yaml": controls.yaml(),
        "command": shlex.join(["noworse", "report", migration.name, "--run", run.run]),
        "frontier": charts.frontier(sides),
        "latency": charts.latency(sides),
        "round_trips": _table(tables.round_trips(migration)),
        "changes": diffs.case_lines(migration),
        "kinds": diffs.kinds(migration),
        "findings": _table(tables.findings(migration)),
        "method": [
            *sentences.method(migration).items(),
            *sentences.notes(migration, run.started),
            ("Made by", f"noworse {run.version}"),
        ],
        "bundles": _table(tables.bundles(migration)),
        "prices": _table(tables.prices(migration)),
    }


def _verdict(migration: MigrationResult) -> View:
    names = [each.name for each in migration.candidates]
    return {
        "name": migration.name,
        "verdict": migration.verdict,
        "rejudged": migration.rejudged,
        "headline": sentences.headline(migration),
        "next_steps": sentences.next_steps(migration),
        "adoption": sentences.adoption(migration),
        "ranked": [names.index(each.name) for each in sentences.ranked(migration)],
        "scope": sentences.scope(migration),
        "models": tables.models(migration)._asdict(),
    }


def _sides(migration: MigrationResult) -> list[View]:
    unbeaten = frontier(migration.candidates)
    candidates = [
        {
            **_side(each.side),
            "mark": index + 1,
            "hue": index % HUES,
            "beaten": each.name not in unbeaten,
        }
        for index, each in enumerate(migration.candidates)
    ]
    return [{**_side(migration.incumbent), "mark": 0, "hue": "incumbent"}, *candidates]


def _side(side: Side) -> View:
    return {
        "name": side.bundle.name,
        "called": bool(side.figures.calls),
        "cost": side.figures.cost_per_call,
        "cost_label": usd(side.figures.cost_per_call),
    }


def _candidate(candidate: CandidateResult, migration: MigrationResult) -> View:
    return {
        "name": candidate.name,
        "verdict": candidate.decision.verdict,
        "called": candidate.estimate is not None,
        "leads": candidate is sentences.leader(migration),
        "reasons": candidate.decision.reasons,
        "facts": list(sentences.facts(candidate, migration)),
        "tags": _table(tables.tags(candidate)),
        "requirements": _table(tables.requirements(migration.incumbent, candidate.side)),
        "diff": diffs.prompt_diff(migration.incumbent.bundle, candidate.side.bundle),
        "steps": diffs.path(candidate.search) if candidate.search else [],
    }
