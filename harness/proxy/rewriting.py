"""An app's request with other words in its system prompt, in whichever format it came."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import structs

from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.contents import system_text

_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_TEXT = ("content", "parts", "text")


def rewritten(asked: AppRequest, replacements: Mapping[str, str]) -> AppRequest:
    """Only the longest text that fits is replaced: one step's prompt may hold another's."""
    system = system_text(asked) if replacements else ""
    if not (old := max((text for text in replacements if text in system), key=len, default="")):
        return asked
    new, body = replacements[old], dict(asked.body)
    if key := next((key for key in _SYSTEM if body.get(key)), None):
        body[key] = _replaced(body[key], old, new)
    else:
        key = "messages" if body.get("messages") else "input"
        body[key] = [_replaced(body[key][0], old, new), *body[key][1:]]
    return structs.replace(asked, body=body, content=msgspec.json.encode(body))


def _replaced(value: Any, old: str, new: str) -> Any:
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    if isinstance(value, dict):
        return value | {key: _replaced(value[key], old, new) for key in _TEXT if key in value}
    return value.replace(old, new) if isinstance(value, str) else value
