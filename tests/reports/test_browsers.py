"""What a reader does with the page, in Chromium and in Firefox alike."""

import os
import re
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from noworse.core.trials import ToolCall
from testkit import runs
from testkit.tabs import ChromiumTab, firefox_tab


def program(*names):
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"There is no {names[0]} on PATH.")
    return path


@pytest.fixture(scope="module")
def firefox():
    with firefox_tab(program("firefox-esr", "firefox"), program("geckodriver")) as tab:
        yield tab


@pytest.fixture(params=["chromium", "firefox"])
def visit(request, archive):
    if request.param == "firefox":
        tab = request.getfixturevalue("firefox")
    else:
        tab = ChromiumTab(request.getfixturevalue("page"))

    def open_run(run, width=1200):
        archive.export(run, "--html")
        tab.resize(width)
        tab.open((archive.root / "out/report").rename(archive.root / "report.html").as_uri())
        return tab

    return open_run


def texts(tab, selector):
    return tab.read(f"[...document.querySelectorAll({selector!r})].map((e) => e.textContent)")


def value(tab, selector):
    return tab.read(f"document.querySelector({selector!r}).value")


def test_a_limit_is_dragged_or_typed_and_may_lie_far_past_the_slider(visit):
    tab = visit(runs.alone(runs.candidate(cost=30)))
    slider, box = "[name=cost_ratio]", "[aria-label='Cost ratio, typed']"
    for typed, verdict in (("32.99", "inconclusive"), ("5000", "pass"), ("26.9", "fail")):
        tab.type(box, typed)
        assert texts(tab, ".word") == [verdict]
        assert f"cost_ratio: {typed}\n" in texts(tab, ".yaml")[0]
    tab.press(slider, "End")
    assert (texts(tab, ".word"), float(value(tab, box)) > 33) == (["pass"], True)
    tab.type(box, "-1")
    tab.press(box, "Tab")
    assert (texts(tab, ".word"), float(value(tab, box)) > 33) == (["pass"], True)
    tab.click(".reset")
    assert (texts(tab, ".word"), value(tab, box)) == (["fail"], "1.2")


def test_a_volume_is_read_as_people_write_it_or_else_refused(visit):
    tab = visit(runs.alone(runs.candidate()))
    quarter = dict.fromkeys(("250k", "250 K", "250,000", "250 000", "0.25m"), "$641.25")
    for typed, cost in (quarter | dict.fromkeys(("1,5", "-3", "lots", "2kk"), "–")).items():
        tab.type(".volume", typed)
        assert texts(tab, "[data-per-call]")[0] == cost, typed


def test_after_back_every_box_agrees_with_what_is_shown(visit, archive):
    tab = visit(runs.full_story())
    tab.type(".volume", "2000000")
    tab.type("[type=search]", "diner")
    tab.choose(".kind", "flaky")
    tab.type(".limit", "0")
    (elsewhere := archive.root / "elsewhere.html").write_text("<p>Elsewhere")
    tab.open(elsewhere.as_uri())
    tab.back()
    volume = int(value(tab, ".volume").replace(",", ""))
    assert texts(tab, "[data-per-call]")[0] == f"${volume * 0.0027 * 0.95:,.2f}"
    filtered = bool(value(tab, "[type=search]") or value(tab, ".kind"))
    assert (set(texts(tab, ".case summary b")) == {"us-9"}) == filtered
    assert f"accuracy_drop: {float(value(tab, '.limit')) / 100:g}\n" in texts(tab, ".yaml")[0]


def test_the_broke_filter_keeps_critical_cases_and_a_search_finds_field_names(visit):
    changes = (runs.change("vital", "critical", critical=True), runs.change("b"), runs.traced())
    tab = visit(
        runs.alone(runs.candidate(changes=changes, evidence={"critical_failed": ("vital",)}))
    )
    tab.choose(".kind", "broke")
    assert texts(tab, ".case summary b") == ["vital", "b", "r-17"]
    assert "broke (3)" in texts(tab, ".kind option")
    for word, found in (("merchant", ["vital", "b"]), ("order_id", ["r-17"]), ("misses", [])):
        tab.type("[type=search]", word)
        assert texts(tab, ".case summary b") == found


