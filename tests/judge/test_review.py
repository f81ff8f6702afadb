"""Pairs of free text on the review page, and in files."""

import csv
import json

import pytest
from playwright.sync_api import expect

from testkit.project import noworse
from testkit.prose import RUBRIC, choice_for, writer
from tests.judge.helpers import aside, serving


def test_an_export_is_blind_and_the_same_each_time(judged):
    judged.migrate()
    rows = judged.waiting()
    assert rows == judged.waiting()
    assert list(rows[0]) == ["id", "input", "left", "right", "rubric", "acceptable"]
    assert 0.2 < sum("Sorry" in row["left"] for row in rows) / len(rows) < 0.8


def test_a_spreadsheet_goes_out_with_no_formula_and_comes_back(prose, server):
    server.models["new"] = writer('=SUM(1, "2")\nSorry')
    prose.migrate()
    assert noworse("review", "--export", "pairs.csv").code == 0
    with (prose.root / "pairs.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    prose.file("pairs.csv", "ID;Acceptable\n" + "".join(f"{row['id']}; Both\n" for row in rows))
    assert "not been imported" in noworse("review", "--export", "pairs.csv").text
    assert "you can stop" in noworse("review", "--import", "pairs.csv").text
    assert prose.migrate().code == 0


@pytest.mark.parametrize(
    ("last", "told"),
    [
        ({"acceptable": "yes"}, "`left`, `right`, `both` or `neither`"),
        ({"id": "p123"}, "exported no pair"),
        ({"id": None}, "no `id`"),
        ({"acceptable": "neither"}, "a different label"),
    ],
)
def test_a_file_with_a_bad_row_changes_nothing(prose, last, told):
    prose.migrate()
    before = prose.waiting()
    good = {"id": before[0]["id"], "acceptable": "both"}
    prose.file("labels.jsonl", f"{json.dumps(good)}\n{json.dumps(good | last)}\n")
    ran = noworse("review", "--import", "labels.jsonl")
    assert ran.code == 2
    assert "labels.jsonl:2" in ran.text
    assert told in ran.text
    assert prose.waiting() == before


def test_an_export_never_replaces_another_file(prose):
    prose.migrate()
    corpus = (prose.root / "corpus/cases.jsonl").read_text()
    assert noworse("review", "--export", "corpus/cases.jsonl").code == 2
    assert (prose.root / "corpus/cases.jsonl").read_text() == corpus


KEYS = {"left": "1", "right": "2", "both": "b", "neither": "n"}


@pytest.mark.parametrize(("wrong", "code"), [(lambda _: False, 0), (lambda n: n % 4, 1)])
def test_the_page_says_when_to_stop_and_never_who_is_ahead(judged, server, page, wrong, code):
    server.models["new"] = writer("Sorry to hear", wrong, varies=True)
    waiting = aside(judged.migrate).migration["awaiting_review"]
    sent = []
    page.on("response", lambda response: sent.append(response))
    with serving() as review:
        page.goto(review.url)
        expect(page.locator("#outlook")).to_contain_text("Likely left: about")
        expect(page.locator("#rubric")).to_contain_text(RUBRIC)
        while not page.locator("#done").is_visible():
            place = page.inner_text("#count")
            page.keyboard.press(
                KEYS[choice_for(page.inner_text("#left"), page.inner_text("#right"))]
            )
            expect(page.locator("#count")).not_to_have_text(place)
            page.wait_for_selector('body[aria-busy="false"]')
        expect(page.locator("#outlook")).to_have_text(
            "The verdict has all the pairs that it needs, so you can stop."
        )
        assert review.queue.reviewed < waiting / 2
        told = "".join(each.text() for each in sent if "items/" in each.url)
        assert not any(word in told for word in ("keeps to", "invents a refund", "grader", '"new"'))
    assert aside(judged.migrate).code == code
