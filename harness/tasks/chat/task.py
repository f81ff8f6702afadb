"""A chat workflow as a task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.digest import digest
from noworse.core.errors import InputError
from noworse.core.messages import Message, as_text
from noworse.core.shapes import Named
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.core.verdicts import Finding
from noworse.harness.spec.load import Workspace
from noworse.harness.spec.model import CandidateSpec
from noworse.harness.tasks.addresses import endpoint_of
from noworse.harness.tasks.base import Conduct, Entrant
from noworse.harness.tasks.chat.caller import ChatCaller
from noworse.harness.tasks.chat.files import Workflow, read_prompt, read_workflow
from noworse.harness.tasks.chat.findings import history_findings
from noworse.harness.tasks.chat.history import Conversation
from noworse.harness.tasks.chat.result import ResultReader, is_stock_refusal
from noworse.harness.tasks.chat.routes import route_for
from noworse.harness.tasks.chat.shapes import chat_signature
from noworse.harness.tasks.tools.conduct import ConductJudge
from noworse.harness.tasks.tools.findings import tool_findings
from noworse.harness.tasks.tools.referee import Referee
from noworse.harness.tasks.tools.rules import Declared, load_tools, rules_digest
from noworse.testgen.rules.validation import schema_judge

_REPLAY_VERSION = 1
"""Raise it when the same workflow would send other requests, so that no stored trial is reused."""
_NOT_PARAMETERS = {
    **dict.fromkeys(("model", "messages"), "Remove it: the candidate and the case give it."),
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
    "stop",
    "response_format",
    "tool_choice",
    "parallel_tool_calls",
)


class ChatTask:
    """Raises `InputError` for a broken file, schema, rule or validator."""

    def __init__(self, workspace: Workspace, migration: str) -> None:
        self.workspace = workspace
        self.migration = migration
        self.workflow = flow = read_workflow(workspace, migration)
        # These come before the signature, since only a valid schema can be read as a type.
        declared = {t.name: Declared(Named(t.name), schema_judge(t)) for t in flow.arguments}
        self._result = ResultReader(flow.result, bool(declared))
        self.signature = chat_signature(migration, flow.arguments, flow.result)
        tools = load_tools(workspace, migration, self.signature, declared)
        self.referee = Referee(tools)
        self.judge = ConductJudge(self.referee, f"{flow.prompt}\n{as_text(flow.tools)}")
        answers = {name: tool.answers_digest() for name, tool in tools.items()}
        schema = flow.result and flow.result.schema
        self._parser = digest(_REPLAY_VERSION, schema, flow.max_turns, answers)
        self.source = digest(
            flow.prompt, flow.demonstrations, flow.tools, self._parser, rules_digest(tools)
        )

    def incumbent(self) -> Entrant:
        return self.candidate(self.workflow.incumbent)

    def candidate(self, choice: CandidateSpec) -> Entrant:
        own = choice.prompt and self.workspace.root / choice.prompt
        return self.revised(choice, choice.label, read_prompt(own) if own else self.workflow.prompt)

    def revised(
        self,
        choice: CandidateSpec,
        name: str,
        prompt: str,
        demonstrations: tuple[Message, ...] = (),
    ) -> Entrant:
        shown = demonstrations or self.workflow.demonstrations
        flow = replace(self.workflow, prompt=prompt, demonstrations=shown)
        return self._entrant(choice, name, flow, self._result)

    def freeform(self, choice: CandidateSpec | None) -> Entrant:
        unbound = dict.fromkeys(_TASK_BOUND) | (choice.params if choice else {})
        choice = (choice or self.workflow.incumbent).model_copy(update={"params": unbound})
        flow = replace(self.workflow, prompt="", demonstrations=(), tools=())
        return self._entrant(choice, choice.label, flow, ResultReader(None, tools=False))

    def conduct(self, case: Case, trial: Trial) -> Conduct:
        if not self.signature.tools:
            return Conduct()
        turns = [turn.calls for turn in trial.turns if turn.calls]
        finished = trial.outcome is Outcome.ANSWERED
        conduct = self.judge.conduct(case, turns, _history(case), finished=finished)
        if not finished:
            return conduct
        refused = not turns and is_stock_refusal(trial.turns[-1].text)
        if refused and case.calls:
            conduct = Conduct((Miss("safety_refusal", None, trial.turns[-1].text),), decision=[])
        calls = sorted(conduct.decision, key=lambda call: call["name"])
        return structs.replace(conduct, decision=trial.value | {"text": refused, "calls": calls})

    def findings(self, cases: Sequence[Case], entrants: Sequence[Entrant]) -> list[Finding]:
        of_tools = tool_findings(self.referee, cases, _history, answered=True)
        return of_tools + history_findings(cases, self.workflow.prompt)

    def _entrant(
        self, choice: CandidateSpec, name: str, flow: Workflow, result: ResultReader
    ) -> Entrant:
        route = route_for(self.workspace, self.migration, choice, flow.incumbent)
        bundle = Bundle(
            name=name,
            provider=route.provider,
            model=route.model,
            endpoint=endpoint_of(self.workspace, route.provider, route.model, route.base_url),
            params=self._sendable(flow.params | choice.params),
            prompt=flow.prompt,
            demonstrations=flow.demonstrations,
            tools=flow.tools,
            parser=self._parser,
        )
        catalog = self.workspace.catalog
        return Entrant(
            bundle,
            catalog.facts(bundle.provider, bundle.model, bundle.endpoint, bundle.params),
            ChatCaller(bundle, route, self.referee, flow.max_turns, result),
            missing_keys=route.missing_keys,
            secrets=route.secrets,
        )

    def _sendable(self, params: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in params.items() if value is not None}
        for key in given:
            if key in _NOT_PARAMETERS and (key, given[key]) != ("n", 1):
                where = self.workspace.where("migrations", self.migration, "chat", "params", key)
                raise InputError(f"`params` cannot hold `{key}`.", _NOT_PARAMETERS[key], where)
        return given


def _history(case: Case) -> list[ToolCall]:
    messages = case.input["messages"]
    return Conversation(messages).calls if messages[1:] else []
