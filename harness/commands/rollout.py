"""`noworse rollout`."""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.rollout.stages import Rollout, Status

_EXAMPLES = """\b
Examples:
  noworse rollout shadow 10%     sample requests for `noworse shadow` to replay
  noworse rollout canary 5%      after a PASS: some users get the candidate
  noworse rollout drill          prove that the rollback works
  noworse rollout promote        everyone gets the candidate
"""

_migration = click.option(
    "--migration",
    metavar="NAME",
    help="Default: the only one that is not manual. Once a rollout has begun, the one under way.",
)
_release = click.option(
    "--release", type=options.FILE, help="An exported file, in place of the project."
)
_candidate = click.option("--candidate", metavar="X", help="Default: the one that passed.")


def _read_share(ctx: click.Context, parameter: click.Parameter, text: str) -> float:
    from pydantic import TypeAdapter

    from noworse.harness.spec.fields import Share

    try:
        if (share := TypeAdapter[float](Share).validate_python(text.strip())) <= 1:
            return share
    except ValueError:
        pass
    raise click.BadParameter("write a share from 0 to 1 or a percentage, such as 0.1 or 10%.")


_share = click.argument("share", callback=_read_share)


@click.group("rollout", epilog=_EXAMPLES)
@_migration
@options.spec
@click.pass_context
def command(ctx: click.Context, migration: str | None, spec: Path | None) -> None:
    """Take a candidate through shadow and canary to all users, or back."""
    ctx.obj = spec
    ctx.default_map = {name: {"migration": migration} for name in command.commands}


def _step(action: Callable[..., dict[str, Any] | None]) -> click.Command:
    """A subcommand that is given the rollout, and after which the status is printed."""

    @command.command(action.__name__)
    @_migration
    @_release
    @options.store
    @options.as_json
    @options.spec
    @wraps(action)
    def run(
        migration: str | None,
        release: Path | None,
        store: str | None,
        as_json: bool,
        spec: Path | None,
        **given: Any,
    ) -> None:
        from noworse.harness.rollout.deployments import find_deployments
        from noworse.harness.rollout.stages import Rollout, choose

        deployments = find_deployments(
            spec, [release] if release else [], [migration] if migration else []
        )
        deployment = choose(deployments, store, starting="share" in given)
        with deployment, Rollout(deployment, store) as rollout:
            extra = action(rollout, **given) or {}
            _show(rollout.status(), extra, as_json)
        if extra.get("passed") is False:
            raise SystemExit(1)

    return run


@_step
def status(rollout: "Rollout") -> None:
    """Show the stage, who answers, the counts and the routers.

    `answered_by` is about the running routers or, with none, one that starts here. `history` has
    the last 20 changes.
    """


@_step
@_share
@_candidate
def shadow(rollout: "Rollout", share: float, candidate: str | None) -> None:
    """The incumbent answers, and SHARE of the requests is queued. 0 turns it off.

    SHARE is written 0.1 or 10%. Equal requests, and those of one turn of a tool loop, become one
    sample. No request waits for the queue: a sample is dropped if 500 await redaction. An app's
    calls with `previous_response_id` are not sampled.
    """
    rollout.shadow(share, candidate)


@_step
@_share
@_candidate
def canary(rollout: "Rollout", share: float, candidate: str | None) -> None:
    """SHARE of the users get the bundle that passed.

    SHARE is written 0.1 or 10%. The PASS must be on the source, cases, scoring code, prices and
    budget as they are now. To widen a canary, only the two models and their prompts must be the
    same. Those who had the candidate keep it. With no `user`, the first message or the function's
    arguments choose the side.

    The triggers count the requests of all routers. A fault that the incumbent then has too does
    not count. A client that hangs up after `p95_ms` with no reply counts under `errors`. Latency
    rolls back if, in each third of the window, over 5% of the replies, and at least two, are
    slower than `p95_ms`. By default that is the budget's, or else `p95_ratio` times the
    incumbent's in the PASS. Cost rolls back when it is over `cost_ratio` by three standard errors,
    in the window or since the canary began. That limit grows if the candidate's prompts are
    longer, or if it needed fewer requests for a case. A signal counts if it names a user of the
    candidate, or no user.

    A later FAIL under any budget rolls it back, in the project's store, NOWORSE_STORE and any
    --store given here. A release file that is away from its project and those stores cannot know
    of a FAIL, or of rulings on the shadow.

    With `openfeature`, the targeting key is `user`, and 100% leaves the choice to the provider. One
    that fails, or takes over 0.5 s, means no in a canary and yes once promoted. It cannot start a
    canary or undo a rollback.
    """
    rollout.canary(share, candidate)


