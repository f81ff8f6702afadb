"""What the proxy changes in an app's request, and what it leaves alone."""

import pytest

from testkit.apps import EXTRACTOR, looks_up
from testkit.project import right
from testkit.server import Raw, Say

TOOL = {"type": "function", "function": {"name": "get_total", "parameters": {"type": "object"}}}


def sending(app, **params):
    app.code(f"""
        import json, llm
        def extract(note):
            return json.loads(llm.ask(note, **{params!r}))
    """)


def moved_to(app, candidate):
    name = (candidate if isinstance(candidate, str) else candidate["model"]).partition("/")[2]
    app.add_model(name, app.server.models["new"])
    app.migration["candidates"] = [candidate]
    app.cases = app.cases[:3]
    return app.migrate(), app.server.calls(name)


def test_the_incumbent_gets_the_request_as_it_is_and_a_candidate_only_another_id(app):
    sending(app, temperature=0, something_new={"a": 1})
    _, [new, *_] = moved_to(app, "openai/new")
    [old, *_] = [each for each in app.server.calls("old") if each.last == new.last]
    assert old.body.keys() == {"model", "messages", "temperature", "something_new"}
    assert new.body == old.body | {"model": "new"}


def test_what_a_model_rejects_is_adapted_and_the_report_says_so(app):
    sending(app, temperature=0, max_tokens=50)
    ran, [sent, *_] = moved_to(app, "openai/gpt-6-luna")
    assert sent.body.keys() == {"model", "messages", "max_completion_tokens"}
    assert "`temperature: 0` is dropped" in ran.findings("adapted")[0]["message"]
    app.server.asked.clear()
    assert app.migrate().findings("adapted") and not app.server.calls("gpt-6-luna")


def test_a_model_that_needs_the_responses_api_for_tools_gets_it(app):
    sending(app, tools=[TOOL])
    ran, [sent, *_] = moved_to(app, "openai/gpt-6-luna")
    assert sent.wire == "responses" and ran.candidate["accuracy"] == 1
    assert "Responses API" in ran.findings("adapted")[0]["message"]


def test_a_candidates_own_params_replace_the_apps(app):
    sending(app, temperature=0, seed=1)
    candidate = {"model": "openai/new", "params": {"temperature": 0.5, "seed": None}}
    _, [sent, *_] = moved_to(app, candidate)
    assert sent.body["temperature"] == 0.5 and "seed" not in sent.body


def test_an_address_in_the_apps_code_leads_to_the_proxy_too(app):
    app.code(EXTRACTOR.replace("OpenAI()", f"OpenAI(base_url={app.server.url!r})"))
    assert app.migrate().code == 0


def test_a_model_on_a_server_of_the_users_own_needs_no_key(app):
    app.env = {}
    for name in ("old", "new"):
        app.models[name]["base_url"] = app.server.url
    app.migration.update(incumbent="old", candidates=["new"])
    app.code(EXTRACTOR)
    assert app.migrate().code == 0
    assert not any("authorization" in map(str.lower, a.headers) for a in app.server.asked)


def test_another_vendor_gets_its_signed_reasoning_back_and_the_stored_conversation(app):
    app.code("""
        import json, llm
        TOOLS = [{"type": "function", "name": "get_total", "parameters": {"type": "object"}}]
        def extract(note):
            said = [{"role": "user", "content": note}]
            first = llm.post("/responses", model="old", input=said, tools=TOOLS)
            call = first["output"][-1]
            total = json.loads(call["arguments"])["shop_id"] + ".5"
            result = {"type": "function_call_output", "call_id": call["call_id"], "output": total}
            then = dict(previous_response_id=first["id"], input=[result], tools=TOOLS)
            last = llm.post("/responses", model="old", **then)
            return json.loads(last["output"][-1]["content"][0]["text"])
    """)

    def thinking(asked):
        reply = looks_up(asked)
        return reply if isinstance(reply, dict) else Say(calls=[reply], thinking="Hm.")

    app.server.models["new"] = thinking
    app.server.models["old"] = lambda a: "{}" if "previous_response_id" in a.body else looks_up(a)
    ran, sent = moved_to(app, "anthropic/new-claude")
    assert ran.candidate["accuracy"] == 1
    thought = sent[-1].body["messages"][1]["content"][0]
    assert thought["thinking"] == "Hm." and thought["signature"]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ("llm.post('/images/generations', model='old')", "cannot price"),
        ("llm.ask(note, functions=[{'name': 'refund'}])", "`functions`"),
        ("llm.ask(note, tools=[{'type': 'mcp'}])", "`tools[0]`"),
        (f"llm.ask(note, tools=[{TOOL}], n=2)", "`n`"),
    ],
)
def test_a_request_that_cannot_be_priced_or_checked_is_not_sent(app, call, told):
    app.code(f"import llm\ndef extract(note):\n    return {call}")
    ran = app.run("migrate")
    assert ran.code == 2 and told in ran.text and not app.server.asked


def test_a_reply_from_another_model_is_no_answer(app):
    choices = [{"message": {"content": "{}"}, "finish_reason": "stop"}]
    app.server.models["new"] = Raw(200, {"model": "old", "choices": choices})
    ran = app.migrate()
    assert ran.code == 3 and "came from `old`" in ran.text


def test_an_app_that_gives_up_while_noworse_waits_has_not_failed(app):
    app.code(EXTRACTOR.replace("OpenAI()", "OpenAI(timeout=5, max_retries=0)"))
    app.models["new"]["rpm"] = 6
    app.cases = app.cases[:2]
    app.migration.update(repeats=1, max_repeats=1)
    app.migration["retries"] = 0
    replies = iter([right, right])
    app.server.models["new"] = lambda asked: next(replies, lambda _: Raw(401, "No more"))(asked)
    assert not app.migrate("--exhaustive").candidate["broke"]
