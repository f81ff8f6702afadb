"""`noworse harvest`: the cases on which the two models disagree."""

from pathlib import Path

import click

from noworse.harness.commands import options

_EXAMPLES = """\b
Examples:
  noworse harvest                    then `noworse review`, and `noworse migrate`
  noworse harvest expense --all      labelled cases too
  noworse harvest --list --json      the saved disagreements; no model is called
"""


@click.command("harvest", epilog=_EXAMPLES)
@options.names
@options.candidates
@click.option("--list", "only_list", is_flag=True, help="List the saved rows; call no model.")
@click.option("--all", "labelled_too", is_flag=True, help="Run the labelled cases too.")
@options.fresh
@options.ray
@options.spec
@options.as_json
def command(
    names: tuple[str, ...],
    candidates: tuple[str, ...],
    only_list: bool,
    labelled_too: bool,
    fresh: bool,
    ray: str | None,
    spec: Path | None,
    as_json: bool,
) -> None:
    """Run both models on the unlabelled cases, and keep the disagreements."""
    from noworse.harness.plan.plans import Selection, make_plans
    from noworse.harness.reports.console_progress import ConsoleProgress
    from noworse.harness.review.harvest import harvest, on_file
    from noworse.harness.review.harvest_report import harvest_document, print_harvest
    from noworse.harness.spec.workspace import load_workspace

    plans = make_plans(load_workspace(spec), Selection(names, candidates))
    results = []
    if not only_list:
        with ConsoleProgress(options.console(stderr=True)) as progress:
            results = harvest(plans, progress, labelled_too=labelled_too, fresh=fresh, ray=ray)
    rows = [row for plan in plans for row in on_file(plan) if not row.bucket]
    if as_json:
        options.print_json(harvest_document(rows, results))
    else:
        print_harvest(rows, results, options.console())
    raise SystemExit(max((each.exit_code for each in results), default=0))
