"""From a log of each layout to a verdict, in three commands and with no edit."""

import sys
from pathlib import Path

import pytest
import yaml

from testkit.project import noworse
from testkit.server import Call
from tests.init.log_layouts import DATA_SETS, LOGS, MODEL, SORT, WITHOUT_A_MODEL, file_text

TICKETS = [f"Ticket {number}" for number in range(70)]
APP = f"""
import openai
client = openai.OpenAI(api_key="sk-own-key")
for text in {TICKETS}:
    asked = [dict(role="system", content={SORT!r}), dict(role="user", content=text)]
    client.chat.completions.create(model={MODEL!r}, messages=asked)
"""

pytestmark = pytest.mark.usefixtures("empty_folder")


def sorting(asked):
    if "sort" in str(asked.body.get("tools")):
        return Call("sort", {"queue": "billing"})
    if asked.body.get("tools"):
        return Call("final_result", {"queue": "billing"})
    return {"queue": "billing"} if "queue" in str(asked.body) else "billing"


def start(layouts, layout, *options):
    path = Path("log.csv" if layout.endswith(".csv") else "log.jsonl")
    path.write_text(file_text(layout, [layouts[layout](text) for text in TICKETS]))
    ran = noworse("init", "--from", path, *options)
    assert (ran.code, "warning" in ran.text) == (0, False), ran.text


def verdicts(server, broken):
    """Of the first candidate, which answers as the incumbent does, and of the second."""
    (spec,) = yaml.safe_load(Path("migrations.yaml").read_text())["migrations"].values()
    equal, *others = spec["candidates"]
    replies = {spec["incumbent"]: sorting, equal: sorting} | dict.fromkeys(others, broken)
    server.models = {name.partition("/")[2]: reply for name, reply in replies.items()}
    server.asked.clear()
    ran = noworse("migrate", "--no-optimize", "--json")
    sent = {tuple(asked.messages) for asked in server.asked}
    assert {(messages[0][1], messages[1][1]) for messages in sent} == {(SORT, t) for t in TICKETS}
    assert set(map(len, sent)) == {2}
    by_name = {each["name"]: each for each in ran.migration["candidates"]}
    return by_name[equal], by_name[others[0]]


def failed_checks(candidate):
    """Latency on a busy machine is noise."""
    checks = candidate["checks"]
    return {c["name"] for c in checks if c["verdict"] == "fail" and "latency" not in c["name"]}


def assert_told_apart(server):
    equal, silent = verdicts(server, "")
    assert (failed_checks(equal), equal["verdict"] == "refused") == (set(), False), equal["reasons"]
    assert silent["verdict"] == "fail"
    assert any("unusable" in name for name in failed_checks(silent)), silent["checks"]


@pytest.mark.parametrize("layout", LOGS)
def test_a_log_tells_an_equal_candidate_from_a_broken_one(server, layout):
    start(LOGS, layout)
    assert_told_apart(server)


@pytest.mark.parametrize("layout", WITHOUT_A_MODEL)
def test_so_does_a_file_for_training_once_its_model_is_named(server, layout):
    start(WITHOUT_A_MODEL, layout, "--model", MODEL)
    assert_told_apart(server)


def test_so_does_the_recording_of_an_app(server):
    server.models[MODEL] = sorting
    assert noworse("record", "--", sys.executable, "-c", APP).code == 0
    assert noworse("init", "--from", "recorded.jsonl").code == 0
    assert_told_apart(server)


@pytest.mark.parametrize("layout", DATA_SETS)
def test_a_data_set_passes_a_right_candidate_and_fails_a_wrong_one(server, layout):
    start(DATA_SETS, layout, "--model", MODEL)
    right, wrong = verdicts(server, "shipping")
    assert (right["accuracy"], failed_checks(right)) == (1, set())
    assert (wrong["verdict"], wrong["accuracy"]) == ("fail", 0)
    assert any("accuracy" in name for name in failed_checks(wrong))
