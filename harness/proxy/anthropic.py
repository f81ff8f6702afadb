"""Anthropic's Messages API, as a server reads and writes it."""

import os
from collections.abc import Iterator
from typing import Any

from noworse.core.messages import Message, as_text, proposal
from noworse.core.trials import Outcome, ToolCall, Usage
from noworse.harness.providers.formats.reply import Json
from noworse.harness.proxy.exchange import (
    ClientRequest,
    Completion,
    Failure,
    RefusedPart,
    arguments_object,
    event,
    is_given,
    media_part,
    objects_in,
)

_RENAMED = {"stop_sequences": "stop"}
_NOT_PARAMETERS = ("model", "stream", "system", "messages", "metadata", "cache_control")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_THOUGHTS = ("thinking", "redacted_thinking")


def chat_request(given: Json) -> ClientRequest:
    """Raises `RefusedPart` for what a chat completion has no place for."""
    body = {
        _RENAMED.get(key, key): value
        for key, value in given.items()
        if key not in _NOT_PARAMETERS and is_given(value)
    }
    body |= _output(body.pop("output_config", {}), body.pop("output_format", None))
    body |= _choice(body.pop("tool_choice", {}))
    if "tools" in body:
        body["tools"] = [_tool(*each) for each in objects_in(body["tools"], "tools")]
    system = given.get("system")
    body["messages"] = [{"role": "system", "content": _content(system, "system")}] if system else []
    for message, place in objects_in(given.get("messages"), "messages"):
        body["messages"] += _messages(message, f"{place}.content")
    return ClientRequest(model=given["model"], body=body, stream=bool(given.get("stream")))


def _output(config: Json, older: Json | None) -> Json:
    found: Json = {"reasoning_effort": config["effort"]} if config.get("effort") else {}
    if form := config.get("format") or older:
        schema = {"name": "result", "schema": form["schema"]}
        found["response_format"] = {"type": "json_schema", "json_schema": schema}
    return found


def _choice(choice: Json) -> Json:
    if not choice:
        return {}
    named = {"type": "function", "function": {"name": choice.get("name")}}
    single = {"parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else {}
    return {"tool_choice": _CHOICES.get(choice["type"], named), **single}


def _tool(tool: Json, place: str) -> Json:
    if "input_schema" not in tool:
        raise RefusedPart(place, "is one of Anthropic's own tools, which no other vendor has.")
    described = {key: tool[key] for key in ("name", "description") if tool.get(key)}
    return {"type": "function", "function": {**described, "parameters": tool["input_schema"]}}


def _messages(message: Json, place: str) -> Iterator[Message]:
    role, content = message["role"], message["content"]
    if isinstance(content, str):
        yield {"role": role, "content": content}
        return
    calls, parts = [], []
    for block, at in objects_in(content, place):
        if block["type"] == "tool_use":
            calls.append(proposal(ToolCall(block["id"], block["name"], as_text(block["input"]))))
        elif block["type"] == "tool_result":
            result = _content(block.get("content") or "", f"{at}.content")
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        elif block["type"] not in _THOUGHTS:
            parts.append(_part(block, at))
    if calls:
        yield {"role": role, "content": _plain(parts) or None, "tool_calls": calls}
    elif parts:
        yield {"role": role, "content": _plain(parts)}


def _content(content: Any, place: str) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return _plain([_part(*each) for each in objects_in(content, place)])


def _plain(parts: list[Json]) -> str | list[Json]:
    only_text = all(part["type"] == "text" for part in parts)
    return "\n\n".join(part["text"] for part in parts) if only_text else parts


def _part(block: Json, place: str) -> Json:
    match block:
        case {"type": "text", "text": text} | {"source": {"type": "text", "data": text}}:
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return media_part(url, is_image=True)
        case {"type": kind, "source": {"type": "base64", "media_type": media, "data": data}}:
            return media_part(f"data:{media};base64,{data}", is_image=kind == "image")
    raise RefusedPart(place, "is neither text, an image nor a document that is sent whole.")


class AnthropicWriter:
    def __init__(self, request: ClientRequest) -> None:
        self._id = f"msg_{os.urandom(12).hex()}"
        self._speaking = False

    def whole(self, completion: Completion) -> Json:
        text = completion.text or completion.refusal
        blocks: list[Json] = [{"type": "text", "text": text}] if text else []
        stops = {Outcome.TRUNCATED: "max_tokens", Outcome.REFUSAL: "refusal"}
        usage = completion.usage or Usage()
        return {
            "id": self._id,
            "type": "message",
            "role": "assistant",
            "model": completion.model,
            "content": [*blocks, *map(_tool_use, completion.calls)],
            "stop_reason": stops.get(completion.outcome)
            or ("tool_use" if completion.calls else "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "cache_read_input_tokens": usage.cached,
                "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
            },
        }

    def start(self, model: str) -> bytes:
        """Other vendors count the tokens at the end, so the last event has them."""
        message = self.whole(Completion(model=model)) | {"stop_reason": None}
        return _event("message_start", message=message)

    def text(self, piece: str) -> bytes:
        blank: Json = {"type": "text", "text": ""}
        opening = _event("content_block_start", index=0, content_block=blank) * (not self._speaking)
        self._speaking = True
        delta = {"type": "text_delta", "text": piece}
        return opening + _event("content_block_delta", index=0, delta=delta)

    def end(self, completion: Completion) -> bytes:
        events = self.text(completion.refusal) if completion.refusal else b""
        events += _event("content_block_stop", index=0) * self._speaking
        for index, block in enumerate(map(_tool_use, completion.calls), int(self._speaking)):
            delta = {"type": "input_json_delta", "partial_json": as_text(block["input"])}
            blank: Json = block | {"input": {}}
            events += _event("content_block_start", index=index, content_block=blank)
            events += _event("content_block_delta", index=index, delta=delta)
            events += _event("content_block_stop", index=index)
        message = self.whole(completion)
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        events += _event("message_delta", delta=stop, usage=message["usage"])
        return events + _event("message_stop")

    def fail(self, failure: Failure) -> bytes:
        return _event("error", error={"type": "api_error", "message": failure.message})


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call)}


def _event(name: str, **fields: object) -> bytes:
    return event({"type": name, **fields}, name)
