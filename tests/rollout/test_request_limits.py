"""A part that one model's API would drop goes to the other model, or is refused by name."""

import json

import httpx
import pytest

from noworse import InputError, Router
from testkit.refund_agent import careful
from testkit.rollout import passed, rollout, serving, until
from testkit.shop import PRICE, serve_as

MARK, TEXT = "MARK", {"type": "text", "text": "Hello."}
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{MARK}"}}


def says(role, *parts, **fields):
    return {"role": role, "content": [TEXT, *parts], **fields}


HI = says("user")
BROKEN = {"id": "a", "type": "function", "function": {"name": "get_order", "arguments": "{MARK"}}
ALWAYS_SENT = [
    [says("user", IMAGE)],
    [HI, {"role": "system", "content": MARK}, HI],
    [HI, says("assistant", {"type": "refusal", "refusal": MARK}), HI],
    [HI, says("assistant", tool_calls=[BROKEN]), says("tool", tool_call_id="a")],
    [
        HI,
        says("assistant", {"type": "tool_use", "id": "a", "name": "get_order", "input": {}}),
        says("user", {"type": "tool_result", "tool_use_id": "a", "content": MARK}),
    ],
]
SENT_OR_REFUSED = [
    [says("user", name=MARK)],
    [says("user", {"type": "input_audio", "input_audio": {"data": MARK, "format": "wav"}})],
    [says("user", {"type": "video_url", "video_url": {"url": MARK}})],
    [says("user", {"type": "tool_result", "tool_use_id": "z", "content": MARK})],
    [says("user", {"type": "tool_use", "id": "z", "name": MARK, "input": {}})],
    [says("user", {"type": "thinking", "thinking": MARK})],
    [says("user", TEXT | {"note": MARK})],
    [says("system", IMAGE), HI],
    [HI, says("assistant", IMAGE), HI],
]


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic", "gemini", "bedrock"])
def test_no_format_drops_a_part_of_a_message(shop, server, api):
    serve_as(shop, api.replace("responses", "openai"))
    shop.migration.update(incumbent=shop.migration["candidates"][0], candidates=["old"])
    shop.migration["chat"]["api"] = "responses" if api == "responses" else "chat"
    server.models["new"] = "Hello."
    shop.write()
    with Router() as router:
        for messages in ALWAYS_SENT + SENT_OR_REFUSED:
            try:
                router.chat(messages)
            except InputError as error:
                assert (messages in SENT_OR_REFUSED, "`messages[" in str(error)) == (True, True)
            else:
                assert MARK in json.dumps(server.asked[-1].body), messages


def test_a_choice_that_the_candidate_cannot_follow_goes_to_the_incumbent_or_is_refused(
    shop, server
):
    model = "claude-sonnet-5-5"
    serve_as(shop, "anthropic")
    server.models[model], shop.models[model] = careful, dict(PRICE)
    shop.migration["candidates"] = [f"anthropic/{model}"]
    passed(shop, triggers={"min_requests": 1})
    rollout("canary", "1")

    def ask(url, choice):
        body = {"model": "refund", "input": "Hello.", "tool_choice": choice}
        return httpx.post(f"{url}/responses", json=body, timeout=60)

    with serving() as process:
        sides = [ask(process.url, c).headers["x-noworse-side"] for c in ("required", "none")]
        until(lambda: rollout("status")["counts"].get("unsendable"))
    assert (sides, len(server.calls(model))) == (["incumbent", "candidate"], 1)
    assert rollout("status")["stage"] == "canary"
    shop.models["old"]["shutdown"] = "2020-01-01"
    shop.migrate()
    rollout("canary", "1")
    with serving() as process:
        refused = ask(process.url, "required")
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "tool_choice")
