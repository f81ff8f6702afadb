"""The page, in real Chromium, opened from a file."""

import json
import random
import shlex

import pytest
import yaml
from msgspec.structs import replace

from noworse.core.evidence import Measure
from noworse.core.verdicts import Budget
from noworse.harness.spec.sections import BudgetSpec
from testkit import runs


@pytest.fixture
def visit(archive, page):
    def open_run(run):
        archive.keep(run)
        assert archive.report("--html", "report.html").exit_code == run.exit_code
        page.goto((archive.root / "report.html").as_uri())

    return open_run


def slider(page, name):
    return page.locator(f'input[name="{name}"]')


def verdict(page):
    return page.locator(".verdict .word").first.text_content()


def test_the_verdict_and_its_reasons_come_first_and_nothing_is_fetched(page, visit):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    visit(runs.full_story())
    first = page.locator(".card").first.inner_text()
    assert first.startswith("PASS mini+repaired is no worse than gpt-4o")
    assert "inside the limit of 5.0 points" in first
    assert "changed after the run" not in first
    assert fetched == [page.url]


def test_dragging_a_slider_flips_the_verdict_marks_it_and_updates_the_yaml(page, visit):
    visit(runs.alone(runs.candidate(drop=0.1)))
    assert verdict(page) == "fail"
    box = slider(page, "accuracy_drop").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"], box["y"] + box["height"] / 2, steps=5)
    assert verdict(page) == "pass"
    assert slider(page, "accuracy_drop").bounding_box()["y"] == pytest.approx(box["y"], abs=1)
    page.mouse.up()
    assert "changed after the run" in page.locator(".verdict").inner_text()
    assert "noworse apply" not in page.locator(".verdict").inner_text()
    assert yaml.safe_load(page.inner_text(".yaml"))["budget"]["accuracy_drop"] > 0.12
    page.get_by_role("button", name="Reset limits").click()
    assert verdict(page) == "fail"
    assert yaml.safe_load(page.inner_text(".yaml")) == {"budget": runs.BUDGET.limits}


def test_the_keyboard_alone_moves_a_limit_and_copies_the_yaml(page, visit):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(runs.alone(runs.candidate()))
    for key in ["Tab"] * 6:
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.name") == "accuracy_drop"
    for key in ("ArrowLeft", "Tab", "Tab", "End", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Copied").wait_for()
    copied = yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))
    assert copied == {"budget": {"accuracy_drop": 0.049, "cost_ratio": 2.4, "p95_ratio": 1.5}}
    assert slider(page, "accuracy_drop").get_attribute("aria-valuetext") == "4.9 pts"


def every_rule():
    limits = {**runs.BUDGET.limits, "p95_ms": 2525.5, "unauthorized": 0, "malformed_rise": 0.02}
    budget = Budget(limits, {"eu": {"accuracy_drop": 0.1}})
    repaired = runs.candidate().estimate.measures
    training = Measure("accuracy_drop", 0.02, 0.0, 0.045, part="training")
    evidence = {
        "plain": {},
        "repaired": {"measures": (*repaired, training)},
        "unreviewed": {"disagreements": tuple("abcdef")},
        "critical": {"critical_failed": ("eu-1",)},
    }
    candidates = [
        runs.candidate(name, cost=0.8 - index / 10, p95=0.7, budget=budget, evidence=more)
        for index, (name, more) in enumerate(evidence.items())
    ]
    no_usage = runs.candidate("no-usage", cost=None, budget=budget)
    halted = runs.candidate("halted", cost=0.2, budget=budget, halted="The cap was reached.")
    ending = runs.ending(runs.candidate("ending", cost=0.1, budget=budget))
    return runs.alone(*candidates, no_usage, halted, ending, runs.unpriced(), budget=budget)


SET_AND_READ = """limits => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    for (const [index, input] of all(".limit").entries()) {
        input.value = limits[index];
        input.dispatchEvent(new Event("input"));
    }
    const verdicts = (selector) => all(selector).map((each) => each.dataset.verdict);
    return {
        command: document.querySelector(".command").innerText,
        yaml: document.querySelector(".yaml").innerText,
        headline: document.querySelector(".headline").innerText,
        candidates: all(".reasons dd")
            .sort((one, other) => one.dataset.candidate - other.dataset.candidate)
            .map((each) => each.dataset.verdict),
        checks: verdicts(".lane"),
        reasons: all(".reasons dd").map((each) => each.innerText.trim()),
    };
}"""


