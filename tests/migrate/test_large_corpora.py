"""Past 500 cases, through the command line."""

import json
from collections import Counter
from pathlib import Path

import pytest

from noworse.harness.review.disagreements import Disagreements
from testkit.apps import UserApp
from testkit.project import case, noworse, number_in, right, wrong_on
from testkit.prose import ProseProject, writer
from testkit.shop import Shop
from tests.optimizer.scripted_models import fixed_by, has_turns
from tests.review.helpers import reviewing, unlabelled

CASES = 1200


class Counted:
    """The cases that each model was asked."""

    def __init__(self, project, old=right, new=right):
        self.old, self.new = Counter(), Counter()
        project.server.models.update(old=self._model(self.old, old), new=self._model(self.new, new))

    @staticmethod
    def _model(asked_for, reply):
        def model(asked):
            asked_for[number_in(asked)] += 1
            return reply(asked)

        return model

    @property
    def calls(self):
        return self.old.total() + self.new.total()


def labelled(number, **extra):
    whole = case(number, **extra)
    return whole | {"expect": whole["expect"] | {"tax": None}}


def waiting():
    with Disagreements(Path(".noworse")) as table:
        return list(table.of("expense"))


@pytest.fixture
def large(project):
    project.cases = [labelled(number) for number in range(CASES)]
    project.migration["budget"]["accuracy_drop"] = 0.05
    return project


def test_an_equal_model_passes_5000_cases_on_a_sample_and_that_pass_is_a_whole_one(large):
    large.cases = [labelled(number) for number in range(5000)]
    hard = wrong_on(lambda number: number % 8 == 0)
    asked = Counted(large, hard, hard)
    forecast = large.run("check", "--json").migration["forecast"]

    ran = large.migrate()

    assert ran.code == 0
    assert ran.candidate["cases_run"] == len(asked.new) == 500
    assert "500 of the 5,000 cases had run" in " ".join(ran.candidate["reasons"])
    assert len(asked.old) < 330
    assert {number for number in asked.new if number % 8 == 0} <= asked.old.keys()
    assert ran.candidate["accuracy"] == pytest.approx(0.875, abs=0.05)
    assert ran.migration["incumbent"]["accuracy"] == pytest.approx(ran.candidate["accuracy"])
    assert ran.migration["incumbent"]["requirements"] == ran.candidate["requirements"]
    assert forecast["calls"][0] <= asked.calls <= forecast["calls"][1] < 1500

    paid, again = asked.calls, large.migrate()
    assert (asked.calls, again.candidate["reasons"]) == (paid, ran.candidate["reasons"])

    tighter = noworse("report", "--budget", "accuracy_drop=0.01")
    assert "INCONCLUSIVE" in tighter.text
    assert "Only a sample of its cases has run" in tighter.text

    large.migration["coverage"] = "all"
    assert "The coverage changed" in large.run("apply").text
    del large.migration["coverage"]
    assert large.run("apply").code == 0


def test_coverage_all_runs_every_case_on_both_models(large):
    large.cases, large.migration["coverage"] = large.cases[:600], "all"
    asked, ran = Counted(large), large.migrate()
    assert ran.code == 0
    assert ran.candidate["cases_run"] == len(asked.old) == len(asked.new) == 600


def test_a_small_broken_tag_fails(large):
    large.cases[:30] = [labelled(number, tags=["rare"]) for number in range(30)]
    Counted(large, new=wrong_on(lambda number: number < 15))
    ran = large.migrate()
    assert ran.code == 1
    assert "tagged `rare`" in ran.candidate["reasons"][0]
    assert ran.candidate["cases_run"] < CASES


def test_a_broken_requirement_that_few_cases_have_fails(large):
    rule = {"assert": {"a_shop": "'Shop' in this.merchant"}}
    large.cases[:20] = [labelled(number, **rule) for number in range(20)]
    Counted(large, new=wrong_on(lambda number: number < 12))
    ran = large.migrate()
    assert ran.code == 1
    assert "`a_shop`" in ran.candidate["reasons"][0]


def test_critical_and_incident_cases_run_and_one_critical_failure_is_enough(large):
    large.cases[:20] = [labelled(number, provenance="incident") for number in range(20)]
    large.cases[20:30] = [labelled(number, critical=True) for number in range(20, 30)]
    asked = Counted(large, new=wrong_on(lambda number: number == 29))
    first = large.migrate()
    assert (first.code, first.candidate["critical_failed"]) == (1, ["c29"])

    large.cases[29] = labelled(29)
    assert large.migrate().code == 0
    assert asked.new.keys() >= set(range(29))


def test_a_pin_answers_for_the_incumbent_on_whichever_cases_are_drawn(large):
    large.cases = large.cases[:600]
    asked = Counted(large)
    assert large.run("pin", "--repeats", "1").code == 0
    asked.old.clear()
    ran = large.migrate("--fresh")
    assert (ran.code, ran.candidate["cases_run"], len(asked.old)) == (0, 500, 0)


def test_logs_without_labels_get_a_verdict_from_the_review_of_a_sample(large):
    large.cases = [unlabelled(number) for number in range(3000)]
    asked = Counted(large, old=wrong_on(lambda number: number % 50 == 0))
    ran = large.migrate()
    assert ran.code == 3
    assert 500 <= ran.candidate["cases_run"] < 700
    assert "noworse review" in ran.candidate["reasons"][0]

    with reviewing() as visitor:
        visitor.reject_all_with("Nowhere")
    assert noworse("migrate").code == 0
    assert len(asked.new) < 1500


