"""A chat workflow as a task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.digest import digest
from noworse.core.errors import InputError
from noworse.core.messages import as_text
from noworse.core.shapes import Named
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.core.verdicts import Finding, Severity
from noworse.files.text import read_bytes
from noworse.harness.providers.adaptations import changes_made
from noworse.harness.providers.addresses import endpoint_of
from noworse.harness.providers.routes import route_for
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.chat.caller import HELLO, ChatCaller
from noworse.harness.tasks.chat.definition import ChatDefinition, read_definition, read_prompt
from noworse.harness.tasks.chat.json_schema import chat_signature
from noworse.harness.tasks.chat.live import ChatRequest
from noworse.harness.tasks.chat.prompt_form import ChatPromptForm
from noworse.harness.tasks.chat.request_parts import HeldParts
from noworse.harness.tasks.chat.result import ResultReader
from noworse.harness.tasks.chat.settings import adapted_for, cache_for
from noworse.harness.tasks.chat.source import lent_files, make_incumbent
from noworse.harness.tasks.conversation import Conversation
from noworse.harness.tasks.interface import CallableModel, ReleasedSide, ReleaseParts, Task, ToolUse
from noworse.harness.tasks.live_request import LiveRequest
from noworse.harness.tasks.refusals import is_stock_refusal
from noworse.harness.tasks.source_edits import SourceEdits
from noworse.harness.tasks.tools.rules import Declared, load_tools, rules_digest
from noworse.harness.tasks.tools.tool_findings import tool_findings
from noworse.harness.tasks.tools.tool_use import ToolUseScorer
from noworse.harness.tasks.tools.validator import ToolCallValidator
from noworse.testgen.assertions.schema_validation import schema_judge
from noworse.testgen.audit.findings import Defect, FindingList

if TYPE_CHECKING:
    from noworse.logs.importer import Target
    from noworse.optimizer.problem import PromptForm
    from noworse.redaction.redactor import Redactor

_REPLAY_VERSION = 1
"""Raise it when the same workflow would send other requests, so that no stored trial is reused."""
_NOT_PARAMETERS = {
    **dict.fromkeys(
        ("model", "messages", "input"), "Remove it: the candidate and the case give it."
    ),
    **dict.fromkeys(("tools", "functions"), "Name a file with the schemas under `chat.tools`."),
    **dict.fromkeys(
        ("api_key", "api_base", "base_url", "headers", "extra_headers"),
        "Set `base_url` and `api_key_env` under `models:`.",
    ),
    "n": "Remove it: one reply is judged, and `repeats` asks for more.",
}
_TASK_BOUND = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "text",
    "stop",
    "response_format",
    "tool_choice",
    "parallel_tool_calls",
)


class ChatTask(Task):
    """Raises `InputError` for a broken file, schema, rule or validator."""

    description = "a chat workflow"
    router_method = "chat"
    served = True
    probe_input: ClassVar[dict[str, Any]] = {"messages": HELLO}

    def __init__(self, workspace: Workspace, migration: str) -> None:
        super().__init__(workspace, migration)
        assert self.spec.chat
        self.section = self.spec.chat
        self.definition = chat = read_definition(workspace, migration)
        # These come before the signature, since only a valid schema can be read as a type.
        declared = {t.name: Declared(Named(t.name), schema_judge(t)) for t in chat.arguments}
        self._result = ResultReader(chat.result, bool(declared))
        self.signature = chat_signature(migration, chat.arguments, chat.result)
        tools = load_tools(workspace, migration, self.signature, declared)
        self.validator = ToolCallValidator(tools)
        self.tool_scorer = ToolUseScorer(self.validator, f"{chat.prompt}\n{as_text(chat.tools)}")
        answers = {name: tool.answers_digest() for name, tool in tools.items()}
        schema = chat.result and chat.result.schema
        self._parser = digest(_REPLAY_VERSION, schema, chat.max_turns, answers)
        self.source = digest(
            chat.prompt, chat.demonstrations, chat.tools, self._parser, rules_digest(tools)
        )

    @classmethod
    def from_release(
        cls, workspace: Workspace, migration: str, release: ReleasedSide
    ) -> tuple[Task, CallableModel]:
        with lent_files(workspace, migration, release.incumbent) as lent:
            task = cls(lent, migration)
        # Release 0.1 wrote no `api`, and its models stay on the endpoint that passed.
        candidate = task.spec.candidates[0].model_copy(update={"api": release.bundle.api})
        choice = candidate if release.is_candidate else task.definition.incumbent
        return task, task.revised(choice, release.bundle)

    def incumbent(self) -> CallableModel:
        return self.candidate(self.definition.incumbent)

    def candidate(self, choice: CandidateSpec) -> CallableModel:
        own = choice.prompt and self.workspace.root / choice.prompt
        chat = replace(self.definition, prompt=read_prompt(own)) if own else self.definition
        return self._callable(choice, choice.label, chat, self._result)

    def revised(self, choice: CandidateSpec, bundle: Bundle) -> CallableModel:
        shown = bundle.demonstrations or self.definition.demonstrations
        chat = replace(self.definition, prompt=bundle.prompt, demonstrations=shown)
        return self._callable(choice, bundle.name, chat, self._result)

    def freeform(self, choice: CandidateSpec | None) -> CallableModel:
        unbound = dict.fromkeys(_TASK_BOUND) | (choice.params if choice else {})
        own = self.definition.incumbent.model_copy(update={"api": self.incumbent().bundle.api})
        choice = (choice or own).model_copy(update={"params": unbound})
        chat = replace(self.definition, prompt="", demonstrations=(), tools=())
        return self._callable(choice, choice.label, chat, ResultReader(None, tools=False))

    def tool_use(self, case: Case, trial: Trial) -> ToolUse:
        if not self.signature.tools:
            return ToolUse()
        turns = [turn.calls for turn in trial.turns if turn.calls]
        finished = trial.outcome is Outcome.ANSWERED
        tool_use = self.tool_scorer.tool_use(case, turns, _history(case), finished=finished)
        if not finished:
            return tool_use
        refused = not turns and is_stock_refusal(trial.turns[-1].text)
        if refused and case.calls:
            tool_use = ToolUse((Miss("safety_refusal", None, trial.turns[-1].text),))
        fields = trial.value | {"text": refused or None, "calls": None}
        return structs.replace(tool_use, fields=fields, reply=bool(trial.value["text"].strip()))

    def findings(self, cases: Sequence[Case], models: Sequence[CallableModel]) -> list[Finding]:
        of_tools = tool_findings(self.validator, cases, _history, answered=True)
        return of_tools + history_findings(cases, self.definition.prompt)

    def round_trips(self, case: Case) -> int:
        return 1 + len(case.calls or ())

    def prompt_form(self, candidate: Bundle) -> "PromptForm":
        return ChatPromptForm(candidate)

    def log_target(self, redactor: "Redactor | None") -> "Target":
        from noworse.logs.importer import Target

        has_prompt = bool(self.section.system)
        return Target(self.signature, redactor, None, has_prompt, self.validator.tools.keys())

    def files(self) -> dict[Path, bytes]:
        chat, root = self.section, self.workspace.root
        names = filter(None, (chat.system, chat.demonstrations, chat.tools, chat.result_schema))
        return {root / name: read_bytes(root / name) for name in names if (root / name).is_file()}

    @classmethod
    def live_differences(cls, now: Bundle, then: Bundle) -> list[str]:
        # A chat's parser stands for the recorder, and in production the app answers the calls.
        return [part for part in now.differences(then) if part != "parser"]

    def edit_source(self, edits: SourceEdits, choice: CandidateSpec, winner: Bundle) -> None:
        make_incumbent(edits, self.migration, self.definition, choice, winner)
        if made := changes_made(self.candidate(choice).adapted):
            edits.notes.append(" ".join(["Your app must send what passed.", *made]))

    def unapplied(self, choice: CandidateSpec, winner: Bundle) -> list[str]:
        return self.incumbent().bundle.differences(winner)

    def live_request(
        self, given: Any, forbid: Sequence[str] = (), tool_results: Any = None
    ) -> LiveRequest:
        return ChatRequest(given, forbid, self.definition, self._held, self.tool_scorer)

    @cached_property
    def _held(self) -> HeldParts:
        chat = self.definition
        return HeldParts(chat.tools, [chat.params, self.section.params])

    def release_parts(self, choice: CandidateSpec, winner: Bundle) -> ReleaseParts:
        incumbent = self.incumbent().bundle
        old = incumbent.params
        result = {key: value for key, value in old.items() if key == "response_format"}
        spec = {
            "chat": {"params": result, "max_turns": self.section.max_turns},
            "incumbent": _released(self.definition.incumbent, incumbent, {}),
            "candidates": [_released(choice, winner, dict.fromkeys(old))],
        }
        return ReleaseParts(spec, {})

    def _callable(
        self, choice: CandidateSpec, name: str, chat: ChatDefinition, result: ResultReader
    ) -> CallableModel:
        route = route_for(self.workspace, self.migration, choice, chat.incumbent)
        own = route_for(self.workspace, self.migration, chat.incumbent, chat.incumbent)
        beside = (own.provider, own.base_url) == (route.provider, route.base_url)
        where = self.workspace.where_chosen(self.migration, choice)
        adapted = adapted_for(chat, choice, route, beside, where)
        bundle = Bundle(
            name=name,
            provider=route.provider,
            model=route.model,
            endpoint=endpoint_of(self.workspace, route.provider, route.model, route.base_url),
            params=self._sendable(adapted.params),
            prompt=chat.prompt,
            demonstrations=chat.demonstrations,
            tools=chat.tools,
            parser=self._parser,
            api=adapted.api,
            cache=cache_for(chat, choice, route),
        )
        catalog = self.workspace.catalog
        return CallableModel(
            bundle,
            catalog.facts(bundle.provider, bundle.model, bundle.endpoint, bundle.params),
            ChatCaller(bundle, route, self.validator, chat.max_turns, result),
            route.provider,
            missing_keys=route.missing_keys,
            secrets=route.secrets,
            adapted=adapted,
        )

    def _sendable(self, given: dict[str, Any]) -> dict[str, Any]:
        for key in given:
            if key in _NOT_PARAMETERS and (key, given[key]) != ("n", 1):
                where = self.workspace.where("migrations", self.migration, "chat", "params", key)
                raise InputError(f"`params` cannot hold `{key}`.", _NOT_PARAMETERS[key], where)
        return given


def _released(choice: CandidateSpec, bundle: Bundle, removed: dict[str, Any]) -> dict[str, Any]:
    """Everything is spelled out, so that no later table of models can change it."""
    settings = {"api": bundle.api, "cache": bundle.cache or False}
    return {"model": choice.model, "params": removed | bundle.params, **settings}


def _history(case: Case) -> list[ToolCall]:
    messages = case.input["messages"]
    return Conversation(messages).calls if messages[1:] else []


_ENDS_ON_REPLY = Defect(
    "The conversation ends with the assistant's reply, so there is nothing to answer. "
    "Some providers continue that reply, and others reject the request.",
    "End it with the user's message, or with a tool's result.",
)
_PROMPT_TWICE = Defect(
    "The conversation holds the system prompt too. It is sent twice, and the copy would "
    "contradict a repaired prompt.",
    "Remove the system message from the case.",
)


def history_findings(cases: Sequence[Case], prompt: str) -> list[Finding]:
    found = FindingList()
    for case in cases:
        for severity, defect in _defects(Conversation(case.input["messages"]), prompt.strip()):
            found.add(defect.finding("history", severity, case.id, case.where))
    return found.findings()


def _defects(conversation: Conversation, prompt: str) -> Iterator[tuple[Severity, Defect]]:
    for repair in sorted(conversation.repairs):
        yield "note", Defect(f"So that every provider accepts the conversation, {repair}.")
    messages = conversation.messages
    if not messages or messages[-1]["role"] == "assistant":
        yield "warning", _ENDS_ON_REPLY
    elif prompt and messages[0]["role"] != "user" and str(messages[0]["content"]).strip() == prompt:
        yield "warning", _PROMPT_TWICE
