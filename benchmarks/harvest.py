"""What a harvest and a review cost, and how often the verdict after a review is wrong.

    python -m benchmarks.harvest speed [CASES ...]
    python -m benchmarks.harvest verdicts [RUNS]

`speed` runs the real commands against a scripted model that differs on 1% of the cases.
`verdicts` is a simulation: the real gate, models exactly on the margin, a reviewer who never errs.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.model_server import calls_since_asked, serving
from benchmarks.workload import NOWORSE, case, measure, print_table, write_lines, write_project
from noworse.core.verdicts import Verdict
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.review.blind_review import Review
from noworse.harness.review.disagreements import Disagreements
from noworse.harness.review.review_server import Choice
from noworse.harness.spec.workspace import load_workspace
from testkit import worlds
from testkit.worlds import play_reviewed

# The scripted model reads the last payment that it is sent.
MISLEADING = '{{ _.role("user") }} {{ note }} {% if "07.50" in note %}Paid 0.50 at Shop{% endif %}'


def speed(cases: int, url: str, root: Path) -> list[str]:
    write_project(root, url, 0, repeats=3)
    spec = json.loads((path := root / "migrations.yaml").read_text())
    spec["migrations"]["bench"]["candidates"] = [{"model": "new0", "prompt": "prompt.txt"}]
    path.write_text(json.dumps(spec))
    (root / "prompt.txt").write_text(MISLEADING)
    write_lines(root / "cases.jsonl", ({"input": case(n)["input"]} for n in range(cases)))
    reading = measure(NOWORSE, "check", cwd=root)
    first = measure(NOWORSE, "harvest", "--json", cwd=root)
    found, calls = len(json.loads(first.output)["disagreements"]), calls_since_asked(url)
    if found != len(range(107, cases, 100)):
        raise SystemExit(f"The harvest found {found} disagreements.")
    return [
        *(f"{count:,}" for count in (cases, calls)),
        f"{first.cpu:.1f}",
        f"{first.cpu / calls * 1000:.2f}",
        *(f"{each.megabytes:.0f}" for each in (first, reading)),
        f"{seconds_to_save(path):.2f}",
    ]


def seconds_to_save(spec: Path) -> float:
    workspace = load_workspace(spec)
    with Disagreements(workspace.state) as table:
        review = Review(make_plans(workspace, Selection()), table)
        review.choose(0, Choice("left"))
        started = time.process_time()
        review.choose(1, Choice("left"))
        return time.process_time() - started


def verdicts(name: str, runs: int) -> list[str]:
    rng, chances = np.random.default_rng(0), worlds.mix(name, 200)
    counts = Counter(play_reviewed(chances, rng) for _ in range(runs))
    return [name, *(f"{counts[each] / runs:.1%}" for each in (Verdict.PASS, Verdict.FAIL))]


def main(what: str = "speed", *sizes: str) -> None:
    if what == "verdicts":
        rows = [verdicts(name, int(sizes[0]) if sizes else 500) for name in worlds.MIXES]
        print_table(["200 cases on the margin", "wrong PASS", "wrong FAIL"], rows)
        return
    with serving() as url, tempfile.TemporaryDirectory() as folder:
        rows = [speed(int(n), url, Path(folder, n)) for n in sizes or ("1000", "10000", "100000")]
    header = ["cases", "calls", "CPU s", "ms a call", "peak MB", "`check` MB", "CPU s a choice"]
    print_table(header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
