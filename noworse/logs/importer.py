"""From the calls in logs to redacted, distinct cases."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from noworse.core.errors import InputError, Where
from noworse.core.messages import Message
from noworse.core.shapes import Signature
from noworse.logs.chat_cases import ChatCases, ChatTarget
from noworse.logs.conversations import Turns, cuts, refuse_prefill
from noworse.logs.entries import LoggedCall, RemarkCounts, Skip
from noworse.logs.fields import value_at
from noworse.logs.layouts import LogReader
from noworse.logs.normalize import as_spaced_text, normalised, unpacked
from noworse.logs.pool import Pool, normalised_key
from noworse.logs.promptfoo_assertions import AssertionSupport, translate
from noworse.logs.requests import decoded, with_system
from noworse.redaction.redactor import Redactor
from noworse.testgen.corpus.json_form import LABEL_KEYS, record_of
from noworse.testgen.corpus.read import CorpusReader
from noworse.testgen.corpus.system_prompt import MARK, variables

ID_PREFIX = "log-"
OTHER_TOOLS = "Results of tools that the case does not have were dropped"
MOST_FIELDS = 1000
"""The most names of unused fields that are kept: a log may use its ids as names."""
TOO_DEEP = "nested too deep"
_REQUIREMENTS = (*LABEL_KEYS, "rubric")
NO_STRATUM = "none"
_LOG = Where("")

Unrender = Callable[[list[Message], set[str]], dict[str, Any]]


@dataclass(frozen=True)
class Choices:
    """What to take from the logs."""

    where: dict[str, str] = field(default_factory=dict)
    stratify: str | None = None
    turns: Turns = "last"
    meanings: dict[str, str] = field(default_factory=dict)
    """By a field of the log, the parameter, result field or key of a case that it holds."""


@dataclass(frozen=True)
class Target:
    """What the cases are for."""

    signature: Signature
    redactor: Redactor | None
    unrender: Unrender | None = None
    """For a function, whose input is its arguments."""
    tools: Collection[str] = ()
    chat: ChatTarget | None = None
    """None where the spec's own prompt has been taken out of the calls already."""
    support: AssertionSupport = field(default_factory=AssertionSupport)
    reader: Callable[[Signature, dict[str, str]], LogReader] = LogReader


