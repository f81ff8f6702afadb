"""Asks the reflection model for new instructions, through DSPy's proposer."""

from collections.abc import Sequence
from typing import Any

import dspy
from dspy import lm15
from dspy.teleprompt.gepa.instruction_proposal import InstructionProposer
from dspy.utils.exceptions import AdapterParseError

from noworse.optimizer.problem import Reflect


class _Engine:
    """Sends DSPy's requests through `reflect`, and so through the store and the spend cap."""

    def __init__(self, reflect: Reflect) -> None:
        self._reflect = reflect
        self.error: Exception | None = None

    def complete(self, request: Any) -> Any:
        messages = [{"role": "system", "content": request.system}]
        for message in request.messages:
            text = "".join(part.text for part in message.parts)
            messages.append({"role": message.role, "content": text})
        try:
            reply = self._reflect(messages)
        except Exception as error:
            self.error = error
            raise
        return lm15.Response(
            id=None,
            model="reflection",
            message=lm15.Message.assistant([lm15.TextPart(reply)]),
            finish_reason="stop",
            usage=lm15.Usage(),
        )


def propose(
    reflect: Reflect, task: str, rules: str, instructions: str, examples: Sequence[dict[str, Any]]
) -> str | None:
    """New instructions, or None when the reply held none. A failed call raises its own error."""
    engine = _Engine(reflect)
    model = dspy.LM("reflection", engine=engine, cache=False, num_retries=0)
    proposer = InstructionProposer(base_instructions=task, additional_instructions=rules)
    try:
        with dspy.context(lm=model, disable_history=True):
            return str(proposer({"": instructions}, {"": examples}, [""])[""])
    except Exception as error:
        # DSPy wraps what an engine raises, and the caller must tell a spend cap from a bad key.
        if engine.error is not None:
            raise engine.error from None
        if isinstance(error, AdapterParseError | ValueError):
            return None
        raise
