"""What passes between the stages of an import, and the tally of what did not pass."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

EXAMPLES = 5
RECORDED = "noworse record"
"""What that command writes under `recorded_by`, and the name of its layout."""
AS_SENT = ("chat", "batch", RECORDED)
"""The layouts that hold a whole request, so that one without tools was offered none."""
NO_MODEL_CALL = "not a call to a model"
CAPTURE_OFF = "the span holds no content (its capture is off)"
TRUNCATED = "its content is truncated"
PRINTED = "its input is a printed Python object, not the request; log the messages as JSON"


class Skip(Exception):
    """One entry cannot become a case. `reason` is one of a few texts, and never quotes the log."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


class LoggedCall(Struct, gc=False):
    """One logged request: a conversation, or else the arguments of a function."""

    source: dict[str, Any]
    """The entry that held it, whose fields can filter and stratify."""
    layout: str
    messages: list[Any] | None = None
    arguments: Any = None
    stated: dict[str, Any] = {}
    """The keys of a case that a test or data set gave. A logged reply is never a label."""
    checks: list[Any] = []
    """promptfoo's assertions, which are translated once they have been redacted."""
    fields: dict[str, Any] = {}
    """The request's model, tools, schema and parameters as logged. `settings_of` reads them."""
    unused: tuple[str, ...] = ()
    """The fields of a plain entry or a data set's row that were not read."""


class Remark(Struct):
    reason: str
    count: int = 0
    examples: list[str] = []


class RemarkCounts:
    def __init__(self) -> None:
        self._remarks: dict[str, Remark] = {}

    def add(self, reason: str, example: str) -> None:
        remark = self._remarks.get(reason) or self._remarks.setdefault(reason, Remark(reason))
        remark.count += 1
        if len(remark.examples) < EXAMPLES and example not in remark.examples:
            remark.examples.append(example)

    def __iter__(self) -> Iterator[Remark]:
        return iter(sorted(self._remarks.values(), key=lambda remark: -remark.count))
