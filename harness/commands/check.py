"""`noworse check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.plan.check import Checked

_EXAMPLES = """\b
Examples:
  noworse check
  noworse check expense --candidate anthropic/claude-sonnet-5
"""


@click.command("check", epilog=_EXAMPLES)
@options.names
@options.candidates
@options.cost_down
@options.spec
@options.as_json
def command(
    names: tuple[str, ...],
    candidates: tuple[str, ...],
    cost_down: bool,
    spec: Path | None,
    as_json: bool,
) -> None:
    """Show that the suite can pass, and what it will cost. Calls no model."""
    from noworse.harness.plan.check import check, reflection_findings
    from noworse.harness.plan.plans import Selection, make_plans
    from noworse.harness.spec.workspace import load_workspace

    plans = make_plans(load_workspace(spec), Selection(names, candidates, cost_down))
    checks = [check(plan) for plan in plans]
    for each in checks:
        each.findings.extend(reflection_findings(each.plan))
    if as_json:
        options.print_json({"run": None, "migrations": [_document(each) for each in checks]})
    else:
        for each in checks:
            _print(each)
    raise SystemExit(max(each.verdict.exit_code for each in checks))


def _document(checked: "Checked") -> dict[str, object]:
    from noworse.harness.reports.document import finding_document

    return {
        "name": checked.plan.name,
        "verdict": checked.verdict,
        "cases": len(checked.plan.cases),
        "findings": [finding_document(finding) for finding in checked.findings],
        "forecast": checked.forecast,
    }


def _print(checked: "Checked") -> None:
    from noworse.core.formatting import count, plain, some
    from noworse.harness.reports.diagnostics import print_findings

    plan = checked.plan
    print_findings(checked.findings, options.console())
    # Only a run of the models can say PASS.
    state = "NOT READY" if checked.verdict.exit_code else "READY"
    line = f"{plan.name}: {state}. Checked {count(len(plan.cases), 'case')}"
    if checked.forecast:
        names = some([candidate.name for candidate in checked.admitted])
        line += f"; will gate {names}.\n{checked.forecast.sentence(plan.spec.max_spend)}"
    click.echo(plain(line if checked.forecast else f"{line}."))
