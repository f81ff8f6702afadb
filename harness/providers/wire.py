"""Replies in each wire format, read into one form.

The format is told from the reply's shape and never from the model's name: one model counts its
tokens differently when it is reached through a proxy.
"""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct, structs

from noworse.core.messages import as_text
from noworse.core.trials import Outcome, ToolCall, Usage

Json = dict[str, Any]

_FINISHES = {
    Outcome.TRUNCATED: "length model_length max_tokens max_output_tokens continuation compaction "
    "model_context_window_exceeded reasoning_deadline_exceeded pause_turn",
    Outcome.REFUSAL: "refusal content_filter content_filtered guardrail_intervened safety spii "
    "recitation blocklist prohibited_content language other escalation sensitive error_toxic "
    "image_safety image_prohibited_content image_recitation image_other",
    Outcome.UNPARSEABLE: "malformed_model_output malformed_response",
    Outcome.GAP: "error abort network_error insufficient_system_resource",
}
_OUTCOMES = {reason: outcome for outcome, known in _FINISHES.items() for reason in known.split()}
_UNFINISHED = ("failed", "cancelled", "queued", "in_progress")
_MOST_TOKENS = 10**10


class Reply(Struct, frozen=True):
    text: str
    outcome: Outcome
    usage: Usage | None
    calls: tuple[ToolCall, ...] = ()
    first_ms: float | None = None
    model: str = ""
    """As the reply names it."""
    headers: Mapping[str, str] = {}


class NotAReply(Exception):
    """The body is torn, or an error, or in no known format."""


def decode(body: bytes | bytearray) -> Any:
    """Raises `ValueError` or `RecursionError`."""
    try:
        return msgspec.json.decode(body)
    except ValueError:
        # Half an emoji, or a log probability of -Infinity, does not undo an answer that was billed.
        text = json.dumps(json.loads(body.decode("utf-8-sig", "replace")), ensure_ascii=False)
        return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def read_reply(body: bytes | bytearray) -> Reply:
    try:
        return read_document(decode(body))
    except (ValueError, RecursionError) as error:
        raise NotAReply from error


def read_document(document: Any) -> Reply:
    try:
        model = document.get("model") or document.get("modelVersion") or ""
        return structs.replace(_read(document), model=str(model))
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise NotAReply from error


def _read(document: Json) -> Reply:
    if document.get("error") or document.get("status") in _UNFINISHED:
        raise NotAReply
    if "choices" in document:
        return _openai_chat(document)
    if "candidates" in document or "promptFeedback" in document:
        return _google(document)
    if "stopReason" in document:
        return _bedrock(document)
    return _openai_responses(document) if "output" in document else _anthropic(document)


def outcome_of(finish: str | None, text: str, calls: tuple[ToolCall, ...] = ()) -> Outcome:
    outcome = _OUTCOMES.get((finish or "").lower())
    if outcome is Outcome.GAP:
        raise NotAReply
    return outcome or (Outcome.ANSWERED if calls or text.strip() else Outcome.EMPTY)


def _openai_chat(document: Json) -> Reply:
    choice = document["choices"][0]
    message = choice.get("message") or {}
    content = message.get("content") or ""
    text = content if isinstance(content, str) else _joined(content, "text")
    calls = tuple(map(_openai_call, message.get("tool_calls") or ()))
    refusal = message.get("refusal")
    finish = "refusal" if refusal else choice.get("finish_reason")
    usage = _openai_usage(document.get("usage"), "prompt_tokens", "completion_tokens")
    return Reply(str(refusal or text), outcome_of(finish, text, calls), usage, calls)


def _openai_call(call: Json) -> ToolCall:
    function = call.get("function") or {}
    text = as_text(function.get("arguments") or "")
    return ToolCall(str(call.get("id") or ""), str(function.get("name") or ""), text)


