"""`noworse history`: bring the cases' history fields up to date with the gate's results."""

import json
from pathlib import Path

import click

from noworse.harness.commands import options

_SHOWN = 20


@click.command("history")
@options.names
@click.option("--write", is_flag=True, help="Write the new values into the corpus.")
@options.spec
@options.as_json
def command(names: tuple[str, ...], write: bool, spec: Path | None, as_json: bool) -> None:
    """Record in each case which models failed and passed it, and when."""
    from noworse.core.formatting import count, one_line
    from noworse.harness.plan.plans import upkeep_plans
    from noworse.harness.review.retirement import outdated_histories, write_histories
    from noworse.harness.spec.workspace import load_workspace

    rows = []
    for plan in upkeep_plans(load_workspace(spec), names):
        updates = outdated_histories(plan)
        if write:
            write_histories(plan, updates)
        rows += [{"migration": plan.name, "id": case.id, **fields} for case, fields in updates]
    if as_json:
        options.print_json({"cases": rows, "written": write})
        return
    for row in rows[:_SHOWN]:
        click.echo(one_line(json.dumps(row, ensure_ascii=False, default=str)))
    if write or not rows:
        click.echo(
            f"Updated {count(len(rows), 'case')}." if rows else "Every history is up to date."
        )
    else:
        click.echo(f"{count(len(rows), 'case')} to update. Add --write to do so.")
