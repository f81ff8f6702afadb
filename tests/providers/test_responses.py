"""The Responses API: what is sent, and how its streams are read."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from noworse.core.trials import Outcome
from noworse.harness.providers.model_rules import adapt
from noworse.harness.providers.responses_request import responses_body
from testkit.replies import reply_document
from testkit.server import Asked, Call, Raw, Say
from testkit.shop import serve_as
from testkit.streams import sse
from tests.tasks.helpers import one_call

LOOK_UP = Call("get_order", {"order_id": "A1041"})


def play(shop, *replies):
    serve_as(shop, "openai")
    shop.keep("eligible", 1)
    shop.migration.update(retries=1, candidates=[{"model": "openai/new", "api": "responses"}])
    pending = list(replies)
    shop.server.models["new"] = lambda _: pending.pop(0) if pending else "Done"
    return asyncio.run(one_call(shop.write()))[0]


def document(say):
    return reply_document(Asked("responses", "new", [("user", "Hi")], {}, {}, ""), say)


def stream(*events):
    return Raw(200, "".join(f"data: {json.dumps(event)}\n\n" for event in events))


def test_a_request_with_every_kind_of_part_is_valid_for_openais_sdk():
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    parts = [{"type": "text", "text": "What is this?"}]
    parts += [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
    parts += [{"type": "file", "file": {"filename": "a.pdf", "file_data": "AA=="}}]
    chat = {
        "model": "m",
        "messages": [
            {"role": "user", "content": parts, "name": "ann"},
            {"role": "assistant", "content": "Let me see.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "A cat."},
        ],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": {}}},
        "verbosity": "low",
        "reasoning_effort": "low",
        "max_tokens": 99,
    }
    body = responses_body(chat, reasons=True)
    adapter = TypeAdapter(ResponseCreateParamsNonStreaming)
    # The SDK's types drop each field that they do not know.
    assert adapter.dump_python(adapter.validate_python(body), mode="json", warnings=False) == body
    assert (len(body["input"]), body["text"].keys()) == (4, {"format", "verbosity"})


def test_the_scripted_stream_is_valid_for_openais_sdk():
    sent = b"".join(sse("responses", document(Say("Hi", calls=[LOOK_UP], thinking="Hmm")), {}))
    lines = [line[5:] for line in sent.splitlines() if line.startswith(b"data:")]
    assert len([TypeAdapter(ResponseStreamEvent).validate_json(line) for line in lines]) > 8


def test_a_torn_or_failed_stream_is_asked_again(shop):
    failed = document(Say("Half")) | {"status": "failed"}
    failed["error"] = {"code": "server_error", "message": "Sorry"}
    ended = stream({"type": "response.failed", "response": failed})
    trial = play(shop, Say(calls=[LOOK_UP], torn=True), LOOK_UP, ended)
    assert [[each.ok for each in turn.attempts] for turn in trial.turns] == [[False, True]] * 2
    assert trial.value["text"] == "Done"


@pytest.mark.parametrize(
    ("finish", "outcome"), [("length", Outcome.TRUNCATED), ("refusal", Outcome.REFUSAL)]
)
def test_an_incomplete_reply_is_the_models_failure(shop, finish, outcome):
    assert play(shop, Say(calls=[LOOK_UP], finish=finish)).outcome is outcome


def test_commentary_and_parallel_calls_go_back_in_their_order(shop):
    said = document(Say("Let me look.", calls=[LOOK_UP, LOOK_UP], thinking="Hmm"))
    said["output"][1]["phase"] = "commentary"
    trial = play(shop, stream({"type": "response.completed", "response": said}))
    assert (trial.turns[0].text, len(trial.turns[0].calls)) == ("", 2)
    assert shop.server.asked[1].body["input"][2:6] == said["output"]


def test_reasoning_that_came_with_no_content_is_not_referred_to(shop):
    play(shop, LOOK_UP)
    items = shop.server.asked[1].body["input"][2:]
    assert [(item["type"], "id" in item) for item in items] == [
        ("function_call", False),
        ("function_call_output", False),
    ]


VALUES = {
    "temperature": 1.5,
    "top_p": 0.5,
    "top_k": 3,
    "seed": 1,
    "stop": ["END"],
    "n": 1,
    "max_tokens": 5,
    "max_completion_tokens": 10**6,
    "max_output_tokens": 100,
    "reasoning_effort": "minimal",
    "reasoning": {"effort": "high"},
    "tool_choice": "required",
}
SOME = st.sets(st.sampled_from(sorted(VALUES))).map(lambda names: {k: VALUES[k] for k in names})
MODELS = ["openai/gpt-4o", "openai/gpt-5.4", "openai/gpt-6-astra", "azure/gpt-7", "groq/llama3"]
MODELS += ["anthropic/claude-haiku-4-5", "anthropic/claude-sonnet-5-5", "gemini/gemini-3.8-flash"]


@given(st.sampled_from(MODELS), SOME, SOME, st.booleans())
def test_the_rules_keep_what_the_user_wrote_and_never_turn_reasoning_off(name, old, own, tools):
    adapted = adapt(*name.split("/"), old, tools=tools, own=own)
    assert adapted.params.items() >= own.items()
    assert "none" not in json.dumps(adapted.params)
    changed = {name for name, value in (old | own).items() if adapted.params.get(name) != value}
    assert changed <= {change.name for change in adapted.changes}


@given(st.sampled_from(MODELS), SOME, st.booleans())
def test_what_the_rules_give_needs_no_further_change(name, old, tools):
    once = adapt(*name.split("/"), old, tools=tools)
    again = adapt(*name.split("/"), {}, tools=tools, own=once.params, api=once.api, keep_api=True)
    assert (again.params, again.rejected) == (once.params, ())
