"""`noworse record`: any command's model calls, as a log."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from noworse.harness.proxy.recording import Recorder

_EXAMPLES = """\
The base URLs of OpenAI, Anthropic and Gemini are set to a proxy on loopback. It passes each request
on unchanged, with the app's own key, to the vendor or to the address in your environment or .env.
WebSockets, and calls to an address that is set in code, are not seen.

\b
Examples:
  noworse record -- pytest tests/
  noworse record --out support.jsonl -- node server.mjs
"""


@click.command("record", epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="recorded.jsonl",
    show_default=True,
    help="The log. Calls are added to what it holds.",
)
def command(program: tuple[str, ...], out: Path) -> None:
    """Run a command, and log its model calls, redacted. It ends with the command's exit code."""
    import asyncio

    from noworse.core.formatting import plain
    from noworse.files.environment import environment
    from noworse.files.git import keep_out_of_git
    from noworse.harness.proxy.recording import Recorder
    from noworse.redaction.redactor import Redactor

    out.parent.mkdir(parents=True, exist_ok=True)
    keep_out_of_git(out)
    with out.open("a+b") as log:
        # A line that was cut short must not swallow the next.
        if log.tell() and log.seek(-1, 2) >= 0 and log.read(1) != b"\n":
            log.write(b"\n")
        recorder = Recorder(log, Redactor(), environment(Path()))
        code = asyncio.run(recorder.run(program))
    click.echo(plain(_summary(recorder, out)), err=True)
    raise SystemExit(code)


def _summary(recorder: "Recorder", out: Path) -> str:
    from noworse.core.formatting import count, some

    failed = f" Left out: {count(recorder.failed, 'failed call')}." * bool(recorder.failed)
    if not recorder.models:
        return "No model call was recorded." + (
            failed
            or " The app must take its address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or "
            "GOOGLE_GEMINI_BASE_URL, as the vendors' SDKs do unless the code sets one."
        )
    calls, models = count(recorder.models.total(), "call"), some(list(recorder.models))
    return (
        f"Recorded {calls} to {models} in {out}.{failed}\n"
        "Git ignores it, since names and street addresses are not redacted.\n"
        f"Next: noworse init --from {shlex.quote(str(out))}"
    )
