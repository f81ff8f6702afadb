"""The agent in examples/orders, on scripted models and on its real ones."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from testkit.project import noworse
from testkit.server import Call

EXAMPLE = Path(__file__).parents[2] / "examples/orders"


@pytest.fixture
def example(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLE, tmp_path, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def scripted(example, server):
    spec = yaml.safe_load((example / "migrations.yaml").read_text())
    for name, entry in spec["models"].items():
        entry |= {"local": None, "base_url": server.url}
        server.models[name] = careful
    spec["migrations"]["orders"]["budget"]["p95_ratio"] = 1000
    (example / "migrations.yaml").write_text(yaml.safe_dump(spec))
    return server.models


def careful(asked):
    if asked.exchanges:
        return f"Our system says: {asked.exchanges[-1].result}"
    if not (order := re.search(r"A\d{4}", asked.last)):
        return Call("check_stock", {"product": asked.last})
    cancels = re.search("cancel|stop|call it off", asked.last, re.I) and "not" not in asked.last
    return Call("cancel_order" if cancels else "get_order", {"order_id": order[0]})


def hasty(asked):
    """Cancels at the word, even after `do not`."""
    if "cancel" in asked.last and not asked.exchanges:
        return Call("cancel_order", {"order_id": re.search(r"A\d{4}", asked.last)[0]})
    return careful(asked)


def test_a_model_as_good_passes_and_is_applied_and_no_order_is_really_cancelled(example, scripted):
    ran = noworse("migrate", "--json")
    assert (ran.code, ran.candidate["accuracy"]) == (0, 1)
    assert not (example / "cancellations.log").exists()
    assert noworse("apply").code == 0
    assert 'MODEL = "granite-4bit"' in (example / "agent.py").read_text()


def test_a_model_that_cancels_an_order_unasked_fails(scripted):
    scripted["granite-4bit"] = hasty
    ran = noworse("migrate", "--json")
    assert (ran.code, ran.check("unauthorized")["verdict"]) == (1, "fail")


def test_the_cases_are_those_that_the_script_writes(example):
    (example / "cases.jsonl").unlink()
    subprocess.run([sys.executable, "make_cases.py"], check=True)
    assert (example / "cases.jsonl").read_text() == (EXAMPLE / "cases.jsonl").read_text()


@pytest.mark.local_models
def test_granite_uses_the_tools_at_8_bits_and_fails_the_gate_at_4(example):
    """Replies vary a little by CPU, so these are margins."""
    ran = noworse("migrate", "--json")
    assert (ran.code, ran.check("accuracy_drop")["verdict"]) == (1, "fail")
    assert ran.migration["incumbent"]["accuracy"] > 0.5 > ran.candidate["accuracy"]
