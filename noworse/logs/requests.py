"""The request within some logged value: its messages, and the fields that stood beside them."""

import ast
import re
import warnings
from typing import Any, NamedTuple

from noworse.logs.entries import PRINTED, Skip
from noworse.logs.normalize import unpacked

MESSAGE_KEYS = ("messages", "contents")
SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_WRAPPERS = ("request", "body", "kwargs", "input", "params", "payload")
_OF_A_MESSAGE = frozenset({"role", "parts", "lc"})
_LITERAL_MESSAGES = re.compile(r"\s*[\[{(].*?'(role|messages|contents)': ", re.DOTALL)
_LONGEST_LITERAL = 1 << 20


class Request(NamedTuple):
    messages: list[Any]
    fields: dict[str, Any]
    """The model, tools, schema and parameters, in whatever form they were logged."""


def request_in(value: Any) -> Request | None:
    """A request to OpenAI, Anthropic or Gemini, or a bare list of messages."""
    if isinstance(value, list):
        listed = _one_of_a_batch(value)
        return Request(listed, {}) if lists_objects(listed) and _is_message(listed[0]) else None
    if not isinstance(value, dict):
        return None
    found = value.get("messages") or value.get("contents")
    if not found and "model" in value and isinstance(value.get("input"), str | list):
        found = value["input"]
    if not found:
        return None
    listed = found if isinstance(found, list) else decoded(found)
    messages = _one_of_a_batch(listed) if isinstance(listed, list) else [found]
    fields = value | config if isinstance(config := value.get("config"), dict) else value
    return Request(with_system(messages, fields), fields)


def wrapped_request(entry: Any, depth: int = 3) -> Request | None:
    """A home-made log keeps the request under keys of its own."""
    if not isinstance(entry, dict) or not depth:
        return None
    if request := request_in(entry):
        return request
    for key in _WRAPPERS:
        if key in entry and (request := wrapped_request(decoded(entry[key]), depth - 1)):
            return request
    for key, value in entry.items():
        if key not in _WRAPPERS and (request := wrapped_request(value, depth - 1)):
            return request
    return None


def with_system(messages: list[Any], fields: dict[str, Any]) -> list[Any]:
    """Most APIs take the system prompt beside the messages. Some tracers log it in both places."""
    for key in SYSTEM_KEYS:
        if system := fields.get(key):
            message = {**(system if isinstance(system, dict) else {"content": system})}
            message["role"] = "system"
            return messages if messages[:1] == [message] else [message, *messages]
    return messages


def decoded(value: Any) -> Any:
    """What a text holds as JSON, or as messages that Python printed as plain lists and dicts."""
    found = unpacked(value)
    if isinstance(found, str) and len(found) < _LONGEST_LITERAL and _LITERAL_MESSAGES.match(found):
        try:
            with warnings.catch_warnings(action="ignore"):
                literal = ast.literal_eval(found.strip())
            return _as_json(literal)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise Skip(PRINTED) from None
    return found


def lists_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _as_json(literal: Any) -> Any:
    match literal:
        case dict():
            return {str(key): _as_json(item) for key, item in literal.items()}
        case list() | tuple():
            return [_as_json(item) for item in literal]
        case str():
            return literal.encode().decode()
        case int() | float() | None:
            return literal
    raise TypeError


def _is_message(item: dict[str, Any]) -> bool:
    return bool(item.keys() & _OF_A_MESSAGE) or item.get("type") in ("system", "human")


def _one_of_a_batch(listed: list[Any]) -> list[Any]:
    """LangChain logs a list of conversations, which holds one."""
    if not (listed and isinstance(listed[0], list) and lists_objects(listed[0])):
        return listed
    if len(listed) > 1:
        raise Skip("holds several conversations")
    return listed[0]
