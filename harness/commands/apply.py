"""`noworse apply`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.migrate.apply import SourceChanges

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

_EXAMPLES = """\b
Examples:
  noworse apply --dry-run                       see the diff
  noworse apply                                 every migration whose last run passed
  noworse apply expense --candidate CandMini    another passing model than the recommended one
"""


@click.command("apply", epilog=_EXAMPLES)
@options.names
@click.option("--candidate", metavar="X", help="Default: the one that the last run recommends.")
@click.option("--dry-run", is_flag=True, help="Print the diff, and write nothing.")
@options.as_json
@options.spec
def command(
    names: tuple[str, ...], candidate: str | None, dry_run: bool, as_json: bool, spec: Path | None
) -> None:
    """Write the passing model, and its repaired prompt, into the source.

    It needs a PASS from `migrate` on the source, cases and budget as they are now.

    In an app, it writes all or nothing. With `model_env`, that variable's line in .env comes first.
    It prints what to change by hand if the id or a prompt stands in several places or in none, if
    code that was not judged uses the same string, if the app looks at its model's id without
    `model_env`, if a prompt is pieced together, indented or gains braces, or if the winner is at
    another vendor or address.
    """
    from noworse.harness.migrate.apply import prepare
    from noworse.harness.spec.workspace import load_workspace

    changes = prepare(load_workspace(spec), names, candidate)
    diff = changes.diff()
    for line in changes.previews:
        click.echo(line, err=as_json)
    if not dry_run:
        changes.write()
    if as_json:
        _print_json(changes, diff, dry_run)
    else:
        _print_text(changes, diff, dry_run)


def _print_json(changes: "SourceChanges", diff: str, dry_run: bool) -> None:
    options.print_json(
        {
            "applied": [
                {"name": proof.plan.name, "candidate": proof.winner.name, "run": proof.run}
                | ({"standard": proof.result.standard} if proof.plan.spec.judge else {})
                for proof in changes.applied
            ],
            "in_use": [proof.plan.name for proof in changes.in_use],
            "skipped": [{"name": n, "reason": str(why)} for n, why in changes.skipped.items()],
            "files": list(map(str, changes.edits.files)),
            "written": bool(changes.edits.files) and not dry_run,
            "diff": diff,
            "notes": changes.edits.notes,
        }
    )


def _print_text(changes: "SourceChanges", diff: str, dry_run: bool) -> None:
    from noworse.core.formatting import plain
    from noworse.harness.reports.free_text import judges_verdict

    for line in plain(diff).split("\n") if diff else ():
        click.secho(line, fg=_COLOURS.get(line[:1]))
    verb = "would move" if dry_run else "moved"
    lines = [
        *(f"{name}: skipped. {why}" for name, why in changes.skipped.items()),
        *(f"{p.plan.name}: already on {p.winner.name}." for p in changes.in_use),
        *(f"{p.plan.name}: {verb} to {p.winner.name}, by run {p.run}." for p in changes.applied),
        *(
            f"{p.plan.name}: {judges_verdict(p.winner.audit)}"
            for p in changes.applied
            if p.result.standard == "judge"
        ),
        *dict.fromkeys(changes.edits.notes),
    ]
    click.echo(plain("\n".join(lines)))
