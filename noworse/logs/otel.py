"""OpenTelemetry spans and events that follow the GenAI conventions, present or older."""

import re
from collections.abc import Iterator
from typing import Any

from noworse.logs.entries import CAPTURE_OFF, NO_MODEL_CALL, TRUNCATED, Skip
from noworse.logs.normalize import unpacked

_FLATTENED = re.compile(r"gen_ai\.prompt\.(\d{1,6})\.(?:tool_calls\.(\d+)\.)?(\w+)")
_FUNCTION = re.compile(r"llm\.request\.functions\.(\d+)\.(\w+)")
_REQUEST = "gen_ai.request."
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
MODEL_CALLS = ("chat", "completion", "responses", "messages", "generate_content", "content_stream")
"""How the name of a call to a model ends, by the conventions or in LiteLLM (`acompletion`)."""
COLUMN = "attributes."
_NAMESPACES = ("llm", "openinference", "span", "input")
_ENVELOPES = ("resourceSpans", "scopeSpans", "resourceLogs", "scopeLogs")
_LEVELS = (*_ENVELOPES, "spans", "logRecords")


def is_envelope(entry: dict[str, Any]) -> bool:
    return not entry.keys().isdisjoint(_ENVELOPES)


def spans(entry: Any) -> Iterator[Any]:
    level = next((key for key in _LEVELS if isinstance(entry, dict) and key in entry), None)
    if level is None:
        yield entry
    elif isinstance(entry[level], list):
        for inner in entry[level]:
            yield from spans(inner)


def attributes_of(holder: Any) -> dict[str, Any]:
    """From OTLP's list of keys and typed values, or from a plain object."""
    found = holder.get("attributes") if isinstance(holder, dict) else None
    if found is None and isinstance(holder, dict):
        # Phoenix exports a table, with a column for each attribute.
        return {k[len(COLUMN) :]: v for k, v in holder.items() if k.startswith(COLUMN) and v}
    return _dotted(found) if isinstance(found := unpacked(found), dict) else _pairs(found)


def _dotted(attributes: dict[str, Any]) -> dict[str, Any]:
    """Some stores nest the attributes by the parts of their names."""
    if not any(isinstance(attributes.get(key), dict) for key in _NAMESPACES):
        return attributes
    flat: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.rpartition(".")[2] in _NAMESPACES and isinstance(value, dict):
            flat |= {f"{key}.{name}": item for name, item in _dotted(value).items()}
        else:
            flat[key] = value
    return flat


def span_messages(span: dict[str, Any], attributes: dict[str, Any]) -> list[Any]:
    is_genai = any(key.startswith("gen_ai.") for key in attributes)
    operation = str(attributes.get("gen_ai.operation.name") or "chat")
    if not (is_genai and operation.endswith(MODEL_CALLS)):
        raise Skip(NO_MODEL_CALL)
    listed = span.get("events")
    events = (
        [event for event in listed if isinstance(event, dict)] if isinstance(listed, list) else []
    )
    for event in events:
        attributes = attributes_of(event) | attributes
    content = attributes.get("gen_ai.input.messages") or attributes.get("gen_ai.prompt")
    messages = unpacked(content) or _flattened(attributes) or list(_from_events(events))
    if not messages:
        raise Skip(CAPTURE_OFF)
    if isinstance(messages, str) and messages.startswith(("[", "{")):
        raise Skip(TRUNCATED)
    return with_instructions(messages if isinstance(messages, list) else [messages], attributes)


def with_instructions(messages: list[Any], attributes: dict[str, Any]) -> list[Any]:
    system = unpacked(attributes.get("gen_ai.system_instructions"))
    opening = [{"role": "system", "parts": system}] if system else []
    return messages if messages[:1] == opening else opening + messages


def request_fields(attributes: dict[str, Any]) -> dict[str, Any]:
    fields = {k.removeprefix(_REQUEST): v for k, v in attributes.items() if k.startswith(_REQUEST)}
    functions: dict[str, dict[str, Any]] = {}
    for key, value in attributes.items():
        if found := _FUNCTION.fullmatch(key):
            functions.setdefault(found[1], {})[found[2]] = value
    if tools := attributes.get("gen_ai.tool.definitions") or list(functions.values()):
        fields["tools"] = tools
    own = unpacked(attributes.get("model_request_parameters"))
    return _of_pydantic_ai(own) | fields if isinstance(own, dict) else fields


def _of_pydantic_ai(own: dict[str, Any]) -> dict[str, Any]:
    """It keeps the tools and the schema in an attribute of its own."""
    if own.get("output_mode") == "prompted":
        raise Skip("Pydantic AI put the schema into the prompt, and the span does not show where")
    lists = (own.get(key) for key in ("function_tools", "output_tools", "builtin_tools"))
    tools = [tool for listed in lists if isinstance(listed, list) for tool in listed]
    fields: dict[str, Any] = {"tools": tools}
    if tools and own.get("allow_text_output") is False:
        fields["tool_choice"] = "required"
    match own:
        case {"output_mode": "native", "output_object": {"json_schema": schema, **named}}:
            fields["response_format"] = {"schema": schema, **named}
    return fields


def _pairs(listed: Any) -> dict[str, Any]:
    pairs = listed if isinstance(listed, list) else []
    return {str(p.get("key")): _value(p.get("value")) for p in pairs if isinstance(p, dict)}


def _value(typed: Any) -> Any:
    match typed:
        case {"stringValue": value} | {"boolValue": value} | {"doubleValue": value}:
            return value
        case {"intValue": value}:
            return int(value) if re.fullmatch(r"-?[0-9]{1,20}", str(value)) else value
        case {"arrayValue": {"values": list(values)}}:
            return [_value(value) for value in values]
        case {"kvlistValue": {"values": values}}:
            return _pairs(values)
    return None


def _flattened(attributes: dict[str, Any]) -> list[Any]:
    messages: dict[int, dict[str, Any]] = {}
    calls: dict[tuple[int, str], dict[str, Any]] = {}
    for key, value in attributes.items():
        if found := _FLATTENED.fullmatch(key):
            message = messages.setdefault(index := int(found[1]), {})
            holder = calls.setdefault((index, found[2]), {}) if found[2] else message
            holder[found[3]] = value
    for index, message in messages.items():
        if own := [call | {"type": "tool_call"} for at, call in calls.items() if at[0] == index]:
            message["tool_calls"] = own
    return [messages[index] for index in sorted(messages)]


def _from_events(events: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for event in events:
        if found := _MESSAGE_EVENT.fullmatch(str(event.get("name"))):
            fields = attributes_of(event)
            body = unpacked(fields.get("gen_ai.event.content"))
            fields = body if isinstance(body, dict) else fields
            yield {**fields, "role": found[1], "tool_call_id": fields.get("id")}
