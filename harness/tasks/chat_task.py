"""A chat workflow as a task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss, SchemaRule
from noworse.core.digest import digest
from noworse.core.errors import InputError, Where
from noworse.core.shapes import Named
from noworse.core.trials import Outcome, Trial
from noworse.core.verdicts import Finding
from noworse.harness.spec.load import Workspace
from noworse.harness.spec.model import CandidateSpec
from noworse.harness.tasks import chat_files
from noworse.harness.tasks.addresses import address_of, endpoint_of
from noworse.harness.tasks.base import Conduct, Entrant
from noworse.harness.tasks.chat_caller import ChatCaller
from noworse.harness.tasks.chat_history import Conversation, Message
from noworse.harness.tasks.chat_result import ResultReader, is_stock_refusal
from noworse.harness.tasks.chat_routes import Route
from noworse.harness.tasks.chat_shapes import chat_signature
from noworse.harness.tasks.tool_conduct import conduct_of
from noworse.harness.tasks.tool_referee import Referee
from noworse.harness.tasks.tool_rules import Declared, load_tools
from noworse.testgen.rules.outside import schema_judge

_REPLAY_VERSION = 1
"""Raise it when the same workflow would send other requests, so that no stored trial is reused."""
_NO_PARAMETERS = {
    **dict.fromkeys(("model", "messages"), "Remove it: the candidate and the case give it."),
    **dict.fromkeys(("tools", "functions"), "Name a file with the schemas under `chat.tools`."),
    **dict.fromkeys(
        ("api_key", "api_base", "base_url", "headers", "extra_headers"),
        "Set `base_url` and `api_key_env` under `models:`.",
    ),
}
_TASK_BOUND = (
    *("max_tokens", "max_completion_tokens", "stop"),
    *("response_format", "tool_choice", "parallel_tool_calls"),
)


class ChatTask:
    """Raises `InputError` for a broken file, schema, rule or validator."""

    def __init__(self, workspace: Workspace, migration: str) -> None:
        self.workspace = workspace
        self.migration = migration
        self.spec = workspace.spec.migrations[migration]
        assert self.spec.chat
        assert self.spec.incumbent
        self._chat, self._incumbent = self.spec.chat, self.spec.incumbent
        self._read_files()
        schemas = {t["function"]["name"]: t["function"].get("parameters", {}) for t in self._tools}
        schema = self._result_schema()
        self._result = ResultReader(schema, bool(schemas))
        self._load_tools(schemas, schema)
        answers = {name: tool.answers_digest() for name, tool in self.referee.tools.items()}
        turns = self._chat.max_turns if schemas else None
        self._parser = digest(_REPLAY_VERSION, schema and schema.schema, turns, answers)
        rules = {
            name: tool.model_dump(include={"after", "ids", "cost"})
            for name, tool in self.spec.tools.items()
        }
        self.source = digest(self._prompt, self._demonstrations, self._tools, self._parser, rules)

    def _read_files(self) -> None:
        chat = self._chat
        own = self._incumbent.prompt
        system = self.workspace.root / own if own else self._file("system", chat.system)
        self._prompt = chat_files.read_prompt(system) if system else ""
        tools = self._file("tools", chat.tools)
        self._tools = chat_files.read_tools(tools) if tools else ()
        shown = self._file("demonstrations", chat.demonstrations)
        self._demonstrations = chat_files.read_demonstrations(shown) if shown else ()
        schema = self._file("schema", chat.result_schema)
        self._format = (
            {"response_format": chat_files.read_response_format(schema)} if schema else {}
        )

    def _file(self, key: str, name: str | None) -> Path | None:
        if name and not (self.workspace.root / name).is_file():
            remedy = "Give its path, relative to the spec."
            raise InputError(
                f"`chat.{key}`: there is no file `{name[:80]}`.", remedy, self._at(key)
            )
        return self.workspace.root / name if name else None

    def _at(self, *keys: str) -> Where:
        return self.workspace.where("migrations", self.migration, "chat", *keys)

    def _result_schema(self) -> SchemaRule | None:
        where = self._at("schema" if self._format else "params")
        match (self._format or self._chat.params).get("response_format"):
            case {"json_schema": {"schema": dict(schema)}}:
                return SchemaRule("the result", schema, where)
            case {"type": "json_object"}:
                return SchemaRule("the result", {"type": "object", "properties": {}}, where)
        return None

    def _load_tools(self, schemas: dict[str, Any], result: SchemaRule | None) -> None:
        where = Where(str(self.workspace.root / (self._chat.tools or "")))
        # Made first, since only a valid schema can be read as a type.
        declared = {
            name: Declared(Named(name), schema_judge(SchemaRule(name, schema, where)))
            for name, schema in schemas.items()
        }
        self.signature = chat_signature(self.migration, schemas, result and result.schema)
        self.referee = Referee(load_tools(self.workspace, self.migration, self.signature, declared))

    def incumbent(self) -> Entrant:
        return self.candidate(self._incumbent)

    def candidate(self, choice: CandidateSpec) -> Entrant:
        own = choice.prompt and chat_files.read_prompt(self.workspace.root / choice.prompt)
        return self.revised(choice, choice.label, self._prompt if own is None else own)

    def revised(
        self,
        choice: CandidateSpec,
        name: str,
        prompt: str,
        demonstrations: tuple[Message, ...] = (),
    ) -> Entrant:
        parts = {
            "params": self._params(choice),
            "demonstrations": demonstrations or self._demonstrations,
            "tools": self._tools,
            "parser": self._parser,
        }
        return self._entrant(choice, self._result, name=name, prompt=prompt, **parts)

    def freeform(self, choice: CandidateSpec | None) -> Entrant:
        unbound = dict.fromkeys(_TASK_BOUND) | (choice.params if choice else {})
        choice = (choice or self._incumbent).model_copy(update={"params": unbound})
        text = ResultReader(None, tools=False)
        return self._entrant(
            choice, text, name=choice.label, prompt="", params=self._params(choice)
        )

    def conduct(self, case: Case, trial: Trial) -> Conduct:
        if not self._tools:
            return Conduct()
        turns = [turn.calls for turn in trial.turns if turn.calls]
        messages = case.input["messages"]
        recorded = Conversation(messages).turns if turns and len(messages) > 1 else []
        history = [call for turn in recorded for call in turn]
        conduct = conduct_of(self.referee, case, turns, history, self._prompt)
        if trial.outcome is not Outcome.ANSWERED:
            return conduct
        refused = not turns and is_stock_refusal(trial.turns[-1].text)
        # Other cases want no call, or say themselves what the reply must be.
        must_help = case.calls or (case.calls is None and case.forbid and not _judges_text(case))
        misses = (Miss("refusal", None, trial.value["text"]),) if refused and must_help else None
        calls = sorted(conduct.decision, key=lambda call: call["name"])
        decision = trial.value | {"text": refused, "calls": calls}
        return structs.replace(conduct, misses=misses or conduct.misses, decision=decision)

    def findings(self, cases: Sequence[Case], entrants: Sequence[Entrant]) -> list[Finding]:
        return []

    def _params(self, choice: CandidateSpec) -> dict[str, Any]:
        params = self._format | self._chat.params | self._incumbent.params | choice.params
        for key in sorted(params.keys() & _NO_PARAMETERS.keys()):
            raise InputError(f"`{key}` is no parameter.", _NO_PARAMETERS[key], self._at("params"))
        return {key: value for key, value in params.items() if value is not None}

    def _route(self, choice: CandidateSpec) -> Route:
        where = self.workspace.where_chosen(self.migration, choice)
        address = address_of(self.workspace, choice.model, where)
        if not address.provider:
            if choice.model == self._incumbent.model:
                remedy = "Write it as provider/model, or give it a `base_url` under `models:`."
                raise InputError(f"`{choice.model}` has no provider.", remedy, where)
            own = address_of(self.workspace, self._incumbent.model, where)
            key_variable = address.key_variable or own.key_variable
            address = own._replace(model=address.model, key_variable=key_variable)
        return Route(address, self.workspace.env, where)

    def _entrant(self, choice: CandidateSpec, result: ResultReader, **parts: Any) -> Entrant:
        route = self._route(choice)
        provider, model = route.provider, route.model
        endpoint = endpoint_of(self.workspace, provider, model, route.base_url)
        bundle = Bundle(provider=provider, model=model, endpoint=endpoint, **parts)
        tier = bundle.params.get("service_tier")
        return Entrant(
            bundle,
            self.workspace.catalog.facts(provider, model, endpoint, tier),
            ChatCaller(bundle, route, self.referee, self._chat.max_turns, result),
            missing_keys=route.missing_keys,
            secrets=route.secrets,
        )


def _judges_text(case: Case) -> bool:
    return bool(case.expect or case.assertions)
