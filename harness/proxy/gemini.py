"""Google's generateContent, as a server reads and writes it."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from msgspec import structs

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
    require_known,
)

PARAMETERS = {
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "maxOutputTokens": "max_tokens",
    "stopSequences": "stop",
    "seed": "seed",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
    "thinkingConfig": "thinking",
    "safetySettings": "safety_settings",
}
"""The name of each in a chat completion, or in the note that says it was dropped."""

_FORM = ("responseMimeType", "responseSchema", "responseJsonSchema", "candidateCount")
_PARTS = ("contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "model")
_MODES = {"AUTO": "auto", "VALIDATED": "auto", "ANY": "required", "NONE": "none"}
_UNSIGNED = b64encode(b"skip_thought_signature_validator").decode()
"""Google's mark for another model's call. Without it, Gemini 3 could not take a tool loop over."""


def camel(fields: Any) -> Json:
    """Google takes both spellings of a field's name, and its SDKs mix them."""
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {re.sub(r"_(.)", lambda m: m[1].upper(), k): v for k, v in pairs if is_given(v)}


def chat_request(given: Json, model: str, stream: bool) -> ClientRequest:
    """Raises `RefusedPart` for what a chat completion has no place for."""
    given = camel(given)
    require_known(given, (*_PARTS, "safetySettings"), "request")
    config = camel(given.get("generationConfig"))
    require_known(config, (*PARAMETERS, *_FORM), "generationConfig")
    if config.get("candidateCount", 1) != 1:
        raise RefusedPart("generationConfig.candidateCount", "must be 1 for another vendor.")
    body = {PARAMETERS[key]: value for key, value in (given | config).items() if key in PARAMETERS}
    body |= _form(config) | _choice(camel(given.get("toolConfig")))
    for tool, place in objects_in(given.get("tools", []), "tools"):
        require_known(camel(tool), ("functionDeclarations",), place)
    if functions := list(declarations(given)):
        body["tools"] = [{"type": "function", "function": each} for each in functions]
    system = system_text(given)
    body["messages"] = [{"role": "system", "content": system}] if system else []
    body["messages"] += _messages(given.get("contents"))
    return ClientRequest(model=model, body=body, stream=stream)


def system_text(given: Json) -> str:
    parts = camel(given.get("systemInstruction") or given.get("system_instruction")).get("parts")
    listed = [parts] if isinstance(parts, dict) else parts or ()
    return "\n\n".join(part.get("text", "") for part in listed)


def declarations(given: Json) -> Iterator[Json]:
    """Its functions, with their parameters as JSON Schema."""
    for tool in given.get("tools") or ():
        for each in map(camel, camel(tool).get("functionDeclarations", ())):
            schema = each.get("parametersJsonSchema") or _json_schema(each.get("parameters"))
            described = {key: each[key] for key in ("name", "description") if key in each}
            yield described | {"parameters": schema or {"type": "object", "properties": {}}}


def _json_schema(given: Any) -> Json:
    schema = camel(given)
    schema.pop("propertyOrdering", None)
    if kind := schema.get("type"):
        schema["type"] = kind.lower() if isinstance(kind, str) else kind
    if "items" in schema:
        schema["items"] = _json_schema(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = list(map(_json_schema, schema["anyOf"]))
    if "properties" in schema:
        schema["properties"] = {k: _json_schema(v) for k, v in schema["properties"].items()}
    return {"anyOf": [schema, {"type": "null"}]} if schema.pop("nullable", False) else schema


def _form(config: Json) -> Json:
    media = config.get("responseMimeType", "text/plain")
    if media == "text/plain":
        return {}
    if media != "application/json":
        raise RefusedPart("generationConfig.responseMimeType", "must be JSON or plain text.")
    if schema := config.get("responseJsonSchema") or _json_schema(config.get("responseSchema")):
        named = {"name": "result", "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": named}}
    return {"response_format": {"type": "json_object"}}


