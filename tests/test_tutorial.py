"""The tutorial's own files and commands, and the output that it shows."""

import re
import shlex
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from openai import OpenAI

from testkit import ticket_models
from testkit.project import noworse

CHECKOUT = Path(__file__).parent.parent
PAGE = (CHECKOUT / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


class DayOfTheTutorial(date):
    @classmethod
    def today(cls):
        return date(2027, 1, 2)


@pytest.fixture
def tickets(tmp_path, server, monkeypatch):
    shutil.copytree(ticket_models.EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    for module in ("plan.check", "plan.proof", "migrate.pipeline", "reports.sentences"):
        monkeypatch.setattr(f"noworse.harness.{module}.date", DayOfTheTutorial)
    server.models.update(ticket_models.models(seconds=0))
    return tmp_path


def steady(text):
    """Without what depends on the machine: latencies, and where the terminal breaks a line."""
    return " ".join(re.sub(r"[\d,.]+ ms|─+", "~", text).split())


def missing(shown, printed):
    """The first piece that was not printed after the piece before it."""
    rest = steady(printed)
    for piece in map(steady, re.split(r"(?m)^…$", shown)):
        if piece not in rest:
            return piece
        rest = rest[rest.index(piece) + len(piece) :]
    return None


def test_each_command_prints_what_the_tutorial_shows(tickets):
    codes = []
    for kind, text in BLOCKS:
        if kind == "yaml":
            # Loopback latency on a busy machine is noise.
            (tickets / "migrations.yaml").write_text(f"{text}      p95_ratio: 1000\n")
        elif kind == "console":
            command, shown = text.removeprefix("$ noworse ").split("\n", 1)
            ran = noworse(*shlex.split(command))
            assert missing(shown, ran.err + ran.out) is None, ran.text
            codes.append(ran.code)
    assert codes == [0, 0, 1, 0, 0]
    assert ticket_models.RULE in (tickets / "tickets.py").read_text()


def test_the_tutorial_shows_the_files_of_the_example():
    shown = dict(BLOCKS)
    assert (ticket_models.EXAMPLE / "tickets.py").read_text() == shown["python"]
    assert (ticket_models.EXAMPLE / "cases.csv").read_text().startswith(shown["csv"])


def test_the_command_that_starts_the_models_prints_how_to_reach_them():
    [module] = re.findall(r"(?m)^python -m (testkit\S+)", PAGE)
    command = [sys.executable, "-m", module]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True) as models:
        try:
            env = dict(re.findall(r"(\w+)=(\S+)", models.stdout.readline()))
            with OpenAI(base_url=env["OPENAI_BASE_URL"], api_key=env["OPENAI_API_KEY"]) as client:
                asked = [{"role": "user", "content": "I forgot my password."}]
                reply = client.chat.completions.create(model="gpt-4o", messages=asked)
            assert reply.choices[0].message.content == "login"
        finally:
            models.terminate()
