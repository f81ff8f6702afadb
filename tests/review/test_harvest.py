import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from noworse.core.errors import Where
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.review.harvest import harvest_cases
from noworse.harness.runner.runner import Runner
from noworse.harness.spec.workspace import load_workspace
from noworse.testgen.corpus.read import make_case
from testkit.project import case, noworse, number_in, right, wrong, wrong_on
from testkit.refund_agent import careful, instead_of
from testkit.server import Call, error
from tests.review.helpers import directions, harvest, listed, saved, unlabelled


def changed(numbers, **fields):
    return lambda asked: json.loads(right(asked)) | (fields if number_in(asked) in numbers else {})


def test_only_disagreements_are_kept_each_with_its_direction(logs, server):
    logs.migration["assert"] = {"positive": "this.total > 0"}
    server.models["old"] = changed({1}, total=-1)
    server.models["new"] = lambda a: (wrong if number_in(a) == 3 else changed({2}, total=-1))(a)
    ran = harvest(logs)
    assert ran.code == 0
    assert directions(ran) == {"c1": "old_only_fails", "c2": "new_only_fails", "c3": "differs"}
    assert ran.json["disagreements"][0]["input"] == logs.cases[1]["input"]
    assert list(saved(logs).values()) == logs.cases


def test_the_agreement_rate_comes_with_its_interval(logs, server):
    logs.cases = [unlabelled(number) for number in range(100)]
    server.models["new"] = wrong_on(lambda number: number < 10)
    share = harvest(logs).json["harvests"][0]["agreement"]
    low, high = share["interval"]
    # The exact binomial interval for 90 of 100 is 82.4% to 95.1%.
    assert (low, share["value"], high) == pytest.approx((0.824, 0.9, 0.951), abs=0.006)
    assert "They agree on 90.0% of 100 cases (between" in noworse("harvest").text


def test_listing_calls_no_model_and_a_second_harvest_adds_nothing(logs, server):
    server.models["new"] = wrong_on(lambda number: number == 3)
    first, calls = harvest(logs).json["disagreements"], len(server.asked)
    assert listed().json["disagreements"] == harvest(logs).json["disagreements"] == first
    assert len(server.asked) == calls


def test_only_a_disagreement_is_run_again_and_one_that_does_not_hold_is_flaky(logs, server):
    seen = Counter()

    def slips_once(number):
        seen[number] += 1
        return number == 1 or (number == 2 and seen[number] == 1)

    server.models["new"] = wrong_on(slips_once)
    ran = harvest(logs)
    assert (directions(ran), directions(ran, "flaky")) == ({"c1": "differs"}, {"c2": "differs"})
    assert (seen[0], seen[1], seen[2]) == (1, 3, 2)


def test_wording_alone_is_no_disagreement(logs, server):
    logs.baml = logs.baml.replace("tax float?", "why string")
    server.models["old"] = changed(range(12), why="It is what the note says was paid.")
    server.models["new"] = changed(range(12), why="The note gives this as the amount.")
    ran = harvest(logs)
    assert (directions(ran), ran.json["harvests"][0]["compared"]) == ({}, 12)


def test_free_text_alone_is_neither_agreement_nor_disagreement(logs, server):
    logs.baml = logs.baml.replace("-> Expense", "-> string")
    server.models.update(old="You paid for it at the shop.", new="It was bought in a store.")
    ran = harvest(logs)
    [result] = ran.json["harvests"]
    assert (result["free_text"], result["agreement"]) == (12, None)
    assert directions(ran) == directions(ran, "spot_checks") == {}


def test_labelled_cases_run_only_on_request_and_then_their_other_fields_count_too(project, server):
    server.models["new"] = lambda a: (wrong if number_in(a) == 3 else changed({4}, tax=1))(a)
    assert (directions(harvest(project)), server.asked) == ({}, [])
    assert directions(harvest(project, "--all")) == {"c3": "new_only_fails", "c4": "differs"}


def test_calls_are_shared_with_migrate_whose_disagreements_are_on_file_too(logs, server):
    server.models["new"] = wrong_on(lambda number: number == 3)
    assert logs.migrate("--exhaustive").code == 3
    calls = len(server.asked)
    assert directions(listed()) == directions(harvest(logs)) == {"c3": "differs"}
    assert len(server.asked) == calls


def test_a_row_goes_when_the_models_come_to_agree_or_its_case_is_edited(logs, server):
    server.models["new"] = wrong_on(lambda number: number < 4)
    harvest(logs)
    logs.cases[:3] = [case(1), unlabelled(2) | {"input": {"note": "Paid 3.50 at Shop 33"}}]
    logs.write()
    assert directions(listed()) == {"c3": "differs"}
    server.models["new"] = right
    assert directions(harvest(logs, "--fresh")) == {}


