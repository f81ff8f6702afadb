"""A request to OpenAI's Responses API, read into the form of its chat completions."""

from collections.abc import Mapping
from typing import Any

from noworse.core.messages import Message, proposal
from noworse.core.trials import ToolCall
from noworse.harness.providers.formats.reply import Json
from noworse.harness.providers.responses_request import SPELLINGS
from noworse.harness.proxy.exchange import (
    ClientRequest,
    RefusedPart,
    is_given,
    objects_in,
    read_envelope,
    require_known,
)

_OWN_NAMES = {"response_format.json_schema": "text.format", **SPELLINGS}
_DEFAULTS = {"truncation": "disabled", "include": ["reasoning.encrypted_content"]}
"""They ask for nothing: reasoning always goes back to the client, inside the tool calls' ids."""
_NEED_STORAGE = ("previous_response_id", "conversation", "prompt", "background", "store")
_WHOLE_HISTORY = "Send the whole conversation in `input`, with `store: false`."
_ECHOED = ("type", "id", "status", "phase", "annotations", "logprobs", "parsed", "parsed_arguments")
"""What a client hands back with an earlier reply, and no model reads."""


def read_request(content: bytes) -> ClientRequest:
    """Raises `RefusedPart` for items and tools that a chat completion has no place for."""
    envelope, body = read_envelope(content)
    _take_out_defaults(body)
    if "messages" in body:
        raise RefusedPart("messages", "belongs to chat completions.", "Send it as `input`.")
    history = _History(body.pop("instructions", None), body.pop("input", None))
    body["messages"] = history.messages
    body = chat_parameters(body)
    names = history.own_names | _OWN_NAMES
    if "tools" in body:
        body["tools"] = [_tool(*each) for each in objects_in(body["tools"], "tools")]
        names |= {f"tools[{n}].function": f"tools[{n}]" for n in range(len(body["tools"]))}
    return ClientRequest(
        model=envelope.model, body=body, stream=bool(envelope.stream), own_names=names
    )


def _take_out_defaults(body: Json) -> None:
    for key in _NEED_STORAGE:
        if body.pop(key, None):
            raise RefusedPart(key, "needs stored responses, and none is kept.", _WHOLE_HISTORY)
    for key, default in _DEFAULTS.items():
        if body.get(key) == default:
            del body[key]


def chat_parameters(params: Mapping[str, Any]) -> Json:
    """Under the names of chat completions. What has no name there stays as it is."""
    found = dict(params)
    for name, spelling in SPELLINGS.items():
        section, _, key = spelling.rpartition(".")
        if not section and key in found:
            found[name] = found.pop(key)
        elif isinstance(inner := found.get(section), dict):
            found[section] = {k: v for k, v in inner.items() if k != key and is_given(v)}
            found |= {name: inner[key]} if is_given(inner.get(key)) else {}
    for name, kind in (("response_format", "json_schema"), ("tool_choice", "function")):
        found[name] = _nested(found.get(name), kind)
    return {key: value for key, value in found.items() if value not in (None, {})}


def _nested(value: Any, kind: str) -> Any:
    """Chat completions put the fields of a typed object under the name of its type."""
    if not (isinstance(value, dict) and value.get("type") == kind) or kind in value:
        return value
    return {"type": kind, kind: {k: v for k, v in value.items() if k != "type" and v is not None}}


def _tool(tool: Json, place: str) -> Any:
    if tool.get("type") != "function":
        raise RefusedPart(place, "is not a function.", "The vendor's own tools cannot be served.")
    return _nested(tool, "function")


class _History:
    """The items of one turn of the assistant's become one message."""

    def __init__(self, instructions: object, given: object) -> None:
        self.messages: list[Message] = []
        self.own_names: dict[str, str] = {}
        if instructions:
            self._append("system", _content(instructions, "instructions"), "instructions")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        for item, place in objects_in(items, "input"):
            self._add(item, place)
        self.own_names["messages"] = "input"

    def _add(self, item: Json, place: str) -> None:
        match item.get("type") or "message":
            case "message":
                require_known(item, (*_ECHOED, "role", "content"), place)
                self._say(
                    item.get("role"), _content(item.get("content"), f"{place}.content"), place
                )
            case "function_call":
                require_known(item, (*_ECHOED, "call_id", "name", "arguments"), place)
                call_id, name = _text(item, "call_id", place), _text(item, "name", place)
                call = ToolCall(call_id, name, _text(item, "arguments", place))
                self._turn(place).setdefault("tool_calls", []).append(proposal(call))
            case "function_call_output":
                require_known(item, (*_ECHOED, "call_id", "name", "output"), place)
                result = self._append(
                    "tool", _content(item.get("output"), f"{place}.output"), place
                )
                result["tool_call_id"] = _text(item, "call_id", place)
            case "reasoning":
                self._turn(place).setdefault("reasoning_items", []).append(item)
            case "item_reference":
                raise RefusedPart(place, "names a stored item, and none is kept.", _WHOLE_HISTORY)
            case kind:
                raise RefusedPart(place, f"is a `{str(kind)[:60]}`, which cannot be passed on.")

    def _say(self, role: object, content: Any, place: str) -> None:
        if role != "assistant":
            self._append(role, content, place)
        elif not (turn := self._turn(place))["content"]:
            turn["content"] = content
        elif "tool_calls" in turn:
            # A message of its own would stand between the calls and their results.
            turn["content"] = _as_parts(turn["content"]) + _as_parts(content)
        else:
            self._append(role, content, place)

    def _turn(self, place: str) -> Message:
        if self.messages and self.messages[-1]["role"] == "assistant":
            return self.messages[-1]
        return self._append("assistant", None, place)

    def _append(self, role: object, content: Any, place: str) -> Message:
        self.own_names[f"messages[{len(self.messages)}]"] = place
        self.messages.append({"role": role, "content": content})
        return self.messages[-1]


def _text(item: Json, key: str, place: str) -> str:
    if not isinstance(value := item.get(key), str):
        raise RefusedPart(f"{place}.{key}", "must be text.")
    return value


def _as_parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _content(content: object, place: str) -> str | list[Json]:
    if isinstance(content, str):
        return content
    parts = [_part(*each) for each in objects_in(content, place)]
    return parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts


def _part(part: Json, place: str) -> Json:
    match part.get("type"):
        case "input_text" | "output_text" | "text" | "refusal" as kind:
            key = "refusal" if kind == "refusal" else "text"
            require_known(part, (*_ECHOED, key), place)
            return {"type": "text", "text": _text(part, key, place)}
        case "input_image":
            require_known(part, ("type", "image_url", "detail"), place)
            detail = {"detail": part["detail"]} if part.get("detail") else {}
            image = {"url": _text(part, "image_url", place), **detail}
            return {"type": "image_url", "image_url": image}
        case "input_file":
            keys = ("file_data", "file_id", "filename")
            require_known(part, ("type", *keys), place)
            return {"type": "file", "file": {key: part[key] for key in keys if part.get(key)}}
        case "input_audio":
            return part
    raise RefusedPart(place, "is neither text, an image, a file nor audio.")
