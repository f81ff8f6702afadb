"""`noworse review`: blind review of disagreements and free text, in a browser or a file."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.plan.plans import Plan
    from noworse.harness.review.pair_queue import ReviewQueue
    from noworse.harness.review.waiting_pairs import WaitingPairs

_AFTER_HARVEST = "`noworse harvest` finds where the models disagree."
_AFTER_JUDGE = "`noworse migrate` gives the verdict, or prepares pairs of free text."


@click.command("review")
@options.names
@click.option("--port", type=options.PORT, default=0, help="Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.option("--again", is_flag=True, help="Open the page even if all has been judged.")
@click.option("--export", type=options.FILE, help="Write the waiting pairs: .jsonl or .csv.")
@click.option(
    "--import", "labels", type=options.FILE, help="Read them back, with `acceptable` filled in."
)
@options.spec
def command(
    names: tuple[str, ...],
    port: int,
    no_browser: bool,
    again: bool,
    export: Path | None,
    labels: Path | None,
    spec: Path | None,
) -> None:
    """Judge answers side by side, without knowing which model said what."""
    from noworse.files.git import how_to_commit
    from noworse.harness.judge.records import JudgeStore
    from noworse.harness.plan.plans import upkeep_plans
    from noworse.harness.plan.private_files import private_files
    from noworse.harness.review.blind_review import Review
    from noworse.harness.review.disagreements import Disagreements
    from noworse.harness.review.pair_queue import PairQueue, ReviewQueue
    from noworse.harness.review.waiting_pairs import WaitingPairs
    from noworse.harness.spec.workspace import load_workspace

    workspace = load_workspace(spec)
    plans = upkeep_plans(workspace, names)
    with Disagreements(workspace.state) as table, JudgeStore(workspace.state) as store:
        if labels:
            _import(WaitingPairs(plans, store, table), labels)
            _follow_rulings(plans)
        if export:
            _export(WaitingPairs(plans, store, table), export)
        if labels or export:
            return
        pairs = PairQueue(waiting := WaitingPairs(plans, store, table))
        queue = ReviewQueue(rows := Review(plans, table), pairs)
        sizes = {"case": len(rows) - rows.reviewed, "pair": len(pairs) - pairs.reviewed}
        if not (any(sizes.values()) or (again and queue)):
            judged = any(plan.spec.judge for plan in plans)
            click.echo(f"Nothing awaits review. {_AFTER_JUDGE if judged else _AFTER_HARVEST}")
            if queue:
                click.echo("To change an earlier choice, run `noworse review --again`.")
            return
        _serve(queue, sizes, waiting, port, no_browser)
    _follow_rulings(plans)
    if advice := how_to_commit(path for plan in plans for path in private_files(plan)):
        click.echo(advice)


def _follow_rulings(plans: Sequence["Plan"]) -> None:
    from noworse.core.formatting import plain
    from noworse.harness.plan.shadow_calls import objections
    from noworse.harness.rollout.later_runs import roll_back_ruled_worse

    for plan in plans:
        if found := [why for _, why in objections(plan.workspace, plan.name)]:
            click.echo(
                plain("\n".join([*found, *roll_back_ruled_worse(plan.workspace, plan.name)]))
            )


def _next_step(pairs: "WaitingPairs") -> str:
    outlook = pairs.outlook()
    only_calls = outlook.calls and outlook.settled is None
    return f"Next: `noworse {'rollout status' if only_calls else 'migrate'}`."


def _serve(
    queue: "ReviewQueue", sizes: dict[str, int], pairs: "WaitingPairs", port: int, no_browser: bool
) -> None:
    import webbrowser

    from noworse.core.formatting import count
    from noworse.harness.review.review_server import ReviewServer

    waiting = " and ".join(count(size, noun) for noun, size in sizes.items() if size)
    with ReviewServer(queue, port) as server, suppress(KeyboardInterrupt):
        click.echo(f"{waiting or 'Earlier choices'} to review at {server.url}")
        if not all(each.is_call for each in pairs.pairs):
            click.echo("You will likely need only some of the pairs. The page says when to stop.")
        click.echo("Each choice is saved at once. Stop with Ctrl+C.")
        if sys.stdout.isatty() and not no_browser:
            webbrowser.open(server.url)
        server.serve_forever()
    # A choice that is being saved must land before the table closes.
    with server.lock:
        click.echo(f"\nReviewed {queue.reviewed:,} of {len(queue):,}. {_next_step(pairs)}")


def _export(waiting: "WaitingPairs", path: Path) -> None:
    from noworse.core.formatting import count, plain
    from noworse.core.model_names import MASK_MEANING
    from noworse.harness.review.pair_files import export_pairs

    export_pairs(waiting, path)
    click.echo(plain(f"Wrote {count(len(waiting.pairs), 'pair')} to {path}."))
    if waiting.pairs:
        click.echo(
            "From the top, set `acceptable` to left, right, both or neither, and skip no row. "
            "Then read the file back with `noworse review --import`."
        )
        click.echo(MASK_MEANING)
        click.echo(waiting.outlook().sentence)
    else:
        click.echo("Disagreements on fields are not exported: settle those in `noworse review`.")


def _import(waiting: "WaitingPairs", path: Path) -> None:
    from noworse.core.formatting import count
    from noworse.harness.review.pair_files import import_labels

    done = import_labels(waiting, path)
    blank = f", and {done.blank:,} with none" * bool(done.blank)
    changed = f" That changed {count(done.changed, 'earlier label')}." * bool(done.changed)
    click.echo(f"Read {count(done.pairs, 'pair')} with a label{blank}.{changed}")
    if done.kept:
        click.echo(
            f"Kept {count(done.kept, 'later choice')} over rows that were imported before. "
            "To change one, run `noworse review --again`."
        )
    click.echo(f"{waiting.outlook().sentence} {_next_step(waiting)}")
