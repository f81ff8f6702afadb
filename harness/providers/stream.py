"""A streamed reply, timed to its first usable output and put together as if it had come whole."""

from collections.abc import Callable, Iterator
from typing import Any

import aiohttp
from msgspec import structs

from noworse.harness.providers.client import OnText, elapsed_ms
from noworse.harness.providers.faults import Fault, Kind, without_error
from noworse.harness.providers.formats.detect import assemble, decode, event_output, read_document
from noworse.harness.providers.formats.openai_responses import commentary
from noworse.harness.providers.formats.reply import Json, NotAReply, Reply
from noworse.harness.providers.http import chunks, unstreamed_reply

_STREAM_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_UNREADABLE = (NotAReply, ValueError, LookupError, TypeError, AttributeError, RecursionError)


async def read_stream(
    response: aiohttp.ClientResponse,
    on_text: OnText | None = None,
    on_chunk: Callable[[], None] | None = None,
) -> Reply:
    """Reads server-sent events, or the plain JSON of a server that ignores `stream`.

    `on_text` gets each piece of a streamed reply's text as it arrives.
    """
    body, events, first_ms = bytearray(), list[Any](), None
    read = 0
    try:
        async for chunk in chunks(response):
            body += chunk
            if on_chunk:
                on_chunk()
            # Once the first output is timed, the rest can wait and be decoded in one go.
            wanted = on_text or first_ms is None
            if wanted and (end := last_event_end(body, len(chunk))) and is_stream(body):
                fresh, read = list(_events(body[read:end])), end
                events += fresh
                if first_ms is None and any(map(_is_usable, fresh)):
                    first_ms = elapsed_ms()
                await _pass_on(fresh, events, on_text)
        if is_stream(body):
            events += (fresh := list(_events(body[read:])))
            await _pass_on(fresh, events, on_text)
        return _reply(body, events, first_ms)
    except _UNREADABLE:
        raise _unreadable(body, response.status) from None


def read_received(body: bytearray, status: int) -> Reply:
    """Like `read_stream`, for a body that has arrived. Raises `Fault`."""
    try:
        return _reply(body, list(_events(body)) if is_stream(body) else [], None)
    except _UNREADABLE:
        raise _unreadable(body, status) from None


def output_of(event: bytes) -> tuple[str, bool]:
    """An event's text, and whether it may hold a piece of a call. An unreadable one may."""
    try:
        return next(map(event_output, _events(event)), ("", False))
    except _UNREADABLE:
        return "", True


def _reply(body: bytearray, events: list[Json], first_ms: float | None) -> Reply:
    if not is_stream(body):
        return unstreamed_reply(bytes(body))
    whole = assemble(list(map(without_error, events)), b"[DONE]" in body[-20:])
    return structs.replace(read_document(whole), first_ms=first_ms, body=bytes(body))


def _unreadable(body: bytearray, status: int) -> Fault:
    shown = body[-400:].decode(errors="replace")
    message = f"HTTP {status}, but the reply is torn or unreadable: {shown}"
    return Fault(Kind.SERVER, message, status)


def is_stream(body: bytearray) -> bool:
    return body[:64].lstrip().startswith(_STREAM_STARTS)


def last_event_end(body: bytearray, fresh: int) -> int:
    """Past the last blank line that the `fresh` bytes at the end complete, or 0."""
    start = max(0, len(body) - fresh - 3)
    found = [(body.rfind(mark, start), len(mark)) for mark in (b"\n\n", b"\n\r\n")]
    return max([at + size if at >= 0 else 0 for at, size in found])


def _events(data: bytes | bytearray) -> Iterator[Any]:
    """An event's data may take several lines, and a blank line ends it."""
    text = bytearray()
    for line in (*bytes(data).splitlines(), b""):
        if line.startswith(b"data:"):
            text += line[5:]
        elif text and not line:
            if bytes(text).strip() not in (b"", b"[DONE]"):
                yield decode(text)
            text = bytearray()


async def _pass_on(fresh: list[Json], events: list[Json], on_text: OnText | None) -> None:
    if not on_text:
        return
    # Only the Responses API names an event's item.
    remarks = commentary(events) if any("item_id" in event for event in fresh) else ()
    answer = (event for event in fresh if event.get("item_id") not in remarks)
    if text := "".join(event_output(event)[0] for event in answer):
        await on_text(text)


def _is_usable(event: Json) -> bool:
    """A role, a ping, a blank or reasoning is of no use to the app."""
    text, calling = event_output(event)
    return calling or bool(text.strip())
