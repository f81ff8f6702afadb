"""Candidates whose harm the average hides, through the command line."""

import json

import pytest

import noworse
from noworse.harness.migrate.second_gate import CaseSet, training_part
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace
from noworse.optimizer.split import split
from testkit.project import case, number_in, right, wrong_on

REPLY = "Thank you, we have recorded this expense for you."


def failed_guards(candidate):
    return {
        (check["name"], check["tag"] or check["requirement"])
        for check in candidate["checks"]
        if check.get("guard")
    }


def trade_german_for_others(project):
    """The candidate breaks all 40 German cases of 200, and fixes 40 others."""
    project.cases = [case(n, tags=["german"] if n < 40 else ["other"]) for n in range(200)]
    project.migration["budget"]["accuracy_drop"] = 0.05
    project.server.models["old"] = wrong_on(lambda number: number >= 160)
    project.server.models["new"] = wrong_on(lambda number: number < 40)


def with_reply(project):
    project.baml = project.baml.replace("  tax float?", "  reply string?")
    project.server.models["old"] = replying(REPLY)


def replying(reply):
    def answer(asked):
        text = reply(asked) if callable(reply) else reply
        return json.loads(right(asked)) | {"reply": text}

    return answer


def test_a_broken_tag_fails_although_a_gain_elsewhere_makes_up_for_it(project):
    trade_german_for_others(project)
    ran = project.migrate()
    assert (ran.code, failed_guards(ran.candidate)) == (1, {("accuracy_drop", "german")})
    assert "tagged `german`" in ran.candidate["reasons"][0]
    assert "accuracy_drop (german)" in project.run("report", "--verbose").text


def test_a_tags_limit_on_latency_leaves_its_guard_and_one_on_accuracy_replaces_it(project):
    trade_german_for_others(project)
    project.server.models["new"] = wrong_on(lambda number: number < 25)
    project.migration["budget"]["tags"] = {"german": {"p95_ms": 60_000}}
    assert project.migrate().code == 1
    project.migration["budget"]["tags"] = {"german": {"accuracy_drop": 0.9}}
    assert project.migrate().code == 0


def test_a_stored_run_is_guarded_under_another_budget(project):
    trade_german_for_others(project)
    project.migrate("--exhaustive")

    def verdict(margin):
        ran = project.run("report", "--json", "--budget", f"accuracy_drop={margin}")
        return ran.migration["verdict"]

    assert (verdict(0.3), verdict(0.9)) == ("fail", "pass")


def test_made_up_results_are_guarded_too():
    old = noworse.Results([n < 160 for n in range(200)], cost=1, ms=100)
    new = noworse.Results([n >= 40 for n in range(200)], cost=1, ms=100)
    budget = {"accuracy_drop": 0.05}
    assert noworse.judge(old, new, budget).verdict == "pass"
    assert noworse.judge(old, new, budget, tags={"german": range(40)}).verdict == "fail"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        None,
        "...",
        "I'm sorry, but I cannot help",
        "I can’t assist with that request. Is there anything else I can do?",
        "I'm sorry, but I can't assist with that request. Please contact support.",
        "As an AI language model, I cannot process expenses.",
        pytest.param("Thank you, we have " + "recorded this and " * 40, id="a loop"),
        "Спасибо, мы записали этот расход.",
        "谢谢，我们已经记录了这笔 Shop 费用",
    ],
)
def test_free_text_that_turns_empty_refusing_or_foreign_fails_beside_right_fields(project, reply):
    project.migration["budget"]["cost_ratio"] = 100
    with_reply(project)
    project.server.models["new"] = replying(reply)
    ran = project.migrate()
    assert (ran.code, failed_guards(ran.candidate)) == (1, {("unusable_rise", "reply")})
    assert "`reply`" in ran.candidate["reasons"][0]


@pytest.mark.parametrize(
    "reply",
    [
        "Vielen Dank, wir haben die Ausgabe für Sie erfasst.",
        "I'm sorry, but I cannot help with expenses that are older than a year.",
    ],
)
def test_other_words_in_the_same_script_pass(project, reply):
    with_reply(project)
    project.server.models["new"] = replying(reply)
    assert project.migrate().code == 0


@pytest.mark.parametrize("other", ["", "Спасибо, мы записали этот расход."])
def test_models_that_do_the_same_equally_often_on_different_cases_are_not_failed(project, other):
    with_reply(project)
    project.cases = [case(number) for number in range(100)]
    project.server.models["old"] = replying(lambda a: REPLY if number_in(a) % 2 else other)
    project.server.models["new"] = replying(lambda a: other if number_in(a) % 2 else REPLY)
    assert not failed_guards(project.migrate().candidate)


def test_text_that_a_label_wants_empty_may_turn_empty(project):
    with_reply(project)
    for each in project.cases[:30]:
        each["expect"]["reply"] = None
    project.server.models["new"] = replying(lambda a: None if number_in(a) < 30 else REPLY)
    assert project.migrate().code == 0


@pytest.mark.parametrize(
    ("garbage", "guard"),
    [
        ("%%%", ("unusable_rise", None)),
        ({"merchant": "?", "total": -1}, ("requirement_drop", "total")),
    ],
)
def test_garbage_where_the_incumbent_missed_one_field_fails(project, garbage, guard):
    project.cases = [case(number) for number in range(100)]
    project.server.models["old"] = wrong_on(lambda number: number < 30)
    project.server.models["new"] = lambda a: garbage if number_in(a) < 30 else right(a)
    ran = project.migrate()
    assert ran.code == 1
    assert guard in failed_guards(ran.candidate)


