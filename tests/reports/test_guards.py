"""A guard follows the accuracy slider, and shows only where it fails."""

from noworse.core.evidence import Measure
from noworse.core.verdicts import Budget
from noworse.harness.reports.sliders import Controls
from testkit import runs

GUARDS = (
    Measure("accuracy_drop", 0.4, 0.2, 0.6, tag="eu"),
    Measure("unusable_rise", 0.1, 0.03, 0.2, requirement="<b>reply</b>"),
)


def test_the_accuracy_slider_moves_the_guards(archive, page):
    archive.keep(runs.alone(runs.candidate(drop=0, evidence={"guards": GUARDS})))
    assert archive.report("--html", "report.html").exit_code == 1
    page.goto((archive.root / "report.html").as_uri())
    slider, card = page.locator('input[name="accuracy_drop"]'), page.locator(".verdict")

    def shown_after(key):
        slider.press(key)
        return card.inner_text()

    near = shown_after("ArrowRight")
    assert (near.startswith("FAIL"), "tagged eu" in near, "reply" in near) == (True, True, False)
    assert "<b>reply</b>" in shown_after("Home")
    loose = shown_after("End")
    assert (loose.startswith("PASS"), "tagged eu" in loose) == (True, False)


def test_no_slider_holds_a_tag_to_a_guard_that_its_own_limit_replaces():
    budget = Budget(runs.BUDGET.limits, {"eu": {"accuracy_drop": 0.5}})
    candidate = runs.candidate(budget=budget, evidence={"guards": GUARDS[:1]})
    lookup = Controls(runs.migration(candidate, budget=budget)).lookup(runs.STARTED)
    assert lookup["candidates"][0]["steps"][0][-1][1] == candidate.decision.verdict == "pass"
