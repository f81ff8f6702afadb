"""What a bundle did lately still counts when it is run again."""

import random
from itertools import count

import pytest

from noworse import Router
from noworse.harness.runner import store
from testkit.project import case, noworse, number_in, right, wrong, wrong_on
from testkit.rollout import REFUND, passed, rollout
from testkit.server import Say, error


def failed_a_critical_case(project):
    project.cases[3]["critical"] = True
    project.server.models["new"] = wrong_on(lambda number: number == 3)
    assert project.migrate().code == 1
    project.server.models["new"] = right


def test_a_failure_of_a_critical_case_stands_however_often_it_is_run_afresh(project):
    failed_a_critical_case(project)
    for flags in (["--fresh"], [], ["--fresh", "--exhaustive"]):
        ran = project.migrate(*flags)
        assert (ran.code, "`c3` was in an earlier call" in ran.candidate["reasons"][0]) == (1, True)


@pytest.mark.parametrize("change", ["label", "bundle", "time"])
def test_a_corrected_label_another_bundle_or_a_week_lifts_it(project, change, monkeypatch):
    failed_a_critical_case(project)
    if change == "label":
        project.migration["match"] = {"merchant": "ignore"}
        for each in project.cases:
            each["expect"].pop("merchant", None)
    elif change == "bundle":
        project.baml = project.baml.replace('model "new"', 'model "new"\n temperature 0')
    else:
        monkeypatch.setattr(store, "RECENT_SECONDS", 0)
    assert project.migrate("--fresh").code == 0


def test_an_unauthorized_call_stands_too(shop):
    shop.keep("eligible", 15)
    good, calls = shop.server.models["new"], count()
    shop.server.models["new"] = lambda asked: good(asked) if next(calls) else REFUND
    assert shop.migrate().code == 1
    ran = shop.migrate("--fresh")
    assert (ran.code, "unauthorized tool calls, with the other calls" in ran.text) == (1, True)


def test_a_rerun_on_new_calls_needs_more_evidence_until_one_passes(project):
    project.server.models["new"] = wrong
    assert project.migrate().code == 1
    project.server.models["new"] = right
    second, same, after = (project.migrate(*flags) for flags in (["--fresh"], [], ["--fresh"]))
    assert [ran.code for ran in (second, same, after)] == [0, 0, 0]
    assert "try 2" in second.findings("rerun")[0]["message"]
    assert second.candidate["calls"] == same.candidate["calls"] > after.candidate["calls"]
    assert not after.findings("rerun")


def losing(share):
    chance = random.Random(1)
    return lambda asked: error(503, "Overloaded") if chance.random() < share else right(asked)


@pytest.fixture
def unretried(project):
    project.migration |= {"retries": 0, "concurrency": 1}
    project.cases = [case(number) for number in range(100)]
    return project


def test_gaps_are_not_washed_out_by_running_again(unretried):
    unretried.server.models["new"] = losing(0.2)
    assert [unretried.migrate().code for _ in range(5)] == [3] * 5


def test_a_plain_rerun_passes_once_the_provider_shows_that_it_is_healthy(unretried):
    unretried.server.models["new"] = losing(0.2)
    assert unretried.migrate().code == 3
    unretried.server.models["new"] = right
    assert unretried.migrate().code == 0


def test_an_outage_is_no_gap_of_the_model_and_costs_no_further_call(unretried):
    calls = count()
    unretried.server.models["new"] = lambda a: (
        error(503, "Down") if 80 < next(calls) < 91 else right(a)
    )
    assert unretried.migrate().code == 3
    ran = unretried.migrate()
    assert (ran.code, ran.candidate["calls"]) == (0, 100)


def running_away(when):
    return lambda asked: Say(right(asked), usage=(100, 8000 if when(asked) else 20))


@pytest.fixture
def metered(project):
    project.server.models.update(dict.fromkeys(("old", "new"), running_away(lambda _: False)))
    project.migration["budget"]["cost_ratio"] = 1.2
    return project


def test_a_pass_says_how_common_a_runaway_could_be_and_still_be_unseen(metered):
    assert (
        "A far higher cost could still occur in up to 3.7% of calls" in metered.run("migrate").text
    )


def test_a_runaway_of_an_earlier_run_counts_until_the_parameters_change(metered):
    calls = count()
    metered.server.models["new"] = running_away(lambda _: next(calls) == 7)
    assert metered.migrate().code in (1, 3)
    ran = metered.migrate("--fresh")
    assert (ran.code in (1, 3), "with the very expensive calls" in ran.candidate["reasons"][0]) == (
        True,
        True,
    )
    metered.baml = metered.baml.replace('model "new"', 'model "new"\n max_tokens 200')
    assert metered.migrate().code == 0


def harvested(project):
    labelled = project.cases
    project.cases = [{"input": case(number)["input"]} for number in range(100, 200)]
    assert project.run("harvest").code == 0
    project.cases = labelled


def test_a_runaway_in_a_harvest_counts(metered):
    metered.server.models["new"] = running_away(lambda asked: number_in(asked) == 150)
    harvested(metered)
    assert metered.migrate().code in (1, 3)


def test_an_input_that_both_models_answer_at_length_is_no_runaway(metered):
    long = running_away(lambda asked: number_in(asked) == 150)
    metered.server.models.update(old=long, new=long)
    harvested(metered)
    assert metered.migrate().code == 0


@pytest.mark.parametrize(("every", "code"), [(40, 3), (2, 0)])
def test_a_runaway_under_another_prompt_counts_unless_it_is_shown_to_be_cured(metered, every, code):
    calls = count(1)
    metered.server.models["new"] = running_away(
        lambda a: "briefly" not in a.text and next(calls) % every == 0
    )
    assert metered.migrate().code in (1, 3)
    metered.baml = metered.baml.replace("the expense.", "the expense briefly.")
    assert metered.migrate().code == code


def test_a_runaway_in_the_shadow_counts(metered):
    passed(metered, shadow={"rpm": 100_000})
    metered.server.models["new"] = running_away(lambda _: True)
    rollout("shadow", "100%")
    with Router() as router:
        router.call({"note": "Paid at Shop 500"})
    assert noworse("shadow", "--once").code == 0
    metered.server.models["new"] = running_away(lambda _: False)
    assert "with the very expensive calls" in metered.migrate().candidate["reasons"][0]
