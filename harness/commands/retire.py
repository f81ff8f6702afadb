"""`noworse retire`: the cases that are no longer needed."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.plan.plans import Plan
    from noworse.harness.review.retirement import Retirable

_RULE = """\b
A case can be retired when
  - the result's type now enforces all that it requires, or a validator does (--enforced); or
  - `noworse migrate` has seen it pass on the incumbent and every candidate for two consecutive
    quarters, and it is neither critical nor from an incident.
"""


@click.command("retire", epilog=_RULE)
@options.names
@click.option("--write", is_flag=True, help="Delete them, and log each in the suite's changelog.")
@click.option(
    "--enforced",
    nargs=2,
    multiple=True,
    metavar="ID VALIDATOR",
    help="This validator in your own code now enforces what the case tests. Repeatable.",
)
@options.today
@options.spec
@options.as_json
def command(
    names: tuple[str, ...],
    write: bool,
    enforced: tuple[tuple[str, str], ...],
    today: date,
    spec: Path | None,
    as_json: bool,
) -> None:
    """List the cases that are no longer needed; --write deletes them."""
    from noworse.core.formatting import plain
    from noworse.harness.plan.plans import upkeep_plans
    from noworse.harness.review.retirement import retirable, retire
    from noworse.harness.spec.workspace import load_workspace

    plans = upkeep_plans(load_workspace(spec), names)
    found = list(zip(plans, retirable(plans, today, dict(enforced)), strict=True))
    for plan, leaving in found if write else ():
        retire(plan, leaving, today)
    if not as_json:
        click.echo(plain("\n".join(line for each in found for line in _lines(*each, write))))
        return
    cases = [
        {"migration": plan.name, "id": case.id, "condition": why.condition, "reason": why.reason}
        for plan, leaving in found
        for case, why in leaving
    ]
    options.print_json({"cases": cases, "written": write})


def _lines(plan: "Plan", leaving: "Retirable", write: bool) -> Iterator[str]:
    from noworse.core.formatting import count, one_line
    from noworse.files.git import how_to_commit

    yield from (f"{one_line(case.id)}: {one_line(why.reason)}" for case, why in leaving)
    share = f"{len(leaving):,} of {count(len(plan.corpus), 'case')}"
    if not leaving:
        yield f"{plan.name}: no case can be retired. `noworse retire --help` gives the rule."
    elif write:
        logs = {
            c.imported: plan.workspace.changelog_path(plan.name, c.imported) for c, _ in leaving
        }
        yield f"{plan.name}: deleted {share}. See {' and '.join(map(str, logs.values()))}."
        if True in logs and (advice := how_to_commit([logs[True]])):
            yield advice
    else:
        yield f"{plan.name}: {share} can be retired. Add --write to delete them."
