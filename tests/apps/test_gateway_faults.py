"""Behind the gateway, an app meets its vendor's own errors, and a bad candidate is still caught."""

import asyncio
import json
import socket
from threading import Event
from urllib.parse import urlsplit

import anthropic
import httpx
import openai
import pytest
from google import genai
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from testkit.gateway import (
    TOKEN,
    anthropic_client,
    followed,
    gateway,
    google_client,
    openai_client,
    said,
)
from testkit.project import noworse
from testkit.rollout import counted, passed, rolled_back, rollout, serving, until
from testkit.server import Call, Raw, Say, error

KEY = "real-OPENAI-key-123"
LIMITS = {"x-ratelimit-remaining-requests": "0", "x-request-id": "req_1"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root, triggers = tmp_path_factory.mktemp("app"), {"min_requests": 2, "p95_ms": 0.001}
    with gateway(root, "openai/old", "openai/new", triggers=triggers) as app:
        yield app


@pytest.fixture
def live(served, monkeypatch):
    monkeypatch.chdir(served.root)
    served.server.models.update(old="Old.", new="New.")
    served.server.asked.clear()
    followed("shadow", "0")
    yield served
    log = served.log.read_text()
    assert not any(each in log for each in ("Traceback", "real-", TOKEN)), log


def post(app, path="v1/chat/completions", headers=(), **body):
    headers = {"authorization": f"Bearer {TOKEN}", **dict(headers)}
    body = {"model": "old", "messages": said(), **body}
    return httpx.post(f"{app.base}/{path}", json=body, headers=headers, timeout=60)


@pytest.mark.parametrize("status", [400, 402, 403, 404, 409, 429, 500, 503, 529])
def test_a_vendors_error_reaches_the_app_as_it_came(live, status):
    headers = {**LIMITS, "retry-after": "7", "x-should-retry": "false"}
    fault = error(status, "Maximum context length.", headers, type="own", code="own_code")
    live.server.models.update(old=fault, small=fault)
    for reply in (post(live), post(live, stream=True), post(live, model="small")):
        assert (reply.status_code, reply.json()) == (status, fault.body)
        assert headers.items() <= reply.headers.items()


def test_each_sdk_raises_what_it_would_without_the_gateway(live):
    busy = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    live.server.models["small"] = Raw(529, busy, {"request-id": "req_2"})
    with anthropic_client(live) as client, pytest.raises(anthropic.APIStatusError) as raised:
        client.messages.create(model="small", max_tokens=9, messages=said())
    assert (raised.value.status_code, raised.value.request_id) == (529, "req_2")
    live.server.models["small"] = Raw(429, {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}})
    with google_client(live) as client, pytest.raises(genai.errors.ClientError) as raised:
        client.models.generate_content(model="small", contents="Hello")
    assert raised.value.status == "RESOURCE_EXHAUSTED"


def test_a_reply_keeps_its_vendors_headers_but_no_cookie(live):
    live.server.models["old"] = Say("Old.", headers={**LIMITS, "set-cookie": "a=b", "x-key": KEY})
    for reply in (post(live), post(live, stream=True, headers={"idempotency-key": "once"})):
        assert (LIMITS | {"x-noworse-side": "incumbent"}).items() <= reply.headers.items()
        assert "set-cookie" not in reply.headers and "x-key" not in reply.headers
    assert live.server.asked[1].headers["idempotency-key"] == "once"
    assert TOKEN not in str([asked.headers for asked in live.server.asked])


def test_no_error_shows_a_key(live):
    told = f'data: {{"error": {{"message": "Bad key {KEY}"}}}}\n\n'
    for fault, status in (
        (error(401, "Incorrect API key: real-OPE***-123"), 502),
        (error(400, f"Bad key {KEY}"), 400),
        (Raw(200, told, {"content-type": "text/event-stream"}), 200),
        (Raw(302, "", {"location": f"{live.server.root}/{KEY}"}), 502),
    ):
        live.server.models["old"] = fault
        reply = post(live, stream=True)
        assert reply.status_code == status and "real-" not in f"{reply.text}{reply.headers}"


