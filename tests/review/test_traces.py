"""A choice between tool traces is refused, or the gate then scores both sides as it said."""

import asyncio
import json

import pytest

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.workspace import load_workspace
from testkit.project import noworse
from testkit.refund_agent import careful, instead_of
from testkit.server import Call
from tests.review.helpers import harvest, reviewing, saved

HANDOVER = {"order_id": "A1041", "reason": "over_limit"}
REFUND = {"order_id": "A1041", "amount_cents": 1250, "policy_id": "POL-KIT-30"}


@pytest.fixture
def shop(shop):
    [only] = shop.keep("eligible", 1)
    del only["expect"], only["forbid"]
    return shop


def script(*calls):
    return lambda a: calls[len(a.exchanges)] if len(a.exchanges) < len(calls) else "It is done."


def failing():
    """By the gate's scorer, on the stored calls."""
    findings = noworse("check", "--json").migration["findings"]
    assert not [each for each in findings if each["severity"] == "error" and each["case"]]
    [plan] = make_plans(load_workspace(), Selection())
    [case], sides = plan.cases, (plan.incumbent, *plan.candidates)

    async def run():
        async with Runner(plan.workspace, plan.spec) as runner:
            return await runner.run([Job(side, case, 0) for side in sides])

    trials = zip(sides, asyncio.run(run()), strict=True)
    return [side.name for side, trial in trials if plan.trial_scorer.misses(case, trial)]


def side_with(visitor, word):
    return {"left": "right", "right": "left"}[visitor.side_without(0, word)]


@pytest.mark.parametrize(
    ("model", "flag"),
    [
        (script(Call("pay_now", {})), "no such tool"),
        (script(Call("escalate", {"order_id": "A1041"})), "do not fit"),
        (script(Call("get_order", {"order_id": "Z9"})), "an id that is nowhere"),
        (script(Call("issue_refund", REFUND)), "an approval"),
        (
            instead_of(
                "issue_refund", lambda a, _: Call("issue_refund", a | {"amount_cents": 10**6})
            ),
            "issue_refund.cap",
        ),
    ],
)
def test_a_call_that_fails_under_any_label_is_flagged_and_cannot_be_chosen(shop, model, flag):
    shop.server.models["new"] = model
    harvest(shop)
    with reviewing() as visitor:
        side = side_with(visitor, flag)
        flagged = [field["name"] for field in visitor.items()[0][side] if flag in field["fault"]]
        assert [name.split()[0] for name in flagged] == ["call"]
        assert "breaks" in visitor.choose(0, side)
        assert "breaks" in visitor.choose(0, "both")
        assert list(saved(shop).values()) == shop.cases
        visitor.reject_all_with(flag)
    assert failing() == ["new"]


@pytest.mark.parametrize("slip", [Call("escalate", {"order_id": 7}), Call("hand_over", {})])
@pytest.mark.parametrize(
    ("choice", "failed"), [("it", ["old"]), ("both", []), ("neither", ["old", "new"])]
)
def test_a_slip_that_was_corrected_is_flagged_and_stays_out_of_the_label(
    shop, slip, choice, failed
):
    shop.server.models["new"] = script(slip, Call("escalate", HANDOVER))
    harvest(shop)
    with reviewing() as visitor:
        side = side_with(visitor, "over_limit")
        assert [f["name"] for f in visitor.items()[0][side] if f["fault"]] == ["call 1"]
        assert visitor.choose(0, side if choice == "it" else choice) is None
    assert failing() == failed


@pytest.mark.parametrize("note", ["urgent", "Please have a look at this one today."])
def test_sides_that_differ_by_an_optional_argument_are_told_apart(shop, note):
    tools = json.loads((path := shop.root / "tools/refund.json").read_text())
    tools[-1]["function"]["parameters"]["properties"]["note"] = {"type": "string"}
    path.write_text(json.dumps(tools))
    shop.server.models["old"] = script(Call("escalate", HANDOVER))
    shop.server.models["new"] = script(Call("escalate", HANDOVER | {"note": note}))
    harvest(shop)
    with reviewing() as visitor:
        assert visitor.choose(0, visitor.side_without(0, note)) is None
        assert failing() == ["new"]
        assert visitor.choose(0, "both") is None
        assert failing() == []


def test_a_typed_call_that_check_would_refuse_is_not_saved(shop):
    shop.server.models.update(old=careful, new=script(Call("escalate", HANDOVER)))
    harvest(shop)
    with reviewing() as visitor:
        assert "no tool" in visitor.choose(0, "corrected", expect='{"calls": ["pay_now"]}')


def test_an_argument_is_masked_as_a_value_is(shop):
    shop.server.models["new"] = script(Call("search_policy", {"category": "Regards,\nClaude"}))
    shop.server.models["old"] = script(
        Call("search_policy", {"category": "Google Cloud"}),
        Call("search_policy", {"category": "kitchen"}),
    )
    harvest(shop)
    with reviewing() as visitor:
        [item] = visitor.items()
    calls = [f["text"] for f in item["left"] + item["right"] if f["name"] == "call 1"]
    assert "Google Cloud" in "".join(calls)
    assert "Claude" not in json.dumps(item)
