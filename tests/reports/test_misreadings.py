"""What a reader could take the wrong way, on real runs and in every format."""

import itertools
import random
import re

import pytest

from noworse.core.formatting import percents, points
from testkit.project import case, noworse, number_in, right, wrong, wrong_on
from testkit.refund_agent import instead_of
from testkit.report_text import assert_everywhere, reports
from testkit.server import Say, error
from tests.optimizer.scripted_models import has_turns


def test_two_shares_are_rounded_truly_and_differ_by_their_change_as_shown():
    chance = random.Random(0)
    for _ in range(5000):
        cases = chance.choice([16, 32, 80, 90, 400, 1999, 4000])
        old, new = (chance.choice([0, cases, chance.randint(0, cases)]) / cases for _ in range(2))
        before, after = (each[:-1] for each in percents(old, new))
        assert float(after) - float(before) == pytest.approx(points(new - old), abs=0.0601)
        for shown, share in ((before, old), (after, new)):
            half_a_digit = 0.5001 / 10 ** len(shown.partition(".")[2])
            assert float(shown) == pytest.approx(100 * share, abs=half_a_digit)


def test_shares_that_would_not_add_up_get_another_digit(project, server):
    project.cases = [case(number) for number in range(90)]
    server.models.update(old=wrong_on(lambda n: n < 22), new=wrong_on(lambda n: n < 6))
    project.migrate()
    assert_everywhere("rose by 17.8 points", "incumbent 75.56%", "93.33%", "merchant 24.44% 6.67%")


def test_a_pass_names_a_tag_that_fell_past_the_limit_without_failing_its_guard(project, server):
    project.cases = [case(n, tags=["eu" if n % 3 else "us"]) for n in range(200)]
    server.models.update(old=wrong_on(lambda n: n % 7 == 0), new=wrong_on(lambda n: n % 9 == 0))
    ran = project.run("migrate")
    told = "the tag `us` fell by 19.4 points. That is over the limit, but not by enough"
    assert (ran.code, told in ran.text) == (0, True)
    assert_everywhere(told, "85.1% → 65.7%")


def test_a_pass_with_no_such_drop_names_none(project):
    assert "Look at" not in project.run("migrate").text


def test_a_gain_is_not_set_against_a_bare_limit(project, server):
    server.models["old"] = wrong_on(lambda n: n % 4 == 0)
    reason = project.migrate().candidate["reasons"][0]
    assert re.fullmatch(r"Accuracy rose by 25.0 .* limit of a 10.0-point fall\.", reason)


@pytest.mark.parametrize(("lazy", "row"), [("new", "0.0% 100.0%"), ("old", "100.0% 0.0%")])
def test_a_faults_row_gives_how_often_each_model_committed_it(shop, lazy, row):
    shop.keep("eligible", 12)
    shop.add_model(lazy, instead_of("search_policy", lambda *_: "No."))
    shop.migrate()
    assert_everywhere("Failed on Incumbent Candidate", f"missing_call {row}")


