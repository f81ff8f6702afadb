"""`noworse report`: a past run, in any format and under any budget."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.core.results import RunResult

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

_EXAMPLES = """\b
Examples:
  noworse report                               the last run
  noworse report --budget accuracy_drop=3%     would it hold under a tighter margin?
  noworse report --markdown summary.md --junit junit.xml
  noworse report --list
  noworse report --compare 20270102-081500-ab12
"""


@click.command("report", epilog=_EXAMPLES)
@options.names
@click.option("--run", "run_id", metavar="ID", help="Default: the last run.")
@click.option(
    "--budget",
    "limits",
    multiple=True,
    metavar="KEY=VALUE",
    help="Judge again under this limit; tags.TAG.KEY for a tag's. `apply` ignores the result.",
)
@click.option("--html", type=_FILE, help="Also write the page to this file.")
@click.option("--markdown", type=_FILE, help="Also write a pull request's summary to this file.")
@click.option("--junit", type=_FILE, help="Also write JUnit XML to this file.")
@click.option("--compare", "other_id", metavar="ID", help="Set the run beside this earlier one.")
@click.option("--list", "as_list", is_flag=True, help="List the runs, newest first.")
@options.verbose
@options.as_json
@options.spec
def command(
    names: tuple[str, ...],
    run_id: str | None,
    limits: tuple[str, ...],
    html: Path | None,
    markdown: Path | None,
    junit: Path | None,
    other_id: str | None,
    as_list: bool,
    verbose: bool,
    as_json: bool,
    spec: Path | None,
) -> None:
    """Show a past run, or judge it again under another budget. It calls no model."""
    from noworse.harness.reports import rejudge
    from noworse.harness.runner.store import Store
    from noworse.harness.spec.workspace import load_workspace

    if as_list and any((run_id, limits, html, markdown, junit, other_id)):
        raise click.UsageError("--list goes only with migrations' names and --json.")
    overrides = [rejudge.read_override(limit) for limit in limits]
    with Store(load_workspace(spec).state) as store:
        if as_list:
            _print_list(rejudge.runs_of(store, names), as_json)
            return
        run = rejudge.rejudge(rejudge.find_run(store, run_id, names), overrides)
        other = None if other_id is None else rejudge.find_run(store, other_id, names)
    _export(run, html, markdown, junit)
    if other:
        _print_comparison(other, run, as_json)
    else:
        _print_run(run, as_json, verbose)
    raise SystemExit(run.exit_code)


def _print_run(run: "RunResult", as_json: bool, verbose: bool) -> None:
    from noworse.core import formatting
    from noworse.harness.reports import document, terminal

    if as_json:
        options.print_json(document.run_document(run))
    else:
        click.echo(f"Run {run.run}, {formatting.moment(run.started)}")
        terminal.print_run(run, options.console(), verbose=verbose)


def _print_list(runs: Iterable["RunResult"], as_json: bool) -> None:
    from noworse.harness.reports import run_history, terminal

    if as_json:
        options.print_json({"runs": [run_history.listing(run) for run in runs]})
    elif (table := run_history.runs_table(runs)).rows:
        terminal.print_blocks([terminal.draw(table)], options.console())
    else:
        click.echo("No runs yet. `noworse migrate` makes one.")


def _print_comparison(before: "RunResult", after: "RunResult", as_json: bool) -> None:
    from noworse.core.errors import InputError
    from noworse.harness.reports import document, run_history, terminal

    if not (changes := run_history.compare(before, after)):
        problem = f"Runs {before.run} and {after.run} have no migration in common."
        raise InputError(problem, "`noworse report --list` shows what each run holds.")
    if as_json:
        compared = {"run": before.run, "migrations": changes}
        options.print_json({**document.run_document(after), "compared": compared})
    else:
        terminal.print_comparison(before, after, changes, options.console())


def _export(run: "RunResult", html: Path | None, markdown: Path | None, junit: Path | None) -> None:
    from noworse.harness.reports.junit import render_junit
    from noworse.harness.reports.markdown import render_markdown
    from noworse.harness.reports.page import render_page

    for path, render in ((html, render_page), (markdown, render_markdown), (junit, render_junit)):
        if path:
            _write(path, render(run))


def _write(path: Path, content: str) -> None:
    """In place, not by renaming, since the path may be a pipe or a file that CI holds open."""
    from noworse.core.errors import InputError, Where

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    except OSError as error:
        problem = f"The report cannot be written: {error.strerror}."
        raise InputError(problem, "Choose another path.", Where(str(path))) from None
