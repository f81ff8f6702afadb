"""From logs with no label to a verdict."""

import json

import numpy as np
import pytest

from noworse.core.verdicts import Verdict
from testkit.project import case, noworse, right, wrong, wrong_on
from testkit.server import error
from testkit.worlds import mix, play_reviewed
from tests.optimizer.scripted_models import RULE, fixed_by, has_rule, rewriting
from tests.review.helpers import directions, harvest, listed, reviewing, unlabelled


def migrate():
    return noworse("migrate", "--json")


def review():
    with reviewing() as visitor:
        visitor.reject_all_with("Nowhere")


@pytest.mark.parametrize(("broken", "code"), [(0, 0), (1, 0), (5, 0), (25, 1)])
def test_import_harvest_and_review_lead_to_a_verdict(project, server, broken, code):
    project.cases, project.migration["budget"]["accuracy_drop"] = [], 0.05
    server.models["new"] = wrong_on(lambda number: number < broken)
    rows = (json.dumps(unlabelled(number)["input"]) + "\n" for number in range(200))
    assert project.run("import", project.file("log.jsonl", "".join(rows))).code == 0
    assert len(directions(noworse("harvest", "--json"))) == broken
    before = migrate()
    assert (before.code, before.candidate["agreement"]["value"]) == (3, (200 - broken) / 200)
    review()
    ran = migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (code, None)
    assert code or ran.check("accuracy_drop")["value"] == broken / 200


def test_a_candidate_that_was_right_in_every_disagreement_passes(logs, server):
    logs.cases = [unlabelled(number) for number in range(40)]
    server.models["old"] = wrong_on(lambda number: number < 2)
    logs.migrate()
    review()
    assert migrate().code == 0


def test_two_models_that_agree_on_nonsense_pass_nothing(logs, server):
    server.models.update(old=wrong, new=wrong)
    assert len(directions(harvest(logs), "spot_checks")) == 3
    with reviewing() as visitor:
        assert [visitor.choose(index, "neither") for index in range(3)] == [None] * 3
    ran = migrate()
    assert ran.code == 3
    assert "passed no case" in ran.text


@pytest.mark.parametrize("picked", [4, 20])
def test_agreement_does_not_dilute_a_drop_on_hand_picked_cases(project, server, picked):
    project.cases = [(case if n < picked else unlabelled)(n) for n in range(200)]
    server.models["new"] = wrong_on(lambda number: number < picked // 4 or number == 199)
    harvest(project)
    review()
    ran = migrate()
    checks = [check for check in ran.candidate["checks"] if check["name"] == "accuracy_drop"]
    assert [(check["verdict"], check["value"]) for check in checks] == [
        ("pass", pytest.approx((picked // 4 + 1) / 200)),
        ("fail" if picked == 20 else "inconclusive", 0.25),
    ]
    assert ran.code != 0


def test_a_few_hand_picked_cases_that_hold_do_not_bar_a_pass(project):
    project.cases = [(case if n < 2 else unlabelled)(n) for n in range(60)]
    assert project.migrate().code == 3
    review()
    assert migrate().code == 0


def test_free_text_never_counts_as_agreement(logs, server):
    logs.baml = logs.baml.replace("-> Expense", "-> string")
    logs.cases = [unlabelled(number) for number in range(60)]
    server.models["old"] = "You paid for it at the shop."
    server.models["new"] = lambda a: "Shop" if "Shop 0" in a.last else server.models["old"]
    harvest(logs)
    assert noworse("triage", "c0", "--bucket", "A", "--assert", '"hop" in this').code == 0
    ran = migrate()
    assert ran.code == 3
    assert "at least 10" in ran.text


def test_a_disagreement_that_is_still_unreviewed_counts_against_the_candidate(logs, server):
    logs.cases = [unlabelled(number) for number in range(100)]
    server.models["new"] = wrong_on(lambda number: number < 14)
    harvest(logs)
    for number in range(7):
        noworse("triage", f"c{number}", "--bucket", "A", "--accept", "old")
    ran = migrate()
    assert (ran.code, ran.check("accuracy_drop")["interval"][1] > 0.14) == (3, True)
    assert "Settle 7 disagreements" in ran.text


def test_an_equal_model_passes_with_no_call_beyond_the_harvests(logs, server):
    logs.cases = [unlabelled(number) for number in range(100)]
    server.models["new"] = right
    harvest(logs)
    review()
    calls = len(server.asked)
    assert (migrate().code, len(server.asked)) == (0, calls)


def test_on_the_margin_a_review_of_every_disagreement_seldom_misleads():
    rng = np.random.default_rng(7)
    verdicts = [play_reviewed(mix("rare slips", 100), rng) for _ in range(40)]
    # A gate that errs in 5% of runs exceeds 4 of 40 on one seed in twenty.
    assert max(verdicts.count(Verdict.PASS), verdicts.count(Verdict.FAIL)) <= 4


def test_a_repair_is_judged_with_the_same_share_of_agreeing_cases_in_both_parts(project, server):
    reviewed = {"provenance_ref": "harvest: old -> new"}
    project.cases = [unlabelled(n) if n % 2 else case(n, **reviewed) for n in range(100, 260)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = {"reflection": "thinker"}
    project.add_model("thinker", rewriting(lambda old: f"{RULE} {old}"))
    fixed = fixed_by(has_rule)
    server.models["new"] = lambda a: (wrong if has_rule(a) and "Shop 101" in a.last else fixed)(a)
    ran = project.migrate()
    assert (ran.code, "96 cases are held out" in ran.text) == (0, True)
    [row] = listed().json["disagreements"]
    assert (row["id"], row["new"]["name"]) == ("c101", "New+repair")


def test_a_disagreement_in_a_call_that_was_drawn_again_can_be_reviewed(logs, server):
    logs.migration["retries"], replies = 0, iter([error(503, "Busy")])
    server.models["new"] = lambda a: next(replies, wrong(a)) if "Shop 3" in a.last else right(a)
    logs.migrate()
    assert directions(listed()) == {"c3": "differs"}
