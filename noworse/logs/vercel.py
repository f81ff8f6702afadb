"""Spans of Vercel's AI SDK."""

from typing import Any

from noworse.logs.entries import CAPTURE_OFF, NO_MODEL_CALL, TRUNCATED, Skip
from noworse.logs.normalize import unpacked
from noworse.logs.requests import Request, with_system

LAYOUT = "Vercel AI SDK"
WITHIN_AN_OBJECT = "lacks its schema, which is in the `generateObject` or `streamObject` span"

_OBJECTS = ("ai.generateObject", "ai.streamObject")
_SETTING = "ai.settings."


def is_span(attributes: dict[str, Any]) -> bool:
    return "ai.operationId" in attributes or "ai.prompt.messages" in attributes


def span_request(attributes: dict[str, Any]) -> Request:
    """Each call to a model has a span within that of the SDK's function."""
    operation = str(attributes.get("ai.operationId", ".doGenerate"))
    fields = {k.removeprefix(_SETTING): v for k, v in attributes.items() if k.startswith(_SETTING)}
    fields["model"] = attributes.get("ai.model.id")
    if operation in _OBJECTS:
        return _object_request(attributes, fields)
    if operation.startswith(_OBJECTS):
        raise Skip(WITHIN_AN_OBJECT)
    if not operation.endswith((".doGenerate", ".doStream")):
        raise Skip(NO_MODEL_CALL)
    fields["tools"] = attributes.get("ai.prompt.tools") or []
    fields["tool_choice"] = attributes.get("ai.prompt.toolChoice")
    return Request(_content(attributes, "ai.prompt.messages", list), fields)


def _object_request(attributes: dict[str, Any], fields: dict[str, Any]) -> Request:
    prompt = _content(attributes, "ai.prompt", dict)
    said = prompt.get("messages") or prompt.get("prompt")
    messages = said if isinstance(said, list) else [{"role": "user", "content": said}]
    schema = {
        "name": attributes.get("ai.schema.name", "response"),
        "description": attributes.get("ai.schema.description"),
        "schema": unpacked(attributes.get("ai.schema")),
    }
    fields["response_format"] = schema if schema["schema"] else {"type": "json_object"}
    return Request(with_system(messages, prompt), fields | {"tools": []})


def _content(attributes: dict[str, Any], key: str, kind: type) -> Any:
    if not (content := unpacked(attributes.get(key))):
        raise Skip(CAPTURE_OFF)
    if not isinstance(content, kind):
        raise Skip(TRUNCATED)
    return content