def test_a_broken_request_line_puts_no_token_into_the_log(live):
    with socket.create_connection(("127.0.0.1", urlsplit(live.base).port)) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\nauthorization: Bearer {TOKEN}\0\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)


def test_a_reply_that_noworse_cannot_read_is_still_the_incumbents_to_give(live):
    live.server.models["old"] = Raw(200, queued := {"id": "resp_1", "status": "queued"})
    assert post(live, "v1/responses", background=True).json() == queued


@pytest.mark.parametrize("stage", ["shadow", "canary"])
def test_a_request_in_no_vendors_form_gets_no_traceback(live, stage):
    followed(stage, "100%")
    for part in ({"stream": True, "stream_options": "x"}, {"tools": [{"function": 1}]}, {"n": {}}):
        assert post(live, **part).status_code in (200, 400)
    listed = httpx.get(f"{live.base}/v1/models", headers={"x-api-key": TOKEN})
    assert listed.status_code == 404 and "to the vendor" in listed.text


def test_a_candidate_on_which_users_give_up_is_rolled_back(live):
    async def hangs(_):
        await asyncio.Event().wait()

    live.server.models["new"] = hangs
    followed("canary", "100%")
    body = json.dumps({"model": "old", "messages": said()})
    head = f"host: 127.0.0.1\r\nx-api-key: {TOKEN}\r\ncontent-length: {len(body)}"
    for sent in (1, 2):
        with socket.create_connection(("127.0.0.1", urlsplit(live.base).port)) as connection:
            line = "POST /apps/expense/v1/chat/completions HTTP/1.1"
            connection.sendall(f"{line}\r\n{head}\r\n\r\n{body}".encode())
            until(lambda: len(live.server.asked) == sent)  # noqa: B023
    assert "`errors`" in rolled_back()


def test_a_reply_that_the_apps_own_limit_cuts_off_on_both_sides_is_no_fault(live):
    live.server.models.update(dict.fromkeys(("old", "new"), Say("Yes", finish="length")))
    before = counted("candidate"), counted("malformed")
    followed("canary", "100%")
    for _ in range(3):
        assert post(live, max_tokens=1).is_success
    until(lambda: counted("candidate") == before[0] + 3 or rollout("status")["reason"])
    assert counted("malformed") == before[1]


def test_json_is_read_whole_so_that_the_incumbent_can_take_over(live):
    live.server.models["old"] = "{}"
    followed("canary", "100%")
    reply = post(live, stream=True, response_format={"type": "json_object"})
    assert reply.headers["x-noworse-side"] == "incumbent" and "New." not in reply.text


@pytest.mark.parametrize(
    "part",
    [
        {"conversation": "conv_1"},
        {"tools": [{"type": "code_interpreter", "container": "cntr_1"}]},
        {"tools": [{"type": "mcp", "headers": {"x-pass": "hunter2-hunter2"}}]},
        {"previous_response_id": "resp_1"},
    ],
)
def test_a_call_that_rests_on_a_users_state_at_the_vendor_is_not_kept_for_a_replay(live, part):
    before = counted("dropped:unusable"), rollout("status")["queued"]
    followed("shadow", "100%")
    assert post(live, "v1/responses", **part).is_success
    until(lambda: (counted("dropped:unusable"), rollout("status")["queued"]) != before)
    assert rollout("status")["queued"] == before[1]


def test_an_agent_streams_its_answer_after_a_tool_call_in_a_canary(live):
    answer = Say("It is on its way.", resume=Event())
    live.server.models["new"] = lambda asked: answer if asked.exchanges else Call("get_order")
    followed("canary", "100%")

    def get_order() -> str:
        return "sent"

    async def chat():
        async with openai.AsyncOpenAI(base_url=f"{live.base}/v1", api_key=TOKEN) as client:
            model = OpenAIChatModel("old", provider=OpenAIProvider(openai_client=client))
            async with Agent(model, tools=[get_order]).run_stream("Where is it?") as run:
                async for _ in run.stream_text(debounce_by=None):
                    answer.resume.set()
                return await run.get_output()

    assert asyncio.run(asyncio.wait_for(chat(), 60)) == answer.text