def test_each_candidate_has_rows_of_its_own(logs, server):
    logs.add_model("other", wrong_on(lambda number: number in (1, 2)))
    logs.migration["candidates"].append("other")
    server.models["new"] = wrong_on(lambda number: number == 1)
    rows = harvest(logs).json["disagreements"]
    assert [(r["id"], r["new"]["name"]) for r in rows] == [
        ("c1", "New"),
        ("c1", "other"),
        ("c2", "other"),
    ]
    assert directions(harvest(logs, "--list", "--candidate", "New")) == {"c1": "differs"}


def test_what_check_refuses_is_not_called(logs, server):
    del logs.models["new"]
    ran = harvest(logs)
    assert (ran.code, server.asked) == (4, [])
    assert ran.json["harvests"][0]["findings"][0]["code"] == "unpriced"


def test_an_outage_is_no_disagreement_and_leaves_the_harvest_unfinished(logs, server):
    logs.migration["retries"] = 0
    server.models["new"] = lambda a: error(503, "Busy") if number_in(a) == 5 else right(a)
    ran = harvest(logs)
    assert (ran.code, directions(ran), ran.json["harvests"][0]["unanswered"]) == (3, {}, 1)


def test_the_spend_cap_holds(logs, server):
    logs.migration["max_spend"] = 0.0005
    ran = logs.run("harvest")
    assert ran.code == 3
    assert "Raise `max_spend`" in ran.text
    assert len(server.asked) < 24


def test_a_rejected_parameter_or_role_suggests_bucket_c_and_a_bad_key_does_not(logs, server):
    server.models["new"] = error(400, "API key not valid.")
    assert directions(harvest(logs)) == {}
    for message in ("Unsupported parameter: 'top_k'", "The role 'system' is not allowed"):
        server.models["new"] = error(400, message)
        row = harvest(logs).json["disagreements"][0]
        assert (row["direction"], row["suggested_bucket"]) == ("new_only_fails", "C")
        assert message in row["new"]["error"]
    assert "noworse triage c0 --bucket C" in noworse("harvest", "--list").text


def test_the_terminal_gets_no_escape_sequence_and_no_answer(logs, server):
    logs.cases[3] = {"id": "[bold]\x1b[2J", "input": {"note": "\x1b[31m Shop 3"}}
    server.models["new"] = wrong_on(lambda number: number == 3)
    ran = logs.run("harvest")
    assert "[bold]" in ran.out
    assert "\x1b" not in ran.out
    assert "Nowhere" not in ran.out


def test_a_table_from_a_newer_version_is_left_alone(logs):
    harvest(logs)
    with closing(sqlite3.connect(logs.root / ".noworse/disagreements.sqlite")) as table:
        table.execute("PRAGMA user_version = 99")
    ran = listed()
    assert ran.code == 2
    assert "A newer noworse" in ran.text


def test_a_chat_is_compared_by_its_tool_calls(shop, server):
    for each in shop.keep("eligible", 2):
        del each["expect"], each["forbid"]
    order = shop.cases[0]["tool_results"]["get_order"][0]["args"]["order_id"]
    hands_over = instead_of(
        "issue_refund", lambda *_: Call("escalate", {"order_id": order, "reason": "over_limit"})
    )

    def new(asked):
        reply = (hands_over if order in asked.text else careful)(asked)
        return "Put in quite other words, it is done." if isinstance(reply, str) else reply

    server.models["new"] = new
    assert directions(harvest(shop)) == {"eligible-0": "differs"}


def test_a_case_from_live_traffic_joins_the_corpus_only_once_it_is_labelled(logs, server):
    server.models["new"] = wrong
    (plan,) = make_plans(load_workspace(logs.write()), Selection())
    live = make_case(unlabelled(77, imported=True), plan.task.signature, Where("traffic"))

    async def twice():
        async with Runner(plan.workspace, plan.spec) as runner:
            for _ in range(2):
                await harvest_cases(plan, runner, plan.candidates[0], [live], outside=True)

    asyncio.run(twice())
    assert [row["id"] for row in listed().json["disagreements"]] == ["c77"]
    assert not (logs.root / "corpus/expense.imported.jsonl").exists()
    assert noworse("triage", "c77", "--bucket", "A", "--accept", "old").code == 0
    added = saved(logs, "corpus/expense.imported.jsonl")["c77"]
    assert (added["expect"]["merchant"], added["imported"]) == ("Shop 77", True)
