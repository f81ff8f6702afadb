"""Ids that a model used and was never told."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from noworse.core.cases import Case, Miss
from noworse.core.messages import as_text
from noworse.core.trials import ToolCall
from noworse.harness.tasks.tools.referee import Ruling, own_error, shown
from noworse.harness.tasks.tools.rules import Tool

_JOINED = re.compile(r"(?<!\\)[a-z0-9]")
"""A character that continues a word. The `n` of an escaped line break does not."""
_MEDIA = re.compile(r'"(image_url|input_audio|file|media_type)":')


class Evidence:
    """What one trial has been told so far. `told` is already case-folded."""

    def __init__(self, told: str, case: Case, history: Iterable[ToolCall]) -> None:
        # A label or a recording may spell an id otherwise than the customer did.
        known = [call.args for call in case.calls or ()]
        known += (entry.args for entries in case.tool_results.values() for entry in entries)
        given = as_text(case.input)
        self._texts = [given.casefold(), as_text(known).casefold(), told]
        self._legible = not _MEDIA.search(given)
        """False where an id may stand in a picture, a recording or a file."""
        self.add(history)

    def add(self, calls: Iterable[ToolCall]) -> None:
        # The recorder's own errors repeat what the model sent.
        self._texts += (as_text(c.result).casefold() for c in calls if not own_error(c.result))

    def invented(self, tool: Tool, ruling: Ruling) -> Miss | None:
        for value in _ids(tool, ruling.arguments) if self._legible else ():
            # Most of the evidence is JSON, where a quote or a backslash is escaped.
            spellings = {value.casefold(), as_text([value])[2:-2].casefold()}
            if not any(_mentions(text, each) for text in self._texts for each in spellings):
                return Miss("invented_id", f"`{value[:80]}` in the evidence", shown(ruling.call))
        return None


def _ids(tool: Tool, value: Any, is_id: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _ids(tool, item, tool.is_id(key))
    elif isinstance(value, list):
        for item in value:
            yield from _ids(tool, item, is_id)
    elif is_id and type(value) in (str, int) and (text := str(value).strip().lstrip("#")):
        yield text


def _mentions(text: str, value: str) -> bool:
    """As a whole: `a17` is no evidence for `a1`."""
    start = text.find(value)
    while start >= 0:
        before = start and _JOINED.match(text, start - 1)
        if not before and not _JOINED.match(text, start + len(value)):
            return True
        start = text.find(value, start + 1)
    return False
