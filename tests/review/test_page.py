"""The review page in real Chromium."""

from playwright.sync_api import expect

from testkit.project import number_in, right, wrong_on
from tests.review.helpers import harvest_aside, press, reviewing, saved


def test_a_whole_review_takes_only_the_keyboard_and_survives_a_reload(logs, server, page):
    server.models["new"] = wrong_on(lambda number: number < 3)
    harvest_aside(logs)
    with reviewing() as visitor:
        page.goto(visitor.url)
        expect(page.locator("#count")).to_have_text("0 of 3 reviewed")
        assert page.locator("#left mark, #right mark").count() == 2
        press(page, "1" if "Shop" in page.inner_text("#left") else "ArrowRight")
        page.reload()
        expect(page.locator("#count")).to_have_text("1 of 3 reviewed")
        press(page, "n")
        press(page, "k")
        expect(page.locator('[aria-pressed="true"]')).to_contain_text("Neither")
        press(page, "B")
        press(page, "e")
        page.keyboard.type("nb1")
        press(page, "Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("JSON")
        page.fill("textarea", '{"total": 99}')
        press(page, "Control+Enter")
        expect(page.locator("#done")).to_be_visible()
    labelled = [record for record in saved(logs).values() if "expect" in record]
    assert sorted(len(record.get("models_seen_failing", ())) for record in labelled) == [0, 1, 2]


def test_text_stays_text_and_the_page_asks_nobody_else(logs, server, page):
    markup = "</dd><img src=x onerror=\"document.title='ran'\"><b>bold</b>"
    logs.cases[0]["input"]["note"] += markup
    server.models["new"] = lambda a: right(a) if number_in(a) else {"merchant": markup, "total": 1}
    harvest_aside(logs)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with reviewing() as visitor:
        page.goto(visitor.url)
        expect(page.locator("#input")).to_contain_text(markup)
        expect(page.locator("main .columns")).to_contain_text(markup)
    assert (page.locator("dl img, dl b").count(), page.title()) == (0, "Blind review")
    assert all(url.startswith(visitor.url) for url in asked)


def test_a_choice_that_was_not_saved_says_so_and_stays_on_the_page(logs, server, page):
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest_aside(logs)
    with reviewing() as visitor:
        page.goto(visitor.url)
        expect(page.locator("#input")).to_contain_text("Shop 3")
    page.get_by_role("button", name="Both acceptable").click()
    expect(page.get_by_role("alert")).to_contain_text("The server has stopped")
    expect(page.locator("#count")).to_have_text("0 of 1 reviewed")