def asked_and_paid_at_once():
    calls = (ToolCall("1", "ask", "{}", "yes"), ToolCall("2", "pay", "{}", "paid"))
    change = runs.traced()
    old = replace(change.incumbent, calls=calls, turns=(1, 2))
    new = replace(change.candidate, calls=calls, turns=(1, 1), faults=((1, "not_awaited"),))
    return replace(change, incumbent=old, candidate=new)


def test_a_trace_groups_calls_by_turn_and_marks_the_one_at_fault(visit):
    tab = visit(runs.alone(runs.candidate(changes=(asked_and_paid_at_once(),))))
    tab.read("dispatchEvent(new Event('beforeprint'))")
    assert texts(tab, ".turn > p") == ["Turn 1", "Turn 2", "Turn 1 · 2 calls at once · at fault"]
    assert texts(tab, ".call.fault") == ['pay({})\n→ "paid"not_awaited']


LONG = "accounts/fireworks/models/llama-v4-maverick-instruct-2027-0"


def long_names():
    changes = tuple(runs.change(f"{'receipt-from-the-march-import-' * 2}{n}") for n in (1, 2))
    failed = runs.candidate(LONG + "2", drop=0.2, changes=(*changes, asked_and_paid_at_once()))
    return runs.alone(runs.candidate(LONG + "1"), failed, findings=(runs.BRITTLE,))


CUT_OR_OFF_SCREEN = """[...document.querySelectorAll("main *:not(option)")]
    .filter((each) => each.checkVisibility())
    .filter((each) => each.getBoundingClientRect().right > document.documentElement.clientWidth
        || (getComputedStyle(each).overflowX !== "visible" && !each.matches("input, select")
            && each.scrollWidth > each.clientWidth + 1))
    .map((each) => each.outerHTML.slice(0, 80))"""


@pytest.mark.parametrize("width", [360, 768])
def test_on_a_small_screen_no_name_is_cut_and_no_figure_is_off_it(visit, width):
    tab = visit(long_names(), width)
    tab.read("dispatchEvent(new Event('beforeprint'))")
    assert tab.read("innerWidth") == width
    assert tab.read(CUT_OR_OFF_SCREEN) == []


def test_on_paper_the_bars_and_the_last_columns_and_the_folded_parts_are_there(visit, archive):
    tab = visit(long_names())
    folded = tab.read("document.querySelectorAll('details:not([open])').length")
    (pdf := archive.root / "report.pdf").write_bytes(tab.pdf())
    text = subprocess.check_output([program("pdftotext"), pdf, "-"], text=True)
    for words in ("Calls", "Parameters", "Retries", "not streamed", "Total 12,50 EUR", "at fault"):
        assert words in text
    pixels = subprocess.check_output([program("pdftoppm"), "-r", "100", "-l", "4", pdf])
    failed_interval, whisker = (re.escape(bytes.fromhex(rgb) * 15) for rgb in ("b3261e", "2456c9"))
    assert re.search(failed_interval, pixels) and re.search(whisker, pixels)
    assert tab.read("document.querySelectorAll('details:not([open])').length") == folded


@pytest.mark.parametrize(("cases", "printed", "rest"), [(40, 40, ""), (230, 200, "And 30 more.")])
def test_printing_unfolds_the_cases_behind_show_more_too(visit, cases, printed, rest):
    changes = tuple(runs.change(f"c{number}") for number in range(cases))
    tab = visit(runs.alone(runs.candidate(changes=changes)))
    tab.read("dispatchEvent(new Event('beforeprint'))")
    assert len(texts(tab, ".case[open] > .stack")) == printed
    assert texts(tab, ".unlisted")[0][:12] == rest
    tab.read("dispatchEvent(new Event('afterprint'))")
    assert (len(texts(tab, ".case:not([open])")), texts(tab, ".unlisted")) == (15, [""])


def test_the_monthly_change_is_the_difference_of_the_amounts_shown(visit):
    tab = visit(runs.alone(runs.candidate()))
    for volume in ("3", "7", "1001"):
        tab.type(".volume", volume)
        old, new, change = (float(t.replace("$", "")) for t in texts(tab, "[data-per-call]"))
        assert new - old == pytest.approx(change)
