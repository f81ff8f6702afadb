"""`noworse testgen`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from noworse.harness.commands import options

if TYPE_CHECKING:
    from noworse.harness.plan.baml_tests import Export

_STALE = 1

_EXAMPLES = """\b
Examples:
  noworse testgen                    then: baml-cli test --from baml_src
  noworse testgen --check            in CI: exit 1 if the file is out of date
  noworse testgen --out /tmp/all     then: baml-cli test --from /tmp/all/shard_001/baml_src
"""


@click.command("testgen", epilog=_EXAMPLES)
@options.names
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write every case under this folder instead, as BAML projects of 300 tests each.",
)
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if a file is stale.")
@options.as_json
@options.spec
def command(
    names: tuple[str, ...], out: Path | None, check: bool, as_json: bool, spec: Path | None
) -> None:
    """Write the corpus as BAML test blocks, in baml_src/generated_tests.baml.

    All migrations share that file, so their names narrow only --out. It calls no model.
    """
    from noworse.harness.plan import baml_tests
    from noworse.harness.spec.workspace import load_workspace

    workspace = load_workspace(spec)
    export = baml_tests.export(workspace, names, out)
    stale = export.stale()
    if not check:
        export.write(stale)
    if as_json:
        _print_json(export, stale)
    else:
        _print_text(export, "out of date; run `noworse testgen`" if check else "written", stale)
    if check and stale:
        raise SystemExit(_STALE)


def _print_json(export: "Export", stale: list[Path]) -> None:
    from noworse.harness.reports.document import finding_document

    options.print_json(
        {
            "path": str(export.place),
            "tests": export.count,
            "stale": list(map(str, stale)),
            "findings": list(map(finding_document, export.findings)),
        }
    )


def _print_text(export: "Export", if_stale: str, stale: list[Path]) -> None:
    from noworse.core.formatting import count
    from noworse.harness.reports.diagnostics import print_findings

    print_findings(export.findings, options.console())
    state = if_stale if stale else "up to date"
    click.echo(f"{export.place} ({count(export.count, 'test')}): {state}.")
