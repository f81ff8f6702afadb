"""Prompts of a chat workflow: a system prompt, and demonstrations as messages after it."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.trials import Trial, Turn
from noworse.optimizer.problem import Message


class ChatForm:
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
    calls = {f"call_{key[:12]}{number}": call for number, call in enumerate(turn.calls)}
    proposed = [
        {"id": id_, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for id_, c in calls.items()
    ]
    yield {"role": "assistant", "content": turn.text or None, "tool_calls": proposed}
    for id_, call in calls.items():
        result = call.result
        content = result if isinstance(result, str) else msgspec.json.encode(result).decode()
        yield {"role": "tool", "tool_call_id": id_, "content": content}
