"""Messages as any provider or tracer writes them, in the one form of OpenAI's chat API."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jiter import from_json

from noworse.core.messages import MEDIA_PARTS, Message
from noworse.logs.entries import PRINTED, Skip

REASONING_DROPPED = "Reasoning parts were dropped, since no other model can take them"
_UNKNOWN_MESSAGE = "holds a message in a form that is not known"
_ROLES = {role: role for role in ("system", "user", "assistant", "tool")}
_ROLES |= {"developer": "system", "human": "user", "function": "tool"}
_ROLES |= {"ai": "assistant", "model": "assistant"}
_SPEAKERS = ("system", "user", "assistant")
_REASONING: tuple[str, ...] = ("thinking", "redacted_thinking", "reasoning")
_REASONING += ("Microsoft.Extensions.AI.TextReasoningContent",)
_REASONING_KEYS = frozenset({"reasoning", "reasoning_content", "thinking_blocks"})
_PRINTED_OBJECT = re.compile(
    r"""\s*[\[({]*\s*(?:'?\w+'?[:=]\s?\[*)?(?:"""
    r"""\w*(?:Message|Request|Prompt|Content|Part)\w*\(\w+=|<[\w.]+ object at 0x"""
    r"""|(?:role|content)=(?:['"\[]|<\w+\.).*\s\w+=|'(?:role|content)':\s'|\[?object\sObject\])""",
    re.DOTALL,
)
_URL = re.compile(r"https?://|data:")
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")
_LANGCHAIN_CLASS = re.compile(r"(System|Human|AI|Tool|Function|Chat)Message(?:Chunk)?")


def unpacked(value: Any) -> Any:
    """The list or object that a text holds as JSON, perhaps twice encoded. Else `value` itself."""
    if isinstance(value, str) and value.lstrip()[:2].startswith(("[", "{", '"[', '"{')):
        try:
            inner = unpacked(from_json(value.encode()))
        except ValueError:
            return value
        return value if isinstance(inner, str) else inner
    return value


def as_spaced_text(value: Any) -> str:
    """JSON as Python's apps send it. Ids of imported cases depend on the spaces."""
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def normalised(items: list[Any], notes: set[str]) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        is_usual = isinstance(item, dict) and len(item) == 2 and item.get("role") in _SPEAKERS
        if is_usual and type(text := item.get("content")) is str and text:
            messages.append({"role": item["role"], "content": text})
            continue
        for message in _messages(item, notes):
            previous = messages[-1] if messages else {}
            # The Responses API lists the calls of one turn one by one.
            if previous.get("role") == "assistant" and message.get("content", "") is None:
                previous.setdefault("tool_calls", []).extend(message["tool_calls"])
            else:
                messages.append(message)
    return messages


def _messages(item: Any, notes: set[str]) -> list[Message]:
    if not isinstance(item, dict):
        return _bare_message(item, notes)
    if "role" not in item:
        item = _from_langchain(item)
    role = _ROLES.get(str(item.get("role") or item.get("type")).lower())
    if role == "tool" and "parts" not in item and not _lists_results(item.get("content")):
        return _tool_message(item)
    if role or "parts" in item:
        return _of_role(role or "user", item, notes)
    if "additional_kwargs" in item and isinstance(item.get("role"), str):
        # Langfuse's handler for LangChain.js names a result's role after its tool.
        return [_result(item.get("tool_call_id"), item["role"], item.get("content"))]
    if "role" in item or "type" not in item:
        raise Skip(_UNKNOWN_MESSAGE)
    return _of_role("assistant", {"content": [item]}, notes)


def _bare_message(item: Any, notes: set[str]) -> list[Message]:
    match item:
        case [str(role), content] if role in _ROLES:
            return _messages({"role": role, "content": content}, notes)
        case str() if _PRINTED_OBJECT.match(item):
            raise Skip(PRINTED)
    return _of_role("user", {"content": item}, notes)


def _from_langchain(item: dict[str, Any]) -> dict[str, Any]:
    """LangChain serializes a message as the call of its class, or as its type and data."""
    match item:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            kind = _LANGCHAIN_CLASS.fullmatch(name)
            return {"role": kind and kind[1], **fields}
        case {"type": str(role), "data": dict(fields)} if role in _ROLES:
            return {**fields, "role": role}
        case {"lc": _, "type": "not_implemented"}:
            raise Skip(PRINTED)
    return item


def _lists_results(content: Any) -> bool:
    match content:
        case [{"type": "tool-result"}, *_]:
            return True
    return False


def _tool_message(item: dict[str, Any]) -> list[Message]:
    content = item.get("content")
    if isinstance(content, dict) and content.get("type") == "function":
        # Langfuse's LangChain handler lists the definitions of tools as messages.
        return []
    return [_result(item.get("tool_call_id"), item.get("name"), content)]


def _of_role(role: str, item: dict[str, Any], notes: set[str]) -> list[Message]:
    content = item.get("content", item.get("parts"))
    if isinstance(content, str) and len(item) <= 2:
        return [{"role": role, "content": content}] if content else []
    if any(item[key] for key in _REASONING_KEYS & item.keys()):
        notes.add(REASONING_DROPPED)
    parts = content if isinstance(content, list) else [content] if content else []
    pieces = [piece for part in [*parts, *_listed_calls(item)] if (piece := _piece(part, notes))]
    # LangChain lists Anthropic's calls in the content, and again beside it.
    pieces = [p for n, p in enumerate(pieces) if not (p.get("id") and p in pieces[:n])]
    results = [piece for piece in pieces if "role" in piece]
    calls = [piece for piece in pieces if piece.get("type") == "function"]
    said = [piece for piece in pieces if piece.get("type") not in (None, "function")]
    message: Message = {"role": role, "content": said or None}
    if len(said) == 1 and "text" in said[0]:
        message["content"] = said[0]["text"]
    if calls:
        message |= {"role": "assistant", "tool_calls": calls}
    return [*results, message] if said or calls else results


def _listed_calls(item: dict[str, Any]) -> Iterator[Any]:
    extra = item.get("additional_kwargs")
    calls = item.get("tool_calls") or (isinstance(extra, dict) and extra.get("tool_calls"))
    if isinstance(calls := unpacked(calls), list):
        yield from calls
    elif item.get("function_call"):
        yield {"function": item["function_call"]}


def _piece(part: Any, notes: set[str]) -> Message | None:
    """A part of a message's content, a tool call, or a tool's whole message."""
    match part:
        case {"type": str(kind)} if kind in _REASONING:
            notes.add(REASONING_DROPPED)
        case {"thought": True} | {"reasoningContent": _}:
            notes.add(REASONING_DROPPED)
        case (
            str(text)
            | {"text": str(text)}
            | {"type": "text", "content": str(text)}
            | {"refusal": str(text)}
        ):
            return {"type": "text", "text": text} if text else None
        case _:
            return _tool_piece(part) or _media_piece(part)
    return None


def _tool_piece(part: Any) -> Message | None:
    match part:
        case {"function": dict(call)}:
            return _call(part.get("id"), call)
        case {"functionCall": dict(call)} | {"function_call": dict(call)}:
            return _call(call.get("id"), call)
        case {"type": "tool_use" | "tool_call" | "function_call"}:
            return _call(part.get("call_id") or part.get("id"), part)
        case {"type": "tool-call"}:
            return _call(part.get("toolCallId"), part | {"name": part.get("toolName")})
        case {"type": "tool-result"}:
            output = _first(part, "output", "result")
            is_typed = "output" in part and isinstance(output, dict) and "value" in output
            content = output["value"] if is_typed else output
            return _result(part.get("toolCallId"), part.get("toolName"), content)
        case {"name": str(), "args": dict()}:
            return _call(part.get("id"), part)
        case {"functionResponse": dict(reply)} | {"function_response": dict(reply)}:
            return _result(reply.get("id"), reply.get("name"), reply.get("response"))
        case {"type": "tool_result" | "tool_call_response" | "function_call_output"}:
            call_id = _first(part, "tool_use_id", "call_id", "id")
            content = _first(part, "content", "result", "response", "output")
            return _result(call_id, part.get("name"), content)
    return None


def _media_piece(part: Any) -> Message:
    match part:
        case (
            {"image_url": str(url)}
            | {"type": "image", "source": {"url": str(url)}}
            | {"type": "uri", "modality": "image", "uri": str(url)}
        ):
            return _image(url)
        case (
            {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}
            | {"inline_data": {"mime_type": str(kind), "data": str(data)}}
            | {"inlineData": {"mimeType": str(kind), "data": str(data)}}
            | {"type": "blob", "mime_type": str(kind), "content": str(data)}
            | {"type": "file", "mediaType": str(kind), "data": str(data)}
            | {"type": "image", "mimeType": str(kind), "image": str(data)}
            | {"type": "image", "mime_type": str(kind), "base64": str(data)}
        ) if kind.startswith("image/"):
            return _image(data if _URL.match(data) else f"data:{kind};base64,{data}")
        case {"image": {"format": str(kind), "source": {"bytes": str(data)}}} if _BASE64.fullmatch(
            data
        ):
            return _image(f"data:image/{kind};base64,{data}")
        case {"type": "image", "image": str(url)} | {"type": "image", "url": str(url)} if (
            _URL.match(url)
        ):
            return _image(url)
        case {"image_url": {"url": dict()}} | {"file": {"file_data": dict()}}:
            raise Skip("holds a file that the tracer stores elsewhere")
        case {"type": str(kind)} if kind in MEDIA_PARTS and isinstance(part.get(kind), dict):
            return {"type": kind, kind: part[kind]}
    raise Skip(_UNKNOWN_MESSAGE)


def _image(url: str) -> Message:
    return {"type": "image_url", "image_url": {"url": url}}


def _call(call_id: Any, call: dict[str, Any]) -> Message:
    if not isinstance(name := call.get("name"), str):
        raise Skip(_UNKNOWN_MESSAGE)
    arguments = as_spaced_text(_first(call, "arguments", "args", "input") or {})
    function = {"name": name, "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function}


def _result(call_id: Any, name: Any, content: Any) -> Message:
    match content:
        case [{"type": "text", "text": str(text)}]:
            content = text
    text = "" if content is None else as_spaced_text(content)
    return {"role": "tool", "tool_call_id": call_id, "name": name, "content": text}


def _first(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
