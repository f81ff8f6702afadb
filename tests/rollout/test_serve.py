import asyncio
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import httpx
import openai
import pytest

from noworse import InputError
from noworse.harness.rollout.server import Access
from testkit.project import noworse
from testkit.refund_agent import careful
from testkit.rollout import HELLO, MONEY, ORDER, REFUND, passed, rollout, serving, settled, until
from testkit.server import Call, Raw, Say, error
from testkit.shop import PRICE

TOKEN = "a-token-of-some-length"


@pytest.fixture
def app(running):
    running.server.models.update(old=careful, new=careful)
    running.server.asked.clear()
    settled("shadow", "0")
    return running


def client_of(process, key="unused"):
    return openai.OpenAI(base_url=process.url, api_key=key, max_retries=0)


def ask(client, messages=HELLO, model="refund", **options):
    return client.chat.completions.create(model=model, messages=messages, **options)


def streamed(client, messages=HELLO, model="refund", **options):
    with client.chat.completions.stream(model=model, messages=messages, **options) as stream:
        return stream.get_final_completion()


def test_the_bundles_prompt_tools_parameters_and_key_are_the_ones_sent(app):
    reply = ask(app.client, user="ann")
    [asked] = app.server.asked
    prompt = (app.root / "prompts/refund.md").read_text()
    assert asked.messages == [("system", prompt), ("user", HELLO[0]["content"])]
    assert asked.body["tools"] == json.loads((app.root / "tools/refund.json").read_text())
    assert asked.body["temperature"] == 0.25
    assert httpx.Headers(asked.headers)["authorization"] == "Bearer sk-the-upstream-key"
    assert (reply.model, reply.choices[0].message.content) == ("old", "What is your order number?")
    assert reply.usage.total_tokens > reply.usage.prompt_tokens > 0


@pytest.mark.parametrize("send", [ask, streamed])
@pytest.mark.parametrize("share", ["0", "1"])
def test_the_app_runs_the_tools_through_a_whole_refund(app, send, share):
    settled("canary", share)
    case = app.cases[0]
    talk, used = list(case["input"]["messages"]), []
    while (choice := send(app.client, talk).choices[0]).finish_reason == "tool_calls":
        [call] = choice.message.tool_calls
        used.append(call.function.name)
        result = case["tool_results"].get(used[-1], [{"result": {"status": "queued"}}])[0]["result"]
        talk += [
            choice.message,
            {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)},
        ]
    assert used == ["get_order", "search_policy", "request_approval", "issue_refund"]
    assert choice.message.content == "Your refund is on its way."
    assert [each.model for each in app.server.asked] == ["new" if share == "1" else "old"] * 5


def test_the_incumbents_text_arrives_before_its_reply_has_ended(app):
    app.server.models["old"] = Say("The first words, and the rest.", pause=3600)
    with ask(app.client, stream=True) as stream:
        first = next(text for chunk in stream if (text := chunk.choices[0].delta.content))
    assert "The first words, and the rest.".startswith(first)


def test_a_stream_carries_usage_when_asked_and_works_with_a_model_that_cannot_stream(app):
    app.server.models["old"] = Say("Grüße 🙂\n\ndata: [DONE]", stream=False, usage=(7, 3))
    reply = streamed(app.client, stream_options={"include_usage": True})
    assert reply.choices[0].message.content == "Grüße 🙂\n\ndata: [DONE]"
    assert reply.usage.total_tokens == 10


def test_no_word_of_a_withheld_answer_is_streamed(app):
    app.server.models["new"] = Say("Refunding you now!", calls=[REFUND])
    settled("canary", "100%")
    response = httpx.post(
        f"{app.url}/chat/completions", json={"model": "refund", "messages": ORDER, "stream": True}
    )
    assert response.headers["x-noworse-side"] == "incumbent"
    assert "get_order" in response.text
    assert "Refunding" not in response.text
    assert "issue_refund" not in response.text
    until(lambda: rollout("status")["stage"] == "rolled_back")


def test_a_request_can_forbid_tools(app):
    app.server.models["old"] = "No."
    settled("canary", "100%")
    assert ask(app.client, ORDER, extra_body={"forbid": ["get_order"]}).model == "old"


def test_a_torn_stream_ends_in_an_error_and_not_as_an_answer(app):
    app.server.models["old"] = Say("Half of what was to be said", torn=True)
    with pytest.raises(openai.APIError, match="torn"):
        list(ask(app.client, stream=True))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (error(429, "Slow down"), 429),
        (error(400, "context_length_exceeded"), 400),
        (error(401, "Wrong key sk-the-upstream-key"), 502),
        (Raw(200, "<html>"), 502),
    ],
)
def test_the_incumbents_failure_has_a_fitting_status_and_no_key(app, reply, status, stream):
    app.server.models["old"] = reply
    with pytest.raises(openai.APIStatusError) as raised:
        ask(app.client, stream=stream)
    assert raised.value.status_code == status
    assert "sk-the-upstream-key" not in raised.value.response.text
    assert len(app.server.asked) == 1


def test_a_reply_that_was_cut_off_says_so(app):
    app.server.models["old"] = Say("And then", finish="length")
    assert ask(app.client).choices[0].finish_reason == "length"