def test_a_case_that_the_repair_fixed_has_no_suspect_label_and_the_cases_add_up(project, server):
    project.cases = [case(n, tags=["eu" if n % 3 else "us"]) for n in range(100, 250)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = {}
    server.models["old"] = wrong_on(lambda n: n % 4 == 0)
    server.models["new"] = lambda a: right(a) if has_turns(a) or not number_in(a) % 9 else wrong(a)
    ran = project.migrate()
    repair = ran.migration["candidates"][1]
    assert repair["fixed"] and not ran.findings("suspect_label")
    rest = 150 - repair["paired"]["cases"] - repair["training"]["cases"]
    assert_everywhere(f"without {rest} cases that the prompt gives away")
    assert re.search(r" us On all \d+ held-out cases ", reports()["page"])


def test_the_page_lists_the_recommended_candidates_cases_first(project, server):
    server.models["new"] = wrong
    project.add_model("other", wrong_on(lambda n: n == 1))
    project.migration["candidates"].append("other")
    assert project.migrate().migration["recommended"] == "other"
    noworse("report", "--html", "r.html")
    assert '"application/jsonl">["other"' in (project.root / "r.html").read_text()


def test_two_tables_on_the_same_cases_have_different_titles(project, server):
    """One fails in the first round. A pass takes more, however the calls happen to be timed."""
    project.add_model("other", wrong_on(lambda n: n % 2))
    project.migration["candidates"].append("other")
    project.migrate()
    assert_everywhere("On all 40 cases")
    titles = re.findall(r"On all 40 cases(.*?) (?:Cost per )?Model", reports()["terminal"])
    assert sorted(titles) == [", as run for New", ", as run for other"]


def test_after_a_fail_on_cost_alone_the_next_step_is_about_cost_and_works(project):
    project.models["new"] = {"price": {"input": 3, "output": 6}}
    [step] = project.migrate().migration["next_steps"]
    assert "raise `cost_ratio`" in step and "broken cases" not in step
    project.migration["budget"]["cost_ratio"] = 4
    assert project.migrate().code == 0


def test_the_next_step_asks_for_no_more_calls_when_they_cannot_decide(project, server):
    server.models["new"] = wrong_on(lambda n: n % 10 == 0)
    ran = project.migrate()
    assert (ran.code, ran.migration["next_steps"][0][:31]) == (3, "More calls will not decide this")


def test_failed_candidates_are_not_offered_as_a_trade_off(project, server):
    server.models["new"] = wrong_on(lambda n: n % 2)
    project.add_model("pricey", right, (3, 6))
    project.migration["candidates"].append("pricey")
    assert len(project.migrate().migration["frontier"]) == 2
    assert "Trade-off" not in noworse("report").text


def test_long_ids_that_differ_only_at_their_end_stay_apart(project, server):
    project.cases = [case(n) | {"id": f"{'march-import-' * 9}{n}"} for n in range(40)]
    server.models["new"] = wrong_on(lambda n: n in (21, 22))
    project.migrate()
    for form, text in reports().items():
        assert re.search(r"Broke:? 2 cases: \S+-21, \S+-22", text), form


def test_unanswered_calls_have_one_count_for_each_comparison(project, server):
    def down_every(nth, reply):
        calls = itertools.count(1)
        return lambda asked: reply(asked) if next(calls) % nth else error(503, "Down.")

    project.cases = [case(number) for number in range(100)]
    project.migration |= {"retries": 0, "concurrency": 1, "candidates": ["New", "bad"]}
    server.models.update(old=down_every(6, right), new=down_every(20, right))
    project.add_model("bad", wrong)
    ran = project.migrate()
    assert "gave no answer to 19 of 119 calls" in ran.candidate["reasons"][0]
    assert_everywhere(
        "5 of 105 calls to it and 19 of 119 calls to the incumbent that the provider did not",
        "Not judged",
        "3 of 19 calls to the incumbent that the provider did not answer",
    )
    assert not any("unanswered by" in text for text in reports().values())


def test_a_rival_whose_table_is_not_shown_names_its_cases(project):
    project.add_model("bad", wrong)
    project.migration["candidates"].append("bad")
    assert "FAIL bad, on 16 of 40 cases" in project.run("migrate").text
    assert "its p95 and other figures can differ between tables" in reports()["markdown"]
    assert "so it has a p95 in each group" in reports()["page"]


def test_a_cost_that_failed_with_no_figure_was_judged(project, server):
    server.models["new"] = wrong
    assert "Judged accuracy, cost, p95 latency" in project.run("migrate").text


@pytest.mark.parametrize(("every", "waived"), [(4, ["cheap"]), (0, [])])
def test_a_limit_on_cost_that_no_longer_counts_toward_accuracy_is_named(
    project, server, every, waived
):
    def costly_on(condition):
        return lambda a: Say(right(a), usage=(5000 if condition(number_in(a)) else 100, 20))

    project.migration["assert"] = {"cheap": "_.cost_usd < 0.001"}
    server.models["old"] = costly_on(lambda n: every and n % every == 0)
    server.models["new"] = costly_on(lambda n: n % 8 == 0)
    candidate = project.migrate().candidate
    assert (candidate["waived"], candidate["accuracy"] == 1) == (waived, bool(waived))
    for text in reports().values():
        assert bool(re.search(r"Not in accuracy:? `cheap`", text)) == bool(waived)
        assert ("scored on `merchant`, `total`, `cheap`" in text) != bool(waived)


@pytest.fixture
def undecided(project, server):
    """The gate gives up early, since the cost is right on its limit. Accuracy is still open."""
    project.cases = [case(number) for number in range(100)]
    project.migration["budget"] |= {"accuracy_drop": 0.075, "cost_ratio": 1 / 0.94 + 1e-4}
    server.models["new"] = wrong_on(lambda n: n % 17 == 0)
    return project


def test_more_repeats_within_max_repeats_are_asked_for_in_a_way_that_runs_them(undecided):
    reason = undecided.migrate().candidate["reasons"][0]
    assert "max_repeats" not in reason
    runs = re.search(r"set `repeats: (\d+)` and add `--exhaustive`\.$", reason)[1]
    undecided.migration["repeats"] = int(runs)
    assert undecided.migrate("--exhaustive").check("accuracy_drop")["verdict"] == "pass"


def test_more_repeats_are_asked_of_the_setting_that_limits_them(undecided):
    def advice(*arguments):
        return undecided.migrate(*arguments).candidate["reasons"][0]

    undecided.migration["repeats"] = 1
    assert "with `repeats` at" in advice("--exhaustive")
    undecided.migration["max_repeats"] = 1
    assert "with `max_repeats` at" in advice()
    undecided.migration["max_repeats"] = 10
    assert undecided.run("pin", "--repeats", 1).code == 0
    assert re.search(r"\)\. The pin holds too few, so first run `noworse pin --repeats", advice())