class Importer:
    def __init__(self, target: Target, choices: Choices, pool: Pool) -> None:
        self.target, self.choices, self.pool = target, choices, pool
        self.reader = target.reader(target.signature, choices.meanings)
        self.maker = CorpusReader(target.signature).maker(Path())
        self.takes_messages = target.signature.takes_messages
        self.chat = target.chat and ChatCases(target.chat, choices.turns, self.redacted)
        self.entries = self.cases = 0
        self.layouts: Counter[str] = Counter()
        self.skipped, self.notes = RemarkCounts(), RemarkCounts()
        self.unused: Counter[str] = Counter()
        self.has_strata = False

    def read(self, path: Path) -> None:
        for place, call in self.reader.calls(path):
            self.add(place, call)

    def add(self, place: str, call: LoggedCall | Skip) -> Skip | None:
        """Gives the reason, if it is skipped."""
        self.entries += 1
        notes: set[str] = set()
        try:
            if isinstance(call, Skip):
                raise call
            self.take(call, notes)
        except Skip as skip:
            self.skipped.add(skip.reason, f"{place} ({skip.detail})" if skip.detail else place)
            return skip
        except RecursionError:
            self.skipped.add(TOO_DEEP, place)
            return Skip(TOO_DEEP)
        for note in notes:
            self.notes.add(note, place)
        return None

    def redacted(self, value: Any) -> Any:
        return self.target.redactor.redact(value) if self.target.redactor else value

    def take(self, call: LoggedCall, notes: set[str]) -> None:
        for key, wanted in self.choices.where.items():
            if wanted not in _values(call.source, key):
                raise Skip(f"`{key}` is not `{wanted}`")
        if self.reader.signature is not self.maker.signature:
            # The log has named a further argument of an app.
            self.maker = CorpusReader(self.reader.signature).maker(Path())
        stratum = self._stratum(call)
        for draft, is_new in self._drafts(call, notes):
            stated = self._with_own_tools(draft | call.stated, notes)
            record = self._record(stated, call.checks, notes)
            if stratum:
                record["tags"] = [*record.get("tags", ()), stratum]
            required = [record[k] for k in _REQUIREMENTS if k in record] if len(record) > 2 else ()
            key = normalised_key(record["input"], *required)
            record["id"], record["imported"] = ID_PREFIX + key, True
            results = sum(map(len, record.get("tool_results", {}).values()))
            self.pool.add(key, msgspec.json.encode(record), is_new, results, stratum)
            self.cases += 1
        self.layouts[call.layout] += 1
        for name in call.unused:
            if name in self.unused or len(self.unused) < MOST_FIELDS:
                self.unused[name] += 1

    def _stratum(self, call: LoggedCall) -> str:
        if not (key := self.choices.stratify):
            return ""
        values = _values(call.source, key)
        self.has_strata |= bool(values)
        return f"{key}:{self.redacted({key: '+'.join(values)})[key][:60] or NO_STRATUM}"

    def _drafts(self, call: LoggedCall, notes: set[str]) -> Iterator[tuple[dict[str, Any], bool]]:
        """Each case's record before redaction, and whether it counts as one more request."""
        if call.messages is None and not (self.takes_messages and self._is_talk(call)):
            yield {"input": call.arguments}, True
            return
        if not (messages := normalised(conversation(call), notes)):
            raise Skip("has no input")
        if self.target.unrender and not self.takes_messages:
            yield {"input": self.target.unrender(messages, notes)}, True
            return
        refuse_prefill(messages, call, notes)
        if self.chat:
            yield from self.chat.drafts(messages, call.fields, call.layout, notes)
        else:
            own = call.arguments if isinstance(call.arguments, dict) else {}
            for cut in cuts(messages, self.choices.turns, notes):
                given = {**own, "messages": cut.messages}
                yield {"input": given, "tool_results": cut.tool_results}, cut.is_new

    def _is_talk(self, call: LoggedCall) -> bool:
        """False for the variables of `chat.prompt`."""
        named = variables(self.target.signature.parameters)
        return not (isinstance(call.arguments, dict) and call.arguments.keys() & named.keys())

    def _with_own_tools(self, draft: dict[str, Any], notes: set[str]) -> dict[str, Any]:
        if not (results := draft.pop("tool_results", None)):
            return draft
        draft["tool_results"] = results
        if not isinstance(results, dict):
            return draft
        own = draft["input"].get("tools") if self.chat else None
        tools = self.target.tools if own is None else [t["function"].get("name") for t in own]
        if any(name not in tools for name in results):
            notes.add(OTHER_TOOLS)
            draft["tool_results"] = {k: v for k, v in results.items() if k in tools}
        return draft

    def _record(self, draft: dict[str, Any], checks: list[Any], notes: set[str]) -> dict[str, Any]:
        # Redaction comes first, since the messages of what follows quote values.
        system = draft["input"].get("system") if self.chat else None
        draft, checks = self.redacted([draft, checks]) if checks else (self.redacted(draft), [])
        if system and _moves_marks(system, draft["input"]["system"]):
            raise Skip("redaction would move its text within the system prompt")
        if checks:
            draft |= translate(checks, self.target.signature, self.target.support, notes)
        if self.chat and _is_plain_talk(draft):
            return {"id": "", "input": draft["input"]}
        try:
            case = self.maker.make(draft, _LOG)
        except InputError as error:
            raise Skip("does not fit the declared types", error.problem) from None
        if self.target.chat:
            try:
                self.target.chat.check(case.input)
            except InputError as error:
                raise Skip("its tools or schema cannot be used", error.problem) from None
        if self.maker.references.media_hashes:
            self.maker.references.media_hashes.clear()
            raise Skip("names a file on this machine, which a log may not do")
        if draft.keys() <= {"input", "tool_results"} and not case.tool_results:
            # The usual entry, which needs none of `record_of`'s work.
            return {"id": "", "input": case.input}
        return record_of(case)


def conversation(call: LoggedCall) -> list[Any]:
    return call.messages or with_system(_conversation(call.arguments), call.fields)


def _conversation(arguments: Any) -> list[Any]:
    given = arguments.get("messages") if isinstance(arguments, dict) else arguments
    if isinstance(listed := decoded(given), list):
        return listed
    if not isinstance(given, str):
        raise Skip("holds neither messages nor one text")
    return [given]


def _is_plain_talk(draft: dict[str, Any]) -> bool:
    """Most entries are texts and no more, which the corpus takes as they are."""
    given = draft["input"]
    if len(draft) > 1 or not ("messages" in given and given.keys() <= {"messages", "system"}):
        return False
    texts = [each["content"] if len(each) == 2 else None for each in given["messages"]]
    return set(map(type, [*texts, *given.get("system", ())])) == {str}


def _moves_marks(system: Any, redacted: Any) -> bool:
    """They quote the spec's prompt, and must go on doing so."""
    if system == redacted or not isinstance(system, list):
        return False
    before, after = (MARK.findall(" ".join(map(str, each))) for each in (system, redacted))
    return before != after


def _values(source: dict[str, Any], key: str) -> list[str]:
    """The value of a field, or its items. A path may also start one level down, as in `request`."""
    for holder in (source, *source.values()):
        if (value := value_at(holder, key)) not in (None, ""):
            listed = unpacked(value)
            return [
                as_spaced_text(item) for item in (listed if isinstance(listed, list) else [value])
            ]
    return []
