"""`noworse migrate`."""

from pathlib import Path

import click

from noworse.harness.commands import options

_EXAMPLES = """\b
Examples:
  noworse migrate                              every migration that is not manual
  noworse migrate expense --no-optimize
  noworse migrate --candidate CandSonnet5 --cost-down
  noworse migrate --json > verdict.json
"""


@click.command("migrate", epilog=_EXAMPLES)
@options.names
@options.candidates
@options.cost_down
@click.option("--no-optimize", is_flag=True, help="Do not repair a failed candidate's prompt.")
@click.option("--exhaustive", is_flag=True, help="Run every repeat of every case.")
@options.fresh
@options.ray
@options.spec
@options.verbose
@options.as_json
def command(
    names: tuple[str, ...],
    candidates: tuple[str, ...],
    cost_down: bool,
    no_optimize: bool,
    exhaustive: bool,
    fresh: bool,
    ray: str | None,
    spec: Path | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """Test each candidate; if all fail, repair the prompt and test again."""
    from noworse.harness.migrate.pipeline import Options, migrate, page_path
    from noworse.harness.plan.plans import Selection
    from noworse.harness.reports.console_progress import ConsoleProgress
    from noworse.harness.reports.document import run_document
    from noworse.harness.reports.terminal import print_run
    from noworse.harness.rollout.later_runs import roll_back_failed
    from noworse.harness.spec.workspace import load_workspace

    workspace = load_workspace(spec)
    selection = Selection(names, candidates, cost_down, exhaustive)
    with ConsoleProgress(options.console(stderr=True)) as progress:
        run = migrate(workspace, selection, Options(not no_optimize, fresh, ray), progress)
        for told in roll_back_failed(workspace, run):
            progress.say(told)
        progress.say(f"Report: {page_path(workspace, run)}")
    if as_json:
        options.print_json(run_document(run))
    else:
        print_run(run, options.console(), verbose=verbose)
    raise SystemExit(run.exit_code)
