"""A chat workflow as a task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.digest import digest
from noworse.core.errors import InputError
from noworse.core.secret_settings import is_credential
from noworse.core.shapes import Scalar, Signature
from noworse.core.trials import Outcome, Trial
from noworse.core.verdicts import Finding
from noworse.files.text import read_bytes
from noworse.harness.providers.adaptations import changes_made
from noworse.harness.providers.addresses import endpoint_of
from noworse.harness.providers.routes import route_for
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.chat.agents import Agents
from noworse.harness.tasks.chat.caller import HELLO, ChatCaller
from noworse.harness.tasks.chat.definition import (
    ChatDefinition,
    read_definition,
    read_prompt,
    template_file,
)
from noworse.harness.tasks.chat.findings import chat_findings, earlier_calls
from noworse.harness.tasks.chat.live import ChatRequest
from noworse.harness.tasks.chat.prompt_form import ChatPromptForm
from noworse.harness.tasks.chat.request_messages import without_demonstrations
from noworse.harness.tasks.chat.request_parts import SpecParts
from noworse.harness.tasks.chat.result import ResultReader
from noworse.harness.tasks.chat.settings import adapted_for, cache_for
from noworse.harness.tasks.chat.source import lent_files, make_incumbent
from noworse.harness.tasks.interface import CallableModel, ReleasedSide, ReleaseParts, Task, ToolUse
from noworse.harness.tasks.live_request import LiveRequest
from noworse.harness.tasks.refusals import is_stock_refusal
from noworse.harness.tasks.source_edits import SourceEdits
from noworse.harness.tasks.tools.rules import rules_digest, rules_of_others
from noworse.testgen.corpus.own_parts import own_parts
from noworse.testgen.corpus.system_prompt import placeholders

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
        self._agents = Agents(workspace, migration, chat)
        main = self._agents.main
        self._result, self.validator, self.tool_scorer = (
            main.result,
            main.validator,
            main.tool_scorer,
        )
        tools = self.validator.tools
        answers = {name: tool.answers_digest() for name, tool in tools.items()}
        schema = chat.result and chat.result.schema
        later = chat.template and chat.template.source, rules_of_others(workspace, migration, tools)
        self._parser = digest(
            _REPLAY_VERSION, schema, chat.max_turns, answers, *filter(None, later)
        )
        self.source = digest(
            chat.prompt, chat.demonstrations, chat.tools, self._parser, rules_digest(tools)
        )

    @cached_property
    def signature(self) -> Signature:  # type: ignore[override]
        """It covers the tools and schemas that cases carry, so the corpus is looked through."""
        chat, workspace = self.definition, self.workspace
        parameters = dict(self._agents.main.signature.parameters)
        if chat.template:
            parameters |= dict.fromkeys(placeholders(chat.prompt), Scalar("string"))
            parameters |= chat.template.variables
        plain = structs.replace(self._agents.main.signature, parameters=parameters)
        found = own_parts(workspace.corpus_paths(self.migration), plain, workspace.root)
        whole = self._agents.signature(self._agents.given(*each) for each in found)
        return structs.replace(whole, parameters=parameters)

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
        chat = replace(self.definition, prompt="", demonstrations=(), tools=(), template=None)
        return self._callable(choice, choice.label, chat, ResultReader(None, tools=False))

    def tool_use(self, case: Case, trial: Trial) -> ToolUse:
        if not (agent := self._agents.of(case)).arguments:
            return ToolUse()
        turns = [turn.calls for turn in trial.turns if turn.calls]
        finished = trial.outcome is Outcome.ANSWERED
        tool_use = agent.tool_scorer.tool_use(case, turns, earlier_calls(case), finished=finished)
        if not finished:
            return tool_use
        refused = not turns and is_stock_refusal(trial.turns[-1].text)
        if refused and case.calls:
            tool_use = ToolUse((Miss("safety_refusal", None, trial.turns[-1].text),))
        fields = trial.value | {"text": refused or None, "calls": None}
        return structs.replace(tool_use, fields=fields, reply=bool(trial.value["text"].strip()))

    def findings(self, cases: Sequence[Case], models: Sequence[CallableModel]) -> list[Finding]:
        return chat_findings(
            self.workspace, self.migration, self.definition, self._agents, cases, models
        )

    def round_trips(self, case: Case) -> int:
        return 1 + len(case.calls or ())

    def prompt_form(self, candidate: Bundle) -> "PromptForm":
        return ChatPromptForm(candidate, self.definition.template)

    def log_target(self, redactor: "Redactor | None") -> "Target":
        from noworse.logs.chat_cases import ChatTarget
        from noworse.logs.importer import Target

        chat, tools = self.definition, self.validator.tools
        target = ChatTarget(
            chat.prompt,
            chat.params | {"tools": list(chat.tools)},
            [name for name, tool in self.spec.tools.items() if tool.final],
            partial(without_demonstrations, shown=chat.demonstrations),
            self._agents.given,
        )
        return Target(self.signature, redactor, None, tools.keys(), target)

    def files(self) -> dict[Path, bytes]:
        chat, root = self.section, self.workspace.root
        names = filter(None, (chat.system, chat.demonstrations, chat.tools, chat.result_schema))
        paths = (*(root / name for name in names), template_file(root, chat.prompt))
        return {path: read_bytes(path) for path in paths if path and path.is_file()}

    @classmethod
    def live_differences(cls, now: Bundle, then: Bundle) -> list[str]:
        # A chat's parser stands for the recorder, and in production the app answers the calls.
        return [part for part in now.differences(then) if part != "parser"]

    def edit_source(self, edits: SourceEdits, choice: CandidateSpec, winner: Bundle) -> None:
        make_incumbent(edits, self.migration, self.definition, choice, winner)
        if made := changes_made(self.candidate(choice).adapted):
            edits.notes.append(" ".join(["Your app must make the same changes.", *made]))

    def unapplied(self, choice: CandidateSpec, winner: Bundle) -> list[str]:
        return self.incumbent().bundle.differences(winner)

    def live_request(
        self, given: Any, forbid: Sequence[str] = (), tool_results: Any = None
    ) -> LiveRequest:
        return ChatRequest(given, forbid, self.definition, self._spec_parts, self.tool_scorer)

    @cached_property
    def _spec_parts(self) -> SpecParts:
        chat = self.definition
        return SpecParts(chat.tools, [chat.params, self.section.params])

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
        caller = ChatCaller(bundle, route, self._agents.of, chat, result)
        return CallableModel(
            bundle,
            catalog.facts(bundle.provider, bundle.model, bundle.endpoint, bundle.params),
            caller,
            route.provider,
            missing_keys=route.missing_keys,
            secrets=route.secrets,
            adapted=adapted,
            outdated=caller.outdated if self.spec.tools else None,
        )

    def _sendable(self, given: dict[str, Any]) -> dict[str, Any]:
        for key in given:
            if key in _NOT_PARAMETERS and (key, given[key]) != ("n", 1):
                where = self.workspace.where("migrations", self.migration, "chat", "params", key)
                raise InputError(f"`params` cannot hold `{key}`.", _NOT_PARAMETERS[key], where)
        extra = given.get("extra_body")
        for key, value in (given | extra if isinstance(extra, dict) else given).items():
            if isinstance(value, str) and is_credential(key):
                where = self.workspace.where("migrations", self.migration, "chat", "params", key)
                problem = f"`params` cannot hold `{key}`: they are written to pins and reports."
                raise InputError(problem, "Give it through the environment.", where)
        return given


def _released(choice: CandidateSpec, bundle: Bundle, removed: dict[str, Any]) -> dict[str, Any]:
    """Everything is spelled out, so that no later table of models can change it."""
    settings = {"api": bundle.api, "cache": bundle.cache or False}
    return {"model": choice.model, "params": removed | bundle.params, **settings}
