"""`noworse shadow`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.rollout.shadow import ShadowResult


@click.command("shadow", epilog="Example: noworse rollout shadow 10% && noworse shadow")
@options.names
@click.option("--once", is_flag=True, help="Stop when the queue is empty; exit 3 if halted before.")
@options.store
@options.as_json
@options.spec
def command(
    names: tuple[str, ...], once: bool, store: str | None, as_json: bool, spec: Path | None
) -> None:
    """Replay sampled live requests on the candidate, until Ctrl-C.

    No tool is executed. Disagreements go to `noworse harvest --list` and `noworse review`.

    Tools are answered from what the conversation recorded. Of an app's calls, it compares tool
    calls, JSON and one-word answers, and they never join the corpus. Calls on which only the
    incumbent was acceptable, less the reverse, count as lost cases. Differences with no ruling
    count at the rate that the rulings show.

    At `max_spend`, which is for a UTC day, or in an outage, it waits and samples stay queued. Each
    further worker can pass the cap by 16 samples. Those of a killed worker come free after 10
    seconds. Each worker files disagreements in its own .noworse/.
    """
    import asyncio

    from noworse.core.errors import Halt
    from noworse.harness.reports.console_progress import ConsoleProgress
    from noworse.harness.rollout.deployments import default_deployments, find_deployments
    from noworse.harness.rollout.shadow import ShadowWorker, run_all
    from noworse.harness.rollout.stages import Rollout

    found = find_deployments(spec, (), names)
    with ExitStack() as stack:
        progress = stack.enter_context(ConsoleProgress(options.console(stderr=True)))
        progress.stage("Shadowing")
        rollouts = [
            stack.enter_context(Rollout(o, store))
            for o in (found if names else default_deployments(found))
        ]
        workers = [ShadowWorker(rollout, once, progress) for rollout in rollouts]
        if not once:
            progress.say("Waiting for samples. Ctrl-C stops it; --once stops at an empty queue.")
        asyncio.run(run_all(workers))
    results = [worker.result for worker in workers]
    if as_json:
        options.print_json({"migrations": results})
    else:
        click.echo("\n".join(map(_summary, results)))
    if any(each.halted for each in results):
        raise SystemExit(Halt.exit_code)


def _summary(result: "ShadowResult") -> str:
    from noworse.core.formatting import count, one_line, usd

    parts = (
        f"{count(result.replayed, 'sample')} replayed for {usd(result.spend)}",
        count(result.disagreements, "disagreement"),
        f"{result.not_compared:,} not compared (prose only)" * bool(result.not_compared),
        f"{result.unusable:,} unusable" * bool(result.unusable),
    )
    return one_line(f"{result.name}: {', '.join(filter(None, parts))}. {result.halted or ''}")
