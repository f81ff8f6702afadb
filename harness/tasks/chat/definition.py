"""The files of a chat workflow: prompts, tool schemas, the result's schema and demonstrations."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from noworse.core.bundles import Api
from noworse.core.cases import SchemaRule
from noworse.core.errors import InputError, Where
from noworse.core.messages import Message
from noworse.files.json_text import read_json
from noworse.files.text import read_text
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.sections import Cache
from noworse.harness.spec.workspace import Workspace
from noworse.testgen.corpus.chat_fields import to_messages
from noworse.testgen.corpus.scalars import Mismatch

MAX_BYTES = 16 << 20
MAX_DEPTH = 48

_T = TypeVar("_T")
_LONGEST_PATH = 250
_TOOL_FORM = 'Write [{"type": "function", "function": {"name": ..., "parameters": {...}}}].'
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,128}")


@dataclass(frozen=True)
class ChatDefinition:
    """What production sends today."""

    incumbent: CandidateSpec
    prompt: str
    demonstrations: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...]
    params: dict[str, Any]
    max_turns: int
    arguments: tuple[SchemaRule, ...]
    """Each tool's schema, under the tool's name."""
    result: SchemaRule | None
    api: Api
    cache: Cache


def read_definition(workspace: Workspace, migration: str) -> ChatDefinition:
    spec = workspace.spec.migrations[migration]
    chat, incumbent = spec.chat, spec.incumbent
    assert chat
    assert incumbent

    def read(key: str, name: str | None, reader: Callable[[Path], _T]) -> _T | None:
        # A prompt that was pasted in place of its path can be too long to look up.
        if name and (len(name.encode()) > _LONGEST_PATH or not (workspace.root / name).is_file()):
            where = workspace.where("migrations", migration, "chat", key)
            problem = f"There is no file `{name[:80]}` for `{key}`."
            raise InputError(problem, "Give its path, relative to the spec.", where)
        return reader(workspace.root / name) if name else None

    tools = read("tools", chat.tools, _read_tools) or ()
    declared = read("schema", chat.result_schema, _read_response_format) or {}
    params = declared | chat.params | incumbent.params
    tools_file = Where(str(workspace.root / (chat.tools or "")))
    where = workspace.where("migrations", migration, "chat", "schema" if declared else "params")
    functions = [tool["function"] for tool in tools]
    return ChatDefinition(
        incumbent,
        read("system", incumbent.prompt or chat.system, read_prompt) or "",
        read("demonstrations", chat.demonstrations, _read_demonstrations) or (),
        tools,
        params,
        chat.max_turns,
        tuple(SchemaRule(f["name"], f.get("parameters", {}), tools_file) for f in functions),
        _result_schema(declared or params, where),
        incumbent.api or chat.api,
        chat.cache if incumbent.cache is None else incumbent.cache,
    )


def _result_schema(params: dict[str, Any], where: Where) -> SchemaRule | None:
    text = params.get("text")
    match params.get("response_format") or (isinstance(text, dict) and text.get("format")):
        case {"json_schema": {"schema": dict(schema)}} | {"schema": dict(schema)}:
            return SchemaRule("result", schema, where)
        case {"type": "json_object"}:
            return SchemaRule("result", {"type": "object", "properties": {}}, where)
    return None


def read_prompt(path: Path) -> str:
    """As the app's own `open(path).read()` would give it."""
    prompt = re.sub("\r\n?", "\n", read_text(path, MAX_BYTES))
    if not prompt.strip():
        raise InputError("The prompt is empty.", "Fill it, or name no file.", Where(str(path)))
    return prompt


def _read_tools(path: Path) -> tuple[dict[str, Any], ...]:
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


def _read_response_format(path: Path) -> dict[str, Any]:
    """From a bare JSON Schema, or from OpenAI's `{name, strict, schema}` around one."""
    match _shallow_json(path):
        case {"json_schema": {"schema": dict()} as wrapped} | ({"schema": dict()} as wrapped):
            named = {"name": "result", **wrapped}
        case dict(schema):
            named = {"name": "result", "schema": schema}
        case _:
            raise InputError("This is no JSON Schema.", "Write one JSON object.", Where(str(path)))
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def _read_demonstrations(path: Path) -> tuple[Message, ...]:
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
