"""Google's generateContent, at Gemini and Vertex AI."""

from noworse.core.trials import Usage
from noworse.harness.providers.formats.reply import (
    Json,
    NotAReply,
    Reply,
    counted,
    is_bad_call,
    outcome_of,
    tool_call,
    withheld_call,
)


def read(document: Json) -> Reply:
    candidate = (document.get("candidates") or [{}])[0]
    blocked = (document.get("promptFeedback") or {}).get("blockReason")
    finish = "refusal" if blocked else candidate.get("finishReason")
    parts = [part for part in _parts(candidate) if part.get("functionCall")]
    functions = (part["functionCall"] for part in parts)
    calls = tuple(tool_call(each.get("id"), each["name"], each.get("args")) for each in functions)
    signatures = tuple(map(_signature, parts))
    # Google keeps back a call that it cannot parse, and says only that there was one.
    if is_bad_call(finish):
        calls, signatures = (withheld_call(candidate.get("finishMessage")),), ()
    text, usage = _text(candidate), _read_usage(document.get("usageMetadata"))
    return Reply(
        text, outcome_of(finish, text, calls), usage, calls, {}, signatures, began=not blocked
    )


def _text(candidate: Json) -> str:
    return "".join(part.get("text", "") for part in _parts(candidate) if not part.get("thought"))


def _signature(part: Json) -> Json:
    signed = part.get("thoughtSignature")
    return {"provider_specific_fields": {"thought_signature": signed}} if signed else {}


def _parts(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def _read_usage(usage: Json | None) -> Usage | None:
    """Thinking is outside the output count, and a count of zero is left out."""
    if not usage or "promptTokenCount" not in usage:
        return None
    prompt = usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0)
    cached = usage.get("cachedContentTokenCount", 0)
    output = usage.get("candidatesTokenCount", 0)
    if usage.get("totalTokenCount") != prompt + output:
        output += usage.get("thoughtsTokenCount", 0)
    return counted(prompt - cached, output, cached)


def output(event: Json) -> tuple[str, bool]:
    candidate = event["candidates"][0]
    return _text(candidate), any("functionCall" in part for part in _parts(candidate))


def assemble(events: list[Json]) -> Json:
    whole = {key: value for event in events for key, value in event.items() if value}
    candidates = [event["candidates"][0] for event in events if event.get("candidates")]
    merged = {key: value for candidate in candidates for key, value in candidate.items()}
    if not (merged.get("finishReason") or whole.get("promptFeedback", {}).get("blockReason")):
        raise NotAReply
    parts = [part for candidate in candidates for part in _parts(candidate)]
    return {**whole, "candidates": [{**merged, "content": {"parts": parts}}]}
