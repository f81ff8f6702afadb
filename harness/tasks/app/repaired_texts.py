"""Whether an app uses a repaired text where the proxy does not rewrite it, and `apply` would."""

from collections.abc import Iterator, Mapping
from typing import Any

from noworse.core.formatting import one_line
from noworse.harness.tasks.app.case_run import CaseRun
from noworse.harness.tasks.app.literals import Constants
from noworse.harness.tasks.hosting import Meter

OWN_STRING = "Give the system prompt a string of its own"


class RepairedTexts:
    def __init__(self, replacements: Mapping[str, str], constants: Constants, meter: Meter) -> None:
        self._meter = meter
        # A longer text that holds it is another string of the source, and stays as it is.
        self._longer = {
            old: [new, *(text for text in constants.texts if old in text and text != old)]
            for old, new in replacements.items()
            if old != new
        }

    def check(self, value: Any, run: CaseRun, place: str) -> None:
        """Stops the side if `value` holds one as it was before the repair."""
        for old, longer in self._longer.items():
            if any(old in _without(text, longer) for text in _strings(value)):
                # The case may quote it, and so may a model.
                quoted = run.case.input, [turn.text for turn in run.turns]
                if not any(old in text for text in _strings(quoted)):
                    self._meter.void(
                        f"cannot be judged: the app also puts the repaired text "
                        f"`{one_line(old, 40)}` into {place}, where no repair reaches it",
                        f"{OWN_STRING}, and run again.",
                    )


def _without(text: str, parts: list[str]) -> str:
    for part in parts:
        text = text.replace(part, "\0")
    return text


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
