"""`noworse scan`: the models that a code base names, and when each one ends."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.scan.survey import Survey
    from noworse.harness.spec.catalog import Catalog

_DAYS = click.IntRange(min=0)


@click.command("scan")
@click.argument(
    "folder", metavar="[DIR]", default=".", type=click.Path(True, file_okay=False, path_type=Path)
)
@click.option(
    "--fail-within",
    type=_DAYS,
    metavar="DAYS",
    help="Exit 1 if a model shuts down within DAYS or already has; else 3 if one is unknown.",
)
@click.option("--allow-unknown", is_flag=True, help="With --fail-within, let unknown ids pass.")
@click.option(
    "--notice",
    type=_DAYS,
    metavar="DAYS",
    help="How long before a shutdown the decision is due. Default: 30.",
)
@click.option(
    "--exclude", multiple=True, metavar="PATTERN", help="Skip paths, as .gitignore would."
)
@options.today
@click.option(
    "--sarif",
    "sarif_file",
    type=options.FILE,
    help="Also write SARIF to this file, for code scanning.",
)
@options.as_json
@options.spec
def command(
    folder: Path,
    fail_within: int | None,
    allow_unknown: bool,
    notice: int | None,
    exclude: tuple[str, ...],
    today: date,
    sarif_file: Path | None,
    as_json: bool,
    spec: Path | None,
) -> None:
    """Find model ids in a code base, with their shutdown dates."""
    from noworse.harness.scan.deadlines import NOTICE_DAYS
    from noworse.harness.scan.survey import survey

    notice = NOTICE_DAYS if notice is None else notice
    found = survey(folder, _catalog(spec, folder), today, notice, exclude)
    _print(found, as_json)
    if sarif_file:
        _write_sarif(found, sarif_file, folder.resolve(), fail_within)
    if fail_within is not None:
        _gate(found, fail_within, allow_unknown)


def _catalog(spec: Path | None, folder: Path) -> "Catalog":
    from noworse.harness.spec.catalog import Catalog
    from noworse.harness.spec.workspace import SPEC_NAMES, find_spec, load_workspace

    beside = (folder / name for name in SPEC_NAMES if (folder / name).is_file())
    spec = spec or next(beside, None) or find_spec()
    return load_workspace(spec).catalog if spec else Catalog()


def _print(found: "Survey", as_json: bool) -> None:
    from noworse.core.formatting import plain
    from noworse.harness.scan.output import table_lines

    if as_json:
        skipped = [each._asdict() for each in found.skipped]
        options.print_json({"models": found.uses, "files": found.files, "skipped": skipped})
    else:
        click.echo("\n".join(plain(line).replace("\n", r"\n") for line in table_lines(found)))
    for file, reason in found.skipped:
        click.echo(f"warning: {plain(file)} was not read: {reason}.", err=True)


def _write_sarif(found: "Survey", file: Path, folder: Path, fail_within: int | None) -> None:
    import msgspec

    from noworse.files.text import write_atomically
    from noworse.files.walk import repository
    from noworse.harness.scan.output import sarif

    inside = folder.relative_to(repository(folder)).as_posix()
    write_atomically(file, msgspec.json.encode(sarif(found, inside, fail_within)))


def _gate(found: "Survey", days: int, allow_unknown: bool) -> None:
    from noworse.core.formatting import some
    from noworse.core.verdicts import Verdict

    if ending := sorted({use.model for use in found.uses if use.ends_within(days, found.today)}):
        click.echo(f"FAIL: shut down within {days:,} days: {some(ending)}.", err=True)
        raise SystemExit(Verdict.FAIL.exit_code)
    unknown = sorted({use.model for use in found.uses if use.status == "unknown"})
    if unknown and not allow_unknown:
        click.echo(
            f"INCONCLUSIVE: nothing is known of {some(unknown)}. "
            "Add each under `models:` in the spec, or pass --allow-unknown.",
            err=True,
        )
        raise SystemExit(Verdict.INCONCLUSIVE.exit_code)