def settings_to_try(page):
    """As they are typed: each side of every limit at which a verdict turns, then some mixtures."""
    data = json.loads(page.locator(".budgets").text_content())
    sliders = data["sliders"]
    start = [each["own"] for each in sliders]
    turns = {
        (index, max(sliders[index]["notches"][0], limit - back))
        for candidate in data["candidates"]
        for index, steps in enumerate(candidate["steps"])
        for limit, _ in steps
        for back in (0, sliders[index]["step"])
    }
    chance = random.Random(0)
    settings = [[*start[:index], limit, *start[index + 1 :]] for index, limit in sorted(turns)]
    settings += [
        [chance.choice(each["notches"][len(each["notches"]) // 4 :]) for each in sliders]
        for _ in range(10)
    ]
    for limits in settings:
        yield [round(limit * each["scale"], 6) for limit, each in zip(limits, sliders, strict=True)]


@pytest.mark.parametrize("make", [every_rule, lambda: runs.alone(*runs.gated(0, 0.04, 0.6))])
def test_the_page_and_the_command_agree_wherever_the_sliders_are(archive, page, visit, make):
    visit(make())
    seen = set()
    for limits in settings_to_try(page):
        shown = page.evaluate(SET_AND_READ, limits)
        output = archive.report(*shlex.split(shown["command"])[2:], "--json").stdout
        (judged,) = json.loads(output)["migrations"]
        checks = [check["verdict"] for each in judged["candidates"] for check in each["checks"]]
        assert shown["candidates"] == [each["verdict"] for each in judged["candidates"]]
        assert sorted(shown["checks"]) == sorted(checks)
        leading = f"{judged['verdict'].upper()} {judged['recommended'] or ''}"
        assert shown["headline"].startswith(leading)
        assert all(shown["reasons"])
        pasted = BudgetSpec.model_validate(yaml.safe_load(shown["yaml"])["budget"])
        assert pasted.limits() == judged["budget"]["limits"]
        assert {tag: each.limits() for tag, each in pasted.tags.items()} == judged["budget"]["tags"]
        seen.add(judged["verdict"])
    assert seen >= {"pass", "inconclusive"}


def test_under_a_changed_budget_a_failure_gives_only_the_reasons_that_fail_it(page, visit):
    visit(runs.alone(runs.candidate(drop=0.1, evidence={"unrun": 40})))
    slider(page, "accuracy_drop").press("Home")
    assert page.inner_text(".reasons dd").endswith("and 12.0): shown to be over the limit.")
    assert "lack an answer" not in page.inner_text(".reasons dd")
    slider(page, "accuracy_drop").press("End")
    assert page.inner_text(".reasons dd").startswith("40 of 100 cases lack an answer")


def test_a_slider_moves_only_its_own_migration(page, visit):
    visit(runs.run(*(runs.migration(runs.candidate(), name=name) for name in ("one", "two"))))
    slider(page, "cost_ratio").last.press("Home")
    assert page.locator(".masthead .pill").all_text_contents() == ["pass", "fail"]


def test_a_cost_down_run_offers_the_section_that_governs_it(page, visit):
    visit(runs.alone(runs.candidate(), cost_down=True))
    assert list(yaml.safe_load(page.inner_text(".yaml"))) == ["cost_down"]


def test_monthly_cost_follows_the_typed_volume_and_an_unknown_cost_stays_unknown(page, visit):
    visit(runs.alone(runs.candidate(), runs.candidate("no-usage", cost=None)))
    page.get_by_label("Cases a month").fill("2000000")
    rows = [row.split()[-2:] for row in page.locator(".monthly tbody tr").all_inner_texts()]
    assert rows == [["$0.00257", "$5,130.00"], ["$2,030.40", "-$3,099.60"], ["unknown", "unknown"]]


def test_the_frontier_puts_the_cheaper_to_the_left_and_the_beaten_hollow(page, visit):
    visit(runs.alone(runs.candidate("good", cost=0.3), runs.candidate("poor", drop=0.2, cost=0.6)))
    plot = page.locator(".plot").first
    good, poor = (plot.get_by_title(name).bounding_box() for name in ("good", "poor"))
    assert good["x"] < poor["x"]
    assert good["y"] < poor["y"]
    assert plot.locator(".beaten").get_attribute("title") == "poor"


def test_latency_is_drawn_for_each_branch_and_a_slower_model_reaches_further(page, visit):
    visit(runs.alone(runs.candidate(p95=0.5)))
    assert page.locator(".boxes h4").all_inner_texts() == ["All tags", "us", "eu"]
    old, new = (page.locator(".whisker").nth(row).bounding_box()["width"] for row in (0, 1))
    assert new == pytest.approx(old / 2, abs=1)


def test_cases_are_found_by_their_text_and_open_to_differences_and_traces(page, visit):
    visit(runs.full_story())
    page.get_by_label("Search cases").fill("DINER total")
    page.get_by_label("Candidate", exact=True).select_option("mini")
    assert page.locator(".case summary b").all_inner_texts() == ["us-9"]
    page.locator(".case summary").press("Enter")
    assert page.locator(".case tbody tr").first.inner_text().split() == ["total", "12.5", "1250"]
    page.get_by_label("Search cases").fill("A17")
    page.locator(".case summary").click()
    assert '"amount_cents": 12.5})' in page.locator(".case pre").last.inner_text()


def test_long_ids_that_differ_in_their_last_digit_show_as_different(page, visit):
    change = runs.change()
    old, new = (replace(change.incumbent, value={"id": 2**62 + last}) for last in (0, 1))
    visit(runs.alone(runs.candidate(changes=(replace(change, incumbent=old, candidate=new),))))
    page.get_by_label("Search cases").fill(str(2**62 + 1))
    page.locator(".case summary").click()
    cells = page.locator(".case tbody tr").first.inner_text().split()
    assert cells == ["id", str(2**62), str(2**62 + 1)]


def test_ten_thousand_cases_are_all_searchable_though_few_are_drawn(page, visit):
    changes = tuple(runs.change(f"c{n}", text=f"receipt no-{n}.") for n in range(10_000))
    visit(runs.alone(runs.candidate(drop=0.3, changes=changes)))
    page.get_by_role("button", name="Show more").click()
    assert page.locator(".case").count() == 30
    page.get_by_label("Search cases").fill("no-9999.")
    assert page.locator(".case summary b").all_inner_texts() == ["c9999"]


def test_a_huge_input_is_cut_and_says_so(archive):
    changes = (runs.change(text="x" * 5_000_000),)
    html = archive.export(runs.alone(runs.candidate(changes=changes)), "--html")
    assert len(html) < 200_000
    assert "4,980,000 more characters" in html


def test_the_optimizers_path_and_the_prompt_diff_are_shown(page, visit):
    visit(runs.full_story())
    steps = page.locator(".step summary").all_inner_texts()
    assert "rejected before any call" in steps[1]
    assert "CHOSEN" in steps[2]
    added = page.locator("ins:visible").all_inner_texts()
    assert added == ["+ A comma before two digits is a decimal point."]


def test_case_text_and_model_output_stay_text(page, visit):
    text = "</script></pre><u>\"'&amp;<!--<script>"
    visit(runs.worded(text))
    for summary in page.locator("details:not([open]) > summary").all()[::-1]:
        summary.click()
    slider(page, "cost_ratio").press("End")
    page.locator(".case pre").first.wait_for()
    assert page.locator("u").count() == 0
    assert page.locator(".case pre").first.inner_text() == text
    assert text in page.locator(".sentence").inner_text()


CONTRAST = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colours) => {
        for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const pixel = [...canvas.getImageData(0, 0, 1, 1).data];
        const [r, g, b] = pixel.map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (node) =>
        node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
    return Math.min(...[...document.querySelectorAll("body *:not(script, option)")]
        .filter((node) => [...node.childNodes].some((child) => child.nodeValue?.trim()))
        .map((node) => luminance([getComputedStyle(node).color]) / luminance(behind(node)))
        .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_nothing_overflows_and_all_text_has_wcag_contrast(page, visit, scheme):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme=scheme)
    story = runs.full_story().migrations[0]
    visit(runs.run(story, runs.migration(runs.candidate("long-name-" * 9), name="n" * 60)))
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate(CONTRAST) >= 4.5


@pytest.mark.parametrize("candidates", [(), (runs.unpriced(),)])
def test_a_run_that_called_nothing_still_has_a_page(page, visit, candidates):
    visit(runs.alone(*candidates, findings=(runs.BRITTLE,)))
    assert verdict(page) == "refused"
    assert page.locator("[type=range]").count() == 0
    assert "corpus/expense.jsonl:53" in page.inner_text("main")
