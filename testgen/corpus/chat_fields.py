"""What only the cases of a chat workflow hold: messages, tool calls and recorded results."""

import re
from pathlib import PureWindowsPath
from typing import Any

from noworse.core.cases import ExpectedCall, RecordedResult
from noworse.core.errors import suggest
from noworse.core.shapes import Named, OneOf, Signature
from noworse.files.yaml_tree import untyped
from noworse.testgen.corpus.convert import (
    Converter,
    convert_under,
    structured,
    structured_if_json,
    to_mapping,
)
from noworse.testgen.corpus.references import References
from noworse.testgen.corpus.scalars import Cell, Mismatch, is_null, to_text, wrong

ROLES = ("system", "developer", "user", "assistant", "tool")
REPLY = "ChatReply"
"""The class of a chat's result, unless a schema gives it. Its field `text` is the last reply."""
OWN_PARTS = ("system", "tools", "schema")
"""What a case may send in place of the spec's. It may stand in `input`, or beside it."""
_URL = re.compile(r"\w\w+:")


def sole_parameter(signature: Signature) -> str | None:
    """The one that a bare input stands for. With a template, that is not `messages`."""
    names = list(signature.parameters)
    if len(names) > 1 and signature.takes_messages:
        names.remove("messages")
    return names[0] if len(names) == 1 else None


def replies_in_text(signature: Signature) -> bool:
    result = signature.result
    results = result.members if isinstance(result, OneOf) else (result,)
    return any(isinstance(r, Named) and r.name.partition("#")[0] == REPLY for r in results)


def to_messages(value: Any) -> list[dict[str, Any]]:
    """A conversation. A bare text is one message from the user."""
    if isinstance(value, Cell) and value.lstrip().startswith("["):
        value = structured_if_json(value)
    if isinstance(value, str):
        return [{"role": "user", "content": to_text(value)}]
    if not isinstance(value, list) or not value:
        raise wrong(value, "a text or a list of messages")
    return [convert_under(index, _message, item) for index, item in enumerate(value)]


def attach_files(messages: list[dict[str, Any]], references: References) -> None:
    """Where OpenAI's form takes a data URL, a case may give the path of an image or a PDF."""
    for message in messages:
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            match part:
                case {"image_url": {"url": str(name)} as image} if not _URL.match(name):
                    image["url"] = references.attachment("image", name)
                case {"file": {"file_data": str(name)} as file} if name.lower().endswith(".pdf"):
                    file["file_data"] = references.attachment("pdf", name)
                    file.setdefault("filename", PureWindowsPath(name).name)


def to_calls(value: Any, converter: Converter) -> tuple[ExpectedCall, ...]:
    if not isinstance(value := structured(value), list):
        raise wrong(value, "a list of calls", 'Write [{"name": "tool", "args": {}}].')
    return tuple(
        convert_under(index, lambda call: _call(call, converter), item)
        for index, item in enumerate(value)
    )


def to_tool_results(value: Any, converter: Converter) -> dict[str, tuple[RecordedResult, ...]]:
    results = {}
    for tool, recorded in to_mapping(value).items():
        try:
            results[tool] = tuple(
                _result(tool, item, converter)
                for item in (recorded if isinstance(recorded, list) else [recorded])
            )
        except Mismatch as mismatch:
            raise mismatch.under(tool) from None
    return results


def _message(value: Any) -> dict[str, Any]:
    message: dict[str, Any] = _as_text(to_mapping(value))
    if (role := message.get("role")) not in ROLES:
        raise wrong(role, "a known role", suggest(str(role), ROLES)).under("role")
    if role == "assistant" and is_null(value.get("content", "")):
        message["content"] = None
    elif "content" not in message and "tool_calls" not in message:
        raise Mismatch("has no `content`")
    return message


def _as_text(tree: Any) -> Any:
    """Every scalar of a message is text, so `content: 42` in YAML is no number."""
    if isinstance(tree, dict):
        return {key: _as_text(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_as_text(item) for item in tree]
    return str(tree) if isinstance(tree, str) else tree


def _call(value: Any, converter: Converter) -> ExpectedCall:
    call = _only({"name": value} if isinstance(value, str) else value, "name", "args")
    name = convert_under("name", to_text, call.get("name"))
    return ExpectedCall(name, _arguments(name, call, converter))


def _result(tool: str, value: Any, converter: Converter) -> RecordedResult:
    entry = _only(value, "result", "args")
    return RecordedResult(_arguments(tool, entry, converter), untyped(entry["result"]))


def _arguments(tool: str, entry: dict[str, Any], converter: Converter) -> dict[str, Any]:
    """A class named like the tool declares the types of its arguments."""
    args = convert_under("args", to_mapping, entry.get("args", {}))
    typed = tool in converter.signature.definitions and type(args) is not dict
    to_args = converter.compile(Named(tool)) if typed else untyped
    return dict(convert_under("args", to_args, args))


def _only(value: Any, required: str, optional: str) -> dict[str, Any]:
    entry = to_mapping(value)
    if unknown := sorted(entry.keys() - {required, optional}):
        remedy = suggest(unknown[0], (required, optional))
        raise Mismatch(f"has the unknown key `{unknown[0]}`", remedy)
    if required not in entry:
        raise Mismatch(f"needs `{required}`")
    return entry
