"""`noworse serve`."""

from contextlib import ExitStack
from pathlib import Path

import click

from noworse.harness.commands import options

_EXAMPLES = """\b
Examples:
  noworse serve --port 8400
  NOWORSE_TOKEN=... noworse serve --host 0.0.0.0 --release refund.release.json
"""


@click.command("serve", epilog=_EXAMPLES)
@options.names
@click.option("--port", type=options.PORT, default=8400, help="Default 8400; 0 is any.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs NOWORSE_TOKEN.")
@click.option(
    "--release",
    "releases",
    multiple=True,
    type=options.FILE,
    help="Start from this exported file, and not from the project. Repeatable.",
)
@options.store
@options.spec
def command(
    names: tuple[str, ...],
    port: int,
    host: str,
    releases: tuple[Path, ...],
    store: str | None,
    spec: Path | None,
) -> None:
    """Route chat workflows and apps' model calls. The base URL is printed once it answers.

    For a chat workflow, the request's `model` is the migration's name. An app keeps its model,
    and takes /apps/NAME at the same address as its vendor's.
    """
    import asyncio

    from noworse.core.errors import InputError
    from noworse.harness.rollout.deployments import find_deployments
    from noworse.harness.rollout.server import TOKEN_VARIABLE, Access, Server

    found = find_deployments(spec, releases, names)
    deployments = [each for each in found if each.kind.served and (names or not each.spec.manual)]
    if not deployments or (names and deployments != found):
        problem = (
            "Only chat workflows and apps are served, and a `manual` one only when it is named."
        )
        raise InputError(problem, "Call a BAML function through noworse.Router.")
    access = Access(host, deployments[0].workspace.env.get(TOKEN_VARIABLE))
    with ExitStack() as stack:
        dispatchers = [stack.enter_context(each).dispatcher(store) for each in deployments]
        asyncio.run(Server(dispatchers, access).run(host, port, click.echo))
