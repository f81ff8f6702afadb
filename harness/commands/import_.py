"""`noworse import`: production logs to redacted, deduplicated cases."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.review.import_logs import Imported
    from noworse.logs.conversations import Turns

_KINDS = {
    "email": "e-mail addresses",
    "phone": "phone numbers",
    "card": "card numbers",
    "pin": "PINs",
    "iban": "IBANs",
    "bank": "bank numbers",
    "id": "national ids",
    "ip": "IP addresses",
    "token": "API keys",
    "secret": "other secrets",
    "name": "parts of names",
    "custom": "other matches",
}
_EXAMPLES = {"where": "model=gpt-4o", "meanings": "answer=expect"}
_DETAILS = """\
Each entry is recognised by itself. YAML and xlsx are read whole, and other files are streamed. The
exit code is 2 if no entry could be used.

\b
What is taken from a trace:
  OpenTelemetry  `gen_ai.input.messages`, `gen_ai.prompt.N.*` or a span's message events
  OpenInference  LLM spans, also as Phoenix's table
  Vercel AI SDK  `doGenerate`, `doStream`, `generateObject` and `streamObject` spans
  LangSmith, Braintrust, Langfuse
                 model calls, steps named like the function, and data set items
  LiteLLM        `StandardLoggingPayload`, and the proxy's spend logs

Inputs are compared after redaction, whatever their letter case, spacing and Unicode form. A case
keeps their number in `count`, and one that the corpus already has is left as it is. The requests of
one turn become one case. The same --sample always keeps the same inputs.

\b
A BAML function's arguments are the first of these that fits:
  1. the values in a prompt that the function renders today, or in its last user's message
  2. that message, if it is a JSON object of the arguments
  3. that whole message, if the function has one required parameter

Redaction knows the national ids of the US, UK, Spain, Italy, France, Brazil and India by their
form. Other ids, account numbers, PINs and passwords need a label: an English word before the value,
or a field's name. It misses values that are spelt out or encoded, and a card's last four digits.
"""


def _pairs(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter(f"write {option.metavar}, such as {_EXAMPLES[str(option.name)]}")
    return {key: value for key, _, value in (pair.partition("=") for pair in pairs)}


@click.command("import", epilog=_DETAILS)
@click.argument(
    "logs",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@click.option("--into", metavar="MIGRATION", help="Default: the spec's only migration.")
@click.option(
    "--where",
    multiple=True,
    metavar="FIELD=VALUE",
    callback=_pairs,
    help="Only entries whose field has this value. Repeatable.",
)
@click.option(
    "--map",
    "meanings",
    multiple=True,
    metavar="FIELD=MEANING",
    callback=_pairs,
    help="Read a field as `input`, `expect`, a parameter or a result field, or `ignore` it.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="N",
    help="Keep N distinct inputs at random; with --stratify, N of each stratum.",
)
@click.option("--stratify", metavar="FIELD", help="Tag and sample by this field of the log.")
@click.option(
    "--turns",
    type=click.Choice(["last", "first", "every"]),
    default="last",
    help="At which of the user's messages a conversation is cut into a case. Default: last.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be added, and write nothing.")
@options.as_json
@options.spec
def command(
    logs: tuple[Path, ...],
    into: str | None,
    where: dict[str, str],
    meanings: dict[str, str],
    sample: int | None,
    stratify: str | None,
    turns: "Turns",
    dry_run: bool,
    as_json: bool,
    spec: Path | None,
) -> None:
    """Turn production logs and data sets into redacted, deduplicated cases."""
    from noworse.core.errors import InputError, suggest
    from noworse.core.formatting import plain
    from noworse.harness.review.import_logs import import_logs
    from noworse.harness.spec.workspace import load_workspace
    from noworse.logs.importer import Choices

    workspace = load_workspace(spec)
    first, *others = names = list(workspace.spec.migrations)
    if into is None and others:
        raise InputError("Name the migration with --into.", suggest("", names))
    choices = Choices(where, stratify, turns, meanings)
    result = import_logs(workspace, into or first, logs, choices, sample, dry_run)
    if as_json:
        options.print_json(result)
    else:
        click.echo(plain("\n".join(_lines(result, dry_run))))
    if not result.layouts:
        raise InputError("No entry could become a case, so nothing was imported.")


def _lines(result: "Imported", dry_run: bool) -> Iterator[str]:
    from noworse.core.formatting import count
    from noworse.files.git import how_to_commit

    layouts = ", ".join(f"{number:,} {layout}" for layout, number in result.layouts.items())
    yield f"Entries read: {result.read:,}{f' ({layouts})' if layouts else ''}."
    yield f"{'Would add' if dry_run else 'Added'} {count(result.added, 'case')} to {result.file}."
    left_out = {
        "Duplicates, counted with their first": result.duplicates,
        "Already in the corpus": result.already_present,
        "Outside the sample": result.not_sampled,
    }
    yield from (f"{label}: {number:,}." for label, number in left_out.items() if number)
    for remark in result.skipped:
        yield f"Skipped {remark.count:,}: {remark.reason}."
        yield from (f"    {example}" for example in remark.examples[:3])
    for remark in result.notes:
        yield f"{remark.reason} ({remark.count:,}, first at {remark.examples[0]})."
    if result.unused_fields:
        names = ", ".join(f"`{name[:60]}`" for name in result.unused_fields)
        yield f"Fields not used: {names}. To read one as the label, add --map FIELD=expect."
    if result.added:
        yield from _redaction(result)
        if not dry_run:
            yield how_to_commit([Path(result.file)]) or "Read the cases before you commit them."
        yield f"Next: `noworse harvest {result.migration}` finds where the models disagree."


def _redaction(result: "Imported") -> Iterator[str]:
    if result.redacted is None:
        yield "Redaction is off: the cases hold the logs' text as it was."
        return
    found = ", ".join(f"{_KINDS[kind]} {number:,}" for kind, number in result.redacted.items())
    yield f"Redacted: {found or 'nothing was found'}."
    names = "" if result.names_redacted else "names (set `redact: {names: true}`), "
    yield f"Not detected: {names}street addresses, birth dates, and what images and PDFs show."
