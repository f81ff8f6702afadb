"""Chat messages in OpenAI's form, which every provider's are read into."""

from collections.abc import Sequence
from typing import Any

import msgspec

from noworse.core.trials import ToolCall

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
MEDIA_PARTS = ("image_url", "input_audio", "file")
"""The types of the parts of a message that hold no text."""
OUTPUT_ITEMS = "output_items"
"""Where the assistant's message keeps what the Responses API wants back, reasoning included."""


def as_text(value: Any) -> str:
    """Text as it is, and other data as JSON without spaces."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def proposal(call: ToolCall) -> Message:
    """A call as it stands under `tool_calls` in the assistant's message."""
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def assistant_message(text: str, calls: Sequence[ToolCall], refusal: str = "") -> Message:
    others: Message = {"tool_calls": list(map(proposal, calls))} if calls else {}
    others |= {"refusal": refusal} if refusal else {}
    return {"role": "assistant", "content": text or (None if others else ""), **others}


def spoken(message: Message) -> str:
    """For people to read: the role, and then its text and tool calls."""
    calls = [call["function"] for call in message.get("tool_calls", ())]
    said = [message["content"]] if message.get("content") else []
    return "\n".join([f"[{message['role']}]", *map(as_text, said + calls)])


def objects_among(value: Any) -> list[Message]:
    """The objects in a list. What is no list has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
