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

    A request may have up to 32 MB. On loopback, one with an Origin or a foreign Host is refused, as
    a web page would send those. NOWORSE_TOKEN needs 16 characters, and once it is set, it is
    required on loopback too. An action whose state does not allow a step gives 409.

    In a chat workflow, each side sends its own prompt and demonstrations, and any other system
    text after them. Tools, schema and parameters must equal the spec's: copy them from a request
    that your framework sends, since many add `strict`. Defaults such as `n: 1` are fine. Refused
    are `store: true`, `previous_response_id`, `item_reference`, `logprobs`, audio replies, the
    vendor's own tools, and a tool result with no call. Another model's reasoning is left out.
    Arguments in the history that are no JSON object are sent quoted, as `malformed_arguments`. An
    image's `detail` and `cache_control` reach only the APIs that have them. The provider's 400,
    408, 413, 422 and 429 are passed on, other failures are 502 or 504, and nothing is retried.

    The incumbent answers what the candidate's API has no place for, such as a forced
    `tool_choice`, a message's `name` or media outside the user's turn. That counts as
    `unsendable`. It is refused if the incumbent cannot take it either, or is shut down.

    An app gets streams, errors and rate-limit headers as the vendor sent them, without keys or
    cookies, but a 401 becomes a 502. Only its own timeout ends a call to the incumbent. In a
    canary, `rollout.timeout` holds until the first word, and then for each pause. Tool calls are
    held until they are checked; JSON that was asked for, and Bedrock's replies, arrive whole.
    An app's request is `unsendable` if it cannot be translated, has tools that run unchecked, or
    writes to a `conversation` or container. So is one that reads what a vendor stores, if the
    candidate is elsewhere or a tool has an `after` rule. Send files, audio and batches to the
    vendor.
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