@_step
@click.option("--reason", default="Rolled back by hand.", help="Kept with the change.")
def rollback(rollout: "Rollout", reason: str) -> None:
    """Everyone gets the incumbent again."""
    rollout.rollback(reason)


@_step
@click.option(
    "--input", "file", type=options.FILE, help="JSON to send. Default: the first case's input."
)
def drill(rollout: "Rollout", file: Path | None) -> dict[str, Any]:
    """Roll the canary back, check each step, and restore it. Exits 1 if a step fails.

    A canary of 0% will do. A rollback by a person or a trigger meanwhile stands, and a drill that
    is killed leaves the stage `rolled_back`.
    """
    import asyncio

    from noworse.harness.rollout.drill import drill, read_input

    steps = asyncio.run(drill(rollout, read_input(file) if file else None))
    return {"passed": all(step.passed for step in steps), "steps": steps}


@_step
def promote(rollout: "Rollout") -> None:
    """Everyone gets the candidate. It needs a passed drill.

    The PASS must still hold, and at most 5% of the canary's requests may have been `unsendable`.
    """
    rollout.promote()


@command.command("export")
@_migration
@_candidate
@click.option("--out", type=options.FILE, help="Default: MIGRATION.release.json beside the spec.")
@options.as_json
@options.spec
def export(
    migration: str | None, candidate: str | None, out: Path | None, as_json: bool, spec: Path | None
) -> None:
    """Write the passing bundle and its verdict as one file, for production.

    It holds both bundles, the tool rules, the triggers and the BAML source that is needed. It names
    the variables that hold keys, and a key written in a client or a `base_url` stops the export.
    Validators and redaction functions are imported from beside it, or from what is installed. It
    has a checksum, so only its white space and line ends may change.
    """
    from noworse.harness.rollout.deployments import find_deployments, only_deployment
    from noworse.harness.rollout.release import export

    deployment = only_deployment(find_deployments(spec, (), [migration] if migration else []))
    show = partial(click.echo, err=as_json)
    path = export(deployment.workspace, deployment.name, candidate, out, show)
    if as_json:
        options.print_json({"file": str(path)})
    else:
        click.echo(f"Wrote {path}. Commit it, and start routers from it with --release.")


def _show(status: "Status", extra: dict[str, Any], as_json: bool) -> None:
    from msgspec import structs

    from noworse.core.formatting import one_line

    if as_json:
        options.print_json(structs.asdict(status) | extra)
        return
    for step in extra.get("steps", ()):
        click.echo(f"{'ok' if step.passed else 'FAILED':7}{step.name:10}{one_line(step.detail)}")
    for label, text in _lines(status):
        if text:
            click.echo(f"{label:11}{one_line(text)}")


def _lines(status: "Status") -> Iterator[tuple[str, str | None]]:
    from noworse.core.formatting import count

    of = {"shadow": "requests", "canary": "users"}.get(status.stage)
    share = f", {status.share * 100:g}% of {of}" if of else ""
    serving = status.stage in ("canary", "promoted") and status.share
    idle = ", but not in effect" if serving and status.candidate not in status.answered_by else ""
    yield "Stage", f"{status.migration}: {status.stage}{share}{idle}"
    yield "Answers", " and ".join(status.answered_by)
    yield "Problem", status.problem and f"A router that starts here cannot follow. {status.problem}"
    yield "Reason", status.reason
    yield "Models", status.candidate and f"{status.incumbent} to {status.candidate}"
    drilled = "passed" if status.drilled else "not passed"
    yield "Evidence", status.run and f"PASS in run {status.run}; drill {drilled}"
    yield "No plan", status.no_plan
    yield "Shutdown", f"{status.shutdown}" if status.shutdown and not status.no_plan else None
    yield "Counts", ", ".join(f"{name} {amount:,}" for name, amount in status.counts.items())
    yield "Queue", count(status.queued, "sample") if status.queued else None
    yield "Routers", f"{len(status.routers)} running"
    for router in status.routers:
        yield "Warning", router.problem and f"{router.id} keeps to the incumbent. {router.problem}"
