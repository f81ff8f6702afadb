"""Asks the reflection model for new instructions, through DSPy's proposer."""

import re
from collections.abc import Sequence
from typing import Any

import dspy
from dspy import lm15
from dspy.teleprompt.gepa.instruction_proposal import InstructionProposer
from dspy.utils.exceptions import AdapterParseError

from noworse.optimizer.problem import Reflect

_FENCED = re.compile(r"^```[\w-]*\n(.*)\n```", re.DOTALL | re.MULTILINE)
_MARKED = re.compile(r"\[\[ ## new_instruction ## \]\](.*?)(?:\[\[ ## |\Z)", re.DOTALL)
_DATA = re.compile(r'\s*(?:\{\s*"|\[\s*[{"])')


class _Engine:
    """Sends DSPy's requests through `reflect`, and so through the store and the spend cap."""

    def __init__(self, reflect: Reflect) -> None:
        self._reflect = reflect
        self.reply = ""
        self.error: Exception | None = None

    def complete(self, request: Any) -> Any:
        messages = [{"role": "system", "content": request.system}]
        for message in request.messages:
            text = "".join(part.text for part in message.parts)
            messages.append({"role": message.role, "content": text})
        try:
            self.reply = self._reflect(messages)
        except Exception as error:
            self.error = error
            raise
        return lm15.Response(
            id=None,
            model="reflection",
            message=lm15.Message.assistant([lm15.TextPart(self.reply)]),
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
            return _outside_json(engine.reply)
        raise


def _outside_json(reply: str) -> str | None:
    """Weak models ignore the form that they are asked for, and just write the instructions."""
    marked = _MARKED.search(reply)
    text = (marked[1] if marked else reply).strip()
    # Instructions may hold a fenced example of their own, so only a fence near the top wraps them.
    fenced = _FENCED.search(text)
    if fenced and text.count("\n", 0, fenced.start()) <= 2 and not _DATA.match(fenced[1]):
        text = fenced[1].strip()
    return text if text and not _DATA.match(text.removeprefix("```json")) else None
