"""Bedrock's Converse API. Its streams are binary, and are not asked for."""

from noworse.core.trials import Usage
from noworse.harness.providers.formats.reply import (
    Json,
    Reply,
    counted,
    is_bad_call,
    outcome_of,
    tool_call,
    withheld_call,
)


def read(document: Json) -> Reply:
    blocks = document["output"]["message"]["content"]
    text = "".join(block.get("text", "") for block in blocks)
    uses = (block["toolUse"] for block in blocks if "toolUse" in block)
    calls = tuple(tool_call(use["toolUseId"], use["name"], use.get("input")) for use in uses)
    if is_bad_call(document["stopReason"]):
        calls = (withheld_call(text),)
    thoughts = (block.get("reasoningContent", {}).get("reasoningText") for block in blocks)
    thinking = [
        {"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature")}
        for thought in thoughts
        if thought
    ]
    outcome = outcome_of(document["stopReason"], text, calls)
    reasoning = {"thinking_blocks": thinking} if thinking else {}
    return Reply(text, outcome, _read_usage(document.get("usage") or {}), calls, reasoning)


def _read_usage(usage: Json) -> Usage | None:
    hour = sum(d["inputTokens"] for d in usage.get("cacheDetails") or () if d["ttl"] == "1h")
    return counted(
        usage.get("inputTokens"),
        usage.get("outputTokens"),
        usage.get("cacheReadInputTokens") or 0,
        (usage.get("cacheWriteInputTokens") or 0) - hour,
        hour,
    )
