"""What happens to a verdict on free text, and to its labels, when something changes afterwards."""

import csv
import json
import time
from unicodedata import normalize

import pytest
from playwright.sync_api import expect

from testkit.project import noworse
from testkit.prose import choice_for, writer
from tests.judge.helpers import aside, serving
from tests.review.helpers import Visitor, press


def imported(prose, rows):
    prose.file("labels.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return noworse("review", "--import", "labels.jsonl")


def labelled(rows):
    return [row | {"acceptable": choice_for(row["left"], row["right"])} for row in rows]


def test_a_label_that_is_corrected_after_a_pass_ends_it(prose):
    prose.migrate()
    rows = labelled(prose.label())
    assert prose.migrate().code == 0
    imported(prose, [rows[0] | {"acceptable": "neither"}])
    assert "PASS no longer holds" in noworse("apply", "--dry-run").text
    imported(prose, rows)
    assert noworse("apply", "--dry-run").code == 0


def test_a_label_that_is_added_after_a_pass_needs_another_run(prose, server):
    server.models["new"] = writer("Sorry", varies=True)
    prose.migrate()
    prose.label()
    last = json.loads((prose.root / "labels.jsonl").read_text().splitlines()[-1])
    prose.judge["rubric"] = "The reply is polite."
    prose.migrate()
    rows = labelled(prose.waiting())
    imported(prose, rows[:-1])
    assert prose.migrate().code == 0
    imported(prose, [last | {"acceptable": "neither"}])
    assert noworse("apply", "--dry-run").code == 0
    imported(prose, rows)
    assert "PASS no longer holds" in noworse("apply", "--dry-run").text


def test_a_pass_by_the_judge_ends_when_people_are_to_decide(judged):
    judged.judge["audit"] = 0
    assert judged.migrate().code == 0
    del judged.judge["audit"]
    assert "PASS no longer holds" in judged.run("apply", "--dry-run").text


@pytest.mark.parametrize(
    "edit",
    [
        lambda row, _: {"left": row["right"], "right": row["left"]},
        lambda _, other: {"id": other["id"]},
        lambda row, _: {"right": f"{row['right']} Or so we hope."},
        lambda *_: {"rubric": "The reply is short."},
    ],
    ids=["sides swapped", "ids sorted alone", "answer mended", "another rubric"],
)
def test_a_label_is_refused_for_other_text_than_was_exported(prose, edit):
    prose.migrate()
    before = prose.waiting()
    ran = imported(prose, [before[0] | edit(*before[:2]) | {"acceptable": "left"}])
    assert (ran.code, "labels.jsonl:1" in ran.text) == (2, True)
    assert prose.waiting() == before


def test_what_a_spreadsheet_does_to_text_is_no_edit(prose, server):
    server.models["new"] = writer('- "Sorry",\n\x1b ça va')
    prose.migrate()
    noworse("review", "--export", "pairs.csv")
    with (prose.root / "pairs.csv").open(encoding="utf-8-sig", newline="") as file:
        head, *rows = csv.reader(file)
    with (prose.root / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        saved = (
            [normalize("NFD", c).lstrip("'").replace("\n", "\r\n") for c in row[:-1]]
            for row in rows
        )
        csv.writer(file).writerows([head, *([*row, "both"] for row in saved)])
    assert "you can stop" in noworse("review", "--import", "pairs.csv").text


def test_a_file_that_is_imported_again_does_not_undo_a_choice_on_the_page(prose):
    prose.migrate()
    rows = labelled(prose.waiting())
    with serving() as review:
        page = Visitor(review.url)
        imported(prose, rows[:3])
        page.send("items/0")
        assert page.choose(0, "neither") is None
        assert "Kept 1 later choice" in imported(prose, rows).text
        assert json.loads(page.send("items/0")[1])["choice"] == "neither"
        imported(prose, [rows[0] | {"acceptable": "left"}])
        assert json.loads(page.send("items/0")[1])["choice"] == "left"


def test_an_import_under_another_rubric_does_not_speak_of_a_harvest(prose):
    prose.migrate()
    rows = labelled(prose.waiting())
    prose.judge["rubric"] = "The reply is polite."
    prose.write()
    assert "No verdict waits" in imported(prose, rows).text


@pytest.fixture
def slipped(prose, server):
    """The candidate failed on a critical case's text, and would not do so again."""
    prose.cases[7]["critical"] = True
    server.models["new"] = writer("Sorry to hear", lambda n: n == 7)
    prose.migrate()
    rows = prose.label()
    assert prose.migrate().candidate["critical_failed"] == ["c7"]
    server.models["new"] = writer("Sorry to hear")
    return rows[0]


def test_a_fresh_run_does_not_forget_bad_text_on_a_critical_case(prose, slipped):
    for arguments in (["--fresh"], ["--fresh"], []):
        assert "`c7` was rejected in an earlier audit" in prose.migrate(*arguments).text
    assert prose.migrate().code == 1


@pytest.mark.parametrize("way", ["label", "rubric", "month"])
def test_bad_text_on_a_critical_case_ends_as_other_faults_do(prose, slipped, way, monkeypatch):
    prose.migrate("--fresh")
    if way == "label":
        imported(prose, [slipped | {"acceptable": "both"}])
    elif way == "rubric":
        prose.judge["rubric"] = "The reply is polite."
    else:
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 31 * 24 * 3600)
    assert prose.migrate().candidate["critical_failed"] == []


def test_a_fresh_run_does_not_forget_what_the_judge_found_on_a_critical_case(judged, server):
    judged.judge["audit"], judged.cases[7]["critical"] = 0, True
    server.models["new"] = writer("Sorry to hear", lambda n: n == 7)
    assert judged.migrate().code == 1
    server.models["new"] = writer("Sorry to hear")
    assert judged.migrate("--fresh").candidate["critical_failed"] == ["c7"]
    judged.add_model("other", server.models["grader"])
    judged.judge["model"] = "other"
    assert judged.migrate().code == 0


def test_the_closing_page_does_not_look_like_a_pass(prose, server, page):
    prose.cases[7]["critical"] = True
    server.models["new"] = writer("Sorry to hear", lambda n: n == 7)
    aside(prose.migrate)
    with serving() as review:
        page.goto(review.url)
        expect(page.locator("#rubric")).to_be_visible()
        press(page, "1" if "Sorry" in page.inner_text("#right") else "2")
        expect(page.locator("#done")).to_be_visible()
        assert page.locator("[data-verdict]").count() == 0
