"""A label on a pair of free text is saved as it was meant, as a case's is."""

import json

from playwright.sync_api import expect

from testkit.project import noworse
from tests.judge.helpers import aside, serving
from tests.review.helpers import Visitor, press


def choices(server):
    return json.loads(Visitor(server.url).send("progress")[1])["choices"]


def test_a_pair_that_a_second_review_judged_is_shown_before_it_can_be_replaced(prose):
    prose.migrate()
    with serving() as first, serving() as second:
        assert Visitor(second.url).choose(0, "both") is None
        assert "not saved" in Visitor(first.url).choose(0, "neither")
        assert json.loads(Visitor(first.url).send("items/0")[1])["choice"] == "both"
        assert Visitor(first.url).choose(0, "neither") is None
        assert choices(second)[0] == "neither"


def test_earlier_choices_alone_do_not_open_the_page(prose):
    prose.migrate()
    with serving() as review:
        while None in (made := choices(review)):
            assert Visitor(review.url).choose(made.index(None), "both") is None
    assert prose.migrate().code == 0
    assert "--again" in noworse("review").text


def test_a_second_tab_cannot_replace_a_pairs_label_unseen(prose, page):
    aside(prose.migrate)
    with serving() as review:
        page.goto(review.url)
        expect(page.locator("#rubric")).to_be_visible()
        assert Visitor(review.url).choose(0, "both") is None
        press(page, "n")
        expect(page.get_by_role("alert")).to_contain_text("not saved")
        assert choices(review)[0] == "both"


def test_a_double_click_judges_one_pair_which_back_reopens_after_a_restart(prose, page):
    aside(prose.migrate)
    with serving() as review:
        page.goto(review.url)
        expect(page.locator("#rubric")).to_be_visible()
        left = page.inner_text("#left")
        page.get_by_role("button", name="Only left").dblclick(delay=100)
        press(page, "Space")
        assert list(filter(None, choices(review))) == ["left"]
    with serving() as review:
        page.goto(review.url)
        press(page, "k")
        assert page.inner_text("#left.accepted") == left
        press(page, "b")
        assert list(filter(None, choices(review))) == ["both"]
