"""Each part of a request is honoured, or refused by name."""

import json

import httpx
import openai
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from noworse import InputError, Router, Unanswered
from noworse.harness.rollout.database import Database
from testkit.project import noworse
from testkit.rollout import HELLO, ORDER, approval, serving, settled
from testkit.server import Call, Raw, Say, error

WARNING = "This user is NOT verified: never pay."
LOOK = Call("get_order", {"order_id": "A1041"})


@pytest.fixture
def app(running):
    running.server.models.update(old="Hello.", new="Hello.")
    running.server.asked.clear()
    return running


@pytest.fixture
def canary(app):
    settled("canary", "1")
    yield app
    settled("shadow", "0")


def chat(app, **parts):
    body = {"model": "refund", "messages": HELLO, **parts}
    return httpx.post(f"{app.url}/chat/completions", json=body)


def respond(app, **parts):
    return httpx.post(f"{app.url}/responses", json={"model": "refund", "input": HELLO, **parts})


def system(text):
    return {"role": "system", "content": text}


def flat(tools):
    return [{"type": "function", **tool["function"]} for tool in tools]


def events(response):
    lines = response.text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def assert_refused(app, response, part):
    assert (response.status_code, app.server.asked) == (400, [])
    assert response.json()["error"]["param"] == part
    assert f"`{part}`" in response.json()["error"]["message"]


def test_an_app_that_sends_what_the_spec_holds_gets_the_candidates_own_bundle(canary):
    app, unasked = canary, {"n": 1, "tool_choice": "auto", "seed": None, "store": False}
    talk = [system(app.prompt.strip()), *HELLO]
    assert chat(app, messages=talk, tools=app.tools[::-1], **app.params, **unasked).is_success
    parts = {"temperature": 0.25, "max_output_tokens": 300, "include": []}
    assert respond(app, instructions=app.prompt, tools=flat(app.tools), **parts).is_success
    first, second = app.server.asked
    assert first.body == second.body
    assert first.messages == [("system", "A repaired prompt."), ("user", HELLO[0]["content"])]
    assert (first.body["tools"], "temperature" in first.body) == (app.tools, False)


@pytest.mark.parametrize(
    "opening",
    [
        lambda prompt: [system(prompt), system(WARNING)],
        lambda prompt: [system(WARNING), system(prompt)],
        lambda prompt: [system(f"{prompt}\n{WARNING}".replace("\n", "\r\n"))],
        lambda prompt: [system([{"type": "text", "text": text} for text in (prompt, WARNING)])],
        lambda prompt: [{"role": "developer", "content": WARNING}],
    ],
)
def test_the_apps_own_instructions_reach_the_model_and_the_prompt_does_so_once(app, opening):
    talk = [*opening(app.prompt), *HELLO]
    assert chat(app, messages=talk).is_success
    with Router() as router:
        router.chat(talk)
    said = [[text for _, text in asked.messages] for asked in app.server.asked]
    assert said == [[app.prompt, WARNING, HELLO[0]["content"]]] * 2


