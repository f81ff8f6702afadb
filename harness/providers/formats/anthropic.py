"""Anthropic's Messages API."""

from typing import Any

from noworse.harness.providers.formats.reply import (
    Json,
    NotAReply,
    Reply,
    counted,
    joined,
    outcome_of,
    tool_call,
)


def read(document: Json) -> Reply:
    blocks, usage = document["content"], document.get("usage") or {}
    uses = (block for block in blocks if block["type"] == "tool_use")
    calls = tuple(tool_call(use.get("id"), use["name"], use.get("input")) for use in uses)
    thinking = [block for block in blocks if block["type"].endswith("thinking")]
    # Steps on the server, such as a compaction, are billed but are not in the top-level counts.
    steps = [_counts(step) for step in usage.get("iterations") or [usage]]
    totals = (None if None in counts else sum(counts) for counts in zip(*steps, strict=True))
    text = joined(blocks, "text")
    outcome = outcome_of(document.get("stop_reason"), text, calls)
    reasoning = {"thinking_blocks": thinking} if thinking else {}
    return Reply(text, outcome, counted(*totals), calls, reasoning)


def _counts(usage: Json) -> tuple[Any, ...]:
    hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return (
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        usage.get("cache_read_input_tokens") or 0,
        (usage.get("cache_creation_input_tokens") or 0) - hour,
        hour,
    )


def output(event: Json) -> tuple[str, bool]:
    block = event.get("content_block") or event.get("delta") or {}
    calling = any(each.get("type") == "tool_use" for each in (block, *_opening_blocks(event)))
    return block.get("text", ""), calling


def _opening_blocks(event: Json) -> list[Json]:
    """A call that the model's own code makes comes whole, in the first event."""
    message = event.get("message") if event.get("type") == "message_start" else None
    return (message or {}).get("content") or []


def assemble(events: list[Json]) -> Json:
    message: Json = {"usage": {}}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                pieces.setdefault((event["index"], key), []).append(event["delta"][key])
        elif event["type"] in ("message_start", "message_delta"):
            blocks.update(enumerate(_opening_blocks(event)))
            counts = event.get("message", event).get("usage") or {}
            message["usage"].update((key, n) for key, n in counts.items() if n is not None)
            message["stop_reason"] = event.get("delta", {}).get("stop_reason")
            message.setdefault("model", event.get("message", {}).get("model"))
    if not message["stop_reason"]:
        raise NotAReply
    for (index, key), texts in pieces.items():
        blocks[index]["input" if key == "partial_json" else key] = "".join(texts)
    return {**message, "content": list(blocks.values())}
