"""In real Chromium: nothing is saved unseen, and all that is judged can be read."""

import pytest
from playwright.sync_api import expect

from testkit.project import wrong_on
from tests.review.helpers import harvest_aside, press, reviewing, saved

PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


@pytest.fixture
def three(logs, server):
    server.models["new"] = wrong_on(lambda number: number < 3)
    harvest_aside(logs)
    return logs


def labelled(project):
    return [record for record in saved(project).values() if record.keys() & {"expect", "assert"}]


def settled(page):
    page.wait_for_selector('body[aria-busy="false"]')


def answering(logs, server, old, new):
    logs.cases = logs.cases[:1]
    server.models.update(old={"total": 1} | old, new={"total": 1} | new)
    harvest_aside(logs)


def test_the_second_click_of_a_double_click_saves_nothing_however_late(three, page):
    with reviewing() as visitor:
        page.goto(visitor.url)
        page.get_by_role("button", name="Both acceptable").click()
        settled(page)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        settled(page)
        expect(page.locator("#count")).to_have_text("1 of 3 reviewed")
    assert len(labelled(three)) == 1


@pytest.mark.parametrize("key", ["Space", "Enter", "Shift+ArrowLeft"])
def test_a_key_that_is_no_choice_saves_nothing_after_a_click(three, page, key):
    with reviewing() as visitor:
        page.goto(visitor.url)
        page.get_by_role("button", name="Both acceptable").click()
        press(page, key)
    assert len(labelled(three)) == 1


def test_a_second_tab_cannot_replace_a_choice_that_it_has_not_shown(logs, server, page):
    answering(logs, server, {"merchant": "A"}, {"merchant": "B"})
    with reviewing() as visitor:
        other = page.context.new_page()
        for tab in (page, other):
            tab.goto(visitor.url)
            settled(tab)
        press(other, "b")
        first = saved(logs)
        press(page, "n")
        expect(page.get_by_role("alert")).to_contain_text("not saved")
        expect(page.locator('[aria-pressed="true"]')).to_contain_text("Both")
        assert saved(logs) == first
        press(page, "n")
    assert "also_accept" not in saved(logs)["c0"]


def test_a_row_that_another_review_judged_is_passed_over(three, page):
    with reviewing() as first, reviewing() as second:
        page.goto(first.url)
        settled(page)
        for item in first.items()[1:]:
            assert second.choose(second.index_of(item["input"][0]["text"]), "both") is None
        press(page, "n")
        expect(page.locator("#done")).to_be_visible()


def test_a_case_that_was_labelled_by_hand_says_so_and_takes_no_choice(logs, server, page):
    answering(logs, server, {"merchant": "A"}, {"merchant": "B"})
    with reviewing() as visitor:
        page.goto(visitor.url)
        settled(page)
        logs.cases[0]["expect"] = {"total": 77}
        logs.write()
        press(page, "1")
        expect(page.locator("#standing")).to_contain_text("edited")
        press(page, "1")
    assert list(saved(logs).values()) == logs.cases


def test_after_a_restart_back_reopens_the_last_choice_with_its_label(three, page):
    with reviewing() as visitor:
        assert (
            visitor.choose(0, "corrected", expect='{"total": 4}', assertion="this.tax == 1") is None
        )
    with reviewing() as visitor:
        page.goto(visitor.url)
        expect(page.locator("#count")).to_have_text("1 of 3 reviewed")
        press(page, "k")
        press(page, "e")
        assert '"total": 4' in page.input_value("textarea")
        expect(page.locator("[name=assertion]")).to_have_value("this.tax == 1")
        page.fill("[name=assertion]", "")
        press(page, "Control+Enter")
    assert [(r["expect"], r.get("assert")) for r in labelled(three)] == [({"total": 4}, None)]


