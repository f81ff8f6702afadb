"""What is wrong with a chat workflow's cases, before any call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from noworse.core.cases import Case
from noworse.core.errors import InputError, suggest
from noworse.core.trials import ToolCall
from noworse.core.verdicts import Finding, Severity
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.chat.agents import Agent, Agents
from noworse.harness.tasks.chat.definition import ChatDefinition
from noworse.harness.tasks.chat.template import conversation_of
from noworse.harness.tasks.conversation import Conversation
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.tools.rules import require_named_tools
from noworse.harness.tasks.tools.tool_findings import tool_findings
from noworse.testgen.audit.findings import Defect, FindingList
from noworse.testgen.corpus.system_prompt import placeholders, sends_prompt, variables


def chat_findings(
    workspace: Workspace,
    migration: str,
    chat: ChatDefinition,
    agents: Agents,
    cases: Sequence[Case],
    models: Sequence[CallableModel],
) -> list[Finding]:
    by_agent: dict[Agent, list[Case]] = defaultdict(list, {agents.main: []})
    for case in cases:
        by_agent[agents.of(case)].append(case)
    tools = {name: None for agent in by_agent for name in agent.validator.tools}
    require_named_tools(workspace, migration, tools)
    for prompt in dict.fromkeys((chat.prompt, *(model.bundle.prompt for model in models))):
        _require_variables_used(cases, chat, prompt)
    of_tools = [
        finding
        for agent, own in by_agent.items()
        for finding in tool_findings(agent.validator, own, earlier_calls, answered=True)
    ]
    distinct = {repr(finding): finding for finding in of_tools}.values()
    return [*distinct, *_of_history(cases, chat), *_of_unsent_prompts(cases, chat, models)]


def earlier_calls(case: Case) -> list[ToolCall]:
    messages = case.input.get("messages", ())
    return Conversation(messages).calls if messages[1:] else []


def _require_variables_used(cases: Sequence[Case], chat: ChatDefinition, prompt: str) -> None:
    known = {*placeholders(prompt), *(chat.template.variables if chat.template else ())}
    for case in cases:
        if unused := sorted(variables(case.input).keys() - known):
            problem = f"Case `{case.id}`: `input.{unused[0]}` would not reach every model."
            remedy = f"Put {{{{ {unused[0]} }}}} into `chat.prompt`, or into each system prompt."
            raise InputError(problem, f"{suggest(unused[0], sorted(known))} {remedy}", case.where)


def _of_unsent_prompts(
    cases: Sequence[Case], chat: ChatDefinition, models: Sequence[CallableModel]
) -> Iterator[Finding]:
    if not cases or any(sends_prompt(case.input) for case in cases):
        return
    fix = "Make `chat.system` the constant text of the logged prompt, and import again."
    if changed := next((m for m in models if m.bundle.prompt != chat.prompt), None):
        why = f"Every case has its own system prompt, so that of `{changed.name}` is never tried."
        yield Defect(why, fix).finding("unsent_prompt", "error", None, cases[0].where)
    elif chat.prompt:
        why = "Every case has its own system prompt, so `chat.system` is never sent or repaired."
        yield Defect(why, fix).finding("unsent_prompt", "warning", None, cases[0].where)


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


def _of_history(cases: Sequence[Case], chat: ChatDefinition) -> list[Finding]:
    found = FindingList()
    for case in cases:
        conversation = Conversation(conversation_of(case, chat.template))
        for severity, defect in _defects(conversation, chat.prompt.strip()):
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
