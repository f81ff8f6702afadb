"""Spans in OpenInference's conventions, which Phoenix and Arize use."""

from typing import Any

from noworse.logs.entries import CAPTURE_OFF, NO_MODEL_CALL, Skip
from noworse.logs.normalize import unpacked
from noworse.logs.requests import Request, request_in, with_system

KIND = "openinference.span.kind"
_HIDDEN = "__REDACTED__"


def is_span(attributes: dict[str, Any]) -> bool:
    return KIND in attributes or any(key.startswith("llm.input_messages") for key in attributes)


def span_request(attributes: dict[str, Any]) -> Request:
    if str(attributes.get(KIND, "LLM")).upper() != "LLM":
        raise Skip(NO_MODEL_CALL)
    llm = _tree(attributes)
    fields = {"model": llm.get("model_name"), **_object(unpacked(llm.get("invocation_parameters")))}
    if tools := [_object(each.get("tool")).get("json_schema") for each in _items(llm.get("tools"))]:
        fields["tools"] = tools
    # The request as it was sent, where that was kept. The flattened messages lose some parts.
    sent = request_in(unpacked(attributes.get("input.value")))
    if sent and "model" in sent.fields and not _holds_text_only(sent.messages):
        request = Request(sent.messages, fields | sent.fields)
    elif listed := _items(llm.get("input_messages")):
        messages = [_message(_object(each.get("message"))) for each in listed]
        has_system = messages[0]["role"] == "system"
        request = Request(messages if has_system else with_system(messages, fields), fields)
    elif sent:
        request = Request(sent.messages, fields | sent.fields)
    else:
        raise Skip(CAPTURE_OFF)
    if _HIDDEN in str(request.messages):
        raise Skip("the tracer hid a part of its messages")
    return request


def _holds_text_only(messages: list[Any]) -> bool:
    return all(isinstance(message, str) for message in messages)


def _tree(attributes: dict[str, Any]) -> dict[str, Any]:
    """What lies under `llm.`, with each dotted key opened."""
    root: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith("llm."):
            _put(root, key.removeprefix("llm."), value)
    return root


def _put(holder: dict[str, Any], path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        holder[parent] = _object(holder.get(parent))
        holder = holder[parent]
    if isinstance(listed := unpacked(value) if last in _LISTS else None, list):
        # Phoenix's exports list the items, each with dotted keys of its own.
        for index, item in enumerate(listed):
            for key, inner in _object(item).items():
                _put(holder, f"{last}.{index}.{key}", inner)
    elif isinstance(value, dict) and last in _HOLDERS:
        for key, inner in value.items():
            _put(holder, f"{last}.{key}", inner)
    else:
        holder[last] = value


_LISTS = ("input_messages", "tools", "contents", "tool_calls")
_HOLDERS = ("message", "message_content", "tool_call", "tool")


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(numbered: Any) -> list[dict[str, Any]]:
    keys = sorted(_object(numbered), key=lambda key: (len(key), key))
    return [_object(numbered[key]) for key in keys]


def _message(flat: dict[str, Any]) -> dict[str, Any]:
    parts = [_part(_object(each.get("message_content"))) for each in _items(flat.get("contents"))]
    calls = [each.get("tool_call") for each in _items(flat.get("tool_calls"))]
    if name := flat.get("function_call_name"):
        calls = [
            {"function": {"name": name, "arguments": flat.get("function_call_arguments_json")}}
        ]
    own = {"role": flat.get("role"), "content": parts or flat.get("content"), "tool_calls": calls}
    return flat | own


def _part(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"image": {"image": {"url": url}}}:
            return {"image_url": url}
    return part
