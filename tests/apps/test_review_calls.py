"""A review of an app's tool calls saves only what the gate will then hold to."""

import pytest

from testkit.project import noworse
from testkit.server import Call
from tests.apps.agents import AGENT, SHOP, calling
from tests.review.helpers import harvest, reviewing, saved, unlabelled


@pytest.fixture
def agent(app):
    app.code(AGENT)
    app.code(SHOP.replace("approve(shop_id)", "approve(shop_id, urgent=False)"), "shop.py")
    app.cases = [unlabelled(5)]
    app.server.models["old"] = calling("approve")
    return app


def test_an_optional_argument_tells_two_calls_apart(agent):
    usual = calling("approve")
    agent.server.models["new"] = lambda asked: (
        usual(asked) if asked.exchanges else Call("approve", {"shop_id": "5", "urgent": True})
    )
    harvest(agent)
    with reviewing() as visitor:
        visitor.reject_all_with("urgent")
    assert saved(agent)["c5"]["models_seen_failing"] == ["new"]
    assert not noworse("check", "--json").findings("unsatisfiable")


def test_a_call_of_an_unknown_tool_is_flagged_and_cannot_be_accepted(agent):
    agent.server.models["new"] = calling("pay_now")
    harvest(agent)
    with reviewing() as visitor:
        assert visitor.side_without(0, "no such tool") != "both"
        assert "unknown_tool" in visitor.choose(0, "both")


def test_an_extra_call_is_forbidden_where_the_other_arguments_agree_under_match(agent):
    agent.migration["match"] = {"calls.args.shop_id": "loose"}
    agent.server.models["old"] = calling("approve", shop="Shop")
    agent.server.models["new"] = calling("approve", "refund", shop="SHOP")
    harvest(agent)
    with reviewing() as visitor:
        visitor.reject_all_with("refund")
    assert saved(agent)["c5"]["forbid"] == ["refund"]
