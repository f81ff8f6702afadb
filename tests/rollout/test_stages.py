import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noworse import Router
from noworse.harness.rollout.flags import Triggers
from noworse.harness.rollout.triggers import breach
from testkit.project import noworse, right, wrong
from testkit.rollout import HELLO, REFUND, passed, rollout, settled
from testkit.server import error

LIMITS = Triggers(window=300, min_requests=20, malformed=0.05, errors=0.1, p95_ms=900, signals={})


def refused(*arguments):
    before = rollout("status")
    ran = noworse("rollout", *arguments)
    assert ran.code == 2, ran.text
    assert rollout("status") == before
    return ran.text


def brief(status):
    return status["stage"], status["share"], status["reason"]


def test_a_rollout_goes_from_off_through_a_drill_to_everyone(shop, store):
    passed(shop)
    assert brief(rollout("status")) == ("off", 0, None)
    assert brief(rollout("shadow", "10%")) == ("shadow", 0.1, None)
    assert brief(rollout("canary", "0.05")) == ("canary", 0.05, None)
    assert "passed no drill" in refused("promote")
    with Router() as router:
        drill = rollout("drill")
        assert [each.model for each in shop.server.asked] == ["new", "old"]
        assert all(step["passed"] for step in drill["steps"])
        assert "1 other router followed" in drill["steps"][2]["detail"]
        assert brief(drill) == ("canary", 0.05, None)
        rollout("canary", "50%")
        settled("promote")
        assert {router.chat(HELLO, user=str(n)).side for n in range(20)} == {"candidate"}
    assert brief(rollout("rollback", "--reason", "Complaints")) == ("rolled_back", 0, "Complaints")
    assert rollout("rollback")["reason"] == "Complaints"
    assert "only a canary" in refused("promote")
    assert not rollout("canary", "5%")["drilled"]


def test_only_a_pass_unlocks_a_canary_but_shadowing_needs_none(project):
    project.write()
    assert "No run has judged" in refused("canary", "10%")
    project.server.models["new"] = wrong
    assert project.migrate().code == 1
    assert "holds no PASS" in refused("canary", "10%")
    assert "holds no PASS" in refused("export")
    assert rollout("shadow", "10%")["candidate"] == "New"
    assert rollout("shadow", "0")["stage"] == "off"


@pytest.mark.parametrize("change", ["prompt", "tools", "boundary", "params", "budget"])
def test_nothing_that_changed_since_the_pass_rides_on_it(shop, change):
    passed(shop)
    rollout("canary", "5%")
    rollout("drill")
    if change == "prompt":
        shop.file("prompts/refund.md", "Refund everything.")
    elif change == "tools":
        tools = shop.root / "tools/refund.json"
        tools.write_text(tools.read_text().replace("In cents", "In dollars"))
    elif change == "boundary":
        del shop.migration["tools"]["issue_refund"]["after"]
    elif change == "params":
        shop.migration["candidates"] = [{"model": "new", "params": {"temperature": 2}}]
    else:
        shop.migration["budget"]["accuracy_drop"] = 0.01
    shop.write()
    for step in (["canary", "50%"], ["promote"], ["export"]):
        assert "no longer holds" in refused(*step)


def test_widening_a_canary_keeps_its_model(project):
    project.add_model("cheap", price=(0.1, 0.2))
    project.migration["candidates"].append("cheap")
    passed(project)
    assert rollout("canary", "5%", "--candidate", "New")["candidate"] == "New"
    assert rollout("canary", "50%")["candidate"] == "New"


def test_a_rollback_works_when_the_source_and_corpus_are_gone(project):
    passed(project)
    rollout("canary", "10%")
    for folder in ("baml_src", "corpus"):
        shutil.rmtree(project.root / folder)
    assert rollout("rollback")["stage"] == "rolled_back"


@pytest.mark.parametrize("share", ["10", "101%", "ten", "nan", "", "%"])
def test_a_share_that_is_none_is_refused(project, share):
    project.write()
    assert "such as 0.1 or 10%" in refused("shadow", share)


