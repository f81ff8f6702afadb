"""A chat reply with its tool calls, in each wire format."""

from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from noworse.core.messages import as_text
from noworse.core.trials import Outcome, ToolCall
from noworse.harness.providers.wire import Json, NotAReply, Reply, google_parts, read_document

_SCHEMA_TOOL = "json_tool_call"
"""The tool that litellm has a model call, where its provider has no `response_format`."""
_REASONING_KEYS = ("reasoning_content", "reasoning_details")


class ChatReply(Reply, frozen=True):
    reasoning: Json = msgspec.field(default_factory=dict)
    """Fields of the assistant's message that its provider wants back with the tool results."""
    signatures: tuple[Json, ...] = ()
    """The same, for each call."""


class _Proposed(NamedTuple):
    calls: list[tuple[ToolCall, Json]]
    reasoning: Json


def read_chat(document: Any, first_ms: float | None = None) -> ChatReply:
    reply = read_document(document)
    try:
        proposed, reasoning = _proposed(document, reply)
    except (LookupError, TypeError, AttributeError) as error:
        raise NotAReply from error
    calls = tuple(call for call, _ in proposed)
    outcome = Outcome.ANSWERED if calls and reply.outcome is Outcome.EMPTY else reply.outcome
    read = ChatReply(reply.text, outcome, reply.usage, (), first_ms, reply.model)
    if len(calls) == 1 and calls[0].name == _SCHEMA_TOOL:
        return structs.replace(read, text=calls[0].arguments)
    signatures = tuple(signature for _, signature in proposed)
    return structs.replace(read, calls=calls, reasoning=reasoning, signatures=signatures)


def _proposed(document: Json, reply: Reply) -> _Proposed:
    if "choices" in document:
        return _openai(document["choices"][0].get("message") or {}, reply)
    if "stopReason" in document:
        return _bedrock(document["output"]["message"]["content"])
    if "content" in document:
        return _anthropic(document["content"])
    return _google((document.get("candidates") or [{}])[0])


def _openai(message: Json, reply: Reply) -> _Proposed:
    signatures = (_only(call, "extra_content") for call in message.get("tool_calls") or ())
    calls = list(zip(reply.calls, signatures, strict=True))
    return _Proposed(calls, _only(message, *_REASONING_KEYS))


def _anthropic(blocks: list[Json]) -> _Proposed:
    uses = (block for block in blocks if block["type"] == "tool_use")
    thinking = [block for block in blocks if block["type"].endswith("thinking")]
    calls = [_call(use.get("id"), use["name"], use.get("input")) for use in uses]
    return _with_thinking(calls, thinking)


def _bedrock(blocks: list[Json]) -> _Proposed:
    uses = (block["toolUse"] for block in blocks if "toolUse" in block)
    thoughts = (block.get("reasoningContent", {}).get("reasoningText") for block in blocks)
    thinking = [
        {"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature")}
        for thought in thoughts
        if thought
    ]
    calls = [_call(use["toolUseId"], use["name"], use.get("input")) for use in uses]
    return _with_thinking(calls, thinking)


def _with_thinking(calls: list[ToolCall], blocks: list[Json]) -> _Proposed:
    return _Proposed([(call, {}) for call in calls], {"thinking_blocks": blocks} if blocks else {})


def _google(candidate: Json) -> _Proposed:
    # Google keeps back a call that it cannot parse, and says only that there was one.
    if candidate.get("finishReason") in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"):
        return _Proposed([(ToolCall("", "", candidate.get("finishMessage") or ""), {})], {})
    calls = []
    for part in google_parts(candidate):
        if call := part.get("functionCall"):
            signed = part.get("thoughtSignature")
            extra = {"provider_specific_fields": {"thought_signature": signed}} if signed else {}
            calls.append((_call(call.get("id"), call["name"], call.get("args")), extra))
    return _Proposed(calls, {})


def _call(call_id: object, name: object, arguments: Any) -> ToolCall:
    return ToolCall(str(call_id or ""), str(name), as_text(arguments or {}))


def _only(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys if fields.get(key)}
