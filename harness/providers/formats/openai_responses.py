"""OpenAI's Responses API."""

from noworse.core.messages import OUTPUT_ITEMS, as_text
from noworse.core.trials import ToolCall
from noworse.harness.providers.formats.openai_chat import read_usage
from noworse.harness.providers.formats.reply import (
    OUTCOMES,
    Json,
    NotAReply,
    Reply,
    joined,
    outcome_of,
)

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def read(document: Json) -> Reply:
    messages = [item for item in document["output"] if item.get("type") == "message"]
    parts = [part for m in messages if m.get("phase") != "commentary" for part in m["content"]]
    text, refusal = joined(parts, "output_text"), joined(parts, "refusal", "refusal")
    finish = "refusal" if refusal else (document.get("incomplete_details") or {}).get("reason")
    if document.get("status") == "incomplete" and finish not in OUTCOMES:
        finish = "length"
    usage = read_usage(document.get("usage"), "input_tokens", "output_tokens")
    calls = tuple(_call(item) for item in document["output"] if _is_call(item))
    carried = _carried(document["output"]) if calls else {}
    outcome = outcome_of(finish, text, calls)
    return Reply(refusal or text, outcome, usage, calls, carried, declined=bool(refusal))


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


def _call(item: Json) -> ToolCall:
    arguments = as_text(item.get("arguments") or "")
    return ToolCall(str(item.get("call_id") or ""), str(item.get("name") or ""), arguments)


def _carried(items: list[Json]) -> Json:
    """The output as the next request must repeat it. Of a call, only its place is kept."""
    if not any(item.get("type") == "reasoning" or item.get("phase") for item in items):
        return {}
    # Nothing is stored, so a reasoning item with no content would be an id that leads nowhere.
    kept = [
        item
        for item in items
        if item.get("type") != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    # An item that has its id is refused without the reasoning that led to it.
    left_out = ("name", "arguments", "call_id", *(() if len(kept) == len(items) else ("id",)))
    return {OUTPUT_ITEMS: [_without(item, left_out) for item in kept]}


def _without(item: Json, keys: tuple[str, ...]) -> Json:
    if item.get("type") not in ("message", "function_call"):
        keys = ()
    return {key: value for key, value in item.items() if value is not None and key not in keys}


def is_event(event: Json) -> bool:
    return str(event.get("type")).startswith("response.")


def output(event: Json) -> tuple[str, bool]:
    text = event["delta"] if event["type"] == "response.output_text.delta" else ""
    return text, _is_call(event.get("item") or {})


def commentary(events: list[Json]) -> set[str]:
    """The ids of the messages that are remarks along the way, and no part of the answer."""
    items = (event.get("item") or {} for event in events)
    return {item["id"] for item in items if item.get("phase") == "commentary"}


def assemble(events: list[Json]) -> Json:
    """The last event holds the whole reply, though some gateways leave its output out."""
    last = next((event for event in reversed(events) if event.get("type") in _LAST_EVENTS), None)
    if last is None:
        raise NotAReply
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**last["response"], "output": last["response"].get("output") or done}
