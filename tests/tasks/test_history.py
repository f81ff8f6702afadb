"""Conversations that were recorded at one provider replay at another."""

import asyncio
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noworse.harness.tasks.conversation import MISTRAL_ID, Conversation
from testkit.shop import serve_as
from tests.tasks.helpers import one_call

LONG_ID = "fc_" + "x" * 446 + "|"
USER = {"role": "user", "content": "Refund A1041"}


def asks(*ids, name="get_order", arguments='{"order_id": "A1041"}', **extra):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": each, "type": "function", "function": function} for each in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls, **extra}


def answers(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


THINKING = {"type": "thinking", "thinking": "private", "signature": "private"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "get_order", "input": {"order_id": "A7"}}
RESULT = {
    "type": "tool_result",
    "tool_use_id": "toolu_1",
    "content": [{"type": "text", "text": "5th"}],
}
MESSY = [
    USER,
    asks("same", reasoning_content="private"),
    answers("same", "1st"),
    asks("same", LONG_ID, content="Looking."),
    answers(LONG_ID, ""),
    answers("same", "2nd"),
    answers("nobody", "stray"),
    asks("orphan", arguments='{"order_id'),
    {"role": "user", "content": "Hello?"},
    {"role": "assistant", "content": ""},
    {"role": "assistant", "content": [THINKING, USE]},
    {"role": "user", "content": [RESULT, {"type": "text", "text": "Go on."}]},
]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "bedrock"])
def test_a_messy_history_reaches_every_provider_whole_and_paired(shop, provider):
    serve_as(shop, provider)
    shop.cases = [{"input": {"messages": MESSY}}]
    shop.server.models["new"] = "Done"
    asyncio.run(one_call(shop.write()))
    (asked,) = shop.server.asked
    results = [each.result for each in asked.exchanges]
    assert results[:3] + results[4:] == ["1st", "2nd", "(no output)", "5th"]
    assert results[3]["error"] == "no_recorded_result"
    assert len({each.id for each in asked.exchanges}) == 5
    for each in asked.exchanges:
        assert each.id == each.answered_id
        assert re.fullmatch(r"[\w-]{1,40}", each.id)
    assert not re.search("private|stray", json.dumps(asked.body))


def test_check_names_each_conversation_that_had_to_be_fixed(shop):
    ends_on_reply = [USER, {"role": "assistant", "content": "Hello"}]
    system = {"role": "system", "content": (shop.root / "prompts/refund.md").read_text()}
    conversations = {"messy": MESSY, "ended": ends_on_reply, "twice": [system, USER]}
    shop.cases = [{"id": name, "input": {"messages": m}} for name, m in conversations.items()]
    found = shop.run("check", "--json").findings("history")
    assert [each["case"] for each in found] == ["messy"] * 3 + ["ended", "twice"]


def test_a_sound_history_is_sent_as_it_was_recorded():
    sound = [USER, asks("call_a"), answers("call_a", '{"ok":  true}'), USER]
    assert (Conversation(sound).messages, Conversation(sound).repairs) == (sound, set())


ids = st.sampled_from(["", "a", "b", "call00000", "call00001", LONG_ID, None])
junk = st.recursive(
    st.none() | st.text(max_size=3) | st.integers(0, 9) | st.sampled_from([THINKING, USE, RESULT]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "text", "function", "id"]), inner)
    ),
    max_leaves=4,
)
messages = st.lists(
    st.builds(lambda each: asks(*each), st.lists(ids, max_size=3))
    | st.builds(answers, ids, junk)
    | st.fixed_dictionaries(
        {"role": st.sampled_from(["user", "assistant"]), "content": junk, "tool_calls": junk}
    ),
    max_size=8,
)


@given(messages)
def test_any_history_comes_out_with_unique_ids_and_each_result_right_after_its_call(recorded):
    fixed = Conversation(recorded, MISTRAL_ID).messages
    waiting, seen = [], []
    for message in fixed:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            assert message["content"].strip()
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            seen += waiting
    assert not waiting
    assert len(set(seen)) == len(seen)
    assert all(map(MISTRAL_ID.fullmatch, seen))
    assert Conversation(fixed, MISTRAL_ID).messages == fixed
