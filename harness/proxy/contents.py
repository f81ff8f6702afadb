"""What an app's request says in any format: its instructions, its tools, and their results."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from noworse.core.messages import SYSTEM_ROLES, objects_among
from noworse.harness.proxy import gemini
from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.exchange import RefusedPart

_HARMLESS = ("function", "web_search", "file_search", "code_interpreter")
"""Kinds of OpenAI's tools whose calls the proxy reads, or that change nothing outside."""


class ToolResult(NamedTuple):
    call_id: str
    name: str
    """Given only at Gemini, whose calls may have no id."""
    value: Any


def system_text(asked: AppRequest) -> str:
    body = asked.body
    if asked.wire == "gemini":
        return gemini.system_text(body)
    first = next(iter(objects_among(body.get("messages") or body.get("input"))), {})
    opening = first.get("content") if first.get("role") in SYSTEM_ROLES else ""
    return str(_text(body.get("system") or body.get("instructions") or opening or ""))


def first_words(asked: AppRequest) -> str:
    """The user's first message, which stays the same throughout a conversation."""
    items = asked.body.get("messages") or asked.body.get("input") or asked.body.get("contents")
    first = next((item for item in objects_among(items) if item.get("role", "user") == "user"), {})
    return str(_text(first.get("content") or first.get("parts")) or items)


def wants_json(asked: AppRequest) -> bool:
    body = asked.body
    holders = objects_among([body.get("text"), body.get("output_config")])
    formats = objects_among(
        [body.get("response_format"), *(each.get("format") for each in holders)]
    )
    mime = gemini.camel(body.get("generationConfig")).get("responseMimeType")
    return mime == "application/json" or any("json" in str(f.get("type")) for f in formats)


def offered_tools(asked: AppRequest) -> dict[str, Any]:
    """The JSON Schema of each tool's arguments, or None, by name."""
    tools = objects_among(asked.body.get("tools"))
    listed = gemini.declarations(asked.body) if asked.wire == "gemini" else tools
    flat = (tool.get("function") or tool for tool in listed)
    return {t["name"]: t.get("parameters") or t.get("input_schema") for t in flat if "name" in t}


def tool_results(asked: AppRequest) -> Iterator[ToolResult]:
    """In the order of the conversation."""
    body = asked.body
    for item in objects_among(body.get("messages") or body.get("input") or body.get("contents")):
        if item.get("role") == "tool" and "tool_call_id" in item:
            yield ToolResult(item["tool_call_id"], "", _text(item.get("content")))
        elif item.get("type") == "function_call_output":
            yield ToolResult(item.get("call_id", ""), "", _text(item.get("output")))
        for part in objects_among(item.get("content") or item.get("parts")):
            if part.get("type") == "tool_result":
                value = _text(part.get("content"))
                told = {"error": value or True} if part.get("is_error") else value
                yield ToolResult(part.get("tool_use_id", ""), "", told)
            elif result := part.get("functionResponse") or part.get("function_response"):
                value = _unwrapped(result.get("response"))
                yield ToolResult(result.get("id") or "", result.get("name", ""), value)


def require_checkable(asked: AppRequest) -> None:
    """Raises `RefusedPart` where a tool could run without the proxy having seen its call."""
    body, why = asked.body, "would let a tool run before noworse has checked its call."
    for key in ("functions", "mcp_servers", "background"):
        if body.get(key):
            raise RefusedPart(key, why, "Use function tools, under `tools`.")
    tools = objects_among(body.get("tools"))
    for place, tool in enumerate(tools if asked.dialect == "openai" else ()):
        if not str(tool.get("type", "function")).startswith(_HARMLESS):
            raise RefusedPart(f"tools[{place}]", why, "Use function tools.")
    config = gemini.camel(body.get("generationConfig")) if tools else {}
    if tools and (body.get("n") or config.get("candidateCount") or 1) != 1:
        raise RefusedPart("n", why, "Ask for one reply at a time.")


def _text(content: Any) -> Any:
    parts = objects_among(content)
    return "".join(str(part.get("text", "")) for part in parts) if parts else content


def _unwrapped(response: Any) -> Any:
    """Gemini takes only objects, so SDKs put what a function returned under one of these keys."""
    wrappers = ("result", "output", "return_value", "content")
    if isinstance(response, dict) and len(keys := list(response.keys() - {"name"})) == 1:
        return response[keys[0]] if keys[0] in wrappers else response
    return response
