"""`noworse schema`."""

import click

from noworse.harness.commands import options


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of migrations.yaml, for editors."""
    from noworse.harness.spec.migration import Spec

    options.print_json(Spec.model_json_schema())
