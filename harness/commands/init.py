"""`noworse init`."""

from pathlib import Path

import click

from noworse.harness.commands import options

_EXAMPLES = """\b
Examples:
  noworse init                beside baml_src/: a migration for each function, tests as cases
  noworse init evals          in a folder with no BAML: an example of a chat workflow
  noworse init --demo demo    two small local models, and no API key
"""


@click.command("init", epilog=_EXAMPLES)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--demo", is_flag=True, help="Write the example that needs no API key.")
@options.as_json
def command(folder: Path, demo: bool, as_json: bool) -> None:
    """Start a project from what is in the folder. It overwrites nothing, and calls no model."""
    from noworse.core.formatting import plain
    from noworse.harness.init.scaffold import init
    from noworse.harness.reports.diagnostics import print_findings
    from noworse.harness.reports.document import finding_document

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
