import itertools
import sqlite3

import pytest

from testkit.project import case, number_in, right, wrong, wrong_on
from testkit.server import Say


def test_an_equal_candidate_passes_and_is_recommended(project):
    ran = project.migrate()
    assert (ran.code, ran.migration["verdict"], ran.migration["recommended"]) == (0, "pass", "New")
    assert ran.candidate["accuracy"] == ran.migration["incumbent"]["accuracy"] == 1
    assert ran.candidate["calls"] == len(project.server.calls("new"))


def test_a_less_accurate_candidate_fails(project):
    project.server.models["new"] = wrong_on(lambda number: number % 2)
    ran = project.migrate()
    assert (ran.code, ran.migration["recommended"]) == (1, None)
    assert ran.check("accuracy_drop")["verdict"] == "fail"


def test_a_slower_candidate_fails(project):
    project.migration["budget"]["p95_ratio"] = 1.5
    project.migration["concurrency"] = 64
    project.server.models["new"] = lambda asked: Say(right(asked), delay=1)
    assert project.migrate().check("p95_ratio")["verdict"] == "fail"


def test_a_more_expensive_candidate_fails_on_cost_per_completed_case(project):
    project.models["new"]["price"] = {"input": 3, "output": 6}
    ran = project.migrate()
    assert ran.code == 1
    assert ran.check("cost_ratio")["value"] == pytest.approx(3)


def test_cost_down_asks_for_half_the_cost(project):
    project.migration["cost_down"] = {"p95_ratio": 1000}
    project.add_model("cheap", price=(0.25, 0.5))
    project.migration["candidates"] = ["New", "cheap"]
    ran = project.migrate("--cost-down")
    assert [each["verdict"] for each in ran.migration["candidates"]] == ["fail", "pass"]
    assert ran.check("cost_ratio")["limit"] == 0.5


def test_candidates_share_the_incumbents_calls_and_the_cheapest_pass_is_recommended(project):
    project.add_model("cheap", price=(0.5, 1))
    project.add_model("cheapest", wrong, price=(0.1, 0.1))
    project.migration["candidates"] = ["New", "cheap", "cheapest"]
    ran = project.migrate()
    assert (ran.code, ran.migration["recommended"]) == (0, "cheap")
    assert len(project.server.calls("old")) == len(project.server.calls("new"))


def test_an_unpriced_candidate_is_refused_uncalled_while_the_others_run(project):
    project.add_model("us.vendor.new-model-v1:0", price=None)
    project.migration["candidates"] = ["us.vendor.new-model-v1:0", "New"]
    ran = project.migrate()
    verdicts = {each["name"]: each["verdict"] for each in ran.migration["candidates"]}
    assert verdicts == {"us.vendor.new-model-v1:0": "refused", "New": "pass"}
    assert not project.server.calls("us.vendor.new-model-v1:0")
    assert '"us.vendor.new-model-v1:0":\n    price:' in ran.findings("unpriced")[0]["fix"]


def test_an_unpriced_incumbent_refuses_the_migration(project):
    del project.models["old"]
    ran = project.migrate()
    assert (ran.code, ran.candidate["cost_per_call"], project.server.asked) == (4, None, [])


def test_a_zero_that_the_user_wrote_is_a_price(project):
    project.models["new"]["price"] = {"input": 0, "output": 0}
    ran = project.migrate()
    assert (ran.code, ran.candidate["cost_per_call"]) == (0, 0)


def test_an_unsatisfiable_case_refuses_the_migration_before_any_call(project):
    project.cases[3]["assert"] = {"no_tax": "this.tax == null"}
    assert (project.migrate().code, project.server.asked) == (4, [])


def test_one_failed_repeat_of_a_critical_case_fails_the_candidate(project):
    project.cases[7]["critical"] = True
    answers = itertools.chain([right, right, wrong], itertools.repeat(right))
    project.server.models["new"] = lambda a: next(answers)(a) if number_in(a) == 7 else right(a)
    ran = project.migrate()
    assert ran.code == 1
    assert "c7" in ran.candidate["reasons"][0]


def test_exhaustive_makes_every_repeat_a_call_of_its_own(project):
    project.cases = [case(1), case(1, id="twin"), case(2)]
    project.migration["repeats"] = 5
    ran = project.migrate("--exhaustive")
    assert len(project.server.calls("old")) == len(project.server.calls("new")) == 15
    assert ran.code == 3


def test_a_model_compared_with_itself_shares_no_trial(project):
    project.migration["candidates"] = ["Old", {"name": "again", "model": "Old"}]
    project.migrate("--exhaustive")
    assert len(project.server.asked) == 3 * 3 * 40


def test_a_requirement_that_every_model_always_misses_is_a_suspect_label(project):
    project.cases[5]["expect"]["total"] = 999
    assert [each["case"] for each in project.migrate().findings("suspect_label")] == ["c5"]


def test_a_requirement_weighs_each_case_once_however_often_it_ran(project):
    project.cases[7]["critical"] = True
    project.migration["repeats"] = 9
    project.server.models["old"] = wrong_on(lambda number: number == 7)
    incumbent = project.migrate().migration["incumbent"]
    assert incumbent["requirements"]["merchant"] == {"met": 39, "applied": 40}


def test_the_command_exits_with_the_highest_code_among_its_migrations(project):
    project.add_model("bad", wrong)
    project.spec["migrations"]["other"] = {**project.migration, "candidates": ["bad"]}
    ran = project.migrate()
    assert [each["verdict"] for each in ran.json["migrations"]] == ["pass", "fail"]
    assert ran.code == 1


def test_the_plan_comes_first_and_the_verdict_last(project):
    ran = project.run("migrate")
    assert ran.err.index("Planned: about") < ran.err.index("Gating: ")
    assert "PASS" in ran.out
    assert "noworse apply" in ran.out


def test_a_crash_exits_5_and_gives_no_verdict(project):
    project.migrate()
    with sqlite3.connect(project.root / ".noworse/store.sqlite") as store:
        store.execute("UPDATE trials SET trial = '[]'")
    ran = project.migrate()
    assert (ran.code, ran.out) == (5, "")
