"""An app's prompts as the optimizer sees them: the constant text of each, one after another.

That text is the longest piece of a system prompt that stands in the source, as a string or a file.
What the app puts around it stays. A text that the app also returns, or sends to another model or in
another message, is not repaired.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.errors import InputError
from noworse.core.messages import Message
from noworse.core.trials import Trial
from noworse.harness.tasks.app.literals import Constants, key_of

DIVIDER = "=== next system prompt ==="

_DIVIDED = re.compile(rf"^{DIVIDER}[ \t]*$", re.MULTILINE)


class AppPromptForm:
    def __init__(self, candidate: Bundle) -> None:
        self._candidate = candidate
        self.rules = (
            "The instruction is the system prompt of a program, which may put text of its own "
            "before and after it. Keep every rule that it states. Add no placeholder."
        )
        if len(candidate.replaces) > 1:
            self.rules += (
                f" It holds the prompts of several steps, with the line `{DIVIDER}` between them. "
                "Keep those lines, and add each sentence to the step that needs it."
            )

    def complete(self, rewrite: str, instructions: str) -> str:
        return rewrite

    def fault(self, instructions: str) -> str | None:
        texts, wanted = _divided(instructions), len(self._candidate.replaces)
        if len(texts) == wanted and all(texts):
            return None
        return f"It must have {wanted} prompts, with the line `{DIVIDER}` between them."

    def messages(self, instructions: str, case: Case, trial: Trial) -> tuple[Message, ...]:
        """A case says what the app is given, and not what its model is."""
        return ()

    def bundle(self, instructions: str, messages: Sequence[Message]) -> Bundle:
        return structs.replace(self._candidate, prompt=instructions)


def with_prompts(candidate: Bundle, constants: Constants, trials: Iterable[Trial]) -> Bundle | None:
    """The candidate under its own hash, with the constants that these trials sent to it."""
    turns = [turn for trial in trials for turn in trial.turns if turn.constant and turn.attempts]
    # An edit to a text that another model reads too would reach a call that was never judged.
    shared = {turn.constant for turn in turns if turn.attempts[-1].model}
    by_key = {key_of(text): text for text in constants.texts if DIVIDER not in text}
    keys = dict.fromkeys(turn.constant for turn in turns if turn.constant not in shared)
    if not (texts := tuple(by_key[key] for key in keys if key in by_key)):
        return None
    shown = structs.replace(candidate, prompt=f"\n\n{DIVIDER}\n\n".join(texts), replaces=texts)
    return structs.replace(shown, known_as={shown.digest: candidate.digest})


def replacements(bundle: Bundle) -> dict[str, str]:
    """For each of the app's texts, what this bundle sends in its place."""
    if not (bundle.prompt or bundle.replaces or bundle.demonstrations):
        return {}
    if bundle.demonstrations or AppPromptForm(bundle).fault(bundle.prompt):
        raise InputError(f"The prompt of `{bundle.name}` does not fit the app's own prompts.")
    return dict(zip(bundle.replaces, _divided(bundle.prompt), strict=True))


def _divided(instructions: str) -> list[str]:
    return [text.strip() for text in _DIVIDED.split(instructions)]
