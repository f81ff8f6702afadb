"""The repair of a chat workflow with tools."""

from dataclasses import replace

import pytest

from testkit.refund_agent import careful, instead_of
from testkit.server import Call
from testkit.shop import Shop


@pytest.fixture
def shop(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = Shop(tmp_path, server)
    for case in shop.keep("eligible", 24):
        case["critical"] = False
    shop.migration["budget"]["accuracy_drop"] = 0.3
    shop.migration["optimize"] = True
    return shop


def learns_from_turns(sloppy):
    """Careful once it is shown a conversation with tool calls before the one that it is in."""

    def model(asked):
        messages = asked.body["messages"]
        start = max(n for n, message in enumerate(messages) if message["role"] == "user")
        own = replace(asked, body={"messages": messages[start:]}, messages=asked.messages[start:])
        taught = any(message.get("tool_calls") for message in messages[:start])
        return careful(own) if taught else sloppy(own)

    return model


def skips_approval(args, asked):
    return Call("issue_refund", {**args, "policy_id": "any-30"})


def garbles_then_fixes(args, asked):
    return Call("request_approval", {**args, "amount_cents": "a lot"})


@pytest.mark.parametrize("slip", [skips_approval, garbles_then_fixes])
def test_demonstrated_tool_calls_fix_a_chat_workflow(shop, server, slip):
    server.models["new"] = learns_from_turns(instead_of("request_approval", slip))
    ran = shop.migrate()
    assert [each["verdict"] for each in ran.migration["candidates"]] == ["fail", "pass"]
    assert "demonstrations" in ran.migration["candidates"][1]["differs_in"]
