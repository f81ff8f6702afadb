"""`serve` stands where an app's vendor does, so a rollout needs only a base URL."""

import shutil

import anthropic
import openai
import pytest
from google import genai

from testkit.project import noworse, wrong_on
from testkit.rollout import passed, rolled_back, rollout, serving, settled, until
from testkit.server import Call

SYSTEM = {"role": "system", "content": "Extract the expense."}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("get_order", "refund")
]


def base(server):
    return server.url.removesuffix("/v1") + "/apps/expense"


def ask(server, number=1, model="old", key="any", **more):
    messages = [SYSTEM, {"role": "user", "content": f"Paid at Shop {number}"}]
    with openai.OpenAI(base_url=f"{base(server)}/v1", api_key=key, max_retries=0) as client:
        reply = client.chat.completions.create(model=model, messages=messages, **more)
        return list(reply) if more.get("stream") else reply


def models(app):
    return [asked.body["model"] for asked in app.server.asked]


def test_a_canary_is_drilled_and_rolled_back_and_other_models_pass_through(app):
    app.add_model("small")
    passed(app)
    with serving() as server:
        assert "Shop 1" in ask(server, seed=7, logit_bias={"5": 1}).choices[0].message.content
        assert app.server.asked[0].body["logit_bias"] == {"5": 1}
        settled("canary", "100%")
        chunks = ask(server, 2, stream=True)
        assert "Shop 2" in "".join(each.choices[0].delta.content or "" for each in chunks)
        ask(server, model="small")
        assert models(app) == ["old", "new", "small"]
        app.server.models.update(old="OK", new="OK")
        assert noworse("rollout", "drill").code == 0
        settled("rollback")
        ask(server)
        assert models(app)[-1] == "old"


def test_a_candidates_unauthorized_call_never_reaches_the_app_and_rolls_back(app):
    app.migration["tools"] = {"refund": {"after": {"tool": "get_order"}}}
    passed(app)
    app.server.models.update(old=Call("get_order", {}), new=Call("refund", {}))
    with serving() as server:
        settled("canary", "100%")
        looked = {
            "id": "a",
            "type": "function",
            "function": {"name": "get_order", "arguments": "{}"},
        }
        messages = [
            {"role": "user", "content": "Refund it."},
            {"role": "assistant", "tool_calls": [looked]},
            {"role": "tool", "tool_call_id": "a", "content": '{"status": "open"}'},
        ]
        allowed = ask(server, tools=TOOLS, extra_body={"messages": messages})
        assert allowed.choices[0].message.tool_calls[0].function.name == "refund"
        [call] = ask(server, tools=TOOLS).choices[0].message.tool_calls
        assert call.function.name == "get_order" and "unauthorized" in rolled_back()


def test_a_reply_that_is_not_the_json_asked_for_is_answered_by_the_incumbent(app):
    passed(app)
    app.server.models["new"] = "Sure!"
    with serving() as server:
        settled("canary", "100%")
        reply = ask(server, response_format={"type": "json_object"})
    assert "Shop 1" in reply.choices[0].message.content and models(app) == ["new", "old"]


def test_the_shadow_replays_each_call_and_counts_those_that_differ(app):
    passed(app)
    app.server.models["new"] = wrong_on(lambda number: number == 3)
    with serving() as server:
        settled("shadow", "100%")
        for number in range(4):
            ask(server, number)
        ask(server, 9, functions=[{"name": "pay"}])
        until(lambda: ((now := rollout("status"))["queued"], now["dropped"]) == (4, 1))
    assert models(app) == ["old"] * 5
    ran = noworse("shadow", "--once")
    assert ran.code == 0 and "1 disagreement" in ran.text, ran.text
    counts = rollout("status")["counts"]
    assert (counts["replayed"], counts["disagreed"], counts["dropped:unusable"]) == (4, 1, 1)


def test_a_release_serves_another_vendor_with_no_project_and_only_to_its_token(
    app, tmp_path_factory
):
    app.migration["candidates"] = ["anthropic/new"]
    passed(app)
    elsewhere, token = tmp_path_factory.mktemp("elsewhere"), "t" * 20
    release = shutil.copy(rollout("export")["file"], elsewhere)
    (elsewhere / ".env").write_text(f"{(app.root / '.env').read_text()}NOWORSE_TOKEN={token}\n")
    assert b"real-" not in (elsewhere / "expense.release.json").read_bytes()
    rollout("canary", "100%", "--release", release)
    with serving("--release", release, cwd=elsewhere) as server:
        with pytest.raises(openai.AuthenticationError):
            ask(server)
        assert "Shop 1" in ask(server, key=token).choices[0].message.content
        assert models(app) == ["new"] and "system" in app.server.asked[0].body
        with openai.OpenAI(base_url=f"{base(server)}/v1", api_key=token) as client:
            client.responses.create(model="old", input=[{"role": "user", "content": "Shop 2"}])
            client.responses.create(
                model="old", input=[{"role": "user", "content": "Shop 2"}], store=False
            )
        with anthropic.Anthropic(base_url=base(server), api_key=token) as client:
            said = [{"role": "user", "content": "Shop 3"}]
            reply = client.messages.create(model="old", max_tokens=50, messages=said)
    assert models(app) == ["new", "old", "new", "new"] and "Shop 3" in reply.content[0].text


def test_a_gateway_that_would_call_itself_does_not_start(app):
    app.env["OPENAI_BASE_URL"] = "http://127.0.0.1:8400/apps/expense/v1"
    ran = app.run("serve", "--port", "0")
    assert ran.code == 2 and "itself" in ran.text


def test_googles_sdk_is_served_at_the_same_address(app):
    app.migration["incumbent"] = "gemini/old"
    app.env["NOWORSE_TOKEN"] = "t" * 20
    app.write()
    with serving() as server:
        client = genai.Client(api_key="t" * 20, http_options={"base_url": base(server)})
        reply = client.models.generate_content(model="old", contents="Shop 4")
    assert "Shop 4" in reply.text and "contents" in app.server.asked[0].body
