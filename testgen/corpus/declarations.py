"""Tools and a reply's schema in OpenAI's form, from a chat workflow's files or from a case."""

import re
from typing import Any

from noworse.core.errors import InputError, Where

MAX_DEPTH = 48
_TOOL_FORM = 'Write [{"type": "function", "function": {"name": ..., "parameters": {...}}}].'
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,128}")


def to_tools(found: Any, where: Where) -> tuple[dict[str, Any], ...]:
    """OpenAI's older and flat forms are read too, and so is Anthropic's."""
    listed = found.get("tools", [found]) if isinstance(found, dict) else found
    if not isinstance(listed, list) or not listed:
        raise InputError("This is not a list of tools.", _TOOL_FORM, where)
    tools: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(listed, 1):
        tool = _tool(entry, number, where)
        if tools.setdefault(name := tool["function"]["name"], tool) is not tool:
            raise InputError(f"Two tools are called `{name}`.", "Rename one.", where)
    return tuple(tools.values())


def _tool(entry: Any, number: int, where: Where) -> dict[str, Any]:
    match entry:
        case {"function": {"name": str()}} if entry.get("type", "function") == "function":
            tool = {"type": "function", **entry}
        case {"name": str()} if entry.get("type", "function") in ("function", "custom"):
            renamed = {"input_schema": "parameters"}
            function = {renamed.get(key, key): entry[key] for key in entry if key != "type"}
            tool = {"type": "function", "function": function}
        case _:
            raise InputError(f"Tool {number} is not a function with a name.", _TOOL_FORM, where)
    name, parameters = tool["function"]["name"], tool["function"].get("parameters", {})
    if not _TOOL_NAME.fullmatch(name):
        raise InputError(f"`{name}` cannot name a tool.", "Use letters, digits, - and _.", where)
    if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
        remedy = 'Write {"type": "object", "properties": {...}}.'
        raise InputError(f"The parameters of `{name}` are not an object's schema.", remedy, where)
    return tool


def to_response_format(found: Any, where: Where) -> dict[str, Any]:
    """From a bare JSON Schema, or from OpenAI's `{name, strict, schema}` around one."""
    match found:
        case {"type": "json_object"}:
            return {"type": "json_object"}
        case {"json_schema": {"schema": dict()} as wrapped} | ({"schema": dict()} as wrapped):
            named = {"name": "result", **wrapped}
        case dict(schema):
            named = {"name": "result", "schema": schema}
        case _:
            raise InputError("This is no JSON Schema.", "Write one JSON object.", where)
    return {"type": "json_schema", "json_schema": named}


def shallow(found: Any, where: Where) -> Any:
    """The libraries that read a schema use several stack frames for each of its levels."""
    level = [found]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in _containers(level))
        if not (level := [item for items in inner for item in items]):
            return found
    if _containers(level):
        raise InputError(f"It is nested over {MAX_DEPTH} deep.", "Flatten it.", where)
    return found


def _containers(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]