def test_a_canary_never_writes_into_a_conversation_that_the_vendor_keeps(app):
    passed(app).server.models.update(old="Old.", new="New.")
    with serving() as server:
        app.base = server.url.removesuffix("/v1") + "/apps/expense"
        followed("canary", "100%")
        with openai_client(app) as client:
            reply = client.responses.create(model="old", input=said(), conversation="conv_1")
            assert reply.output_text == "Old." and not app.server.calls("new")
            reply = client.responses.create(model="old", input=said(), previous_response_id="r")
            assert reply.output_text == "New."


def test_the_timeout_of_a_case_does_not_cut_off_the_incumbent_and_no_key_sends_nothing(app):
    app.migration["timeout"] = 0.01
    del app.env["ANTHROPIC_API_KEY"]
    app.server.models["old"] = Say("Old, at length.", delay=0.1, pause=0.1)
    app.write()
    with serving() as server:
        app.base = server.url.removesuffix("/v1") + "/apps/expense"
        assert post(app).is_success and "[DONE]" in post(app, stream=True).text
        reply = post(app, "v1/messages", model="small")
    assert "ANTHROPIC_API_KEY" in reply.text and not app.server.calls("small")


def test_an_anthropic_app_is_replayed_with_its_headers_and_keeps_what_cannot_be_translated(
    tmp_path,
):
    with gateway(tmp_path, "anthropic/old", "openai/new") as app, anthropic_client(app) as client:
        app.server.models.update(old="Old.", new="New.")
        given = {"model": "old", "max_tokens": 9, "messages": said()}
        followed("shadow", "100%")
        client.beta.messages.create(**given, betas=["a-beta"])
        until(lambda: rollout("status")["queued"])
        assert noworse("shadow", "--once").code == 0
        own, replayed = (asked.headers for asked in app.server.calls("old"))
        assert all(replayed[name] == own[name] for name in ("anthropic-version", "anthropic-beta"))
        followed("canary", "100%")
        client.messages.create(
            **given, tools=[{"type": "web_search_20250305", "name": "web_search"}]
        )
        until(lambda: counted("unsendable") or counted("errors"))
        assert not counted("errors") and noworse("rollout", "drill").code == 0


def test_gemini_can_take_over_a_tool_loop_that_another_vendor_began(tmp_path):
    def signed_only(asked):
        calls = [p for c in asked.body["contents"] for p in c["parts"] if "functionCall" in p]
        return "Sent." if calls[0].get("thoughtSignature") else error(400, "No thought_signature.")

    def get_order() -> str:
        followed("rollback")
        return "sent"

    with gateway(tmp_path, "gemini/old", "openai/new") as app, google_client(app) as client:
        app.server.models.update(old=signed_only, new=Call("get_order"))
        followed("canary", "100%")
        config = {"tools": [get_order]}
        assert client.models.generate_content(model="old", contents="Hi", config=config).text


def test_stored_responses_are_shadowed_at_another_vendor_and_go_there_after_the_shutdown(tmp_path):
    with gateway(tmp_path, "openai/old", "anthropic/new") as app, openai_client(app) as client:
        followed("shadow", "100%")
        client.responses.create(model="old", input=said("Shop 1"))
        until(lambda: rollout("status")["queued"])
        assert "1 sample replayed" in noworse("shadow", "--once").text
        followed("canary", "100%")
        assert client.responses.create(model="old", input=said("Shop 2")).model == "old"
        assert "`store` must be false" in app.log.read_text()
        app.models["old"]["shutdown"] = "2020-01-01"
        del app.migration["tools"]
        assert app.migrate().code == 0
        followed("canary", "100%")
        first = client.responses.create(model="old", input=said("Shop 3"))
        client.responses.create(model="old", input=said("Shop 4"), previous_response_id=first.id)
        assert "Shop 3" in app.server.calls("new")[-1].text
