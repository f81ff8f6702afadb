"""noworse beside other harnesses: the same calls and checks, on the same loopback server.

It installs the others under .tools/ (promptfoo needs micromamba, for Node), and then measures
in a network namespace that has only loopback, since promptfoo reports home even when told not to.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from benchmarks.app_peers import compare_on_an_app, measure_the_proxy
from benchmarks.model_server import calls_since_asked, serving
from benchmarks.peer_tools import (
    ENV,
    RIVALS,
    ROOT,
    install_promptfoo,
    install_python_tools,
    promptfoo_eval,
)
from benchmarks.workload import (
    INSTRUCTION,
    NOWORSE,
    Measured,
    case,
    measure,
    print_table,
    write_lines,
    write_project,
)


class Load(NamedTuple):
    url: str
    calls: int
    concurrency: int

    def cases(self) -> list[dict]:
        """Each case twice, as noworse sends it to two models."""
        return [case(number // 2) for number in range(self.calls)]


Ran = tuple[Measured, int, float | None]
"""The process, the calls that passed, and the p95 that the tool reports."""


def noworse(folder: Path, load: Load) -> Ran:
    write_project(folder, load.url, load.calls // 2, concurrency=load.concurrency // 2)
    ran = measure(NOWORSE, "migrate", "--exhaustive", "--json", cwd=folder, ok=(0, 3))
    migration = json.loads(ran.output)["migrations"][0]
    sides = (migration["incumbent"], migration["candidates"][0])
    passed = round(sum(side["accuracy"] * side["calls"] for side in sides))
    return ran, passed, max(side["p95_ms"] for side in sides)


def script(name: str, folder: Path, load: Load) -> Ran:
    cases = write_lines(folder / "cases.jsonl", load.cases())
    command = (RIVALS / "bin/python", "-m", f"benchmarks.rivals.{name}")
    ran = measure(*command, load.url, cases, load.concurrency, cwd=folder, env=ENV)
    result = json.loads(ran.output.splitlines()[-1])
    return ran, result["passed"], result["p95_ms"]


def promptfoo(folder: Path, load: Load) -> Ran:
    prompt = [{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": "{{note}}"}]
    provider = {"id": "openai:chat:old", "config": {"apiBaseUrl": load.url, "apiKey": "x"}}
    config = {"prompts": [json.dumps(prompt)], "providers": [provider]}
    ran, rows = promptfoo_eval(measure, folder, config, load.cases(), load.concurrency)
    return ran, sum(row["success"] for row in rows), _p95([row["latencyMs"] for row in rows])


def baml_test(folder: Path, load: Load) -> Ran:
    write_project(folder, load.url, 0)
    blocks = [
        f'test c{index} {{\n  functions [Extract]\n  args {{ note "{each["input"]["note"]}" }}\n'
        + "".join(
            f"  @@assert({name}, {{{{ this.{name} == {json.dumps(value)} }}}})\n"
            for name, value in each["expect"].items()
        )
        + "}\n"
        for index, each in enumerate(load.cases())
    ]
    (folder / "baml_src/tests.baml").write_text("".join(blocks))
    command = (Path(NOWORSE).with_name("baml-cli"), "test", "--parallel", load.concurrency)
    ran = measure(*command, "--junit", "--junit-path", "junit.xml", cwd=folder, env=ENV)
    tests = list(ElementTree.parse(folder / "junit.xml").iter("testcase"))
    passed = sum(test.find("failure") is None for test in tests)
    return ran, passed, _p95([float(test.get("time", 0)) * 1000 for test in tests])


def _p95(values: list[float]) -> float:
    return sorted(values)[int(0.95 * len(values))]


Tool = Callable[[Path, Load], Ran]
TOOLS: dict[str, Tool] = {
    "noworse": noworse,
    "bare aiohttp loop": partial(script, "bare"),
    "pydantic-evals": partial(script, "with_pydantic_evals"),
    "dspy.Evaluate": partial(script, "with_dspy"),
    "baml-cli test": baml_test,
    "promptfoo": promptfoo,
    "Inspect": partial(script, "with_inspect"),
}
SLOW = ("baml-cli test", "promptfoo", "Inspect")
"""Left out at 10,000 calls unless --all is given: each takes minutes."""
APP_PARTS = {"app": compare_on_an_app, "proxy": measure_the_proxy}
PARTS = [*TOOLS, *APP_PARTS]


def run(tool: Tool, load: Load) -> tuple[Measured, float | None]:
    with tempfile.TemporaryDirectory() as folder:
        ran, passed, p95 = tool(Path(folder), load)
    made = calls_since_asked(load.url)
    assert made == passed == load.calls, f"{tool} made {made} calls and passed {passed}"
    return ran, p95


def row(name: str, fast: str, slow: str, everything: bool) -> list[str]:
    tool = TOOLS[name]
    run(tool, Load(fast, 20, 4))  # fills the caches of compiled code
    small = min(run(tool, Load(fast, 1000, 64))[0] for _ in range(1 if name in SLOW else 3))
    large = run(tool, Load(fast, 10_000, 64))[0] if everything or name not in SLOW else None
    p95 = run(tool, Load(slow, 1024, 256))[1]
    sized = [f"{large.cpu:.1f}", f"{large.megabytes:.0f}"] if large else ["", ""]
    print(name, "is measured", file=sys.stderr)
    return [name, f"{small.cpu:.2f}", f"{small.megabytes:.0f}", *sized, f"{p95:.0f}" if p95 else ""]


def compare(tools: list[str], everything: bool) -> None:
    with serving() as fast, serving(0.5) as slow:
        rows = [row(name, fast, slow, everything) for name in tools]
    header = ["CPU s, 1,000 calls", "MB", "CPU s, 10,000 calls", "MB", "p95 for a true 500 ms"]
    print_table(["", *header], rows)
    helps = {"noworse": NOWORSE, "Inspect": RIVALS / "bin/inspect"}
    seconds = {
        name: min(measure(command, "--help", cwd=ROOT).cpu for _ in range(5))
        for name, command in helps.items()
    }
    print_table(["", "CPU s, --help"], [[name, f"{cpu:.3f}"] for name, cpu in seconds.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--all", action="store_true", help="run the slow ones at 10,000 calls too")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    parts = options.parts or PARTS
    if unknown := [name for name in parts if name not in PARTS]:
        parser.error(f"`{unknown[0]}` is none of: {', '.join(PARTS)}")
    tools = [name for name in parts if name in TOOLS]
    if not options.isolated:
        if tools:
            install_python_tools()
        if {"promptfoo", "app"}.intersection(parts):
            install_promptfoo()
        again = [sys.executable, "-m", "benchmarks.peers", "--isolated", *sys.argv[1:]]
        os.execvp(
            "unshare", ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *again]
        )
    if tools:
        compare(tools, options.all)
    for name in parts:
        if name in APP_PARTS:
            APP_PARTS[name]()


if __name__ == "__main__":
    main()
