"""Options and output that several commands share."""

import sys
from contextlib import redirect_stdout
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console

FILE = click.Path(dir_okay=False, path_type=Path)
PORT = click.IntRange(0, 65535)
_JSON_STREAM = "noworse.json_stream"


def _reserve_stdout(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    """What a user's assertion or a library prints must not land in the JSON."""
    if wanted:
        ctx.meta[_JSON_STREAM] = sys.stdout
        ctx.with_resource(redirect_stdout(sys.stderr))
    return wanted


spec = click.option(
    "--spec",
    type=FILE,
    callback=lambda ctx, _, value: value or ctx.obj,
    help="The spec. Default: migrations.yaml in this folder or above it.",
)
as_json = click.option(
    "--json", "as_json", is_flag=True, callback=_reserve_stdout, help="Print one JSON document."
)
verbose = click.option(
    "--verbose", "-v", is_flag=True, help="Also print every check, tag, finding and price."
)
names = click.argument("names", nargs=-1, metavar="[MIGRATION]...")
candidates = click.option(
    "--candidate",
    "candidates",
    multiple=True,
    metavar="X",
    help="Only this candidate: a listed one, a BAML client, a `models:` key or provider/model.",
)
store = click.option(
    "--store",
    metavar="URL",
    help="A PostgreSQL URL or SQLite file. Default: NOWORSE_STORE, or .noworse/live.sqlite.",
)
cost_down = click.option("--cost-down", is_flag=True, help="Judge under the `cost_down` budgets.")
fresh = click.option("--fresh", is_flag=True, help="Reuse no stored call.")
today = click.option(
    "--as-of",
    "today",
    type=click.DateTime(["%Y-%m-%d"]),
    callback=lambda _, __, given: given.date() if given else date.today(),
    metavar="YYYY-MM-DD",
    help="Default: today.",
)
ray = click.option(
    "--ray", metavar="ADDRESS", help="Make the calls on a Ray cluster: `auto`, or HOST:PORT."
)


def print_json(document: object) -> None:
    import msgspec

    stream = click.get_current_context().meta.get(_JSON_STREAM)
    click.echo(msgspec.json.format(msgspec.json.encode(document)), stream)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, highlight=False, emoji=False)
