"""The files of a chat workflow: prompts, tool schemas, the result's schema and demonstrations."""

import re
from collections.abc import Callable, Iterable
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
from noworse.harness.tasks.chat.template import MessageTemplate
from noworse.testgen.corpus.chat_fields import to_messages
from noworse.testgen.corpus.declarations import shallow, to_response_format, to_tools
from noworse.testgen.corpus.scalars import Mismatch

MAX_BYTES = 16 << 20

_T = TypeVar("_T")
_LONGEST_PATH = 250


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
    template: MessageTemplate | None = None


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
    return ChatDefinition(
        incumbent,
        read("system", incumbent.prompt or chat.system, read_prompt) or "",
        read("demonstrations", chat.demonstrations, _read_demonstrations) or (),
        tools,
        params,
        chat.max_turns,
        argument_schemas(tools, tools_file),
        result_schema(declared or params, where),
        incumbent.api or chat.api,
        chat.cache if incumbent.cache is None else incumbent.cache,
        _template(workspace, migration, chat.prompt) if chat.prompt else None,
    )


def template_file(root: Path, written: str | None) -> Path | None:
    """`chat.prompt` is the template itself, unless it names a file."""
    is_name = written and "{" not in written and len(written.encode()) <= _LONGEST_PATH
    return root / written if written and is_name and (root / written).is_file() else None


def _template(workspace: Workspace, migration: str, written: str) -> MessageTemplate:
    if file := template_file(workspace.root, written):
        return MessageTemplate(read_prompt(file), Where(str(file)))
    return MessageTemplate(written, workspace.where("migrations", migration, "chat", "prompt"))


def argument_schemas(
    tools: Iterable[dict[str, Any]], where: Where | None
) -> tuple[SchemaRule, ...]:
    functions = (tool["function"] for tool in tools)
    return tuple(SchemaRule(f["name"], f.get("parameters", {}), where) for f in functions)


def result_schema(params: dict[str, Any], where: Where | None) -> SchemaRule | None:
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
    return to_tools(_shallow_json(path), Where(str(path)))


def _read_response_format(path: Path) -> dict[str, Any]:
    return {"response_format": to_response_format(_shallow_json(path), Where(str(path)))}


def _read_demonstrations(path: Path) -> tuple[Message, ...]:
    found = _shallow_json(path)
    try:
        return tuple(to_messages(found)) if found != [] else ()
    except Mismatch as mismatch:
        raise mismatch.under("demonstrations").at(Where(str(path))) from None


def _shallow_json(path: Path) -> Any:
    return shallow(read_json(path, MAX_BYTES), Where(str(path)))
