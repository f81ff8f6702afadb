"""OpenAI's chat completions, which most other servers speak too."""

from typing import Any

from noworse.core.messages import as_text
from noworse.core.trials import ToolCall, Usage
from noworse.harness.providers.formats.reply import (
    OUTCOMES,
    Json,
    NotAReply,
    Reply,
    counted,
    is_bad_call,
    joined,
    outcome_of,
    withheld_call,
)


def read(document: Json) -> Reply:
    choice = document["choices"][0]
    message = choice.get("message") or {}
    text, proposed = _text_of(message.get("content")), message.get("tool_calls") or ()
    calls = tuple(map(_call, proposed))
    refusal = message.get("refusal")
    finish = "refusal" if refusal else _finish(choice)
    if is_bad_call(finish):
        calls, proposed = (withheld_call(text),), ()
    return Reply(
        str(refusal or text),
        outcome_of(finish, text, calls),
        read_usage(document.get("usage"), "prompt_tokens", "completion_tokens"),
        calls,
        _only(message, "reasoning_content", "reasoning_details"),
        tuple(_only(call, "extra_content") for call in proposed),
        declined=bool(refusal),
    )


def _finish(choice: Json) -> str:
    """OpenRouter names the vendor's own reason apart, and Google puts it after a prefix."""
    finish = (choice.get("finish_reason") or "").rpartition(" ")[2]
    native = choice.get("native_finish_reason") or ""
    telling = is_bad_call(native) or (finish == "error" and native.lower() in OUTCOMES)
    return native if telling else finish


def _call(call: Json) -> ToolCall:
    function = call.get("function") or {}
    text = as_text(function.get("arguments") or "")
    return ToolCall(str(call.get("id") or ""), str(function.get("name") or ""), text)


def _only(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys if fields.get(key)}


def read_usage(usage: Json | None, prompt_key: str, output_key: str) -> Usage | None:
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
    new = usage[prompt_key] - cached - written
    # For Gemini, OpenRouter writes tokens to the cache and reads them in one call, and bills both.
    if new < 0:
        new += min(cached, written)
    return counted(new, output, cached, written - long, long)


def output(event: Json) -> tuple[str, bool]:
    delta = event["choices"][0].get("delta") or {}
    return _text_of(delta.get("content")), bool(delta.get("tool_calls"))


def assemble(events: list[Json], done: bool) -> Json:
    choices = [event["choices"][0] for event in events if event.get("choices")]
    finish = next((_finish(each) for each in reversed(choices) if each.get("finish_reason")), None)
    if not (finish or done):
        raise NotAReply
    pieces: dict[str, list[Any]] = {}
    for choice in choices:
        for key, piece in (choice.get("delta") or {}).items():
            if piece:
                pieces.setdefault(key, []).append(piece)
    message: Json = {
        key: "".join(map(_text_of, pieces.get(key, ())))
        for key in ("content", "refusal", "reasoning_content")
    }
    message["reasoning_details"] = [
        d for piece in pieces.get("reasoning_details", ()) for d in piece
    ]
    message["tool_calls"] = _calls([d for piece in pieces.get("tool_calls", ()) for d in piece])
    latest = {
        key: next((event[key] for event in reversed(events) if event.get(key)), None)
        for key in ("usage", "model", "service_tier")
    }
    choice = {"message": message, "finish_reason": finish}
    return {"choices": [choice], **latest}


def _text_of(content: str | list[Json] | None) -> str:
    return content if isinstance(content, str) else joined(content or [], "text")


def _calls(deltas: list[Json]) -> list[Json]:
    calls: list[Json] = []
    by_index: dict[int | None, Json] = {}
    for delta in deltas:
        call, function = by_index.get(delta.get("index")), delta.get("function") or {}
        if call is None or _starts_another(call, delta.get("id"), function.get("name")):
            call = by_index[delta.get("index")] = {"name": "", "pieces": []}
            calls.append(call)
        call.update((key, delta[key]) for key in ("id", "extra_content") if delta.get(key))
        call["name"] = function.get("name") or call["name"]
        if piece := function.get("arguments"):
            call["pieces"].append(as_text(piece))
    return [
        {**c, "function": {"name": c["name"], "arguments": "".join(c["pieces"])}} for c in calls
    ]


def _starts_another(call: Json, call_id: str | None, name: str | None) -> bool:
    """Some servers give every call one index, or none. Others repeat the name in each piece."""
    if not (name and call["name"]):
        return False
    if call_id:
        return call_id != call.get("id")
    return name != call["name"] or "".join(call["pieces"][-1:]).rstrip().endswith("}")