def test_the_models_are_the_migrations(app):
    assert [model.id for model in app.client.models.list()] == ["refund"]
    assert app.client.models.retrieve("refund").id == "refund"
    with pytest.raises(openai.NotFoundError, match="Did you mean `refund`"):
        app.client.chat.completions.create(model="refunds", messages=HELLO)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"model": "refund"}',
        b'{"model": "refund", "messages": []}',
        b'{"model": "refund", "messages": ["hello"]}',
        b'{"model": "refund", "messages": [{"role": ["user"]}]}',
        b'{"model": "refund", "messages": [{"role": "system", "content": "only"}]}',
        b'{"model": "refund", "messages": [{"role": "user", "content": "\xff"}]}',
        b'{"model": "refund", "n": 2, "messages": [{"role": "user", "content": "x"}]}',
        pytest.param(b'{"model": "refund", "messages": ' + b"[" * 100_000, id="deep"),
    ],
)
def test_a_bad_request_is_refused_and_reaches_no_model(app, body):
    response = httpx.post(f"{app.url}/chat/completions", content=body)
    assert (response.status_code, app.server.asked) == (400, [])
    assert response.json()["error"]["message"]


def test_a_request_past_the_size_limit_is_refused(app):
    assert httpx.post(f"{app.url}/chat/completions", content=b" " * (33 << 20)).status_code == 413


@pytest.mark.parametrize("header", [{"origin": "https://a.example"}, {"host": "a.example:8400"}])
def test_a_web_page_cannot_spend_the_keys(app, header):
    with pytest.raises(openai.PermissionDeniedError):
        ask(app.client, extra_headers=header)
    assert not app.server.asked


def test_a_signal_over_http_rolls_back(app):
    settled("canary", "100%")
    told = httpx.post(f"{app.url}/models/refund/signals", json={"signal": "escalation"})
    assert told.status_code == 202
    until(lambda: ask(app.client).model == "old")
    assert "escalation" in rollout("status")["reason"]


def test_an_action_over_http_is_completed_once_and_only_when_approved(app):
    url = f"{app.url}/models/refund/actions/r-1"
    assert httpx.get(url).status_code == 404
    assert httpx.put(url, json={"tool": "issue_refund", "arguments": MONEY}).is_success
    steps = ("complete", "approve", "complete", "complete", "deny")
    assert [httpx.post(f"{url}/{step}").status_code for step in steps] == [409, 200, 200, 409, 409]
    assert httpx.get(url).json()["arguments"] == MONEY


def test_a_token_once_set_is_required_and_a_stop_lets_requests_finish(shop):
    arrived = threading.Event()

    async def slowly(asked):
        arrived.set()
        await asyncio.sleep(0.3)
        return "Done."

    passed(shop).server.models["old"] = slowly
    release = rollout("export")["file"]
    (shop.root / "migrations.yaml").unlink()
    with (
        serving("--release", release, env=os.environ | {"NOWORSE_TOKEN": TOKEN}) as process,
        ThreadPoolExecutor() as pool,
    ):
        with pytest.raises(openai.AuthenticationError):
            ask(client_of(process, "another"))
        reply = pool.submit(ask, client_of(process, TOKEN))
        assert arrived.wait(60)
        process.send_signal(signal.SIGTERM)
        assert reply.result().choices[0].message.content == "Done."
        assert process.wait(60) == 0
    assert TOKEN not in str(shop.server.asked)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "a.example", "127.0.0.1.example"])
@pytest.mark.parametrize("token", [None, "", "short"])
def test_any_host_but_loopback_needs_a_real_token(host, token):
    with pytest.raises(InputError, match="NOWORSE_TOKEN"):
        Access(host, token)


def test_a_port_in_use_is_named(shop):
    ran = shop.run("serve", "--port", shop.server.root.rpartition(":")[2])
    assert (ran.code, "Choose another --port" in ran.text) == (2, True)


def test_a_project_with_no_chat_workflow_has_nothing_to_serve(project):
    project.write()
    assert "noworse.Router" in noworse("serve").text


def test_other_vendors_answer_in_openais_form_and_get_only_their_own_reasoning_back(shop):
    shop.file(
        ".env",
        f"ANTHROPIC_API_KEY=sk-1\nANTHROPIC_BASE_URL={shop.server.root}\n"
        f"GEMINI_API_KEY=sk-2\nGEMINI_API_BASE={shop.server.root}/v1beta",
    )
    shop.models.update(old=dict(PRICE), new=dict(PRICE))
    shop.spec["migrations"]["other"] = shop.migration | {"incumbent": "gemini/new"}
    shop.migration["incumbent"] = "anthropic/old"
    shop.write()
    said = Say("Let me look.", calls=[Call("get_order", {"order_id": "A1"})], thinking="Hmm.")
    shop.server.models.update(old=said, new=said)
    with serving() as process:
        client = client_of(process)
        for send, first, second in product((ask, streamed), *[("refund", "other")] * 2):
            message = send(client, model=first).choices[0].message
            [call] = message.tool_calls
            assert (message.content, json.loads(call.function.arguments)) == (
                "Let me look.",
                {"order_id": "A1"},
            )
            result = {"role": "tool", "tool_call_id": call.id, "content": "{}"}
            send(client, [*HELLO, message, result], model=second)
            assert ('"c2lnbmVk"' in json.dumps(shop.server.asked[-1].body)) == (first == second)
    assert {each.wire for each in shop.server.asked} == {"anthropic", "google"}
