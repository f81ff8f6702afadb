"""An app's request as a chat completion, and another vendor's reply in the app's own format."""

import os
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import structs

from noworse.core.messages import Message
from noworse.core.trials import ToolCall
from noworse.harness.providers.formats.reply import Json, Reply
from noworse.harness.proxy import anthropic, chat, gemini, responses_request
from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.exchange import ClientRequest, Completion, RefusedPart, ReplyWriter
from noworse.harness.proxy.responses_reply import ResponsesWriter

WRITERS: dict[str, Callable[[ClientRequest], ReplyWriter]] = {
    "chat": chat.ChatWriter,
    "responses": ResponsesWriter,
    "anthropic": anthropic.AnthropicWriter,
    "gemini": gemini.GeminiWriter,
}

_REMEMBERED = 20_000
_OF_STORAGE = ("store", "include", "previous_response_id", "truncation")


class Translator:
    """For one model. It keeps what the app's own vendor would, and what the model wants back."""

    def __init__(self) -> None:
        self._memory: dict[str, Any] = {}

    def request(self, asked: AppRequest) -> ClientRequest:
        """Raises `RefusedPart`."""
        try:
            request = self._read(asked)
            messages = list(map(self._with_reasoning, request.body["messages"]))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise RefusedPart("body", f"is not in its vendor's format ({error!r}).") from None
        return structs.replace(request, body=request.body | {"messages": messages})

    def calls(self, reply: Reply) -> tuple[ToolCall, ...]:
        """With ids that every format takes, and under which the reasoning is found again."""
        calls = tuple(structs.replace(call, id=os.urandom(5).hex()[:9]) for call in reply.calls)
        for call, signature in zip(calls, reply.signatures, strict=False):
            if reply.reasoning or signature:
                self._remember(call.id, (reply.reasoning, signature))
        return calls

    def whole(self, asked: AppRequest, writer: ReplyWriter, completion: Completion) -> Json:
        """A later request may refer to it, whether or not it was streamed."""
        document = writer.whole(completion)
        if asked.wire == "responses" and asked.body.get("store") is not False:
            self._remember(document["id"], self._items(asked.body) + document["output"])
            for item in document["output"]:
                self._remember(item["id"], item)
        return document

    def _read(self, asked: AppRequest) -> ClientRequest:
        if asked.wire == "chat":
            return chat.read_request(asked.content)
        if asked.wire == "anthropic":
            return anthropic.chat_request(asked.body)
        if asked.wire == "gemini":
            return gemini.chat_request(asked.body, asked.model, asked.stream)
        if asked.wire != "responses":
            raise RefusedPart(asked.endpoint, "cannot be translated for another vendor.")
        body = {key: value for key, value in asked.body.items() if key not in _OF_STORAGE}
        body["input"] = self._items(asked.body)
        # A summary of its reasoning changes nothing of the answer.
        body["reasoning"] = {"effort": (body.get("reasoning") or {}).get("effort")}
        return responses_request.read_request(msgspec.json.encode(body))

    def _items(self, body: Json) -> list[Json]:
        """The whole conversation, with what the request only refers to."""
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        earlier = self._recall(before) if (before := body.get("previous_response_id")) else []
        found = (self._recall(i["id"]) if i.get("type") == "item_reference" else i for i in items)
        # Another model's reasoning is sealed, and means nothing to this one.
        return [*earlier, *(item for item in found if item.get("type") != "reasoning")]

    def _with_reasoning(self, message: Message) -> Message:
        if message.get("role") == "developer":
            return message | {"role": "system"}
        calls = message.get("tool_calls") or ()
        kept = [self._memory.get(call.get("id"), ({}, {})) for call in calls]
        signed = [call | signature for call, (_, signature) in zip(calls, kept, strict=True)]
        return {**message, **kept[0][0], "tool_calls": signed} if calls else message

    def _recall(self, key: str) -> Any:
        if key not in self._memory:
            raise RefusedPart(key, "is stored at the app's own vendor, and cannot be read here.")
        return self._memory[key]

    def _remember(self, key: str, value: Any) -> None:
        self._memory[key] = value
        if len(self._memory) > _REMEMBERED:
            del self._memory[next(iter(self._memory))]