def _choice(config: Json) -> Json:
    calling = camel(config.get("functionCallingConfig"))
    mode, names = _MODES.get(str(calling.get("mode")).upper()), calling.get("allowedFunctionNames")
    if mode == "required" and names and len(names) == 1:
        return {"tool_choice": {"type": "function", "function": {"name": names[0]}}}
    return {"tool_choice": mode} if mode else {}


def _messages(contents: object) -> Iterator[Message]:
    """A call may have no id, and then its result is the next one with its name."""
    waiting: list[ToolCall] = []
    for number, (content, place) in enumerate(objects_in(contents, "contents")):
        calls, parts = list[ToolCall](), []
        for part, at in objects_in(content.get("parts", []), f"{place}.parts"):
            part = camel(part)
            if call := part.get("functionCall"):
                call_id = call.get("id") or f"call{number:03}{len(calls):02}"
                calls.append(ToolCall(call_id, call["name"], as_text(call.get("args") or {})))
            elif result := part.get("functionResponse"):
                yield _result(result, waiting, at)
            elif not part.get("thought") and part.keys() - {"thoughtSignature"}:
                parts.append(_part(part, at))
        waiting += calls
        role = "assistant" if content.get("role") == "model" else "user"
        only_text = all(part["type"] == "text" for part in parts)
        joiner = "" if role == "assistant" else "\n"
        said = joiner.join(part["text"] for part in parts) if only_text else parts
        if calls:
            yield {"role": role, "content": said or None, "tool_calls": list(map(proposal, calls))}
        elif said:
            yield {"role": role, "content": said}


def _result(result: Json, waiting: list[ToolCall], place: str) -> Message:
    named = [call for call in waiting if call.name == result.get("name")]
    if not named:
        raise RefusedPart(place, "answers no call.")
    waiting.remove(call := next((each for each in named if each.id == result.get("id")), named[0]))
    return {"role": "tool", "tool_call_id": call.id, "content": as_text(result.get("response", {}))}


def _part(part: Json, place: str) -> Json:
    if "text" in part:
        return {"type": "text", "text": part["text"]}
    if not (inline := camel(part.get("inlineData"))):
        raise RefusedPart(place, "is neither text nor a file that is sent whole.")
    # Google's SDK writes the URL-safe alphabet, which a data URL does not take.
    url = f"data:{inline['mimeType']};base64,{inline['data'].replace('-', '+').replace('_', '/')}"
    return media_part(url, is_image=inline["mimeType"].startswith("image/"))


class GeminiWriter:
    def __init__(self, request: ClientRequest) -> None:
        self._model = request.model

    def whole(self, completion: Completion) -> Json:
        text = completion.text or completion.refusal
        parts: list[Json] = [{"text": text}] if text or not completion.calls else []
        parts += map(_function_call, completion.calls)
        finishes = {Outcome.TRUNCATED: "MAX_TOKENS", Outcome.REFUSAL: "SAFETY"}
        finish, usage = finishes.get(completion.outcome, "STOP"), completion.usage or Usage()
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
            "modelVersion": completion.model,
            "usageMetadata": {
                "promptTokenCount": usage.prompt,
                "candidatesTokenCount": usage.output,
                "cachedContentTokenCount": usage.cached,
                "totalTokenCount": usage.prompt + usage.output,
            },
        }

    def start(self, model: str) -> bytes:
        self._model = model
        return b""

    def text(self, piece: str) -> bytes:
        content = {"role": "model", "parts": [{"text": piece}]}
        return event({"candidates": [{"content": content}], "modelVersion": self._model})

    def end(self, completion: Completion) -> bytes:
        return event(self.whole(structs.replace(completion, text="")))

    def fail(self, failure: Failure) -> bytes:
        error = {"code": failure.status, "message": failure.message, "status": "UNAVAILABLE"}
        return event({"error": error})


def _function_call(call: ToolCall) -> Json:
    made = {"id": call.id, "name": call.name, "args": arguments_object(call)}
    return {"functionCall": made, "thoughtSignature": _UNSIGNED}
