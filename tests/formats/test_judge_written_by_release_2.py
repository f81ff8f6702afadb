"""What the second release wrote for free text must open, and still be of use, in every later one.

The commit that added `judge_2/` wrote all that is in it, for the `project/` there. Those files
never change. The audit is under way: two pairs were labelled in `pairs.jsonl`, and one on the page.
"""

import json
import shutil
from pathlib import Path

import pytest

from testkit.project import noworse
from testkit.prose import choice_for, fair_judge, writer
from tests.formats.frozen import HERE, restore

FOLDER = HERE / "judge_2"


@pytest.fixture(autouse=True)
def _project(open_project, proxy):
    open_project(FOLDER)
    old, new = writer("Thank you for writing"), writer("Sorry to hear")
    proxy.models = {"old": old, "new": new, "grader": fair_judge}


def rows_of(path):
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))


def test_a_run_that_awaits_review_is_reported(proxy):
    restore(FOLDER, "store")
    ran = noworse("report", "--json")
    assert (ran.code, ran.migration["standard"]) == (3, "people")
    assert ran.migration["awaiting_review"] == len(rows_of(FOLDER / "pairs.jsonl"))
    assert not proxy.asked


def test_an_audit_goes_on_with_the_pairs_that_have_no_label(proxy):
    restore(FOLDER, "judge")
    assert noworse("review", "--export", "rest.jsonl").code == 0
    assert rows_of(Path("rest.jsonl")) == rows_of(FOLDER / "pairs.jsonl")[3:]
    assert not proxy.asked


def test_an_exported_file_comes_back_and_with_the_stored_labels_gives_a_pass():
    restore(FOLDER, "judge")
    rest = rows_of(FOLDER / "pairs.jsonl")[3:]
    labelled = (row | {"acceptable": choice_for(row["left"], row["right"])} for row in rest)
    Path("labels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in labelled))
    assert noworse("review", "--import", "labels.jsonl").code == 0
    ran = noworse("migrate", "--json")
    assert (ran.code, ran.migration["awaiting_review"]) == (0, 0)


def test_a_pin_and_its_file_for_imported_cases_stand_in_for_the_incumbent(proxy):
    Path("pins").mkdir()
    shutil.copy(FOLDER / "pin.jsonl", "pins/replies.jsonl")
    assert noworse("check", "--json").findings("pin_stale")
    shutil.copy(FOLDER / "pin.imported.jsonl", "pins/replies.imported.jsonl")
    del proxy.models["old"]
    ran = noworse("migrate", "--json")
    assert ran.findings("pinned")
    assert not proxy.calls("old")
    incumbent = ran.migration["incumbent"]
    assert (incumbent["calls"], incumbent["errors"]) == (24, 0)
    assert ran.migration["awaiting_review"]
