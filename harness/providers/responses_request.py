"""A chat completion's request as OpenAI's Responses API takes it, with nothing stored there."""

from collections.abc import Iterator, Mapping
from typing import Any

from noworse.core.messages import OUTPUT_ITEMS, Message, as_text
from noworse.harness.providers.formats.reply import Json

SPELLINGS = {
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "verbosity": "text.verbosity",
    "response_format": "text.format",
}
"""Where the Responses API keeps each parameter that chat completions name otherwise."""


def responses_body(body: Json, reasons: bool) -> Json:
    """`reasons` says that the model does. The others refuse to be asked for their reasoning."""
    params = responses_params({key: value for key, value in body.items() if key != "messages"})
    wanted = {"include": ["reasoning.encrypted_content"]} if reasons else {}
    items = [item for message in body["messages"] for item in _items(message)]
    return {"store": False, **wanted, **params, "input": items}


def responses_params(params: Mapping[str, Any]) -> Json:
    """What is already in the Responses API's form stays as it is."""
    found = {name: value for name, value in params.items() if name not in SPELLINGS}
    for name in filter(params.__contains__, SPELLINGS):
        section, _, key = SPELLINGS[name].rpartition(".")
        value = _flat(params[name]) if name == "response_format" else params[name]
        if not section:
            found[key] = value
        elif isinstance(given := found.get(section, {}), dict):
            found[section] = {key: value} | given
    if isinstance(tools := found.get("tools"), list):
        found["tools"] = list(map(_tool, tools))
    if "tool_choice" in found:
        found["tool_choice"] = _flat(found["tool_choice"])
    return found


def _flat(value: Any) -> Any:
    """Chat completions put an object's fields under the name of its type."""
    match value:
        case {"type": str(kind)} if isinstance(value.get(kind), dict):
            flat = {"type": kind, **value[kind]}
            return flat | {"tools": list(map(_flat, flat["tools"]))} if "tools" in flat else flat
    return value


def _tool(tool: Any) -> Any:
    # Unless it is told otherwise, this API makes a schema strict, and so every argument required.
    defaults = {"strict": False, "parameters": {"type": "object", "properties": {}}}
    return defaults | _flat(tool) if isinstance(tool, dict) and "function" in tool else _flat(tool)


def _items(message: Message) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        answer = {"call_id": message["tool_call_id"], "output": as_text(content)}
        yield {"type": "function_call_output", **answer}
    elif role == "assistant":
        yield from _said(message)
    else:
        parts = list(map(_part, content)) if isinstance(content, list) else content
        yield {"type": "message", "role": role, "content": parts}


def _said(message: Message) -> Iterator[Json]:
    """The model's own items go back in their order: reasoning must precede what it led to."""
    calls = (
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    )
    for item in message.get(OUTPUT_ITEMS) or _text_items(message.get("content")):
        if item.get("type") != "function_call":
            yield item
        elif call := next(calls, None):
            yield item | call
    yield from calls


def _text_items(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        content = "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return [{"type": "message", "role": "assistant", "content": content}] if content else []


def _part(part: Json) -> Json:
    match part:
        case {"type": "text"}:
            return part | {"type": "input_text"}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "image_url", "image_url": str(url)}:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part
