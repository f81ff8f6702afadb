"""Runs on a real cluster whose nodes stay up."""

import json
import signal
import socket
import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from testkit.project import case, number_in, right, wrong_on
from testkit.ray_cluster import eventually
from testkit.rollout import process
from testkit.server import error
from testkit.shop import serve_as
from tests.cluster.helpers import Gauge
from tests.optimizer.scripted_models import RULE, fixed_by, has_rule, rewriting

pytestmark = pytest.mark.cluster

UNTIMED = ("calls", "errors", "accuracy", "cost_per_call", "cost_per_completed")


def figures(ran):
    sides = [ran.migration["incumbent"], *ran.migration["candidates"]]
    return ran.code, [[side[name] for name in UNTIMED] for side in sides]


def test_a_cluster_gives_the_figures_of_one_machine_and_fills_the_same_store(project, nodes):
    project.server.models["new"] = wrong_on(lambda number: number % 3 == 0)
    there = project.migrate("--exhaustive", "--ray", nodes.address)
    assert "Ray workers: 2" in there.text
    sent = Counter(json.dumps(asked.body) for asked in project.server.asked)
    project.server.asked.clear()

    assert figures(project.migrate("--exhaustive")) == figures(there)
    assert not project.server.asked
    assert figures(project.migrate("--exhaustive", "--fresh")) == figures(there)
    assert Counter(json.dumps(asked.body) for asked in project.server.asked) == sent
    assert there.code == 1
    assert eventually(lambda: not nodes.workers())


def test_concurrency_and_rpm_hold_across_workers_with_retries_counted(project, nodes):
    seen = set()

    def fails_once(asked):
        first = number_in(asked) not in seen
        seen.add(number_in(asked))
        return error(500, "Busy") if first else right(asked)

    old, new = Gauge(0.2), Gauge(reply=fails_once)
    project.server.models.update(old=old, new=new)
    project.models["new"]["rpm"] = 600
    project.migration.update(concurrency=5, repeats=1)
    ran = project.migrate("--exhaustive", "--ray", nodes.address)
    assert ran.candidate["accuracy"] == 1
    assert max(old.crowds) == 5
    assert len(new.times) == 80
    # Any 40 gaps take 4 s. The slack is for the way from the driver to the server.
    assert min(b - a for a, b in zip(new.times, new.times[40:], strict=False)) > 3.3


def tenth(fault):
    numbers = count(1)
    return Gauge(reply=lambda asked: fault if next(numbers) == 10 else right(asked))


def test_throttling_seen_by_one_worker_pauses_them_all(project, nodes):
    project.server.models["new"] = new = tenth(error(429, "Slow down", {"retry-after": "3"}))
    project.migration.update(concurrency=2, repeats=3)
    assert project.migrate("--exhaustive", "--ray", nodes.address).candidate["errors"] == 0
    assert len(new.times) == 121
    assert new.times[60] - new.times[9] >= 3


def test_the_spend_cap_holds_across_workers(project, nodes):
    project.migration["max_spend"] = 0.004
    ran = project.migrate("--exhaustive", "--ray", nodes.address)
    sides = ran.migration["incumbent"], ran.candidate
    assert ran.code == 3
    assert "spend cap" in ran.text
    assert sum(side["calls"] for side in sides) == len(project.server.asked)
    assert 0.003 < sum(side["calls"] * side["cost_per_call"] for side in sides) <= 0.004


def test_a_line_that_one_worker_hangs_up_stops_the_candidate_on_all(project, nodes):
    project.server.models["new"] = new = tenth(error(401, "Bad key"))
    project.migration.update(concurrency=2)
    ran = project.migrate("--exhaustive", "--ray", nodes.address)
    assert ran.code == 3
    assert "Bad key" in ran.text
    assert len(new.times) < 60


def test_workers_get_the_key_but_ray_writes_down_neither_it_nor_a_case(project, nodes):
    project.file(".env", "NEW_KEY=sk-only-in-dotenv\n")
    project.baml = project.baml.replace('model "new"', 'model "new"\n    api_key env.NEW_KEY')
    assert project.migrate("--ray", nodes.address).code == 0
    keys = {asked.headers["Authorization"] for asked in project.server.calls("new")}
    assert keys == {"Bearer sk-only-in-dotenv"}
    kept = [path.read_bytes() for path in nodes.home.rglob("*") if path.is_file()]
    assert kept
    assert not any(b"sk-only-in-dotenv" in text or b"at Shop" in text for text in kept)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_chat_workflow_is_played_out_on_workers(shop, nodes, provider):
    shop.keep("eligible", 4)
    serve_as(shop, provider)
    there = shop.migrate("--exhaustive", "--ray", nodes.address)
    assert there.candidate["accuracy"] == 1
    assert figures(shop.migrate("--exhaustive", "--fresh")) == figures(there)


def test_a_worker_that_would_call_another_bundle_refuses(shop, nodes):
    shop.keep("eligible", 4)
    shop.file(
        "differs_on_nodes.py",
        "import os\n"
        "__file__ = os.__file__ if 'ON_A_NODE' in os.environ else __file__\n"
        "def validate(arguments): pass\n",
    )
    shop.migration["tools"]["issue_refund"]["validator"] = "differs_on_nodes:validate"
    ran = shop.migrate("--ray", nodes.address)
    assert ran.code == 2
    assert "with another parser" in ran.text
    assert not shop.server.asked


def test_a_prompt_is_repaired_on_a_cluster(project, nodes):
    project.cases = [case(number) for number in range(100, 160)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = {"reflection": "thinker"}
    project.add_model("thinker", rewriting(lambda old: f"{RULE} {old}"))
    project.server.models["new"] = fixed_by(has_rule)
    ran = project.migrate("--ray", nodes.address)
    assert ran.code == 0
    assert ran.migration["candidates"][-1]["repaired_from"] == "New"
    assert project.server.calls("thinker")


def test_an_address_where_nothing_listens_is_bad_usage(project, nodes):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        ran = project.migrate("--ray", address)
    assert ran.code == 2
    assert f"{address} cannot be used" in ran.text
    assert not project.server.asked


def test_a_harvest_finds_the_same_disagreements_on_a_cluster(project, nodes):
    project.cases = [{"id": each["id"], "input": each["input"]} for each in project.cases]
    project.server.models["new"] = wrong_on(lambda number: number in (3, 7))
    ran = project.run("harvest", "--json", "--ray", nodes.address)
    assert "Ray workers: 2" in ran.text
    assert sorted(each["input"]["note"][:6] for each in ran.json["disagreements"]) == [
        "Paid 3",
        "Paid 7",
    ]


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_worker_outlives_its_driver(project, nodes, ending, code):
    project.server.models["new"] = Gauge(60)
    project.write()
    command = [sys.executable, "-m", "noworse.harness.cli", "--ray", nodes.address]
    with process(command, stderr=subprocess.PIPE) as driver:
        assert eventually(lambda: project.server.calls("new"), 120)
        assert len(nodes.workers()) == 2
        driver.send_signal(ending)
        assert "Traceback" not in driver.communicate(timeout=30)[1]
    assert driver.returncode == code
    assert eventually(lambda: not nodes.workers())