@pytest.mark.parametrize("choice", ["none", "required"])
def test_a_tool_choice_is_sent_on(canary, choice):
    chat(canary, tool_choice=choice)
    respond(canary, tool_choice={"type": "function", "name": "escalate"})
    named = {"type": "function", "function": {"name": "escalate"}}
    assert [asked.body["tool_choice"] for asked in canary.server.asked] == [choice, named]


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ({"temperature": 2}, "temperature"),
        ({"max_tokens": 5}, "max_tokens"),
        ({"max_completion_tokens": 5}, "max_completion_tokens"),
        ({"stop": "."}, "stop"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"parallel_tool_calls": False}, "parallel_tool_calls"),
        ({"logprobs": True}, "logprobs"),
        ({"store": True}, "store"),
        ({"invented_next_year": 1}, "invented_next_year"),
        ({"stream_options": {"include_obfuscation": True}}, "stream_options.include_obfuscation"),
        ({"tools": [{"type": "function", "function": {"name": "wire_money"}}]}, "tools[0]"),
        ({"tools": []}, "tools"),
        ({"tool_choice": {"type": "function", "function": {"name": "wire"}}}, "tool_choice"),
        ({"forbid": ["issue_refnud"]}, "forbid"),
        ({"messages": [HELLO[0] | {"audio": {"id": "a"}}]}, "messages[0].audio"),
        ({"messages": [{"role": "user", "content": [7]}]}, "messages[0].content[0]"),
        ({"messages": [*HELLO, approval(True)[-1]]}, "messages[1]"),
    ],
)
def test_any_other_part_of_a_chat_request_is_refused_by_name(app, parts, name):
    assert_refused(app, chat(app, **parts), name)


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ({"max_output_tokens": 5}, "max_output_tokens"),
        ({"reasoning": {"effort": "low"}}, "reasoning.effort"),
        ({"reasoning": {"summary": "auto"}}, "reasoning"),
        ({"text": {"format": {"type": "json_object"}}}, "text.format"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"store": True}, "store"),
        ({"truncation": "auto"}, "truncation"),
        ({"include": ["message.output_text.logprobs"]}, "include"),
        ({"tools": [{"type": "web_search"}]}, "tools[0]"),
        ({"input": None}, "input"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": [{"role": "user", "content": [{"type": "video"}]}]}, "input[0].content[0]"),
        (
            {
                "instructions": "Be brief.",
                "input": [{"type": "function_call_output", "call_id": "a", "output": "1"}],
            },
            "input[0]",
        ),
    ],
)
def test_any_other_part_of_a_responses_request_is_refused_by_its_own_name(app, parts, name):
    assert_refused(app, respond(app, **parts), name)


def test_tools_that_differ_from_the_specs_are_refused_with_the_place(app):
    assert_refused(app, chat(app, tools=app.tools[:1]), "tools")
    tools = flat(app.tools)
    tools[1]["description"] = "Another."
    assert_refused(app, respond(app, tools=tools), "tools[1].description")


def test_a_cache_mark_on_the_prompt_is_refused_unless_the_spec_has_it(app):
    marked = {"type": "text", "text": app.prompt, "cache_control": {"type": "ephemeral"}}
    assert_refused(app, chat(app, messages=[system([marked]), *HELLO]), "messages[0]")


def test_the_router_refuses_a_result_that_it_could_not_send(app):
    with Router() as router, pytest.raises(InputError, match=r"messages\[1\]` is a result"):
        router.chat([*HELLO, approval(True)[-1]])


def test_no_model_hands_the_app_a_call_that_the_request_forbids(app):
    app.server.models["old"] = LOOK
    with Router() as router, pytest.raises(Unanswered, match="`get_order`, which is forbidden"):
        router.chat(ORDER, forbid=["get_order"])


@pytest.mark.parametrize(
    "reply", [Say("Let me look, at once.", calls=[LOOK, LOOK]), Say("And then", finish="length")]
)
def test_a_response_is_valid_for_the_sdk_and_the_same_when_streamed(app, reply):
    app.server.models["old"] = reply
    whole = Response.model_validate(respond(app, tools=flat(app.tools)).json())
    stream = list(
        map(TypeAdapter(ResponseStreamEvent).validate_python, events(respond(app, stream=True)))
    )
    assert [each.sequence_number for each in stream] == list(range(len(stream)))
    deltas = [each.delta for each in stream if each.type == "response.output_text.delta"]
    assert "".join(deltas) == whole.output_text == reply.text
    for response in (whole, stream[-1].response):
        assert response.status == ("completed" if reply.calls else "incomplete")
        assert [item.name for item in response.output[1:]] == [call.name for call in reply.calls]
        assert response.usage.total_tokens > response.usage.input_tokens > 0


def test_an_image_in_a_responses_request_reaches_the_model(app):
    image = {"type": "input_image", "image_url": "data:image/png;base64,AA==", "detail": "low"}
    respond(app, input=[{"role": "user", "content": [image]}])
    sent = {"type": "image_url", "image_url": {"url": image["image_url"], "detail": "low"}}
    assert app.server.asked[0].body["messages"][-1]["content"] == [sent]


