"""OpenAI's Responses API."""

from noworse.harness.providers.formats.openai_chat import read_usage
from noworse.harness.providers.formats.reply import (
    OUTCOMES,
    Json,
    Reply,
    joined,
    outcome_of,
)


def read(document: Json) -> Reply:
    messages = [item for item in document["output"] if item.get("type") == "message"]
    parts = [part for m in messages if m.get("phase") != "commentary" for part in m["content"]]
    text, refusal = joined(parts, "output_text"), joined(parts, "refusal", "refusal")
    finish = "refusal" if refusal else (document.get("incomplete_details") or {}).get("reason")
    if document.get("status") == "incomplete" and finish not in OUTCOMES:
        finish = "length"
    usage = read_usage(document.get("usage"), "input_tokens", "output_tokens")
    return Reply(refusal or text, outcome_of(finish, text), usage)
