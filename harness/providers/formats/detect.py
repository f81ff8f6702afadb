"""Hands a reply to the reader of its format.

The format is told from the reply's shape and never from the model's name: one model counts its
tokens differently when it is reached through a proxy.
"""

import json
from typing import Any

import msgspec
from msgspec import structs

from noworse.harness.providers.formats import (
    anthropic,
    bedrock,
    google,
    openai_chat,
    openai_responses,
)
from noworse.harness.providers.formats.reply import Json, NotAReply, Reply
from noworse.harness.providers.formats.service import served

_UNFINISHED = ("failed", "cancelled", "queued", "in_progress")
_SCHEMA_TOOL = "json_tool_call"
"""The tool that litellm has a model call, where its provider has no `response_format`."""


def decode(body: bytes | bytearray) -> Any:
    """Raises `ValueError` or `RecursionError`."""
    try:
        return msgspec.json.decode(body)
    except ValueError:
        # Half an emoji, or a log probability of -Infinity, does not undo an answer that was billed.
        text = json.dumps(json.loads(body.decode("utf-8-sig", "replace")), ensure_ascii=False)
        return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def read_reply(body: bytes | bytearray) -> Reply:
    try:
        return read_document(decode(body))
    except (ValueError, RecursionError) as error:
        raise NotAReply from error


def read_document(document: Any) -> Reply:
    try:
        model, reply = document.get("model") or document.get("modelVersion") or "", _read(document)
        if reply.usage and (how := served(document)):
            reply = structs.replace(reply, usage=structs.replace(reply.usage, served=how))
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise NotAReply from error
    if len(reply.calls) == 1 and reply.calls[0].name == _SCHEMA_TOOL:
        reply = Reply(reply.calls[0].arguments, reply.outcome, reply.usage)
    signatures = reply.signatures or ({},) * len(reply.calls)
    return structs.replace(reply, model=str(model), signatures=signatures)


def _read(document: Json) -> Reply:
    if document.get("error") or document.get("status") in _UNFINISHED:
        raise NotAReply
    if "choices" in document:
        return openai_chat.read(document)
    if "candidates" in document or "promptFeedback" in document:
        return google.read(document)
    if "stopReason" in document:
        return bedrock.read(document)
    return openai_responses.read(document) if "output" in document else anthropic.read(document)


def event_output(event: Json) -> tuple[str, bool]:
    """The reply's text in one event of a stream, and whether it holds a piece of a call."""
    if event.get("choices"):
        return openai_chat.output(event)
    if openai_responses.is_event(event):
        return openai_responses.output(event)
    return google.output(event) if event.get("candidates") else anthropic.output(event)


def assemble(events: list[Json], done: bool) -> Json:
    """A stream's events as the reply that would have come whole."""
    if any("choices" in event for event in events):
        return openai_chat.assemble(events, done)
    if any(event.get("type") == "message_start" for event in events):
        return anthropic.assemble(events)
    if any(map(openai_responses.is_event, events)):
        return openai_responses.assemble(events)
    return google.assemble(events)
