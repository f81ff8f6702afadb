"""The tools and schema that a case is run with: the spec's, or its own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, SchemaRule
from noworse.core.errors import InputError, Where
from noworse.core.messages import as_text
from noworse.core.shapes import Named, Signature
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.chat.definition import ChatDefinition, argument_schemas, result_schema
from noworse.harness.tasks.chat.result import ResultReader
from noworse.harness.tasks.json_schema import chat_signature
from noworse.harness.tasks.tools.rules import Declared, load_tools
from noworse.harness.tasks.tools.tool_use import ToolUseScorer
from noworse.harness.tasks.tools.validator import ToolCallValidator
from noworse.testgen.assertions.schema_validation import schema_check

_KEYS = ("tools", "schema")
_REMEMBERED = 1024
_NOWHERE = Where("")


@dataclass(frozen=True, eq=False)
class Agent:
    arguments: tuple[SchemaRule, ...]
    schema: SchemaRule | None
    signature: Signature
    validator: ToolCallValidator
    tool_scorer: ToolUseScorer
    result: ResultReader


class Agents:
    """Raises `InputError` for a broken schema, rule or validator."""

    def __init__(self, workspace: Workspace, migration: str, chat: ChatDefinition) -> None:
        self._workspace, self._migration, self._chat = workspace, migration, chat
        self.main = self._agent(chat.tools, chat.arguments, chat.result)
        self._own = lru_cache(_REMEMBERED)(self._from_json)

    def of(self, case: Case) -> Agent:
        return self.given(case.input, case.where)

    def given(self, given: Mapping[str, Any], where: Where = _NOWHERE) -> Agent:
        if "tools" not in given and "schema" not in given:
            return self.main
        try:
            return self._own(msgspec.json.encode({k: given[k] for k in _KEYS if k in given}))
        except InputError as error:
            raise InputError(error.problem, error.remedy, error.where or where) from None

    def signature(self, others: Iterable[Agent]) -> Signature:
        """Of the whole migration: every agent's tools, and any agent's result."""
        agents = dict.fromkeys((self.main, *others))
        tools: dict[str, SchemaRule] = {}
        for agent in agents:
            tools = {tool.name: tool for tool in agent.arguments} | tools
        results = [(bool(agent.arguments), agent.schema) for agent in agents]
        return chat_signature(self._migration, list(tools.values()), results)

    def _from_json(self, text: bytes) -> Agent:
        own, chat = msgspec.json.decode(text), self._chat
        tools = own.get("tools", chat.tools)
        declared = {"response_format": own.get("schema")}
        schema = result_schema(declared, None) if "schema" in own else chat.result
        return self._agent(tools, argument_schemas(tools, None), schema)

    def _agent(
        self, tools: Any, arguments: tuple[SchemaRule, ...], schema: SchemaRule | None
    ) -> Agent:
        # These come before the signature, since only a valid schema can be read as a type.
        declared = {t.name: Declared(Named(t.name), schema_check(t)) for t in arguments}
        result = ResultReader(schema, bool(declared))
        signature = chat_signature(self._migration, arguments, [(bool(declared), schema)])
        rules = load_tools(self._workspace, self._migration, signature, declared, only_some=True)
        validator = ToolCallValidator(rules)
        scorer = ToolUseScorer(validator, f"{self._chat.prompt}\n{as_text(tools)}")
        return Agent(arguments, schema, signature, validator, scorer, result)


def with_own_parts(bundle: Bundle, given: Mapping[str, Any]) -> Bundle:
    """With the case's tools and schema, and without the parameters that only fit the spec's."""
    if "tools" not in given and "schema" not in given:
        return bundle
    params, tools = dict(bundle.params), tuple(given.get("tools", bundle.tools))
    if "schema" in given:
        params["response_format"] = given["schema"]
        if isinstance(text := params.get("text"), dict):
            params["text"] = {key: item for key, item in text.items() if key != "format"} or None
    match params.get("tool_choice"):
        case {"function": {"name": name}} | {"name": name}:
            if name not in (tool["function"]["name"] for tool in tools):
                params["tool_choice"] = None
    if not tools:
        params |= {"tool_choice": None, "parallel_tool_calls": None}
    sent = {key: value for key, value in params.items() if value is not None}
    return structs.replace(bundle, params=sent, tools=tools)
