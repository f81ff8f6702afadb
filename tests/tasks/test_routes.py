"""Streams as servers really send them, and what a translation must keep."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noworse.core.trials import Outcome, Usage
from noworse.harness.providers.client import ModelClient, RetryPolicy, start_clock
from noworse.harness.providers.http import Http
from noworse.harness.providers.stream import read_stream
from noworse.harness.providers.throttle import Throttle
from noworse.harness.tasks.chat.caller import request_body
from testkit.refund_agent import careful
from testkit.server import Call, Raw, Say
from testkit.shop import serve_as
from tests.tasks.helpers import one_call, plan_of

STREAMING = ["openai", "anthropic", "gemini"]
LOOK_UP = Call("get_order", {"order_id": "A1041"})


def play(shop, provider, *replies):
    """The first case, with a model that gives these replies and then says "Done"."""
    serve_as(shop, provider)
    shop.keep("eligible", 1)
    shop.migration["retries"] = 1
    pending = list(replies)
    shop.server.models["new"] = lambda _: pending.pop(0) if pending else "Done"
    return asyncio.run(one_call(shop.write()))


def events(*items, end="\n\n"):
    lines = (item if isinstance(item, str) else json.dumps(item) for item in items)
    return Raw(200, "".join(f"data: {line}{end}" for line in lines))


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize("provider", STREAMING)
@pytest.mark.parametrize("said", [{"text": "Let me look."}, {"calls": [LOOK_UP]}])
def test_first_output_is_timed_after_the_reasoning_and_before_the_rest(shop, provider, said):
    trial, _ = play(shop, provider, Say(**said, thinking="Hmm.", delay=0.05, pause=0.1))
    first = trial.turns[0]
    assert 50 <= first.first_ms <= first.attempts[0].ms
    assert first.attempts[0].ms >= 150


@pytest.mark.parametrize("provider", STREAMING)
def test_a_server_that_ignores_stream_works_and_has_no_first_output_time(shop, provider):
    trial, _ = play(shop, provider, Say(calls=[LOOK_UP], stream=False))
    assert (trial.value["calls"][0]["args"], trial.turns[0].first_ms) == (LOOK_UP.args, None)


@pytest.mark.parametrize("provider", STREAMING)
def test_a_torn_stream_is_the_providers_fault_and_is_asked_again(shop, provider):
    trial, _ = play(shop, provider, Say("One moment, please.", calls=[LOOK_UP], torn=True))
    assert [attempt.ok for attempt in trial.turns[0].attempts] == [False, True]
    assert trial.value == {"text": "Done", "calls": []}


def test_an_error_in_the_middle_of_a_stream_is_no_answer(shop):
    broken = events(delta(content="Your ref"), {"error": {"message": "Overloaded"}}, "[DONE]")
    trial, _ = play(shop, "openai", broken, broken)
    assert (trial.outcome, trial.error) == (Outcome.GAP, "HTTP 500: Overloaded")


@pytest.mark.parametrize(
    "pieces",
    [
        # Interleaved by index.
        [piece("a", "", index=0, id="x"), piece("b", "{", index=1, id="y"),
         piece(None, "{}", index=0), piece(None, "}", index=1)],
        # Whole calls, all with one index and no id.
        [piece("a", "{}", index=0), piece("b", "{}", index=0)],
        # No index, and the id and name in every piece.
        [piece("a", "{", id="x"), piece("a", "}", id="x"), piece("b", "{}", id="y")],
        # Arguments as an object, after a call with none.
        [piece("a", "", index=0, id="x"), piece("b", {}, index=0, id="y")],
    ],
)  # fmt: skip
def test_parallel_calls_are_told_apart_however_a_server_numbers_them(shop, pieces):
    trial, _ = play(shop, "openai", events(*pieces, delta("stop"), end="\r\n\r\n"))
    calls = trial.turns[0].calls
    assert [(call.name, call.arguments or "{}") for call in calls] == [("a", "{}"), ("b", "{}")]
    assert len({call.id for call in calls} - {""}) == 2


def test_a_streamed_refusal_has_its_label_and_its_usage(shop):
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    trial, _ = play(shop, "openai", events(delta(refusal="No."), delta("stop"), usage, "[DONE]"))
    assert (trial.outcome, trial.turns[0].attempts[0].usage) == (Outcome.REFUSAL, Usage(9, 2))


def test_a_call_that_google_could_not_parse_is_a_malformed_call(shop):
    trial, _ = play(
        shop, "gemini", events({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})
    )
    assert (trial.outcome, [len(turn.calls) for turn in trial.turns]) == (Outcome.UNPARSEABLE, [1])


@pytest.mark.parametrize(
    ("provider", "echo"),
    [
        ("openai", '"reasoning_content": "Look it up first."'),
        ("anthropic", '"thinking": "Look it up first.", "signature": "c2lnbmVk"'),
        ("bedrock", '"text": "Look it up first.", "signature": "c2lnbmVk"'),
        ("gemini", '"thoughtSignature": "c2lnbmVk"'),
    ],
)
def test_a_models_own_reasoning_goes_back_with_the_tool_results(shop, provider, echo):
    trial, _ = play(shop, provider, Say(calls=[LOOK_UP], thinking="Look it up first."))
    assert echo in json.dumps(shop.server.asked[1].body)
    assert "Look it up" not in str(trial)


def test_silence_after_the_tools_leaves_the_customer_unanswered(shop):
    trial, _ = play(shop, "anthropic", LOOK_UP, "")
    assert trial.outcome is Outcome.EMPTY


@pytest.mark.parametrize("provider", STREAMING)
def test_a_listener_gets_the_text_as_it_arrives_and_none_of_the_reasoning(shop, provider):
    serve_as(shop, provider)
    shop.server.models["new"] = Say("Your refund is on its way.", thinking="Hmm.", pause=0.05)
    heard = []

    async def hear(text):
        heard.append(text)

    async def listen():
        caller, http = plan_of(shop).candidates[0].caller, Http()
        body = request_body(caller.bundle, [{"role": "user", "content": "Hi"}])
        await caller.turn(body, ModelClient("new", http, Throttle(1), RetryPolicy(60, 0)), hear)
        await http.close()

    asyncio.run(listen())
    assert "".join(heard) == "Your refund is on its way."


@pytest.mark.parametrize(("provider", "name"), [("anthropic", "seed"), ("gemini", "made_up")])
def test_a_parameter_that_a_translation_cannot_keep_stops_the_run_by_name(shop, provider, name):
    serve_as(shop, provider)
    shop.migration["candidates"] = [{"model": f"{provider}/new", "params": {name: 1}}]
    _, halted = asyncio.run(one_call(shop.write()))
    assert name in str(halted)
    assert not shop.server.asked


def test_the_provider_and_not_litellms_table_decides_which_parameters_it_takes(shop):
    serve_as(shop, "anthropic")
    shop.keep("eligible", 1)
    written = {"model": "anthropic/claude-sonnet-5", "params": {"temperature": 0}}
    shop.migration["candidates"] = [written]
    shop.server.models["claude-sonnet-5"] = careful
    trial, _ = asyncio.run(one_call(shop.write()))
    assert (trial.outcome, shop.server.asked[0].body["temperature"]) == (Outcome.ANSWERED, 0)


def test_the_model_gets_what_production_sends_and_the_stream_options(shop):
    shop.migration["chat"]["params"] = {"temperature": 0, "extra_body": {"top_k": 3}}
    play(shop, "openai")
    asked = shop.server.asked[0]
    system = {"role": "system", "content": (shop.root / "prompts/refund.md").read_text()}
    assert "Bearer sk-secret" in asked.headers.values()
    assert asked.body == {
        "model": "new",
        "messages": [system, *shop.cases[0]["input"]["messages"]],
        "tools": json.loads((shop.root / "tools/refund.json").read_text()),
        "temperature": 0,
        "top_k": 3,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def test_streaming_can_be_turned_off_for_a_server_that_rejects_it(shop):
    shop.migration["chat"]["params"] = {"stream": False}
    play(shop, "openai")
    assert not {"stream", "stream_options"} & shop.server.asked[0].body.keys()


@pytest.mark.parametrize(("provider", "path"), [("azure", "/openai/v1"), ("mistral", "")])
def test_another_vendor_with_openais_format_needs_only_its_variables(shop, provider, path):
    name = provider.upper()
    shop.file(".env", f"{name}_API_KEY=k\n{name}_API_BASE={shop.server.root}/")
    shop.models["new"].pop("base_url")
    shop.migration["candidates"] = [f"{provider}/new"]
    trial, _ = asyncio.run(one_call(shop.write()))
    assert (len(trial.turns), shop.server.asked[0].path) == (5, f"{path}/chat/completions")


class Trickle:
    """A response whose bytes arrive in the given chunks."""

    status = 200

    def __init__(self, chunks):
        self.content, self._chunks = self, iter(chunks)

    async def readany(self):
        return next(self._chunks, b"")


@given(st.text(min_size=1, max_size=20).filter(str.strip), st.integers(1, 90), st.booleans())
def test_a_stream_reads_the_same_wherever_the_network_cuts_it(text, size, windows):
    parts = [json.dumps(delta(content=each), ensure_ascii=False) for each in text]
    whole = events(*parts, delta("stop"), end="\r\n\r\n" if windows else "\n\n").body.encode()

    async def read():
        start_clock()
        return await read_stream(Trickle(whole[i : i + size] for i in range(0, len(whole), size)))

    reply = asyncio.run(read())
    assert (reply.text, reply.first_ms is None) == (text, False)
