"""A streamed reply, timed to its first usable output and put together as if it had come whole."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import aiohttp

from noworse.core.messages import as_text
from noworse.harness.providers.chat_reply import ChatReply, read_chat
from noworse.harness.providers.clock import elapsed_ms
from noworse.harness.providers.faults import Fault, Kind, without_error
from noworse.harness.providers.http import chunks
from noworse.harness.providers.wire import Json, NotAReply, decode, google_parts

_STREAM_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_UNREADABLE = (NotAReply, ValueError, LookupError, TypeError, AttributeError, RecursionError)


OnText = Callable[[str], Awaitable[None]]


async def read_stream(response: aiohttp.ClientResponse, on_text: OnText | None = None) -> ChatReply:
    """Reads server-sent events, or the plain JSON of a server that ignores `stream`.

    `on_text` gets each piece of a streamed reply's text as it arrives.
    """
    body, events, first_ms = bytearray(), list[Any](), None
    read = 0
    try:
        async for chunk in chunks(response):
            body += chunk
            # Once the first output is timed, the rest can wait and be decoded in one go.
            wanted = on_text or first_ms is None
            if wanted and (end := _last_event_end(body, len(chunk))) and _is_stream(body):
                fresh, read = list(_events(body[read:end])), end
                events += fresh
                if first_ms is None and any(map(_is_usable, fresh)):
                    first_ms = elapsed_ms()
                await _pass_on(fresh, on_text)
        if not _is_stream(body):
            return read_chat(without_error(decode(body)))
        await _pass_on(fresh := list(_events(body[read:])), on_text)
        return read_chat(_assemble(events + fresh, b"[DONE]" in body[-20:]), first_ms)
    except _UNREADABLE:
        shown = body[-400:].decode(errors="replace")
        message = f"HTTP {response.status}, but the reply is torn or unreadable: {shown}"
        raise Fault(Kind.SERVER, message, response.status) from None


def _is_stream(body: bytearray) -> bool:
    return body[:64].lstrip().startswith(_STREAM_STARTS)


def _last_event_end(body: bytearray, fresh: int) -> int:
    start = max(0, len(body) - fresh - 3)
    return max(body.rfind(b"\n\n", start), body.rfind(b"\n\r\n", start), -1) + 1


def _events(data: bytearray) -> Iterator[Any]:
    """An event's data may take several lines, and a blank line ends it."""
    text = bytearray()
    for line in (*bytes(data).splitlines(), b""):
        if line.startswith(b"data:"):
            text += line[5:]
        elif text and not line:
            if bytes(text).strip() not in (b"", b"[DONE]"):
                yield decode(text)
            text = bytearray()


async def _pass_on(events: list[Json], on_text: OnText | None) -> None:
    if on_text and (text := "".join(_output(event)[0] for event in events)):
        await on_text(text)


def _is_usable(event: Json) -> bool:
    """A role, a ping, a blank or reasoning is of no use to the app."""
    text, calling = _output(event)
    return calling or bool(text.strip())


def _output(event: Json) -> tuple[str, bool]:
    """The reply's text in an event, and whether it holds a piece of a call."""
    if choices := event.get("choices"):
        delta = choices[0].get("delta") or {}
        return _text_of(delta.get("content")), bool(delta.get("tool_calls"))
    if candidates := event.get("candidates"):
        parts = [part for part in google_parts(candidates[0]) if not part.get("thought")]
        return "".join(p.get("text", "") for p in parts), any("functionCall" in p for p in parts)
    block = event.get("content_block") or event.get("delta") or {}
    return block.get("text", ""), block.get("type") == "tool_use"


def _assemble(events: list[Json], done: bool) -> Json:
    for event in events:
        without_error(event)
    if any("choices" in event for event in events):
        return _openai(events, done)
    if any(event.get("type") == "message_start" for event in events):
        return _anthropic(events)
    return _google(events)


def _openai(events: list[Json], done: bool) -> Json:
    choices = [event["choices"][0] for event in events if event.get("choices")]
    finish = next(filter(None, (choice.get("finish_reason") for choice in reversed(choices))), None)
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
    usage = next(filter(None, (event.get("usage") for event in reversed(events))), None)
    model = next(filter(None, (event.get("model") for event in reversed(events))), None)
    choice = {"message": message, "finish_reason": finish}
    return {"choices": [choice], "usage": usage, "model": model}


def _text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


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


def _anthropic(events: list[Json]) -> Json:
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
            counts = event.get("message", event).get("usage") or {}
            message["usage"].update((key, n) for key, n in counts.items() if n is not None)
            message["stop_reason"] = event.get("delta", {}).get("stop_reason")
            message.setdefault("model", event.get("message", {}).get("model"))
    if not message["stop_reason"]:
        raise NotAReply
    for (index, key), texts in pieces.items():
        blocks[index]["input" if key == "partial_json" else key] = "".join(texts)
    return {**message, "content": list(blocks.values())}


def _google(events: list[Json]) -> Json:
    whole = {key: value for event in events for key, value in event.items() if value}
    candidates = [event["candidates"][0] for event in events if event.get("candidates")]
    merged = {key: value for candidate in candidates for key, value in candidate.items()}
    if not (merged.get("finishReason") or whole.get("promptFeedback", {}).get("blockReason")):
        raise NotAReply
    parts = [part for candidate in candidates for part in google_parts(candidate)]
    return {**whole, "candidates": [{**merged, "content": {"parts": parts}}]}
