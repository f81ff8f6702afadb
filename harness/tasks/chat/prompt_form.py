"""Prompts of a chat workflow: a system prompt, and demonstrations as messages after it."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.messages import Message, as_text, proposal
from noworse.core.trials import Trial, Turn


class ChatPromptForm:
    rules = (
        "The instruction is the system prompt of an assistant that calls tools. "
        "Keep every business rule and approval step that it states."
    )

    def __init__(self, candidate: Bundle) -> None:
        self._candidate = candidate

    def complete(self, rewrite: str, instructions: str) -> str:
        return rewrite

    def fault(self, instructions: str) -> str | None:
        return None

    def messages(self, instructions: str, case: Case, trial: Trial) -> tuple[Message, ...]:
        asked = [message for message in case.input["messages"] if message["role"] != "system"]
        if not trial.turns[-1].text or trial.turns[-1].calls:
            # A conversation that the assistant did not close cannot be followed by a user's turn.
            return ()
        replies = (
            message
            for number, turn in enumerate(trial.turns)
            for message in _replay(turn, digest(case.digest, number))
        )
        return (*asked, *replies)

    def bundle(self, instructions: str, messages: Sequence[Message]) -> Bundle:
        shown = (*self._candidate.demonstrations, *messages)
        return structs.replace(self._candidate, prompt=instructions, demonstrations=shown)


def _replay(turn: Turn, key: str) -> Iterator[Message]:
    if not turn.calls:
        yield {"role": "assistant", "content": turn.text}
        return
    # The provider's own ids may repeat between cases, and another provider may not accept them.
    calls = [structs.replace(c, id=f"call_{key[:12]}{n}") for n, c in enumerate(turn.calls)]
    proposed = [proposal(call) for call in calls]
    yield {"role": "assistant", "content": turn.text or None, "tool_calls": proposed}
    for call in calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)}
