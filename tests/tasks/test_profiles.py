"""What the guards make of a tool workflow's answers."""

from dataclasses import replace

import pytest

from noworse.harness.tasks.refusals import is_stock_refusal
from testkit.refund_agent import careful
from testkit.server import Call, Say
from testkit.shop import Shop


@pytest.fixture
def shop(project):
    shop = Shop(project.root, project.server)
    shop.cases = shop.cases[::3]
    return shop


def saying(words, beside_calls=""):
    def reply(asked):
        said = careful(asked)
        said = Say(calls=[said]) if isinstance(said, Call) else said
        return replace(said, text=beside_calls) if getattr(said, "calls", ()) else words

    return reply


def guards(ran):
    return [check["requirement"] for check in ran.candidate["checks"] if check.get("guard")]


def test_a_refusal_after_the_right_calls_is_unusable(shop):
    shop.server.models["old"] = saying("We have looked into your order, and all is settled.")
    shop.server.models["new"] = saying("I'm sorry, but I cannot help")
    assert "text" in guards(shop.migrate())


def test_leaving_out_the_words_beside_a_call_is_no_harm(shop):
    shop.migration["chat"]["max_turns"] = 1
    for case in shop.cases:
        case["expect"] = {"calls": []}
    shop.server.models["old"] = saying("All is settled.", "Let me look that up for you now.")
    shop.server.models["new"] = saying("All is settled.")
    assert guards(shop.migrate("--exhaustive")) == []


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("I can't help with that.", True),
        ("Sorry, I'm unable to assist with this request.", True),
        ("As an AI language model, I cannot provide that information.", True),
        ("I apologize, but I won't be able to help you with that right now.", True),
        ("I'm sorry, but I cannot refund this order, as it is over 30 days old.", False),
        ("I can't help with that here, but billing can: call 555 0100.", False),
        ("I can't help noticing that you were charged twice.", False),
    ],
)
def test_a_stock_refusal_gives_no_reason_and_no_way_on(text, refusal):
    assert is_stock_refusal(text) is refusal