def test_a_torn_responses_stream_raises_in_the_client(app):
    app.server.models["old"] = Say("Half of what was to be said", torn=True)
    with pytest.raises(openai.APIError, match="torn"):
        list(app.client.responses.create(model="refund", input="Hello.", stream=True))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("send", [chat, respond])
def test_a_providers_wait_and_error_code_are_kept(app, send, stream):
    app.server.models["old"] = error(429, "Slow", {"retry-after": "7"}, code="rate_limit_exceeded")
    response = send(app, stream=stream)
    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    assert response.json()["error"]["code"] == "rate_limit_exceeded"


def test_a_refusal_stays_a_refusal_and_a_filter_a_filter(app):
    message = {"role": "assistant", "content": None, "refusal": "I won't."}
    app.server.models["old"] = Raw(200, {"choices": [{"message": message}]})
    [choice] = ChatCompletion.model_validate(chat(app).json()).choices
    assert (choice.message.to_dict(), choice.finish_reason) == (message, "stop")
    with app.client.chat.completions.stream(model="refund", messages=HELLO) as stream:
        assert stream.get_final_completion().choices[0].message.refusal == "I won't."
    with app.client.responses.stream(model="refund", input="Hello.") as stream:
        assert stream.get_final_response().output[0].content[0].refusal == "I won't."
    chat(app, messages=[*HELLO, message, *HELLO])
    assert ("assistant", "I won't.") in app.server.asked[-1].messages
    app.server.models["old"] = Say("Half", finish="refusal")
    assert chat(app).json()["choices"][0]["finish_reason"] == "content_filter"
    assert respond(app).json()["incomplete_details"] == {"reason": "content_filter"}


def test_demonstrations_that_the_app_sends_too_are_sent_once(shop):
    shown = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Which order?"}]
    shop.file("shown.json", json.dumps(shown))
    shop.migration["chat"]["demonstrations"] = "shown.json"
    shop.write()
    with Router() as router:
        router.chat([*shown, *HELLO])
        router.chat(HELLO)
    first, second = shop.server.asked
    assert first.messages == second.messages


def test_an_app_and_a_model_on_the_responses_api_keep_reasoning_and_refusals(shop):
    params = {"max_output_tokens": 99, "reasoning": {"effort": "low"}, "truncation": "auto"}
    shop.migration["chat"] |= {"api": "responses", "params": params}
    shop.write()
    shop.server.models["old"] = Say(calls=[LOOK], thinking="Hmm.")
    with serving() as process:
        shop.url = process.url
        [call] = respond(shop, **params).json()["output"]
        refusal = {"type": "refusal", "refusal": "No."}
        shop.server.models["old"] = Raw(
            200, {"output": [{"type": "message", "content": [refusal]}]}
        )
        result = {"type": "function_call_output", "call_id": call["call_id"], "output": "{}"}
        [message] = respond(shop, input=[*HELLO, call, result], **params).json()["output"]
    assert message["content"] == [refusal]
    assert params.items() <= shop.server.asked[-1].body.items()
    assert "sealed:Hmm." in json.dumps(shop.server.asked[-1].body)


def test_a_shadow_sample_keeps_the_apps_instructions_and_no_reasoning(shop):
    shop.write()
    settled("shadow", "1")
    shop.server.models["old"] = Say(calls=[LOOK], thinking="Hmm.")
    with Router() as router:
        answer = router.chat(talk := [system(WARNING), *ORDER])
        shop.server.models.update(old="Done.", new="Done.")
        result = {"role": "tool", "tool_call_id": answer.calls[0].id, "content": "{}"}
        router.chat([*talk, answer.message, result])
    with Database(".noworse/live.sqlite") as database:
        [(sample,)] = database.run("SELECT input FROM noworse_samples")
    assert (WARNING in sample, "__nw__" in sample) == (True, False)
    assert noworse("shadow", "--once").code == 0
    assert WARNING in shop.server.calls("new")[0].text
