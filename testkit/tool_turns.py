"""The tool calls and results that a request holds, whatever its wire format."""

import json
from typing import NamedTuple


class Exchange(NamedTuple):
    name: str
    args: dict
    result: object
    id: str | None
    answered_id: str | None


def exchanges(wire, body):
    """Raises, as the vendors refuse, when the calls and the results are not one to one."""
    calls, results = _READERS[wire](body)
    return [
        Exchange(name, args, _data(result), call_id, answered_id)
        for (call_id, name, args), (answered_id, result) in zip(calls, results, strict=True)
    ]


def _data(result):
    try:
        return json.loads(result) if isinstance(result, str) else result
    except ValueError:
        return result


def _chat(body):
    calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
    return (
        [(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls],
        [(m["tool_call_id"], m["content"]) for m in body["messages"] if m["role"] == "tool"],
    )


def _responses(body):
    calls = [item for item in body["input"] if item.get("type") == "function_call"]
    results = [item for item in body["input"] if item.get("type") == "function_call_output"]
    return (
        [(call["call_id"], call["name"], json.loads(call["arguments"])) for call in calls],
        [(each["call_id"], each["output"]) for each in results],
    )


def _anthropic(body):
    contents = (each["content"] for each in body["messages"])
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return (
        [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"],
        [(b["tool_use_id"], b["content"]) for b in blocks if b["type"] == "tool_result"],
    )


def _google(body):
    parts = [part for content in body["contents"] for part in content["parts"]]
    calls = [part[k] for part in parts for k in ("function_call", "functionCall") if k in part]
    results = [p[k] for p in parts for k in ("function_response", "functionResponse") if k in p]
    return (
        [(call.get("id"), call["name"], call["args"]) for call in calls],
        [(each.get("id"), each["response"].get("content", each["response"])) for each in results],
    )


def _bedrock(body):
    blocks = [block for message in body["messages"] for block in message["content"]]
    calls = [block["toolUse"] for block in blocks if "toolUse" in block]
    results = [block["toolResult"] for block in blocks if "toolResult" in block]
    return (
        [(call["toolUseId"], call["name"], call["input"]) for call in calls],
        [(each["toolUseId"], each["content"][0]["text"]) for each in results],
    )


_READERS = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "google": _google,
    "bedrock": _bedrock,
}
