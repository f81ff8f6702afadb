"""A run as one HTML file that needs nothing else."""

import json
import re
import shlex
from base64 import b64encode
from difflib import unified_diff
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from minijinja import Environment

from noworse.core.bundles import Bundle
from noworse.core.formatting import duration, moment, span, usd
from noworse.core.results import (
    CandidateResult,
    MigrationResult,
    RunResult,
    Search,
    Step,
)
from noworse.harness.gate import frontier
from noworse.harness.reports import advice, case_lines, charts, facts, pairing, sentences, tables
from noworse.harness.reports.sliders import Controls, View

ASSETS = Path(__file__).parent / "assets"
ROWS = 200
HUES = 4

Diff = list[tuple[str, str]]
"""Lines, each with the HTML element that marks it."""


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
    scaled, base = pairing.on_one_scale(migration), pairing.baseline(migration)
    changes = case_lines.entries(migration)
    return {
        **_verdict(migration),
        "sides": _sides(migration, scaled),
        "basis": base and base.basis,
        "candidates": [
            {**_candidate(each, migration), **controls.evidence(each)}
            for each in migration.candidates
        ],
        "sliders": controls.sliders(),
        "budgets": controls.lookup(run.started),
        "yaml": controls.yaml(),
        "command": shlex.join(["noworse", "report", migration.name, "--run", run.run]),
        "frontier": charts.frontier([each.figures for each in scaled]),
        "latency": charts.latency(migration),
        "round_trips": _table(tables.round_trips(migration)),
        "changes": case_lines.json_lines(changes),
        "kinds": case_lines.kinds(changes),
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
        "next_step": advice.next_step(migration),
        "adoption": advice.adoption(migration),
        "ranked": [names.index(each.name) for each in sentences.ranked(migration)],
        "scope": sentences.scope(migration),
        "trade_off": list(advice.trade_off(migration)),
        "unauthorized": _table(tables.unauthorized_by_incumbent(migration)),
        "models": [table._asdict() for table in tables.models(migration)],
        "places": {name: index for index, name in enumerate(names)},
        "footnotes": " ".join(tables.footnotes(migration.candidates)),
    }


def _sides(migration: MigrationResult, scaled: list[pairing.Scaled]) -> list[View]:
    unbeaten = frontier(migration.candidates)
    return [
        {
            "name": side.bundle.name,
            "mark": index,
            "hue": (index - 1) % HUES if index else "incumbent",
            "beaten": bool(index) and side.bundle.name not in unbeaten,
            "called": bool(figures.calls),
            "projected": projected,
            "cost": figures.cost_per_call,
            "cost_label": usd(figures.cost_per_call),
        }
        for index, (side, (figures, projected)) in enumerate(
            zip(sentences.sides(migration), scaled, strict=True)
        )
    ]


def _candidate(candidate: CandidateResult, migration: MigrationResult) -> View:
    return {
        "name": candidate.name,
        "verdict": candidate.decision.verdict,
        "called": candidate.estimate is not None,
        "leads": candidate is sentences.leader(migration),
        "reasons": candidate.decision.reasons,
        "facts": list(facts.in_full(candidate, migration)),
        "coverage": [
            *facts.coverage(candidate, migration),
            *facts.adaptations(candidate, migration),
        ],
        "unauthorized": _table(tables.unauthorized(candidate)),
        "tags": _table(tables.tags(candidate)),
        "app_steps": _table(tables.steps(candidate, migration)),
        "suspects": _table(tables.suspects(candidate)),
        "requirements": _table(tables.requirements(candidate, migration)),
        "diff": _prompt_diff(migration.incumbent.bundle, candidate.side.bundle),
        "steps": _steps(candidate.search) if candidate.search else [],
    }


def _prompt_diff(old: Bundle, new: Bundle) -> Diff:
    return _diff(_wording(old), _wording(new))


def _wording(bundle: Bundle) -> str:
    """All the text that a bundle sends."""
    extras = (*bundle.demonstrations, *bundle.tools)
    return "\n".join([bundle.prompt, *(json.dumps(each, ensure_ascii=False) for each in extras)])


def _diff(old: str, new: str) -> Diff:
    lines = list(unified_diff(old.splitlines(), new.splitlines(), n=5, lineterm=""))
    elements = {"+": "ins", "-": "del"}
    return [
        (elements.get(line[0], "span"), "⋯" if line[0] == "@" else f"{line[0]} {line[1:]}")
        # The first three name the files and open the first hunk.
        for line in lines[3:]
    ]


def _steps(search: Search) -> list[dict[str, Any]]:
    """Each prompt that the optimizer tried, against the one that it came from."""
    prompts: dict[int | None, str] = {step.id: step.prompt for step in search.steps}
    return [
        {
            "title": f"{step.id}. {step.move}" + _origin(step),
            "badge": "chosen" if step.id == search.best else step.frontier and "frontier",
            "result": _result(step),
            "diff": _diff(prompts.get(step.parent, step.prompt), step.prompt)
            or [("span", step.prompt)],
        }
        for step in search.steps
    ]


def _origin(step: Step) -> str:
    return "" if step.parent is None else f", from {step.parent}"


def _result(step: Step) -> str:
    if step.rejected:
        return f"rejected before any call: {step.rejected}"
    score = f"passed {step.passed} of {step.tried}"
    return f"{score} · cost of a call {usd(step.cost_per_call)} · p95 {duration(step.p95_ms)}"
