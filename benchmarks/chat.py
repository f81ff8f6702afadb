"""CPU per round trip of a chat, beside a BAML call's; and recorded conversations at each provider.

    python -m benchmarks.chat [--cases 5000] [--histories FILE]

Models are scripted, on loopback, and their thread's CPU is left out. FILE is JSON Lines with
`messages` in OpenAI's form, such as tau-bench's historical trajectories.
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.workspace import load_workspace
from testkit.project import UserProject, case
from testkit.server import ModelServer
from testkit.shop import Shop, serve_as

EXPENSE = {
    "type": "object",
    "properties": {"merchant": {"type": "string"}, "total": {"type": "number"}},
    "required": ["merchant", "total"],
}
ROUNDS = 3


def baml(root, server, size):
    project = UserProject(root, server)
    project.cases = [case(number) for number in range(size)]
    return project


def plain_chat(root, server, size):
    """The same cases and replies as `baml`."""
    project = baml(root, server, size)
    project.cases = [{**each, "input": each["input"]["note"]} for each in project.cases]
    project.file("result.json", json.dumps(EXPENSE))
    project.file("system.md", "Extract the expense.")
    del project.migration["function"]
    chat = {"system": "system.md", "schema": "result.json"}
    project.migration.update(chat=chat, incumbent="new", candidates=["new"])
    project.add_model("new")
    return project


def refund(root, server, size):
    """Each copy of the corpus has order ids of its own, so that no call is seen twice."""
    shop = Shop(root, server)
    text = json.dumps(shop.cases)
    copies = (
        json.loads(text.replace('"A', f'"A{n}').replace(" A", f" A{n}").replace("#A", f"#A{n}"))
        for n in range(1 + size // 480)
    )
    shop.cases = [{**each, "id": None} for copy in copies for each in copy]
    return shop


async def play(project):
    """The candidate's trials and scores, and the CPU seconds that this thread spent on them."""
    (plan,) = make_plans(load_workspace(project.write()), Selection())
    jobs = [Job(plan.candidates[0], each) for each in plan.cases]
    async with Runner(plan.workspace, plan.spec) as runner:
        await runner.run([jobs[0]._replace(series="warm-up")])
        started = time.thread_time()
        trials = await runner.run(jobs)
        scores = [
            trial and plan.trial_scorer.observe(job.model, job.case, trial)
            for job, trial in zip(jobs, trials, strict=True)
        ]
        return trials, scores, time.thread_time() - started


def ms_per_round_trip(build, size):
    with TemporaryDirectory() as folder, ModelServer() as server:
        project = build(Path(folder), server, size)
        project.migration["max_spend"] = 1e6
        trials, scores, seconds = asyncio.run(play(project))
    assert all(score.passed for score in scores)
    return 1000 * seconds / sum(len(trial.turns) for trial in trials)


def compare_cpu(size):
    builds = (baml, plain_chat, refund)
    rounds = [[ms_per_round_trip(build, size) for build in builds] for _ in range(ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    for build, ms in zip(builds, best, strict=True):
        print(f"{build.__name__:<11}{ms:6.3f} ms a round trip, {ms / best[0]:.2f}x BAML's")


def replay_histories(path):
    """Each conversation up to each point at which the assistant spoke."""
    logs = [json.loads(line)["messages"] for line in path.read_text().splitlines()]
    cuts = [log[:end] for log in logs for end in range(len(log)) if log[end]["role"] == "assistant"]
    names = {c["function"]["name"] for log in logs for m in log for c in m.get("tool_calls") or ()}
    for provider in ("openai", "anthropic", "gemini", "bedrock"):
        with TemporaryDirectory() as folder, ModelServer() as server:
            shop = Shop(Path(folder), server)
            serve_as(shop, provider)
            shop.file("tools.json", json.dumps([{"name": name} for name in sorted(names)]))
            shop.migration.update(chat={"tools": "tools.json"}, tools={}, max_spend=1e6)
            shop.cases = [{"id": n, "input": {"messages": cut}} for n, cut in enumerate(cuts)]
            server.models["new"] = _strict
            trials, _, _ = asyncio.run(play(shop))
        print(f"{provider:<11}{dict(Counter(str(trial and trial.outcome) for trial in trials))}")


def _strict(asked):
    """Refuses what the vendors refuse: an id used twice, an unpaired call, an empty result."""
    calls = asked.exchanges
    assert len({each.id for each in calls}) == len(calls)
    assert all(each.id == each.answered_id and each.result != "" for each in calls)
    return "Done"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--histories", type=Path)
    options = parser.parse_args()
    if options.histories:
        replay_histories(options.histories)
    else:
        compare_cpu(options.cases)
