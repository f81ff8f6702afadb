"""Prompts of a chat workflow: a system prompt, and demonstrations as messages after it."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.messages import SYSTEM_ROLES, Message, as_text, assistant_message
from noworse.core.trials import Trial, Turn
from noworse.harness.tasks.chat.template import MessageTemplate, conversation_of
from noworse.testgen.corpus.system_prompt import is_the_specs_agent, placeholders, varying_text


class ChatPromptForm:
    rules = (
        "The instruction is the system prompt of an assistant that calls tools. "
        "Keep every business rule and approval step that it states."
    )

    def __init__(self, candidate: Bundle, template: MessageTemplate | None = None) -> None:
        self._candidate, self._template = candidate, template
        if names := dict.fromkeys(placeholders(candidate.prompt)):
            self.rules += f" Keep these placeholders as they are written: {', '.join(names)}."

    def complete(self, rewrite: str, instructions: str) -> str:
        return rewrite

    def fault(self, instructions: str) -> str | None:
        kept = placeholders(instructions)
        lost = next((n for n in placeholders(self._candidate.prompt) if n not in kept), None)
        return lost and f"It drops the placeholder `{lost}`."

    def messages(self, instructions: str, case: Case, trial: Trial) -> tuple[Message, ...]:
        if not is_the_specs_agent(case.input):
            return ()
        varying = varying_text(self._candidate.prompt, case.input)
        asked = _without_system(conversation_of(case, self._template), varying)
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


def _without_system(messages: Sequence[Message], varying: list[str]) -> Iterator[Message]:
    """What the system messages held for this case comes before the user's next words.

    An answer shown without its passages would teach the model to make things up. As a system
    message, some providers would move them to the top, where they hold for every case.
    """
    waiting: list[Any] = list(varying)
    for message in messages:
        content = message.get("content")
        if message["role"] in SYSTEM_ROLES:
            waiting += content if isinstance(content, list) else [content]
        elif message["role"] == "user" and waiting:
            parts = [*waiting, *(content if isinstance(content, list) else [content])]
            is_text = all(isinstance(part, str) for part in parts)
            typed = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
            yield message | {"content": "\n\n".join(parts) if is_text else typed}
            waiting = []
        else:
            yield message
    if waiting:
        yield from _without_system([{"role": "user", "content": waiting[-1]}], waiting[:-1])


def _replay(turn: Turn, key: str) -> Iterator[Message]:
    # The provider's own ids may repeat between cases, and another provider may not accept them.
    calls = [structs.replace(c, id=f"call_{key[:12]}{n}") for n, c in enumerate(turn.calls)]
    yield assistant_message(turn.text, calls)
    for call in calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)}
