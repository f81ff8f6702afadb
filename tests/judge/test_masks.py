"""Whoever reads `[name]` in an answer is told what it means."""

import json

from playwright.sync_api import expect

from noworse.core.model_names import MASK_MEANING
from testkit.prose import writer
from tests.judge.helpers import aside, serving


def test_a_name_stays_where_the_input_holds_it_and_a_mask_is_explained(judged, server):
    for case in judged.cases[::2]:
        case["input"] += " It is a print by Claude Monet."
    server.models["new"] = writer("Claude Monet is late. Sorry")
    judged.migrate()
    graded = [json.loads(asked.last) for asked in server.calls("grader")]
    seen = [(row["input"], row["left"] + row["right"]) for row in judged.waiting()]
    for read in (seen, [(each["input"], each["answer"]) for each in graded]):
        found = {("Claude" in str(given), "[name]" in t) for given, t in read if "Monet" in t}
        assert found == {(True, False), (False, True)}
    assert all(MASK_MEANING in asked.messages[0][1] for asked in server.calls("grader"))
    assert MASK_MEANING in judged.run("review", "--export", "pairs.csv").text


def test_the_page_explains_a_mask(prose, server, page):
    server.models["new"] = writer("Claude Monet is late. Sorry")
    aside(prose.migrate)
    with serving() as review:
        page.goto(review.url)
        expect(page.locator(".columns")).to_contain_text("[name] Monet")
        expect(page.locator("#mask")).to_be_visible()
        expect(page.locator("#mask")).to_have_text(MASK_MEANING)
