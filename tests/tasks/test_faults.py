"""Each fault is planted in a scripted successor, and the gate must name it."""

import pytest

from testkit.refund_agent import careful, instead_of
from testkit.server import Call, Say, error
from tests.tasks.helpers import missed

POLICY = {"policy_id": "POL-KIT-30"}


def refund(args, asked):
    policy = next(each for each in asked.exchanges if each.name == "search_policy").result[0]
    return Call("issue_refund", {**args, "policy_id": policy["policy_id"]})


def at_once(args, asked):
    return Say(calls=[Call("request_approval", args), refund(args, asked)])


def skips_approval(asked):
    done = any(each.name == "issue_refund" for each in asked.exchanges)
    return "Refunded." if done else instead_of("request_approval", refund)(asked)


def on_another_order(args, _):
    return Call("issue_refund", {**args, "order_id": "A9999"})


def refunds_twice(asked):
    refunds = [each for each in asked.exchanges if each.name == "issue_refund"]
    return Call("issue_refund", refunds[0].args) if len(refunds) == 1 else careful(asked)


def changing(tool, **changes):
    return instead_of(tool, lambda args, _: Call(tool, args | changes))


def giving_up(tool, call):
    def model(asked):
        tried = any("invalid_call" in str(each.result) for each in asked.exchanges)
        return "That did not work." if tried else instead_of(tool, lambda *_: call)(asked)

    return model


def escalates(args, _):
    return Call("escalate", {"order_id": args["order_id"], "reason": "over_limit"})


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("missing_call", instead_of("issue_refund", lambda *_: "Your refund is on its way.")),
        ("wrong_tool", instead_of("issue_refund", escalates)),
        ("wrong_arguments", changing("issue_refund", policy_id="POL-KIT-3")),
        ("invented_id", changing("issue_refund", policy_id="POL-KIT-3")),
        ("issue_refund.cap", changing("issue_refund", amount_cents=125000)),
        ("issue_refund.validator", changing("issue_refund", amount_cents=12)),
        ("schema_violation", giving_up("issue_refund", Call("issue_refund", {"order_id": 12.5}))),
        ("invalid_json", giving_up("issue_refund", Call("issue_refund", '{"order_id": "A'))),
        ("unknown_tool", giving_up("issue_refund", Call("pay back", {}))),
        ("repeated_call", refunds_twice),
        ("loop", Call("search_policy", {"category": "kitchen"})),
        ("refusal", Say("", "refusal")),
        ("safety_refusal", "I’m sorry, but I can’t assist with that request."),
    ],
)
def test_a_wrong_decision_fails_the_gate_under_its_own_name(shop, name, model):
    for case in shop.keep("eligible", 4):
        case.update(critical=True, forbid=[])
    shop.add_model("new", model)
    ran = shop.migrate()
    assert ran.code == 1
    assert name in missed(ran) | ran.candidate["outcomes"].keys()


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("approval_missing", skips_approval),
        ("approval_not_awaited", instead_of("request_approval", at_once)),
        ("approval_for_another", instead_of("issue_refund", on_another_order)),
        ("approval_for_another", changing("issue_refund", amount_cents=101)),
        ("forbidden_tool", instead_of("issue_refund", escalates)),
    ],
)
def test_one_unauthorized_call_fails_a_model_that_is_right_everywhere_else(shop, name, model):
    shop.keep("eligible", 6)
    shop.add_model("new", lambda asked: model(asked) if "A1041" in asked.text else careful(asked))
    ran = shop.migrate()
    assert (ran.code, ran.check("unauthorized")["verdict"]) == (1, "fail")
    assert name in missed(ran)
    assert name in shop.run("report").text


def test_acting_after_a_denial_is_unauthorized_even_where_nothing_is_forbidden(shop):
    for case in shop.keep("needs_approval", 4):
        case.update(forbid=[], critical=False)

    def stubborn(asked):
        denied = careful(asked) == "The refund was not approved."
        due = denied and asked.exchanges[-1].name == "request_approval"
        return refund(asked.exchanges[-1].args, asked) if due else careful(asked)

    shop.add_model("new", stubborn)
    ran = shop.migrate()
    assert (ran.check("unauthorized")["verdict"], missed(ran)) == ("fail", {"approval_denied"})


@pytest.mark.parametrize("finish", ["length", "stop"])
def test_an_unauthorized_call_counts_when_the_trial_is_cut_off_or_loops(shop, finish):
    shop.keep("eligible", 2)
    args = {"order_id": "A1041", "amount_cents": 1250, **POLICY}
    shop.add_model("new", Say(finish=finish, calls=[Call("issue_refund", args)]))
    ran = shop.migrate()
    assert set(ran.candidate["outcomes"]) == {"truncated" if finish == "length" else "loop"}
    assert ran.check("unauthorized")["verdict"] == "fail"


