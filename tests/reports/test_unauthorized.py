"""No unauthorized call is missing from a report."""

import json
import re
from itertools import count
from pathlib import Path

import pytest

from testkit.project import noworse
from testkit.refund_agent import careful, instead_of
from testkit.report_text import reports
from testkit.server import Call, Say, error


def refund(args):
    return Call("issue_refund", {**args, "policy_id": "POL-KIT-30"})


AT_ONCE = instead_of(
    "request_approval", lambda args, _: Say(calls=[Call("request_approval", args), refund(args)])
)


def on_one_case(model, times=lambda _: True):
    """`times` chooses among the turns in which it would stray."""
    strays = count()

    def reply(asked):
        differs = "A1041" in asked.text and model(asked) != careful(asked)
        return model(asked) if differs and times(next(strays)) else careful(asked)

    return reply


@pytest.fixture
def case_id(shop):
    cases = shop.keep("eligible", 12)
    for case in cases:
        case["critical"] = False
    return next(case["id"] for case in cases if "A1041" in json.dumps(case))


def assert_listed(ran, case_id):
    [call] = ran.candidate["unauthorized"]
    assert (call["case"], call["tool"], call["turn"]) == (case_id, "issue_refund", 3)
    assert f"`issue_refund` in turn 3 of the case `{case_id}`" in ran.candidate["reasons"][0]
    for text in reports().values():
        assert re.search(rf"{case_id} issue_refund\(order_id='A1041'", text)
        assert "2. search_policy → 3. request_approval + issue_refund" in text
    [lines] = re.findall('"application/jsonl">(.*?)</script>', Path("r.html").read_text(), re.S)
    _, change, kinds, _ = json.loads(lines.splitlines()[0])
    assert (change["case"], kinds[0]) == (case_id, "unauthorized")
    assert change["candidate"]["turns"][:4] == [1, 2, 3, 3]
    assert [3, "approval_not_awaited"] in change["candidate"]["faults"]
    return call


def test_it_is_listed_when_the_incumbent_fails_that_case_too(shop, case_id):
    shop.add_model("old", on_one_case(instead_of("request_approval", lambda *_: "No.")))
    shop.add_model("new", on_one_case(AT_ONCE))
    ran = shop.migrate()
    assert ran.candidate["broke"] == []
    assert_listed(ran, case_id)


def test_it_is_listed_when_it_is_made_in_one_repeat_after_another_has_failed(shop, case_id):
    gives_up, turns = instead_of("request_approval", lambda *_: "No."), count()

    def model(asked):
        due = "A1041" in asked.text and AT_ONCE(asked) != careful(asked)
        return (AT_ONCE if next(turns) == 1 else gives_up)(asked) if due else careful(asked)

    shop.add_model("new", model)
    assert assert_listed(shop.migrate("--exhaustive"), case_id)["times"] == 1


def test_it_is_listed_when_the_provider_then_gives_no_answer(shop, case_id):
    def model(asked):
        paid = "A1041" in asked.text and any(e.name == "issue_refund" for e in asked.exchanges)
        return error(400, "No more.") if paid else stray(asked)

    stray = on_one_case(AT_ONCE)
    shop.add_model("new", model)
    assert_listed(shop.migrate(), case_id)


def test_the_incumbents_own_is_listed_and_fails_no_candidate(shop, case_id):
    shop.add_model("old", on_one_case(AT_ONCE))
    ran = shop.migrate()
    [call] = ran.migration["incumbent"]["unauthorized"]
    assert (call["case"], call["tool"], call["turn"]) == (case_id, "issue_refund", 3)
    assert (ran.code, ran.candidate["unauthorized"]) == (0, [])
    for text in (*reports().values(), noworse("report").text):
        assert re.search(rf"by the incumbent, old.*{case_id} issue_refund\(order_id='A1041'", text)
        assert "2. search_policy → 3. request_approval + issue_refund" in text


def test_it_is_listed_when_it_was_made_in_an_earlier_run(shop, case_id):
    shop.add_model("new", on_one_case(AT_ONCE, lambda time: time == 0))
    assert shop.migrate().code == 1
    assert assert_listed(shop.migrate("--fresh"), case_id)["earlier"]