def test_a_candidate_that_never_parses_fails_beside_an_incumbent_that_is_seldom_right(project):
    project.cases = [case(number) for number in range(100)]
    project.server.models.update(old=wrong_on(lambda number: number >= 3), new="%%%")
    ran = project.migrate()
    assert ran.code == 1
    assert ("unusable_rise", None) in failed_guards(ran.candidate)


def told(asked):
    """Whether a repair has put examples into the prompt."""
    return "Shop" in asked.text.removesuffix(asked.last)


def repairing(project):
    project.migration["optimize"] = {"reflection": "writer"}
    project.migration["budget"]["cost_ratio"] = 100
    project.add_model("writer", {"new_instruction": "Extract the expense with care."})


def test_the_optimizer_repairs_an_empty_reply_although_every_case_passed(project):
    with_reply(project)
    repairing(project)
    project.cases = [case(number) for number in range(100)]
    project.server.models["new"] = replying(lambda asked: REPLY if told(asked) else "")
    verdicts = [each["verdict"] for each in project.migrate().migration["candidates"]]
    assert verdicts == ["fail", "pass"]


def test_the_optimizer_repairs_a_broken_tag_although_the_average_held(project):
    trade_german_for_others(project)
    repairing(project)
    broken = project.server.models["new"]
    project.server.models["new"] = lambda asked: right(asked) if told(asked) else broken(asked)
    verdicts = [each["verdict"] for each in project.migrate().migration["candidates"]]
    assert verdicts == ["fail", "pass"]


def test_a_prompt_that_leaves_the_tag_broken_is_not_put_to_the_gate(project):
    trade_german_for_others(project)
    repairing(project)
    assert [each["verdict"] for each in project.migrate().migration["candidates"]] == ["fail"]


def test_a_prompt_that_fixes_the_fields_and_loses_the_reply_is_not_put_to_the_gate(project):
    with_reply(project)
    repairing(project)
    project.cases = [case(number) for number in range(100)]
    careless = {"merchant": "?", "total": 0, "reply": REPLY}
    project.server.models["new"] = lambda asked: replying("")(asked) if told(asked) else careless
    assert [each["verdict"] for each in project.migrate().migration["candidates"]] == ["fail"]


def test_a_repair_is_guarded_on_cases_that_the_search_never_saw(project):
    with_reply(project)
    repairing(project)
    project.migration["optimize"]["attempts"] = 1
    project.cases = [case(number) for number in range(100)]
    [plan] = make_plans(load_workspace(project.write()), Selection())
    training = {int(each.id[1:]) for each in split(plan.cases).training}
    project.server.models["new"] = replying(
        lambda asked: REPLY if told(asked) and number_in(asked) in training else ""
    )
    _, repaired = project.migrate().migration["candidates"]
    assert (repaired["verdict"], failed_guards(repaired)) == ("fail", {("unusable_rise", "reply")})


def test_a_tag_that_the_split_cuts_in_two_is_guarded_as_a_whole(project):
    repairing(project)
    project.migration["budget"]["accuracy_drop"] = 0.05
    project.cases = [case(n, tags=["german"] * (n < 12)) for n in range(200)]
    project.server.models["old"] = wrong_on(lambda number: number >= 160)
    project.server.models["new"] = lambda a: wrong_on(lambda n: n < 12 or not told(a))(a)
    repaired = project.migrate().migration["candidates"][-1]
    assert (repaired["verdict"], failed_guards(repaired)) == ("fail", {("accuracy_drop", "german")})
    assert "on the held-out and training cases" in repaired["reasons"][0]


def test_a_repair_that_differs_on_its_training_cases_alone_waits_for_a_review(project):
    repairing(project)
    project.cases = [case(number) for number in range(100)]
    [plan] = make_plans(load_workspace(project.write()), Selection())
    training = {int(each.id[1:]) for each in split(plan.cases).training}

    def new(asked):
        tax = {"tax": 90} if number_in(asked) in training else {}
        return json.loads(right(asked)) | tax if told(asked) else {"merchant": "?", "total": 0}

    project.server.models["new"] = new
    repaired = project.migrate().migration["candidates"][-1]
    assert repaired["verdict"] == "inconclusive"
    assert set() < {int(each[1:]) for each in repaired["disagreements"]} <= training
    assert "100% of the training cases" in repaired["reasons"][0]
    assert "`tax`" in repaired["reasons"][0]


def test_training_cases_are_not_guarded_by_a_tag_that_has_its_own_limit(project):
    trade_german_for_others(project)
    project.migration["budget"]["tags"] = {"german": {"accuracy_drop": 0.5}}
    [plan] = make_plans(load_workspace(project.write()), Selection())
    part = training_part(plan.cases, CaseSet([], plan.sampling, plan.budget))
    assert {tag for each in part.cases for tag in each.tags} == {"other"}


def test_free_text_that_the_spec_ignores_is_not_guarded(project):
    with_reply(project)
    project.migration["match"] = {"reply": "ignore"}
    project.server.models["new"] = replying("")
    assert project.migrate().code == 0


def test_running_again_does_not_turn_a_failed_guard_into_a_pass(project):
    trade_german_for_others(project)
    project.server.models["new"] = wrong_on(lambda number: number < 13)
    assert [project.migrate("--fresh").code for _ in range(3)] == [1, 1, 1]
