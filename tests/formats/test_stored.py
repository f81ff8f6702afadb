"""What format 1 stored must open in every later release. The files beside this one never change."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from testkit.project import case, noworse

HERE = Path(__file__).parent


def test_a_store_of_format_1_gives_its_run_and_its_dated_scores(project):
    project.cases = [case(1), case(2)]
    project.write()
    with closing(sqlite3.connect(project.file(".noworse/store.sqlite", ""))) as store:
        store.executescript((HERE / "store_1.sql").read_text())
    ran = noworse("report", "--json")
    assert (ran.code, ran.candidate["critical_failed"]) == (1, ["c2"])
    assert (ran.migration["incumbent"]["accuracy"], ran.candidate["accuracy"]) == (1, 0.5)
    assert noworse("history", "--write").code == 0
    second = (project.root / "corpus/cases.jsonl").read_text().splitlines()[1]
    assert json.loads(second)["models_seen_failing"] == ["new"]


def test_a_pin_of_format_1_still_stands_for_its_bundle_and_its_cases(project):
    pin = (HERE / "pin_1.jsonl").read_text()
    project.file("pins/expense.jsonl", pin)
    endpoint = json.loads(pin.splitlines()[0])["bundle"]["endpoint"]
    project.baml = project.baml.replace("URL", endpoint, 1)
    project.cases = [case(1), case(2)]
    ran = project.migrate()
    assert ran.findings("pinned")
    assert (ran.migration["incumbent"]["accuracy"], ran.migration["incumbent"]["errors"]) == (1, 0)
