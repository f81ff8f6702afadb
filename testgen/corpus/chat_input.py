"""The input of a chat case: messages, variables, and its own system messages, tools and schema."""

import json
from typing import Any

from noworse.core.errors import Where
from noworse.core.shapes import ANY, Signature
from noworse.files.yaml_tree import Unquoted, untyped
from noworse.testgen.corpus.chat_fields import OWN_PARTS, attach_files, to_messages
from noworse.testgen.corpus.convert import convert_under, structured, structured_if_json
from noworse.testgen.corpus.declarations import shallow, to_response_format, to_tools
from noworse.testgen.corpus.references import References
from noworse.testgen.corpus.scalars import Mismatch, is_null, to_text


def to_chat_input(
    given: dict[str, Any], signature: Signature, references: References, where: Where
) -> dict[str, Any]:
    """Whether a variable is used, or is missing, depends on the prompts. The task checks that."""
    if "messages" not in given and len(signature.parameters) == 1:
        remedy = "Give the conversation there, or set `chat.prompt` to make it from the input."
        raise Mismatch("is missing", remedy).under("messages")
    converted = {}
    for key, value in given.items():
        if key == "messages":
            converted[key] = convert_under(key, to_messages, value)
            attach_files(converted[key], references)
        elif key == "system":
            converted[key] = convert_under(key, _texts, value)
        elif key in OWN_PARTS:
            converted[key] = own_part(key, value, where)
        else:
            is_data = signature.parameters.get(key) == ANY
            converted[key] = _variable(
                convert_under(key, structured_if_json, value) if is_data else value, is_data
            )
    return converted


def own_part(key: str, value: Any, where: Where) -> Any:
    """`tools: []` and `schema: null` say that the spec's are not sent."""
    if is_null(value) or (value := convert_under(key, structured, value)) == []:
        return [] if key == "tools" else None
    plain = shallow(untyped(value), where)
    return list(to_tools(plain, where)) if key == "tools" else to_response_format(plain, where)


def _texts(value: Any) -> list[str]:
    if is_null(value):
        return []
    listed = value if isinstance(value, list) else [value]
    return [to_text(item.get("content") if isinstance(item, dict) else item) for item in listed]


def _variable(value: Any, is_data: bool) -> Any:
    """`007` and `1.10` stay as written. A template that computes gets `3` and `false` as data."""
    if isinstance(value, dict):
        return {key: _variable(item, True) for key, item in value.items()}
    if isinstance(value, list):
        return [_variable(item, True) for item in value]
    if is_data and isinstance(value, Unquoted) and json.dumps(plain := untyped(value)) == value:
        return plain
    return str(value) if isinstance(value, str) else value
