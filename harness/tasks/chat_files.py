"""The files of a chat workflow: prompts, tool schemas, the result's schema and demonstrations."""

import re
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError, Where
from noworse.harness.tasks.chat_history import Message
from noworse.testgen.corpus.chat import to_messages
from noworse.testgen.corpus.scalars import Mismatch
from noworse.testgen.files.json_text import read_json
from noworse.testgen.files.text import read_text

MAX_BYTES = 16 << 20
MAX_DEPTH = 48

_TOOL_FORM = 'Write [{"type": "function", "function": {"name": ..., "parameters": {...}}}].'
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,128}")


def read_prompt(path: Path) -> str:
    return read_text(path, MAX_BYTES).replace("\r\n", "\n")


def read_tools(path: Path) -> tuple[dict[str, Any], ...]:
    """In OpenAI's form. Its older and flat forms are read too, and so is Anthropic's."""
    found, where = _shallow_json(path), Where(str(path))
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
        case {"function": {"name": str()}}:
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


def read_response_format(path: Path) -> dict[str, Any]:
    """From a bare JSON Schema, or from OpenAI's `{name, strict, schema}` around one."""
    match _shallow_json(path):
        case {"json_schema": {"schema": dict()} as wrapped} | ({"schema": dict()} as wrapped):
            return {"type": "json_schema", "json_schema": {"name": "result", **wrapped}}
        case dict(schema):
            return {"type": "json_schema", "json_schema": {"name": "result", "schema": schema}}
    raise InputError("This is not a JSON Schema.", "Write one JSON object.", Where(str(path)))


def read_demonstrations(path: Path) -> tuple[Message, ...]:
    found = _shallow_json(path)
    try:
        return tuple(to_messages(found)) if found != [] else ()
    except Mismatch as mismatch:
        raise mismatch.under("demonstrations").at(Where(str(path))) from None


def _shallow_json(path: Path) -> Any:
    """The libraries that read a schema use several stack frames for each of its levels."""
    level = [found := read_json(path, MAX_BYTES)]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in _containers(level))
        level = [item for items in inner for item in items]
    if _containers(level):
        raise InputError(f"It is nested over {MAX_DEPTH} deep.", "Flatten it.", Where(str(path)))
    return found


def _containers(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]
