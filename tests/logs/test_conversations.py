import json

import pytest

from testkit.project import noworse
from tests.logs.entries import user

ARGS = {"order_id": "A17"}
RESULTS = {"get_order": [{"args": ARGS, "result": {"cents": 1250}}]}


def call(call_id="x|" * 225):
    function = {"name": "get_order", "arguments": json.dumps(ARGS)}
    listed = [{"id": call_id, "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def result(content='{"cents": 1250}', call_id="x|" * 225):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def said(text):
    return {"role": "assistant", "content": text}


def parts(role, *listed):
    return {"role": role, "parts": list(listed)}


TOOL_TURNS = {
    "openai": [call(), result()],
    "legacy": [
        {"role": "assistant", "function_call": call()["tool_calls"][0]["function"]},
        {"role": "function", "name": "get_order", "content": '{"cents": 1250}'},
    ],
    "responses": [
        {
            "type": "function_call",
            "call_id": "c",
            "id": "fc",
            "name": "get_order",
            "arguments": ARGS,
        },
        {"type": "function_call_output", "call_id": "c", "output": '{"cents": 1250}'},
    ],
    "anthropic": [
        said([{"type": "tool_use", "id": "t", "name": "get_order", "input": ARGS}]),
        user([{"type": "tool_result", "tool_use_id": "t", "content": '{"cents": 1250}'}]),
    ],
    "gemini": [
        parts("model", {"functionCall": {"name": "get_order", "args": ARGS}}),
        parts("user", {"functionResponse": {"name": "get_order", "response": {"cents": 1250}}}),
    ],
    "otel": [
        parts(
            "assistant", {"type": "tool_call", "id": "c", "name": "get_order", "arguments": ARGS}
        ),
        parts("tool", {"type": "tool_call_response", "id": "c", "response": {"cents": 1250}}),
    ],
}


@pytest.mark.parametrize("provider", TOOL_TURNS)
def test_tool_turns_become_history_with_short_ids_and_recorded_results(chat, provider):
    chat.run([{"messages": [user("Find it"), *TOOL_TURNS[provider], user("Again"), said("ok")]}])
    (case,) = chat.cases
    history = [user("Find it"), call("call_1"), result(call_id="call_1"), user("Again")]
    assert (case["input"], case["tool_results"]) == ({"messages": history}, RESULTS)
    assert "expect" not in case


def test_an_imported_conversation_passes_the_check(chat):
    chat.run([{"messages": [user("Find it"), call(), result(), user("Again")]}])
    assert noworse("check").code != 2


def test_results_of_a_tool_that_the_migration_lacks_are_dropped_and_that_is_said(chat):
    other = call()
    other["tool_calls"][0]["function"]["name"] = "get_weather"
    assert "does not have" in chat.run([{"messages": [user("Rain?"), other, result()]}]).out
    assert "tool_results" not in chat.cases[0]
    assert noworse("check").code != 2


def test_the_requests_of_one_turn_are_one_case_with_all_their_results(chat):
    chat.run([{"messages": [user("Find it")]}, {"messages": [user("Find it"), call(), result()]}])
    assert [(case["count"], case["tool_results"]) for case in chat.cases] == [(1, RESULTS)]


def test_each_turn_gets_the_result_that_followed_it_even_if_an_id_is_reused(chat):
    messages = [user("1"), call(), result("open"), user("2"), call(), result("paid"), user("3")]
    chat.run([{"messages": messages}], "--turns", "every")
    answers = [[each["result"] for each in c["tool_results"]["get_order"]] for c in chat.cases]
    assert answers == [["open", "paid"], ["paid"], ["paid"]]


def test_a_value_has_one_stand_in_in_the_text_the_arguments_and_the_results(chat):
    lookup = call()
    lookup["tool_calls"][0]["function"]["arguments"] = '{"order_id": "\\nb@acme.com"}'
    messages = [user("a@acme.com, b@acme.com"), lookup, result('{"to": "b@acme.com"}')]
    chat.run([{"messages": messages}])
    second = "person2@redacted.example"
    assert chat.cases[0]["tool_results"] == {
        "get_order": [{"args": {"order_id": f"\n{second}"}, "result": {"to": second}}]
    }


@pytest.mark.parametrize(
    "reply",
    [
        said([{"type": "thinking", "thinking": "secret"}, {"type": "text", "text": "ok"}]),
        said("ok") | {"reasoning_content": "secret"},
        parts("model", {"thought": True, "text": "secret"}, {"text": "ok"}),
    ],
)
def test_reasoning_is_dropped_and_that_is_said(chat, reply):
    assert (
        "Reasoning parts were dropped"
        in chat.run([{"messages": [user("a"), reply, user("b")]}]).out
    )
    assert chat.inputs == [{"messages": [user("a"), said("ok"), user("b")]}]


@pytest.mark.parametrize(
    ("orphan", "reason"), [(call(), "call without its result"), (result(), "without its call")]
)
def test_an_orphan_in_the_history_is_refused_and_its_conversation_named(chat, orphan, reason):
    (skipped,) = chat.report([{"messages": [user("a"), orphan, user("b")]}])["skipped"]
    assert reason in skipped["reason"]
    assert skipped["examples"][0].startswith("log.jsonl:1")


def test_a_log_cut_off_after_a_call_still_gives_its_case_and_is_named(chat):
    ran = chat.run([{"messages": [user("a"), call()]}])
    assert "has no result" in ran.text
    assert "log.jsonl:1" in ran.text
    assert chat.inputs == [{"messages": [user("a")]}]


def test_a_logged_system_prompt_is_kept_unless_it_is_the_specs(chat):
    messages = [{"role": "system", "content": "Old rules."}, user("a")]
    same = [{"role": "system", "content": "You handle refunds.\n"}, user("a")]
    chat.run([{"messages": messages}, {"messages": same}])
    del chat.project.migration["chat"]["system"]
    chat.run([{"messages": messages}])
    asked = {"messages": [user("a")]}
    assert chat.inputs == [asked | {"system": ["Old rules."]}, asked, {"messages": messages}]