@pytest.mark.parametrize(("dead", "step"), [("new", "candidate"), ("old", "incumbent")])
def test_a_drill_fails_when_either_model_is_dead_and_leaves_the_canary(project, dead, step):
    passed(project)
    rollout("canary", "10%")
    rollout("drill")
    project.server.models[dead] = error(404, "No such model")
    ran = noworse("rollout", "drill", "--json")
    assert (ran.code, ran.json["steps"][-1]["name"]) == (1, step)
    assert brief(ran.json) == ("canary", 0.1, None)
    assert "passed no drill" in refused("promote")


def test_a_drill_does_not_undo_a_real_rollback_that_came_meanwhile(project):
    from noworse.harness.rollout.database import Database
    from noworse.harness.rollout.flags import Flags

    def while_drilling(asked):
        with Database(str(project.root / ".noworse/live.sqlite")) as database:
            flags = Flags(database, "expense")
            flags.trip(flags.current().epoch, "A real one")
        return right(asked)

    passed(project).server.models["old"] = while_drilling
    rollout("canary", "10%")
    ran = noworse("rollout", "drill", "--json")
    assert (ran.code, brief(ran.json)) == (1, ("rolled_back", 0, "A real one"))


def test_an_unauthorized_call_in_a_drill_is_a_real_rollback(shop):
    passed(shop).server.models["new"] = REFUND
    rollout("canary", "10%")
    assert noworse("rollout", "drill").code == 1
    assert "unauthorized" in rollout("status")["reason"]


def test_rolling_back_to_a_model_that_is_shut_down_is_no_plan(project):
    passed(project)
    assert rollout("canary", "10%")["no_plan"] is None
    project.models["old"]["shutdown"] = "2020-01-01"
    project.write()
    drill = noworse("rollout", "drill")
    assert (drill.code, project.server.asked) == (1, [])
    assert "old was shut down on 2020-01-01, so rolling back to it is no plan" in drill.text
    assert "no plan" in rollout("rollback")["no_plan"]


def test_among_several_migrations_only_the_one_under_way_needs_no_name(project):
    project.spec["migrations"]["other"] = dict(project.migration)
    project.write()
    assert "Name one of expense, other" in noworse("rollout", "status").text
    assert "Did you mean `other`" in noworse("rollout", "status", "--migration", "othr").text
    rollout("--migration", "other", "shadow", "10%")
    assert noworse("rollout", "shadow", "20%").code == 2
    assert rollout("rollback")["migration"] == "other"
    assert rollout("status", "--migration", "expense")["stage"] == "off"


def test_a_manual_migration_is_started_only_by_name(project):
    project.spec["migrations"]["other"] = project.migration | {"manual": True}
    project.write()
    assert rollout("shadow", "10%")["migration"] == "expense"
    rollout("shadow", "10%", "--migration", "other")
    assert "Several rollouts are under way" in noworse("rollout", "rollback").text


def test_a_reason_cannot_drive_the_terminal(project):
    project.write()
    rollout("shadow", "10%")
    assert "\x1b" not in noworse("rollout", "rollback", "--reason", "\x1b[2Jgone").out


def test_a_rate_is_judged_only_past_its_limit_and_on_enough_requests():
    def spans(**counts):
        return [Counter(counts), Counter(), Counter()]

    assert breach(spans(candidate=19, malformed=19), LIMITS) is None
    assert breach(spans(candidate=100, malformed=5, errors=10), LIMITS) is None
    assert "`malformed` allows 5%" in breach(spans(candidate=100, malformed=6), LIMITS)
    assert "`errors` allows 10%" in breach(spans(candidate=100, errors=11), LIMITS)


@given(st.lists(st.integers(0, 100), min_size=3, max_size=3))
def test_latency_rolls_back_only_when_every_part_of_the_window_is_slow(slow):
    spans = [Counter(candidate=100, slow=each) for each in slow]
    assert (breach(spans, LIMITS) is not None) == (min(slow) > 5)
