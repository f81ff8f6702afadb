"""`noworse triage`: file a disagreement in one bucket."""

import json
from pathlib import Path
from typing import Any

import click

from noworse.harness.commands import options

_EXAMPLES = """\b
Buckets:
  A  a new case. Its label comes from a review, or from the side that passed
  B  the label fitted only the old model. By default it is widened to accept the new one
  C  a bug in how the model is called. No case is added; a reproduction is saved for a unit test

\b
Examples:
  noworse triage log-3f9a1c --bucket A --accept old --critical
  noworse triage eu-7 --bucket B --assert '"refund" in this.reason|lower'
  noworse triage log-77b2e0 --bucket C
"""
_DONE = {"A": "is a case in", "B": "is rewritten in", "C": "adds no case. Its reproduction is"}


@click.command("triage", epilog=_EXAMPLES)
@click.argument("case_id", metavar="ID")
@click.option("--bucket", type=click.Choice(["A", "B", "C"], case_sensitive=False), required=True)
@click.option("--accept", type=click.Choice(["old", "new", "both"]), help="Whose answer is right.")
@click.option("--expect", metavar="JSON", help="The right result, in place of the case's own.")
@click.option(
    "--assert",
    "assertions",
    multiple=True,
    metavar="EXPRESSION",
    help="An assertion, in place of the case's own. Repeatable.",
)
@click.option("--critical", is_flag=True, help="The case must pass in every repeat.")
@click.option("--incident", metavar="REF", help="The incident that the case comes from.")
@click.option("--owner", metavar="NAME", help="Who is responsible for the case.")
@click.option("--note", metavar="TEXT", help="Why, for the changelog or the reproduction.")
@click.option("--migration", metavar="NAME", help="Needed if several have a case with this id.")
@options.candidates
@options.spec
@options.as_json
def command(
    case_id: str,
    migration: str | None,
    candidates: tuple[str, ...],
    spec: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Record a disagreement as a new case, a wrong label or a bug in the call."""
    from noworse.core.formatting import plain
    from noworse.files.git import how_to_commit, is_ignored
    from noworse.harness.plan.plans import upkeep_plans
    from noworse.harness.review.triage import TriageRequest, triage
    from noworse.harness.spec.workspace import load_workspace

    request = TriageRequest(**given)
    plans = upkeep_plans(load_workspace(spec), [migration] if migration else [], candidates)
    result = triage(plans, case_id, request)
    if as_json:
        options.print_json(result)
        return
    click.echo(plain(f"Bucket {result.bucket}: `{result.id}` {_DONE[result.bucket]} {result.file}"))
    if result.label:
        click.echo(plain(json.dumps(result.label, ensure_ascii=False)))
    if is_ignored(Path(result.file)):
        click.echo(plain(how_to_commit([Path(result.file)])))
