"""The request in one record of a tracer, a gateway or a batch."""

import re
from contextlib import suppress
from typing import Any

from noworse.core.messages import SYSTEM_ROLES
from noworse.logs import openinference, otel, vercel
from noworse.logs.entries import NO_MODEL_CALL, PRINTED, TRUNCATED, Skip
from noworse.logs.normalize import unpacked
from noworse.logs.requests import Request, decoded, request_in, with_system, wrapped_request

_CUT_BY_LITELLM = re.compile(
    r"litellm_truncated skipped|base64_data truncated|truncated by litellm"
)
_TRANSCRIPT = re.compile(r"(system|developer|user|human): ", re.IGNORECASE)
_PRINTED_VALUE = re.compile(r"\s*([\[({]+\s*('|\w+\()|[A-Za-z_][\w.]*\(\w+=.*\)\s*$)", re.DOTALL)
_CUT_JSON = re.compile(r'\s*\[*\s*\{\s*"')


def span(entry: dict[str, Any], attributes: dict[str, Any]) -> tuple[str, Request]:
    """Its layout, and its request."""
    if openinference.is_span(attributes):
        return "OpenInference", openinference.span_request(attributes)
    if vercel.is_span(attributes):
        return vercel.LAYOUT, vercel.span_request(attributes)
    request = Request(otel.span_messages(entry, attributes), otel.request_fields(attributes))
    return "OpenTelemetry", _whole(request)


def langfuse(entry: dict[str, Any]) -> Request:
    """A generation that came as a span keeps the span's attributes, which say more."""
    metadata = _object(entry.get("metadata"))
    attributes = _object(metadata.get("attributes"))
    fields = _echoed(entry.get("output")) | otel.request_fields(attributes)
    fields |= _object(entry.get("modelParameters") or entry.get("model_parameters"))
    fields["model"] = entry.get("model") or entry.get("provided_model_name") or fields.get("model")
    fields |= {key: metadata[key] for key in ("tools", "response_format") if key in metadata}
    if openinference.is_span(attributes):
        with suppress(Skip):
            return openinference.span_request(attributes)
    if vercel.is_span(attributes):
        logged = {"ai.prompt.messages": entry.get("input"), "ai.prompt": entry.get("input")}
        return vercel.span_request(logged | attributes)
    request = _request(entry.get("input"), fields)
    # Its LangChain handler lists the definitions of tools as messages.
    if tools := [message["content"] for message in request.messages if _is_tool(message)]:
        request.fields["tools"] = tools
    return request._replace(messages=otel.with_instructions(request.messages, attributes))


def langsmith(entry: dict[str, Any]) -> Request:
    extra = _object(entry.get("extra"))
    model = _object(extra.get("metadata")).get("ls_model_name")
    fields = {"model": model, **_object(extra.get("invocation_params"))}
    match inputs := unpacked(entry.get("inputs")):
        case {"prompts": [str(prompt)]}:
            return Request([_plain_text(prompt)], fields)
    return _request(inputs, fields)


def braintrust(entry: dict[str, Any]) -> Request:
    return _request(entry.get("input"), _object(entry.get("metadata")))


def litellm(entry: dict[str, Any]) -> Request:
    if not str(entry["call_type"]).endswith(otel.MODEL_CALLS):
        raise Skip(NO_MODEL_CALL)
    if entry.get("status") == "failure":
        raise Skip("the call failed")
    # The proxy's table of spend holds `{}` for the messages, and the request in another column.
    logged = entry | _object(entry.get("model_parameters"))
    body = logged if unpacked(entry.get("messages")) else entry.get("proxy_server_request")
    return _whole(request_in(unpacked(body)))


def batch(entry: dict[str, Any]) -> Request:
    if "response" in entry and "body" not in entry:
        raise Skip("a batch's output, which holds no prompt; import the batch's input file")
    is_embedding = str(entry.get("url")).endswith("embeddings")
    if is_embedding or (request := wrapped_request(entry)) is None:
        raise Skip(NO_MODEL_CALL)
    return Request(request.messages, {"tools": []} | request.fields)


def _echoed(output: Any) -> dict[str, Any]:
    """A reply of the Responses API repeats these parts of its request."""
    reply = _object(output)
    keys = ("instructions", "tools", "text", "previous_response_id", "prompt")
    return {k: reply[k] for k in keys if k in reply} if reply.get("object") == "response" else {}


def _request(logged: Any, fields: dict[str, Any]) -> Request:
    """`logged` is whatever a tracer recorded as the input of a call to a model."""
    if (value := decoded(logged)) in (None, "", [], {}):
        raise Skip("has no input")
    match value:
        case {"args": [text], **rest} if isinstance(text, str) and not any(rest.values()):
            value = text
        case {"prompt": str(text)} | {"input": str(text)} if len(value) == 1:
            value = text
    if isinstance(value, str):
        request = Request([_plain_text(value)], {})
    elif not (found := request_in(value) or wrapped_request(value)):
        raise Skip("its input is no request to a model: it holds no messages")
    else:
        request = found
    first = request.messages[0] if request.messages else None
    has_system = isinstance(first, dict) and first.get("role") in SYSTEM_ROLES
    messages = request.messages if has_system else with_system(request.messages, fields)
    return Request(messages, fields | request.fields)


def _plain_text(text: str) -> str:
    if _CUT_JSON.match(text):
        raise Skip(TRUNCATED)
    if _PRINTED_VALUE.match(text):
        raise Skip(PRINTED)
    if _TRANSCRIPT.match(text):
        raise Skip("its messages were logged as one text, which cannot be split with certainty")
    return text


def _is_tool(message: Any) -> bool:
    match message:
        case {"role": "tool", "content": {"type": "function"}}:
            return True
    return False


def _whole(request: Request | None) -> Request:
    """LiteLLM leaves a mark in place of what it withholds or cuts, in its spans too."""
    if not (request and request.messages) or "redacted-by-litellm" in (
        text := str(request.messages)
    ):
        raise Skip("LiteLLM's logging of messages is off")
    if "truncated" in text and _CUT_BY_LITELLM.search(text):
        raise Skip("LiteLLM truncated its messages")
    return request


def _object(value: Any) -> dict[str, Any]:
    return found if isinstance(found := unpacked(value), dict) else {}
