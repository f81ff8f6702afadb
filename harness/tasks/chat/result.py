"""The result of a chat: its last reply as text or as JSON, and the calls that led to it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from noworse.core.cases import SchemaRule
from noworse.core.errors import InputError
from noworse.core.trials import Turn
from noworse.harness.tasks.conversation import arguments_of, as_data
from noworse.testgen.assertions.schema_validation import schema_check


class NotTheResult(Exception):
    """The last reply is not the JSON that the workflow asks for."""


class ResultReader:
    """Raises `InputError` for a schema that is not valid, or that cannot stand beside tools."""

    def __init__(self, schema: SchemaRule | None, tools: bool) -> None:
        self._check = schema and schema_check(schema)
        self._tools = tools
        if schema and tools:
            fields = schema.schema.get("properties", {})
            if schema.schema.get("type", "object") != "object" or fields.keys() & {"text", "calls"}:
                problem = "With tools, the result must be an object with no `text` or `calls`."
                raise InputError(problem, "Those two name the reply and its calls.", schema.where)

    def __call__(self, turns: Sequence[Turn]) -> Any:
        text = turns[-1].text
        parsed = self._parsed(text) if self._check else {}
        if not self._tools:
            return parsed if self._check else {"text": text}
        if not isinstance(parsed, dict):
            raise NotTheResult("The reply is not a JSON object.")
        calls = [
            {"name": call.name, "args": arguments_of(call) or {}, "result": as_data(call.result)}
            for turn in turns
            for call in turn.calls
        ]
        return {**parsed, "text": text, "calls": calls}

    def _parsed(self, text: str) -> Any:
        """As strictly as the app's own `json.loads` would."""
        assert self._check
        try:
            value = msgspec.json.decode(text)
        except (ValueError, RecursionError) as error:
            raise NotTheResult(f"The reply is not JSON: {error}") from None
        if miss := self._check(value, None):
            raise NotTheResult(f"The reply breaks the schema: {miss.error or miss.expected}")
        return value
