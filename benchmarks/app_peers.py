"""One Python app on two models, through `app:` and through promptfoo's Python provider."""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.model_server import calls_since_asked, serving
from benchmarks.peer_tools import ENV, promptfoo_eval
from benchmarks.process_tree import MeasuredTree, measure_tree
from benchmarks.workload import NOWORSE, case, print_table, write_app

CASES = 1000
MODELS = ("old", "new0")
AT_ONCE = 32
"""For each model."""
LONG_CHAIN = 5

PROVIDER = """\
import json

import app

def call_api(prompt, options, context):
    app.MODEL = options["config"]["model"]
    return {"output": json.dumps(app.extract(prompt))}
"""
LOOP = """\
import json

import app

cases = [json.loads(line) for line in open("cases.jsonl")] * 2
print(sum(app.extract(**case["input"]) == case["expect"] for case in cases))
"""

Tool = Callable[[Path, int], tuple[MeasuredTree, int]]
"""Given the app's folder and the number of cases, it gives the answers that passed."""


def noworse(folder: Path, _: int) -> tuple[MeasuredTree, int]:
    command = (NOWORSE, "migrate", "--exhaustive", "--json")
    ran = measure_tree(*command, cwd=folder, env=ENV, ok=(0, 3))
    migration = json.loads(ran.output)["migrations"][0]
    sides = (migration["incumbent"], migration["candidates"][0])
    return ran, round(sum(side["accuracy"] * side["calls"] for side in sides))


def promptfoo(workers: int, folder: Path, cases: int) -> tuple[MeasuredTree, int]:
    """Each worker is a warm process that takes one case at a time."""
    (folder / "provider.py").write_text(PROVIDER)
    shared = {"pythonExecutable": sys.executable, "workers": workers}
    providers = [
        {"id": "file://provider.py", "label": model, "config": shared | {"model": model}}
        for model in MODELS
    ]
    config = {"prompts": ["{{note}}"], "providers": providers}
    tests = [case(number) for number in range(cases)]
    ran, rows = promptfoo_eval(measure_tree, folder, config, tests, workers * len(MODELS))
    return ran, sum(row["success"] for row in rows)


def alone(folder: Path, _: int) -> tuple[MeasuredTree, int]:
    ran = measure_tree(sys.executable, "-c", LOOP, cwd=folder)
    return ran, int(ran.output)


TOOLS: dict[str, Tool] = {
    "noworse, 64 at once": noworse,
    "promptfoo, 2 at once": partial(promptfoo, 1),
    # 64 at once would be 64 processes, which on 2 cores miss its time limit for starting.
    "promptfoo, 8 at once": partial(promptfoo, 4),
    "the app in a plain loop": alone,
}


def run(tool: Tool, url: str, cases: int, calls: int = 1, stream: bool = False) -> MeasuredTree:
    with tempfile.TemporaryDirectory() as folder:
        write_app(Path(folder), url, cases, calls=calls, stream=stream, concurrency=AT_ONCE)
        ran, passed = tool(Path(folder), cases)
    made, answers = calls_since_asked(url), len(MODELS) * cases
    assert (made, passed) == (calls * answers, answers), f"{tool}: {made} calls, {passed} passed"
    return ran


def compare_on_an_app() -> None:
    with serving() as url:
        for tool in (noworse, partial(promptfoo, 1)):
            run(tool, url, 20)  # fills the caches of compiled code
        header = ["an app, 2,000 calls", "CPU s, all processes", "the first process", "MB"]
        print_table(header, (_row(name, run(tool, url, CASES)) for name, tool in TOOLS.items()))


def _row(name: str, ran: MeasuredTree) -> list[str]:
    return [name, f"{ran.cpu:.1f}", f"{ran.own_cpu:.1f}", f"{ran.megabytes:.0f}"]


def proxy_ms(url: str, stream: bool) -> float:
    """What one more call in each case adds to noworse's own process, where the proxy runs."""
    short, long = (run(noworse, url, CASES, calls, stream).own_cpu for calls in (1, LONG_CHAIN))
    return 1000 * (long - short) / ((LONG_CHAIN - 1) * len(MODELS) * CASES)


def measure_the_proxy() -> None:
    with serving() as url:
        replies = {"whole": False, "streamed": True}
        rows = ([name, f"{proxy_ms(url, stream):.2f}"] for name, stream in replies.items())
        print_table(["the proxy, by reply", "CPU ms a call"], rows)
