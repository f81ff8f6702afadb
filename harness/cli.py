"""The `noworse` command: it finds the subcommands, and turns every ending into an exit code."""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

_FOLDER = Path(__file__).parent / "commands"
_CRASH = 5
_INTERRUPTED = 130

_EXAMPLES = """\b
Examples:
  noworse init --demo            a project that needs no API key
  noworse check                  can this suite pass, and what will it cost?
  noworse migrate                test each candidate; repair its prompt if it fails
  noworse migrate --candidate openai/gpt-5.1 --cost-down
  noworse apply                  write the passing model into the source

\b
Exit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive, 4 refused, 5 internal error.
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if module := _modules().get(cmd_name):
            command: click.Command = import_module(f"noworse.harness.commands.{module}").command
            return command
        return None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_codes():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_codes():
            return super().invoke(ctx)


@contextmanager
def _exit_codes() -> Iterator[None]:
    """Python and click end a crash, an interrupt and a broken pipe with 1, which here is FAIL."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, SystemExit):
        raise
    except (KeyboardInterrupt, click.Abort):
        click.echo("Interrupted. Finished calls are kept for the next run.", err=True)
        raise SystemExit(_INTERRUPTED) from None
    # A panic inside BAML is not an `Exception`.
    except BaseException as error:
        raise SystemExit(_explain(error)) from None


def _modules() -> dict[str, str]:
    stems = (path.stem for path in _FOLDER.glob("*.py"))
    return {stem.rstrip("_"): stem for stem in stems if stem not in ("__init__", "options")}


def _explain(error: BaseException) -> int:
    from noworse.core.errors import InputError, NoworseError, Where
    from noworse.core.formatting import plain
    from noworse.files.text import NOT_ALLOWED

    if isinstance(error, OSError) and error.errno in NOT_ALLOWED and error.filename:
        remedy = "Change its permissions, or work in a copy of the project."
        error = InputError(f"{error.strerror}.", remedy, Where(str(error.filename)))
    if isinstance(error, NoworseError):
        click.echo(f"error: {plain(str(error))}", err=True)
        return error.exit_code
    if isinstance(error, OSError):
        click.echo(f"error: {plain(str(error))}. No verdict was reached.", err=True)
        return _CRASH
    click.echo(plain("".join(traceback.format_exception(error))), err=True)
    click.echo("This is a bug in noworse, not a verdict. Finished calls are kept.", err=True)
    return _CRASH


@click.group(
    cls=_Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="noworse")
@click.option("--spec", type=click.Path(path_type=Path), hidden=True)
@click.pass_context
def cli(ctx: click.Context, spec: Path | None) -> None:
    """Move an LLM feature to another model, and show that it is no worse."""
    ctx.obj = spec


def main(arguments: list[str] | None = None) -> None:
    # No matrix here is large enough to repay a pool of threads that spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Cases and observations live to the end, so frequent collections only rescan them.
    gc.set_threshold(50_000, 20, 100)
    # Nor is there any gain in collecting them as the process ends.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe in a narrow encoding must not turn a verdict into a crash.
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(arguments, prog_name="noworse")


if __name__ == "__main__":
    main(["migrate", *sys.argv[1:]])
