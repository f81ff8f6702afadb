"""What a replay changes in the cases' conversations, and what a provider may not accept."""

from collections.abc import Iterator, Sequence

from noworse.core.cases import Case
from noworse.core.verdicts import Finding, Severity
from noworse.harness.tasks.chat.history import Conversation
from noworse.testgen.audit.ledger import Fault, Ledger

_ENDS_ON_REPLY = Fault(
    "The conversation ends with the assistant's reply, so there is nothing to answer. "
    "Some providers continue that reply, and others reject the request.",
    "End it with the user's message, or with a tool's result.",
)
_PROMPT_TWICE = Fault(
    "The conversation holds the system prompt too. It is sent twice, and the copy would "
    "contradict a repaired prompt.",
    "Remove the system message from the case.",
)


def history_findings(cases: Sequence[Case], prompt: str) -> list[Finding]:
    ledger = Ledger()
    for case in cases:
        for severity, fault in _faults(Conversation(case.input["messages"]), prompt.strip()):
            ledger.add(fault.finding("history", severity, case.id, case.where))
    return ledger.findings()


def _faults(conversation: Conversation, prompt: str) -> Iterator[tuple[Severity, Fault]]:
    for repair in sorted(conversation.repairs):
        yield "note", Fault(f"So that every provider accepts the conversation, {repair}.")
    messages = conversation.messages
    if not messages or messages[-1]["role"] == "assistant":
        yield "warning", _ENDS_ON_REPLY
    elif prompt and messages[0]["role"] != "user" and str(messages[0]["content"]).strip() == prompt:
        yield "warning", _PROMPT_TWICE
