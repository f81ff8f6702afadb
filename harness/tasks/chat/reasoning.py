"""A model's signed reasoning, which its provider wants back with the results of its tool calls.

The router keeps nothing between requests, so the reasoning travels in each tool call's id: that is
the one field that every client hands back as it is. No other model is sent it.
"""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from noworse.core.messages import Message
from noworse.core.trials import ToolCall
from noworse.harness.providers.formats.reply import Reply

_MARK = "__nw__"
_MOST_BYTES = 4 << 20


class _Carried(Struct, array_like=True):
    model: str
    of_message: dict[str, Any]
    of_call: dict[str, Any]


def carrying(calls: Sequence[ToolCall], reply: Reply, model: str) -> tuple[ToolCall, ...]:
    """The reply's calls. One with nothing to carry keeps its id."""
    found = list(calls)
    for place, signature in enumerate(reply.signatures):
        carried = _Carried(model, {} if place else reply.reasoning, signature)
        if carried.of_message or carried.of_call:
            packed = urlsafe_b64encode(zlib.compress(msgspec.json.encode(carried)))
            long_id = calls[place].id + _MARK + packed.decode().rstrip("=")
            found[place] = structs.replace(calls[place], id=long_id)
    return tuple(found)


def with_plain_ids(message: Message) -> Message:
    if _MARK in str(answered := message.get("tool_call_id")):
        return message | {"tool_call_id": _plain(answered)}
    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [call | {"id": _plain(call.get("id"))} for call in calls]}
    return message


def restore(given: Sequence[Message], sent: Sequence[Message], model: str) -> None:
    """Put what the app's messages carry back into their portable form, `sent`."""
    # From the end, since `sent` starts with the bundle's demonstrations.
    for own, message in zip(_with_calls(given), _with_calls(sent), strict=False):
        for held, call in zip(own["tool_calls"], message["tool_calls"], strict=False):
            if (carried := _unpacked(held.get("id"))) and carried.model == model:
                message.update(carried.of_message | message)
                call.update(carried.of_call | call)


def _plain(call_id: object) -> object:
    return call_id.partition(_MARK)[0] if isinstance(call_id, str) else call_id


def _unpacked(call_id: object) -> _Carried | None:
    if not (packed := str(call_id).partition(_MARK)[2]):
        return None
    try:
        text = zlib.decompressobj().decompress(urlsafe_b64decode(packed + "=="), _MOST_BYTES)
        return msgspec.json.decode(text, type=_Carried)
    except (ValueError, RecursionError, zlib.error):
        return None


def _with_calls(messages: Sequence[Message]) -> list[Message]:
    return [each for each in reversed(messages) if each.get("tool_calls")]
