"""A model's signed reasoning, which its provider wants back with the results of its tool calls.

The router keeps nothing between requests, so it travels inside each tool call, which the app hands
back as it is. No other model is sent it.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from noworse.core.messages import REASONING_FIELD
from noworse.harness.providers.formats.reply import Reply


class _Carried(Struct):
    model: str
    of_message: dict[str, Any]
    of_call: dict[str, Any]


def packed(reply: Reply, model: str) -> tuple[str, ...]:
    """A text for each call of the reply, or none at all if there is nothing to carry."""
    if not (reply.reasoning or any(reply.signatures)):
        return ()
    return tuple(
        msgspec.json.encode(_Carried(model, {} if place else reply.reasoning, signature)).decode()
        for place, signature in enumerate(reply.signatures)
    )


def restore(given: Sequence[dict[str, Any]], sent: Sequence[dict[str, Any]], model: str) -> None:
    """Put what the app's messages carry back into their portable form, `sent`."""
    # From the end, since `sent` starts with the bundle's demonstrations.
    for own, message in zip(_with_calls(given), _with_calls(sent), strict=False):
        for held, call in zip(own["tool_calls"], message["tool_calls"], strict=False):
            with suppress(KeyError, TypeError, ValueError):
                carried = msgspec.json.decode(held[REASONING_FIELD], type=_Carried)
                if carried.model == model:
                    message.update(carried.of_message | message)
                    call.update(carried.of_call | call)


def _with_calls(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    listing = (each for each in reversed(messages) if isinstance(each.get("tool_calls"), list))
    return [each for each in listing if each["tool_calls"]]
