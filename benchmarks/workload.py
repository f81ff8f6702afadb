"""The project that the speed benchmarks run, and the measurement of one process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

NOWORSE = str(Path(sys.executable).with_name("noworse"))
_ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
INSTRUCTION = "Extract the expense from the note. Answer in JSON with merchant and total."
BAML = """\
class Expense {
  merchant string
  total float
}

client<llm> Old {
  provider openai-generic
  options {
    base_url "URL"
    model "old"
  }
}

function Extract(note: string) -> Expense {
  client Old
  prompt #"
    {{ _.role("system") }}
    Extract the expense from the note.
    {{ ctx.output_format }}
    {{ _.role("user") }}
    {{ note }}
  "#
}
"""
APP = """\
import json

from openai import OpenAI

MODEL = "old"
client = OpenAI(base_url={url!r}, api_key="none")

def ask(text):
    messages = [dict(role="system", content={instruction!r}), dict(role="user", content=text)]
    reply = client.chat.completions.create(model=MODEL, messages=messages, stream={stream})
    if {stream}:
        return "".join(each.delta.content or "" for chunk in reply for each in chunk.choices)
    return reply.choices[0].message.content

def extract(note: str):
    return json.loads([ask(note + "." * step) for step in range({calls})][-1])
"""


class Measured(NamedTuple):
    cpu: float
    """Seconds of user and system time, child processes included."""
    wall: float
    megabytes: float
    output: str


def measure(
    *command: object,
    cwd: Path,
    env: dict[str, str] | None = None,
    ok: tuple[int, ...] = (0,),
    watch: Callable[[int], None] = lambda pid: None,
) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=_ENV | (env or {}), stdout=out, stderr=err
        )
        watch(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode not in ok:
            raise SystemExit(f"{command} failed:\n{out.read()[-3000:]}{err.read()[-3000:]}")
        return Measured(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, out.read())


def cpu_seconds(pid: int) -> float:
    """Of a process that is still running. Linux only."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def case(number: int, words: int = 0) -> dict[str, Any]:
    note = f"Paid {number}.50 at Shop {number} for lunch after the meeting.{' etc' * words}"
    expect = {"merchant": f"Shop {number}", "total": number + 0.5}
    return {"id": f"c{number}", "input": {"note": note}, "expect": expect}


def write_lines(path: Path, rows: Any) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def write_project(
    folder: Path, url: str, cases: int, *, candidates: int = 1, words: int = 0, **settings: Any
) -> Path:
    """Under --exhaustive it makes one call for each case and model."""
    (folder / "baml_src").mkdir(parents=True)
    (folder / "baml_src/main.baml").write_text(BAML.replace("URL", url))
    return _write_suite(folder, url, cases, candidates, words, {"function": "Extract"} | settings)


def write_app(
    folder: Path, url: str, cases: int, *, calls: int = 1, stream: bool = False, **settings: Any
) -> Path:
    """The same suite for an app on OpenAI's SDK, which makes `calls` calls for each case."""
    folder.mkdir(parents=True, exist_ok=True)
    source = APP.format(url=url, instruction=INSTRUCTION, calls=calls, stream=stream)
    (folder / "app.py").write_text(source)
    task = {"app": {"call": "app:extract"}, "incumbent": "old"}
    return _write_suite(folder, url, cases, 1, 0, task | settings)


def _write_suite(
    folder: Path, url: str, cases: int, candidates: int, words: int, settings: dict[str, Any]
) -> Path:
    write_lines(folder / "cases.jsonl", (case(number, words) for number in range(cases)))
    names = [f"new{number}" for number in range(candidates)]
    entry = {"price": {"input": 1, "output": 2}, "base_url": url}
    migration = {
        "corpus": "cases.jsonl",
        "candidates": names,
        # Under a tighter ratio, slow calls at a server on loopback bring on the queue probe, and
        # noworse would make 12 more calls than the other tools.
        "budget": {"accuracy_drop": 0.05, "p95_ratio": 100},
        "repeats": 1,
        "concurrency": 32,
        "max_spend": 1000,
    }
    spec = {
        "models": dict.fromkeys(["old", *names], entry),
        "migrations": {"bench": migration | settings},
    }
    (folder / "migrations.yaml").write_text(json.dumps(spec))
    return folder


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is known."""
    for row in chain([header, ["---", *["--:"] * (len(header) - 1)]], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