def test_models_that_agree_on_a_sample_of_logs_leave_spot_checks_to_review(large):
    large.cases = [unlabelled(number) for number in range(5000)]
    assert large.migrate().code == 3
    with reviewing() as visitor:
        assert [visitor.choose(index, "both") for index in range(3)] == [None] * 3
    assert noworse("migrate").code == 0


def test_a_field_that_differs_in_a_sample_leaves_the_review_once_it_is_ignored(large):
    large.cases = [case(number) for number in range(CASES)]
    Counted(large, new=lambda asked: json.loads(right(asked)) | {"tax": 1.0})
    ran = large.migrate()
    assert (ran.code, ran.candidate["differences"][0]["field"]) == (3, "tax")
    assert 500 <= len(waiting()) < CASES

    large.migration["match"] = {"tax": "ignore"}
    assert large.migrate().code == 0
    assert not waiting()


def test_a_repair_is_gated_on_samples_too(large):
    large.cases = [labelled(number) for number in range(2500)]
    large.migration |= {"optimize": True, "budget": large.migration["budget"] | {"cost_ratio": 50}}
    asked = Counted(large, new=fixed_by(has_turns))
    ran = large.migrate()
    _, repair = ran.migration["candidates"]
    assert (ran.code, repair["cases_run"]) == (0, 1000)
    assert "once 1,000 of the 2,4" in repair["reasons"][-1]
    assert len(asked.old) < 1000


@pytest.mark.parametrize("rule", ["forbid", "after"])
def test_every_case_runs_where_a_call_can_be_unauthorized(tmp_path, server, monkeypatch, rule):
    monkeypatch.chdir(tmp_path)
    shop = Shop(tmp_path, server)
    first = shop.keep("eligible", 1)[0] | {"critical": False}
    first.pop("forbid", None)
    shop.cases = [
        first | {"id": f"c{n}", "input": f"{n}: I want my money back."} for n in range(600)
    ]

    def planned_calls():
        return shop.run("check", "--json").migration["forecast"]["calls"][0]

    tools = shop.migration["tools"]
    boundary = tools["issue_refund"].pop("after")
    sampled = planned_calls()
    if rule == "after":
        tools["issue_refund"]["after"] = boundary
    else:
        shop.cases[7]["forbid"] = ["escalate"]
    assert planned_calls() == sampled + 100


def test_an_app_is_sampled(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = UserApp(tmp_path, server)
    app.cases = [case(number) for number in range(CASES)]
    ran = app.migrate()
    assert (ran.code, ran.candidate["cases_run"]) == (0, 500)


@pytest.mark.parametrize(("every", "code"), [(CASES, 0), (2, 1)])
def test_a_judge_draws_its_pairs_from_the_whole_corpus(tmp_path, server, monkeypatch, every, code):
    monkeypatch.chdir(tmp_path)
    prose = ProseProject(tmp_path, server)
    prose.add_model("new", writer("Sorry to hear", lambda number: number % every == 1))
    prose.cases = [{"id": f"c{n}", "input": f"Where is order {n}?"} for n in range(CASES)]
    prose.judge |= {"model": "grader", "audit": 0}
    assert prose.migrate().code == code
    assert len(server.calls("new")) < CASES


@pytest.mark.parametrize(
    "mark", [{"provenance": "incident"}, {"incident_ref": "INC-7"}, {"critical": True}]
)
def test_marking_a_case_that_the_sample_left_out_ends_the_pass_until_it_has_run(large, mark):
    asked = Counted(large)
    assert large.migrate().code == 0
    left_out = min(set(range(CASES)) - asked.new.keys())
    large.cases[left_out] |= mark

    refused = large.run("apply", "--dry-run")

    assert (refused.code, "its PASS no longer holds" in refused.text) == (2, True)
    assert large.migrate().code == 0 and asked.new[left_out]
    assert large.run("apply", "--dry-run").code == 0


def test_where_every_case_ran_an_incident_ends_the_pass_only_by_making_a_case_hand_picked(project):
    project.cases[0]["provenance_ref"] = "harvest:1"
    assert project.migrate().code == 0
    project.cases[1]["provenance"] = "incident"
    assert project.run("apply", "--dry-run").code == 0
    project.cases[0]["provenance"] = "incident"
    assert "hand-picked cases changed" in project.run("apply", "--dry-run").text


def test_a_new_name_draws_no_new_sample_and_starts_no_new_count_of_tries(large):
    asked = Counted(large, new=wrong_on(lambda number: number % 4 == 0))
    assert large.migrate().code == 1
    calls = asked.calls
    large.spec["migrations"] = {"renamed": large.migration}
    assert (large.migrate().code, asked.calls) == (1, calls)
    large.spec["migrations"] = {"again": large.migration}
    assert "try 2" in large.migrate("--fresh").findings("rerun")[0]["message"]


def test_a_rivals_prompt_draws_another_sample_and_that_is_another_try(large):
    Counted(large, new=wrong_on(lambda number: number % 4 == 0))
    assert large.migrate().code == 1
    large.file("short.txt", '{{ ctx.output_format }}\n{{ _.role("user") }}\n{{ note }}')
    large.migration["candidates"] += [{"model": "New", "name": "short", "prompt": "short.txt"}]
    [note] = large.migrate().findings("rerun")
    assert "try 2 of New" in note["message"]