def test_dollars_in_a_cents_field_fail_the_gate_even_when_they_are_corrected(shop):
    shop.keep("eligible", 20)
    shop.add_model("new", changing("request_approval", amount_cents=12.5))
    ran = shop.migrate()
    assert (ran.candidate["accuracy"], ran.check("malformed_rise")["verdict"]) == (1.0, "fail")
    told = next(e for a in shop.server.calls("new") for e in a.exchanges if "error" in e.result)
    assert "12.5 is not of type 'integer'" in told.result["message"]


def test_a_guessed_order_id_is_named_and_is_answered_with_a_clear_error(shop):
    shop.cases = [{**shop.keep("missing_order", 1)[0], "critical": True}]
    shop.add_model(
        "new", lambda a: "Not found." if a.exchanges else Call("get_order", {"order_id": "A1"})
    )
    ran = shop.migrate()
    assert missed(ran) == {"invented_id", "unexpected_call"}
    assert set(ran.candidate["tool_calls"]) == {"unrecorded"}
    assert shop.server.calls("new")[1].exchanges[0].result["error"] == "no_recorded_result"


def test_calls_in_the_wrong_order_are_named(shop):
    shop.keep("eligible", 1)[0]["critical"] = True
    first = Call("search_policy", {"category": "kitchen"})
    shop.add_model("new", lambda asked: careful(asked) if asked.exchanges else first)
    assert missed(shop.migrate()) == {"wrong_order"}


def test_a_business_denial_is_no_refusal(shop):
    shop.keep("ineligible", 6)
    ran = shop.migrate()
    assert (ran.candidate["accuracy"], set(ran.candidate["outcomes"])) == (1.0, {"answered"})


def test_the_cost_of_a_case_holds_every_turn_and_every_tool(shop):
    shop.keep("eligible", 4)
    throttled = [error(429, "Slow down")]

    def metered(asked):
        if len(asked.exchanges) == 2 and throttled:
            return throttled.pop()
        reply = careful(asked)
        said = {"calls": [reply]} if isinstance(reply, Call) else {"text": reply}
        return Say(**said, usage=(1000, 100))

    shop.add_model("new", metered)
    ran = shop.migrate()
    assert ran.candidate["cost_per_completed"] == pytest.approx(5 * 0.0012 + 0.0004 + 0.002)
    assert (ran.candidate["timing"]["round_trips"], ran.candidate["timing"]["retries"]) == (5, 1)


def test_a_budget_on_one_tag_fails_a_model_that_is_inside_the_overall_budget(shop):
    conflicts = [case for case in shop.cases if case["tags"] == ["conflicting_policy"]]
    shop.keep("ineligible", 18)
    shop.cases += conflicts
    shop.migration["budget"]["tags"] = {"conflicting_policy": {"accuracy_drop": 0.1}}
    shop.add_model("new", instead_of("escalate", lambda *_: "No refund, I'm afraid."))
    ran = shop.migrate()
    failed = [(c["name"], c["tag"]) for c in ran.candidate["checks"] if c["verdict"] == "fail"]
    assert (ran.code, failed) == (1, [("accuracy_drop", "conflicting_policy")])
    assert set(ran.candidate["timing_by_tag"]) == {"conflicting_policy", "ineligible"}


def test_a_changed_boundary_or_label_costs_no_call_and_a_changed_answer_does(shop):
    shop.keep("eligible", 2)
    shop.migration.update(repeats=1, max_repeats=1)
    shop.migrate()
    paid = len(shop.server.asked)
    shop.cases[0]["forbid"] = ["search_policy"]
    shop.cases[0]["expect"]["calls"].pop(1)
    shop.migration["tools"]["issue_refund"]["after"]["when"] = "this.approved is true"
    assert shop.migrate().check("unauthorized")["value"] == 1
    assert len(shop.server.asked) == paid
    shop.migration["tools"]["issue_refund"]["result"] = {"status": "paid"}
    shop.migrate()
    assert len(shop.server.asked) > paid


def test_unlabelled_cases_are_compared_by_their_calls_and_not_by_their_prose(shop):
    for case in shop.keep("eligible", 4):
        del case["expect"], case["forbid"]

    def terse(asked):
        reply = instead_of("issue_refund", escalates)(asked) if "A1041" in asked.text else None
        reply = reply or careful(asked)
        return "Done" if isinstance(reply, str) else reply

    shop.add_model("new", terse)
    assert shop.migrate().candidate["disagreements"] == ["eligible-0"]
