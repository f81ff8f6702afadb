"""What ends a rollout that is under way, and what does not."""

import random

import pytest

import noworse as api
from noworse import Router
from noworse.harness.rollout.costs import Costs, overrun
from testkit.project import case, noworse, number_in, right, wrong
from testkit.rollout import HELLO, passed, rolled_back, rollout
from testkit.server import Say

NOTE = case(3)["input"]


def promoted(project):
    passed(project)
    for step in (["canary", "50%"], ["drill"], ["promote"]):
        rollout(*step)


def side(**options):
    with Router(**options) as router:
        return router.call(NOTE).side


def test_an_edit_that_leaves_the_bundles_alone_does_not_touch_a_rollout(project):
    passed(project)
    rollout("canary", "5%")
    rollout("drill")
    release = rollout("export")["file"]
    project.file("baml_src/notes.baml", "// A comment.\nclass Unused {\n  name string\n}\n")
    assert rollout("canary", "50%")["answered_by"] == ["Old", "New"]
    assert rollout("promote")["answered_by"] == ["New"]
    assert (side(), side(release=release)) == ("candidate", "candidate")


def test_an_edit_to_a_validator_does_not_send_a_chat_back(shop):
    shop.file("live_check.py", "def check(arguments): return True")
    shop.migration["tools"]["issue_refund"]["validator"] = "live_check:check"
    promoted(shop)
    shop.file("live_check.py", "# A comment.\ndef check(arguments): return True")
    with Router() as router:
        assert router.chat(HELLO).side == "candidate"


def test_status_says_that_the_old_model_answers_once_the_bundle_has_changed(project):
    promoted(project)
    with Router():
        project.baml = project.baml.replace("tax float?", "tip float?")
        project.write()
        status = rollout("status")
        assert (status["answered_by"], "parser" in status["problem"]) == (["New"], True)
    assert (rollout("status")["answered_by"], side()) == (["Old"], "incumbent")
    text = noworse("rollout", "status").text
    assert "promoted, but not in effect Answers Old" in text


def test_status_says_that_a_rollback_does_not_undo_apply(project):
    promoted(project)
    assert noworse("apply").code == 0
    assert rollout("status")["problem"] is None
    assert rollout("rollback")["answered_by"] == ["New"]


@pytest.mark.parametrize("stage", ["canary", "promoted"])
def test_a_later_fail_of_the_bundle_rolls_it_back(project, store, stage):
    promoted(project)
    release = rollout("export")["file"]
    if stage == "canary":
        rollout("canary", "100%")
    project.server.models["new"] = wrong
    ran = project.migrate("--fresh")
    assert (ran.code, "was rolled back" in ran.text) == (1, True)
    assert f"failed in run {ran.json['run']}" in rolled_back()
    assert side() == "incumbent"
    assert "failed in run" in noworse("rollout", "canary", "5%", "--release", release).text


def test_a_fail_through_the_api_reaches_a_store_that_was_named_only_once(
    project, store, monkeypatch
):
    monkeypatch.delenv("NOWORSE_STORE")
    passed(project)
    rollout("canary", "5%", "--store", store)
    project.server.models["new"] = wrong
    assert api.migrate(fresh=True).exit_code == 1
    assert rollout("status", "--store", store)["stage"] == "rolled_back"


def test_a_fail_of_another_bundle_leaves_it_running(project):
    passed(project)
    rollout("canary", "5%")
    project.add_model("other", wrong)
    assert project.migrate("--candidate", "other").code == 1
    assert rollout("status")["stage"] == "canary"


def test_a_fail_does_not_send_everyone_to_a_model_that_is_shut_down(project):
    promoted(project)
    project.models["old"]["shutdown"] = "2020-01-01"
    project.server.models["new"] = wrong
    assert "failed, and still answers everyone" in project.migrate("--fresh").text
    assert rollout("status")["stage"] == "promoted"


@pytest.mark.parametrize("share", ["50%", "100%"])
def test_replies_that_run_away_now_and_then_roll_a_canary_back(project, store, share):
    def runs_away(asked):
        return Say(right(asked), usage=("auto", 8000 if number_in(asked) % 5 == 0 else "auto"))

    passed(project).server.models["new"] = runs_away
    rollout("canary", share)
    with Router() as router:
        for number in range(400):
            router.call(case(number)["input"], user=str(number))
    assert "`cost_ratio` allows 1.2x" in rolled_back()


def test_longer_requests_than_the_corpus_has_are_no_fault_of_the_candidate(project):
    passed(project)
    rollout("canary", "100%")
    with Router() as router:
        for _ in range(60):
            router.call({"note": NOTE["note"] + " and so on" * 500})
    status = rollout("status")
    assert (status["stage"], status["counts"]) == ("canary", {"candidate": 60})


def first_alarm(seed, candidate_runs_away, incumbent_runs_away, most=10_000):
    """In a simulated canary of 20%, where a runaway costs 111 times a usual reply."""
    rng, sides = random.Random(seed), [Costs(), Costs()]
    for _ in range(most * 5):
        new = rng.random() < 0.2
        runs_away = rng.random() < (candidate_runs_away if new else incumbent_runs_away)
        cost = 111 if runs_away else rng.uniform(0.5, 1.5)
        sides[new] = Costs(*map(sum, zip(sides[new], (1, cost, cost**2, 100), strict=True)))
        if new and min(each.requests for each in sides) >= 20 and overrun(sides[1], sides[0], 1.2):
            return sides[1].requests
    return None


def test_one_runaway_in_a_hundred_is_caught_unless_the_incumbent_has_as_many():
    assert all(first_alarm(seed, 0.01, 0) for seed in range(10))
    assert not any(first_alarm(seed, 0.01, 0.01, 2_000) for seed in range(10))
