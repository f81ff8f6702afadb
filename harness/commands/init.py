"""`noworse init`."""

from pathlib import Path

import click

from noworse.harness.commands import options

_EXAMPLES = """\b
Examples:
  noworse init                beside baml_src/: a migration for each function, tests as cases
  noworse init                beside an app: a spec with its model, and models to try
  noworse init evals          in a folder with neither: an example of a chat workflow
  noworse init --demo demo    two small local models, and no API key
  noworse init --from LOG...  a migration for each call site in the logs, with its cases
"""


@click.command("init", epilog=_EXAMPLES)
@click.argument("paths", metavar="[FOLDER]", nargs=-1, type=click.Path(path_type=Path))
@click.option("--demo", is_flag=True, help="Write the example that needs no API key.")
@click.option(
    "--from",
    "sources",
    metavar="FILE...",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Start from logs, or from a promptfoo configuration.",
)
@click.option("--model", help="With --from: the incumbent, where the files name no model.")
@click.option(
    "--sample", type=click.IntRange(min=1), metavar="N", help="With --from: keep N cases of each."
)
@options.as_json
def command(
    paths: tuple[Path, ...],
    demo: bool,
    sources: tuple[Path, ...],
    model: str | None,
    sample: int | None,
    as_json: bool,
) -> None:
    """Start a project from what is in the folder. It overwrites nothing, and calls no model."""
    from noworse.core.formatting import plain
    from noworse.harness.init.scaffold import init
    from noworse.harness.reports.diagnostics import print_findings
    from noworse.harness.reports.document import finding_document

    more = [path for path in paths if sources and path.is_file()]
    folder = _folder([path for path in paths if path not in more], bool(sources))
    if sources and not demo:
        from noworse.harness.init.from_files import init_from

        scaffold = init_from(folder, [*sources, *more], model, sample)
    elif sources or model or sample:
        raise click.UsageError("--model and --sample need --from. --from cannot go with --demo.")
    else:
        scaffold = init(folder, demo)
    files = [str(folder / name) for name in scaffold.files]
    if as_json:
        findings = list(map(finding_document, scaffold.findings))
        options.print_json({"kind": scaffold.kind, "files": files, "findings": findings})
        return
    print_findings(scaffold.findings, options.console())
    place = "" if folder == Path() else f", in {folder}"
    steps = (f"  {number}. {step}" for number, step in enumerate(scaffold.steps, 1))
    lines = ["Wrote:", *(f"  {file}" for file in files), f"\nNext{place}:", *steps]
    click.echo(plain("\n".join(lines)))


def _folder(paths: list[Path], has_sources: bool) -> Path:
    """After --from, a name with a suffix is likelier a misspelt log than a new folder."""
    for path in paths:
        if path.is_file() or (has_sources and path.suffix and not path.is_dir()):
            what = "is a file, not a folder" if path.is_file() else "does not exist"
            raise click.UsageError(f"{click.format_filename(path)} {what}.")
    if len(paths) > 1:
        raise click.UsageError("Name one folder at most.")
    return paths[0] if paths else Path()
