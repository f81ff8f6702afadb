"""`noworse review`: blind review of the open disagreements, in a browser."""

import sys
from contextlib import suppress
from pathlib import Path

import click

from noworse.harness.commands import options


@click.command("review")
@options.names
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@options.spec
def command(names: tuple[str, ...], port: int, no_browser: bool, spec: Path | None) -> None:
    """Judge disagreements side by side, without knowing which model said what."""
    import webbrowser

    from noworse.core.formatting import count
    from noworse.files.git import how_to_commit
    from noworse.harness.plan.plans import upkeep_plans
    from noworse.harness.plan.private_files import private_files
    from noworse.harness.review.blind_review import Review
    from noworse.harness.review.disagreements import Disagreements
    from noworse.harness.review.review_server import ReviewServer
    from noworse.harness.spec.workspace import load_workspace

    workspace = load_workspace(spec)
    plans = upkeep_plans(workspace, names)
    with Disagreements(workspace.state) as table:
        if not (review := Review(plans, table)):
            click.echo("Nothing awaits review. `noworse harvest` finds where the models disagree.")
            return
        with ReviewServer(review, port) as server, suppress(KeyboardInterrupt):
            click.echo(f"{count(len(review), 'case')} to review at {server.url}")
            click.echo("Each choice is saved at once. Stop with Ctrl+C.")
            if sys.stdout.isatty() and not no_browser:
                webbrowser.open(server.url)
            server.serve_forever()
        # A choice that is being saved must land before the table closes.
        with server.lock:
            click.echo(
                f"\nReviewed {review.reviewed:,} of {len(review):,}. Next: `noworse migrate`."
            )
    if advice := how_to_commit(path for plan in plans for path in private_files(plan)):
        click.echo(advice)
