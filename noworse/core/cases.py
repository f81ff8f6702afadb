"""A case, and the requirements that an answer to it must meet."""

from collections.abc import Iterable
from datetime import date
from typing import Any, Literal

from msgspec import Struct, structs

from noworse.core.errors import Where
from noworse.core.overlap import Overlap

WHOLE = ""
"""The path of the whole result, for a case that expects a bare value."""

Match = Literal["exact", "loose", "unordered", "ignore"] | float | Overlap
"""How one field is compared, with `expect` and between the models. A number is a tolerance."""

HARVEST = "harvest:"
"""How `provenance_ref` starts on a case that got its label from a harvest."""

RULED_OUT = "not_wrong_answer_"
"""How the name starts of an assertion with which a review ruled out one model's answer."""

Bucket = Literal["A", "B", "C"]
Provenance = Literal["incident", "differential-run", "support-ticket", "synthetic", "speculative"]


class Expression(Struct, frozen=True, tag=True):
    """An assertion in BAML's language, without its `{{ }}`."""

    name: str
    source: str
    where: Where | None = None


class SchemaRule(Struct, frozen=True, tag=True):
    """The result is valid under a JSON Schema."""

    name: str
    schema: dict[str, Any]
    where: Where | None = None


class PythonRule(Struct, frozen=True, tag=True):
    """`module:function`, given the result and the case, returns true."""

    name: str
    ref: str
    where: Where | None = None


Assertion = Expression | SchemaRule | PythonRule


def placeless(rules: Iterable[Assertion]) -> tuple[Assertion, ...]:
    """To compare or hash rules by what they say, wherever they are written."""
    return tuple(structs.replace(rule, where=None) for rule in rules)


class ExpectedCall(Struct, frozen=True):
    name: str
    args: dict[str, Any] = {}


class RecordedResult(Struct, frozen=True):
    """What a tool answered in production when it was called with at least these arguments."""

    args: dict[str, Any] = {}
    result: Any = None


class History(Struct, frozen=True, omit_defaults=True):
    provenance: Provenance | None = None
    provenance_ref: str | None = None
    incident_ref: str | None = None
    discovered_on: date | None = None
    models_seen_failing: tuple[str, ...] = ()
    models_seen_passing: tuple[str, ...] = ()
    last_failed_on: date | None = None
    bucket: Bucket | None = None
    owner: str | None = None


class Case(Struct, frozen=True, kw_only=True, gc=False):
    id: str
    input: dict[str, Any]
    """The arguments, converted to their declared types. A media value is `{"url"}`,
    `{"base64", "media_type"}` or `{"file", "media_type"}` with an absolute path."""
    digest: str
    """The hash of all that shapes an answer: input, media bytes and recorded tool results."""
    where: Where
    expect: dict[str, Any] = {}
    """Expected values by dotted path (`vendor.name`, `items.0.price`), or under `WHOLE`.
    Inside an expected list, an object lists only the fields that matter."""
    also_accept: tuple[dict[str, Any], ...] = ()
    """Other outcomes that are right too, each in the form of `expect`."""
    assertions: tuple[Assertion, ...] = ()
    tags: tuple[str, ...] = ()
    critical: bool = False
    calls: tuple[ExpectedCall, ...] | None = None
    """Tool calls that must occur, in this order. Empty means that none may occur."""
    forbid: tuple[str, ...] = ()
    tool_results: dict[str, tuple[RecordedResult, ...]] = {}
    history: History | None = None
    imported: bool = False
    """Taken from production logs, so its text stays out of shipped tests and prompts."""
    count: int = 1
    """How often the logs held this input."""
    rubric: str = ""
    """What makes its free text acceptable, in place of the migration's `judge.rubric`."""

    # A user's Python assertion may read its case as the JSON in which it was written.
    def __getitem__(self, key: str) -> Any:
        if key not in self.__struct_fields__:
            raise KeyError(key)
        return getattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self.__struct_fields__ else default

    @property
    def incident(self) -> bool:
        history = self.history
        return bool(history and (history.provenance == "incident" or history.incident_ref))

    @property
    def harvested(self) -> bool:
        """Whether it was unlabelled until a harvest put it up for review. Nobody picked it."""
        history = self.history
        if history is None or history.provenance == "incident":
            return False
        return (history.provenance_ref or "").startswith(HARVEST)


class SharedRules(Struct, frozen=True):
    """What a migration asks of every case."""

    match: dict[str, Match] = {}
    assertions: tuple[Assertion, ...] = ()
    root: str = "."
    """The folder from which `PythonRule` modules are imported."""


class Miss(Struct, frozen=True, omit_defaults=True):
    """One requirement that an answer did not meet."""

    requirement: str
    expected: Any = None
    """The expected value, or the text of the assertion."""
    actual: Any = None
    error: str | None = None
    """Set when the assertion could not be evaluated, which differs from a wrong answer."""
    outage: bool = False
    """The assertion's own service did not answer, so nothing is known of the answer."""
