"""`noworse host`."""

from contextlib import suppress
from pathlib import Path

import click

from noworse.harness.commands import options


@click.command("host")
@click.argument("model")
@click.option(
    "--port",
    type=options.PORT,
    help="Default: the port in the model's `base_url` or BAML client, or else a free one.",
)
@options.spec
def command(model: str, port: int | None, spec: Path | None) -> None:
    """Serve a `local:` model until Ctrl-C, for your app or `baml-cli test`.

    MODEL is its key under `models:`. The address is printed once it answers.
    """
    from noworse.core.errors import ProviderError
    from noworse.core.formatting import plain
    from noworse.harness.providers.local.host import LocalHost
    from noworse.harness.providers.local.ports import expected_port, local_source
    from noworse.harness.spec.workspace import load_workspace

    workspace = load_workspace(spec)
    source = local_source(workspace, model)
    port = expected_port(workspace, model) if port is None else port
    host = LocalHost(workspace.root, lambda line: click.echo(plain(line), err=True))
    with suppress(KeyboardInterrupt), host:
        click.echo(host.base_url(source, port))
        click.echo(f"Serving {plain(model)}. Ctrl-C stops it.", err=True)
        host.wait()
        raise ProviderError(f"The server for `{model}` died.", "Check that it fits in memory.")