def _openai_responses(document: Json) -> Reply:
    messages = [item for item in document["output"] if item.get("type") == "message"]
    parts = [part for m in messages if m.get("phase") != "commentary" for part in m["content"]]
    text, refusal = _joined(parts, "output_text"), _joined(parts, "refusal", "refusal")
    finish = "refusal" if refusal else (document.get("incomplete_details") or {}).get("reason")
    if document.get("status") == "incomplete" and finish not in _OUTCOMES:
        finish = "length"
    usage = _openai_usage(document.get("usage"), "input_tokens", "output_tokens")
    return Reply(refusal or text, outcome_of(finish, text), usage)


def _openai_usage(usage: Json | None, prompt_key: str, output_key: str) -> Usage | None:
    """Cached and reasoning tokens are parts of the two counts."""
    if not usage or usage.get(prompt_key) is None or usage.get(output_key) is None:
        return None
    details = usage.get(f"{prompt_key}_details") or {}
    hits = usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
    cached = details.get("cached_tokens") or hits or 0
    written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0
    long = (details.get("cache_write_tokens_details") or {}).get("ttl_12h_tokens") or 0
    # Some compatible servers leave reasoning out of the output count, but not out of the total.
    output = max(usage[output_key], (usage.get("total_tokens") or 0) - usage[prompt_key])
    return _usage(usage[prompt_key] - cached - written, output, cached, written - long, long)


def _anthropic(document: Json) -> Reply:
    text = _joined(document["content"], "text")
    usage = document.get("usage") or {}
    # Steps on the server, such as a compaction, are billed but are not in the top-level counts.
    steps = [_anthropic_counts(step) for step in usage.get("iterations") or [usage]]
    totals = (None if None in counts else sum(counts) for counts in zip(*steps, strict=True))
    return Reply(text, outcome_of(document.get("stop_reason"), text), _usage(*totals))


def _anthropic_counts(usage: Json) -> tuple[Any, ...]:
    hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return (
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        usage.get("cache_read_input_tokens") or 0,
        (usage.get("cache_creation_input_tokens") or 0) - hour,
        hour,
    )


def _google(document: Json) -> Reply:
    candidate = (document.get("candidates") or [{}])[0]
    parts = google_parts(candidate)
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    blocked = (document.get("promptFeedback") or {}).get("blockReason")
    finish = "refusal" if blocked else candidate.get("finishReason")
    return Reply(text, outcome_of(finish, text), _google_usage(document.get("usageMetadata")))


def google_parts(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def _google_usage(usage: Json | None) -> Usage | None:
    """Thinking is outside the output count, and a count of zero is left out."""
    if not usage or "promptTokenCount" not in usage:
        return None
    prompt = usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0)
    cached = usage.get("cachedContentTokenCount", 0)
    output = usage.get("candidatesTokenCount", 0)
    if usage.get("totalTokenCount") != prompt + output:
        output += usage.get("thoughtsTokenCount", 0)
    return _usage(prompt - cached, output, cached)


def _bedrock(document: Json) -> Reply:
    text = "".join(part.get("text", "") for part in document["output"]["message"]["content"])
    usage = document.get("usage") or {}
    hour = sum(d["inputTokens"] for d in usage.get("cacheDetails") or () if d["ttl"] == "1h")
    counted = _usage(
        usage.get("inputTokens"),
        usage.get("outputTokens"),
        usage.get("cacheReadInputTokens") or 0,
        (usage.get("cacheWriteInputTokens") or 0) - hour,
        hour,
    )
    return Reply(text, outcome_of(document["stopReason"], text), counted)


def _joined(parts: list[Json], kind: str, key: str = "text") -> str:
    return "".join(part[key] for part in parts if part.get("type") == kind)


def _usage(*counts: Any) -> Usage | None:
    """None unless the counts can be true. No prompt is empty: all zeros is a placeholder."""
    if not all(isinstance(n, int | float) and 0 <= n < _MOST_TOKENS for n in counts):
        return None
    usage = Usage(*map(int, counts))
    return usage if usage.prompt else None
