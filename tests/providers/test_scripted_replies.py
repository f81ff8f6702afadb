"""The test kit's replies are ones that a vendor could send: its SDK's types accept them."""

import json

import pytest
from anthropic.types import Message, RawMessageStreamEvent
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from testkit.replies import reply_document
from testkit.server import Asked, Call, Say
from testkit.streams import sse

TYPES = {
    "chat": (ChatCompletion, ChatCompletionChunk),
    "responses": (Response, ResponseStreamEvent),
    "anthropic": (Message, RawMessageStreamEvent),
    "google": (GenerateContentResponse, GenerateContentResponse),
}
CALLS = (Call("get_order", {"id": "A1"}), Call("escalate"))
REPLIES = {
    "text": Say("Hello, how can I help?"),
    "empty": Say(),
    "cached": Say("Hello.", usage=(100, 5), cached=80, service_tier="flex"),
    "cut off": Say("Hel", finish="length"),
    "refusal": Say("No.", finish="refusal"),
    "calls": Say(calls=CALLS),
    "everything": Say("One moment.", calls=CALLS, thinking="Look it up first."),
}


def document(wire, reply):
    return reply_document(Asked(wire, "m", [("user", "Hi.")], {}, {}, ""), REPLIES[reply])


@pytest.mark.parametrize("wire", TYPES)
@pytest.mark.parametrize("reply", REPLIES)
def test_a_whole_reply_has_the_vendors_type(wire, reply):
    TYPES[wire][0].model_validate_json(json.dumps(document(wire, reply)))


@pytest.mark.parametrize("wire", TYPES)
def test_each_event_of_a_stream_has_the_vendors_type(wire):
    event_type = TypeAdapter(TYPES[wire][1])
    for reply in REPLIES:
        request = {"stream_options": {"include_usage": True}}
        lines = b"".join(sse(wire, document(wire, reply), request)).splitlines()
        events = [line[5:] for line in lines if line.startswith(b"data: {")]
        assert events
        for event in events:
            # Anthropic's SDK skips these before it looks for a type.
            if json.loads(event).get("type") != "ping":
                event_type.validate_json(event)
