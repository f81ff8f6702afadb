"""`noworse pin`."""

from pathlib import Path

import click

from noworse.harness.commands import options


@click.command("pin", epilog="Example: noworse pin expense --repeats 5")
@options.names
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    help="Calls for each case; later runs cannot use more. Default: what a PASS needs.",
)
@options.spec
@options.as_json
def command(names: tuple[str, ...], repeats: int | None, spec: Path | None, as_json: bool) -> None:
    """Save the incumbent's answers, to compare with after it shuts down."""
    import asyncio

    from noworse.files.git import how_to_commit
    from noworse.harness.migrate.pin import pin
    from noworse.harness.plan.plans import Selection, make_plans
    from noworse.harness.reports.console_progress import ConsoleProgress
    from noworse.harness.runner.pins import imported_pin_path
    from noworse.harness.spec.workspace import load_workspace

    plans = make_plans(load_workspace(spec), Selection(names))
    with ConsoleProgress(options.console(stderr=True)) as progress:
        paths = [asyncio.run(pin(plan, repeats, progress)) for plan in plans]
    if advice := how_to_commit(map(imported_pin_path, paths)):
        click.echo(advice, err=as_json)
    if as_json:
        options.print_json({"pinned": [str(path) for path in paths]})
    else:
        for path in paths:
            click.echo(f"Wrote {path}. Commit it: `migrate` now reads the incumbent from there.")