def test_three_answers_are_ticked_by_their_numbers(logs, server, page):
    logs.add_model("other", {"merchant": "Gamma", "total": 1})
    logs.migration["candidates"].append("other")
    answering(logs, server, {"merchant": "Alpha"}, {"merchant": "Beta"})
    with reviewing() as visitor:
        page.goto(visitor.url)
        press(page, "Enter")
        expect(page.get_by_role("alert")).to_contain_text("Tick")
        shown = page.locator(".columns mark").all_inner_texts()
        for name in ("Alpha", "Gamma"):
            press(page, str(shown.index(name) + 1))
        press(page, "Enter")
        expect(page.locator("#done")).to_be_visible()
    assert saved(logs)["c0"]["models_seen_failing"] == ["new"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Google Pixel 8", "Alibaba Pixel 8"),
        ("null", None),
        ("Claude", "Gemini"),
        ("Acme Ltd", "Acme  Ltd"),
        ("Acme", "Ac\u200bme"),
    ],
)
def test_values_that_differ_never_look_alike(logs, server, page, old, new):
    logs.migration.update(chat={"schema": "s.json"}, incumbent="old", candidates=["new"])
    del logs.migration["function"]
    logs.file(
        "s.json", '{"type": "object", "properties": {"merchant": {"type": ["string", "null"]}}}'
    )
    for name in ("old", "new"):
        logs.add_model(name)
    logs.cases = [{"id": "c0", "input": "Who was paid?"}]
    answering(logs, server, {"merchant": old}, {"merchant": new})
    with reviewing() as visitor:
        page.goto(visitor.url)
        settled(page)
        one, other = page.locator(".columns mark").all_inner_texts()
    assert one != other
    assert (one + other).isascii()
    assert "Claude" not in one + other


def test_a_long_input_opens_at_its_top_and_can_be_read_to_its_end(logs, server, page):
    logs.cases = logs.cases[:2]
    for case in logs.cases:
        case["input"]["note"] += "\nA line of small print." * 3000 + "\nThe end."
    server.models["new"] = wrong_on(lambda number: True)
    harvest_aside(logs)
    with reviewing() as visitor:
        page.goto(visitor.url)
        expect(page.locator("#more")).to_be_visible()
        assert page.inner_text("#input").endswith("The end.")
        page.locator("#input").evaluate("box => box.scrollTop = box.scrollHeight")
        expect(page.locator("#more")).to_be_hidden()
        press(page, "j")
        assert page.locator("#input").evaluate("box => box.scrollTop") == 0


def test_a_chats_parts_show_as_text_and_pictures(shop, server, page):
    [only] = shop.keep("eligible", 1)
    del only["expect"], only["forbid"]
    only["input"]["messages"][0]["content"] = [
        {"type": "text", "text": "Refund A1041.\nSee the photo."},
        {"type": "image_url", "image_url": {"url": f"data:image/gif;base64,{PIXEL}"}},
    ]
    server.models["new"] = "No."
    harvest_aside(shop)
    with reviewing() as visitor:
        page.goto(visitor.url)
        expect(page.locator("#input img")).to_have_js_property("naturalWidth", 1)
        assert page.inner_text("#input").split() == [
            "user",
            "Refund",
            "A1041.",
            "See",
            "the",
            "photo.",
        ]


LEFT_OF = """(root, word) => {
  const nodes = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range();
  while (nodes.nextNode() && !nodes.currentNode.data.includes(word));
  const at = nodes.currentNode.data.indexOf(word);
  range.setStart(nodes.currentNode, at);
  range.setEnd(nodes.currentNode, at + word.length);
  return range.getBoundingClientRect().left;
}"""


def test_arabic_with_latin_words_in_it_reads_from_the_right(logs, server, page):
    words = ["iPhone", "اشتريته", "من", "Noon", "أمس"]
    logs.cases[0]["input"]["note"] += "\n" + " ".join(words)
    answering(
        logs, server, {"merchant": " ".join(words)}, {"merchant": " ".join([*words, "صباحا"])}
    )
    with reviewing() as visitor:
        page.goto(visitor.url)
        settled(page)
        for part in ("#input", "#left", "#right"):
            places = [page.locator(part).evaluate(LEFT_OF, word) for word in words]
            assert places == sorted(places, reverse=True)


def test_on_a_phone_nothing_covers_save_even_after_a_mistake(three, page):
    page.set_viewport_size({"width": 360, "height": 640})
    uncovered = """button => {
      const { x, y, width, height } = button.getBoundingClientRect();
      return button.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    with reviewing() as visitor:
        page.goto(visitor.url)
        press(page, "e")
        save = page.get_by_role("button", name="Save")
        assert save.evaluate(uncovered)
        page.fill("[name=assertion]", "this.total >")
        save.click()
        expect(page.get_by_role("alert")).to_be_in_viewport()
        assert save.evaluate(uncovered)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
