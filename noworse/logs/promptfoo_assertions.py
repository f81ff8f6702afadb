"""promptfoo's assertions, as a case's requirements."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from noworse.core.shapes import Signature
from noworse.files.yaml_tree import untyped
from noworse.logs.entries import Skip
from noworse.logs.normalize import as_spaced_text, unpacked
from noworse.logs.promptfoo_builtins import CONTAINS
from noworse.logs.promptfoo_code import LANGUAGES, CheckModule
from noworse.logs.promptfoo_embeddings import embedder_of
from noworse.logs.promptfoo_output import Form
from noworse.logs.promptfoo_patterns import ascii_pattern, with_formats
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.variants import is_text
from noworse.testgen.blocks.conditions import text_literal, text_pattern
from noworse.testgen.corpus.chat_fields import replies_in_text
from noworse.testgen.corpus.convert import fold, labels_of

SIMILAR = "`similar` sends each answer to the embeddings of {}, within `max_spend`"
SCORE = "A rubric's `threshold` is not kept: an answer is acceptable or it is not"
SQL_PARSER = "The assertions on SQL need `npm install node-sql-parser`, as in promptfoo"
_SIMILARITY = 0.75
"""promptfoo's default."""
_SQL = re.compile(r"(not-)?(is|contains)-sql")
_LIMITS = {"latency": "_.latency_ms", "cost": "_.cost_usd"}
_JSON = ("is-json", "contains-json")
_RUBRICS = {
    **dict.fromkeys(("llm-rubric", "g-eval", "model-graded-closedqa"), "{}"),
    **dict.fromkeys(
        ("factuality", "model-graded-factuality"),
        "The answer does not disagree on any fact with this reference: {}",
    ),
}
_VALID_CALLS = re.compile(r"is-valid-(openai-)?(tools|function)-call")
_LISTED = re.compile(r'"((?:\\.|""|[^"])*+)"|([^,\s][^,]*)', re.DOTALL)
"""A word between commas, or in quotes, inside which a comma is text."""
_ESCAPE = re.compile(r'["\\](["\\])')
_UNPADDED = "this.text == this.text|trim"
_NO_EQUIVALENT = "has an assertion with no exact equivalent"


@dataclass
class AssertionSupport:
    """What the migration has, for the assertions that no expression can stand for."""

    judged: bool = False
    module: CheckModule | None = None
    """Only a new project has one."""
    form: Form | None = None
    """Of the `output` that the suite's provider gave. None if that is not known."""
    rubrics: int = 0


def translate(
    checks: list[Any], signature: Signature, support: AssertionSupport, notes: set[str]
) -> dict[str, Any]:
    """Assertions as a case's `expect` and `assert`. A test is translated whole or not at all."""
    translator = _Translator(signature, support, notes)
    for check in checks:
        translator.add(check)
    if rubrics := translator.rubrics:
        support.rubrics += 1
        listed = "".join(f"\n- {each}" for each in rubrics)
        translator.record["rubric"] = f"All of these hold:{listed}" if rubrics[1:] else rubrics[0]
    return translator.record


class _Translator:
    def __init__(self, signature: Signature, support: AssertionSupport, notes: set[str]) -> None:
        self.support, self.notes, self.has_tools = support, notes, bool(signature.tools)
        self.rubrics: list[str] = []
        self.record: dict[str, Any] = {}
        self.is_reply = replies_in_text(signature)
        self.subject = "this.text" if self.is_reply else "this"
        options = signature.options(signature.result)
        self.labels = {k: v for option in options for k, v in labels_of(option).items()}
        self.is_text = self.is_reply or all(map(is_text, options))

    def add(self, check: Any) -> None:
        if not (isinstance(check, dict) and check.get("type")):
            raise Skip(_NO_EQUIVALENT, "no `type`")
        written = str(check["type"])
        # Without a test's `threshold`, a weight counts only when it is 0: that one always passes.
        if untyped(check.get("weight")) == 0:
            return
        steps = check["transforms"]
        trims = bool(steps) and self.is_text and all(map(_is_trim, steps))
        self.subject = ("this.text" if self.is_reply else "this") + "|trim" * trims
        is_changed = bool(steps) and not trims
        if written.removeprefix("not-") in _LIMITS:
            self._add_limit(written, check)
        elif written in LANGUAGES:
            form = self._form(check) if steps or self.has_tools else self.support.form
            form = form or ("text" if self.is_reply else "data")
            self._assert(written, self._module(written).code(check, _threshold(check), form))
        elif written in ("similar", "not-similar"):
            self._add_similar(written, check if is_changed else check | {"transforms": []})
        elif _SQL.fullmatch(written):
            self._add_sql(written, check)
        elif written == "finish-reason":
            self._add_finish_reason(str(check.get("value")).lower())
        elif is_changed and (written in _RUBRICS or _VALID_CALLS.fullmatch(written)):
            raise Skip(_NO_EQUIVALENT, f"`{written}` after a `transform`")
        elif written in _RUBRICS:
            self._add_rubric(written, check)
        elif _VALID_CALLS.fullmatch(written) and self.has_tools:
            # A call that breaks its tool's schema fails every case.
            self._assert(written, "this.calls|length > 0")
        elif is_changed or not self._add_plain(written, check.get("value")):
            self._add_builtin(written, check)

    def _add_limit(self, written: str, check: dict[str, Any]) -> None:
        if not 0 < (limit := _threshold(check)) < float("inf"):
            raise Skip(_NO_EQUIVALENT, f"`{written}` with no `threshold`")
        kind = written.removeprefix("not-")
        source = f"{_LIMITS[kind]} <= {Decimal(repr(limit)).normalize():f}"
        self._assert(written, source if kind == written else f"not ({source})")

    def _add_finish_reason(self, reason: str) -> None:
        """An answer that was cut off or filtered fails every case."""
        if reason not in ("stop", "tool_calls")[: 1 + self.has_tools]:
            raise Skip(_NO_EQUIVALENT, f"`finish-reason` of `{reason[:40]}`")
        if self.has_tools:
            self._assert(
                "finish-reason", f"this.calls|length {'==' if reason == 'stop' else '>'} 0"
            )

    def _add_rubric(self, kind: str, check: dict[str, Any]) -> None:
        if not self.support.judged:
            raise Skip("has a rubric, and the migration has no `judge:`", f"`{kind}`")
        if not (value := check.get("value")) or "rubricPrompt" in check:
            raise Skip(_NO_EQUIVALENT, f"`{kind}` with no `value`, or with a `rubricPrompt`")
        if _threshold(check):
            self.notes.add(SCORE)
        self.rubrics += (_RUBRICS[kind].format(text.strip()) for text in _words(value, None))

    def _add_similar(self, written: str, check: dict[str, Any]) -> None:
        if not check.get("value"):
            raise Skip(_NO_EQUIVALENT, "`similar` with no `value`")
        module, model = self._module(written), embedder_of(check.get("provider"))
        least = _SIMILARITY if check.get("threshold") is None else _threshold(check)
        texts = _words(check["value"], None)
        self._assert(written, module.similar(check, texts, least, model, self._form(check)))
        self.notes.add(SIMILAR.format(model.name))

    def _add_sql(self, written: str, check: dict[str, Any]) -> None:
        if not isinstance(rules := untyped(check.get("value") or {}), dict):
            raise Skip(_NO_EQUIVALENT, f"`{written}` with a `value` that is no object")
        self._assert(written, self._module(written).sql(check, rules, self._form(check)))
        self.notes.add(SQL_PARSER)

    def _add_plain(self, written: str, value: Any) -> bool:
        """False if neither `expect` nor an expression says the same."""
        kind = written.removeprefix("not-")
        if self.has_tools and self.support.module is not None:
            return False
        if kind == "equals" and self.is_text and isinstance(value, dict | list):
            return False
        if written == "equals" and value is not None and "expect" not in self.record:
            exact = as_spaced_text(value) if self.is_text else unpacked(value)
            # A bare text could be read as a list of right replies, or as a worked solution.
            self.record["expect"] = {"text": exact} if self.is_reply else exact
            if self.is_reply and not self.subject.endswith("trim"):
                # `expect` lets spaces around the text pass, and promptfoo does not.
                bare = exact == exact.strip()
                self._assert(written, _UNPADDED if bare else self._on_text(kind, value))
        elif written == "is-json" and not (self.is_text or self.labels):
            # Without a schema it asks only that the reply parses, which every case asks.
            if value:
                self._assert(written, {"type": "schema", "schema": _schema(value)})
        elif source := self._expression(kind, value):
            self._assert(written, source if kind == written else f"not ({source})")
        else:
            return False
        return True

    def _add_builtin(self, written: str, check: dict[str, Any]) -> None:
        kind, value = written.removeprefix("not-"), _builtin_value(written, check.get("value"))
        module, form = self._module(written), self._form(check)
        reads_data = kind in _JSON or isinstance(value, dict)
        if form == "json" and not (reads_data or check["transforms"]):
            raise Skip("has an assertion on the spelling of JSON, which is not kept", f"`{kind}`")
        self._assert(written, module.builtin(check, value, form))

    def _module(self, kind: str) -> CheckModule:
        if self.support.module is None:
            raise Skip("has an assertion that needs code, which `init --from` writes", f"`{kind}`")
        return self.support.module

    def _form(self, check: dict[str, Any]) -> Form:
        self._module(str(check["type"]))
        if self.support.form:
            return self.support.form
        if self.has_tools or not all(map(_is_trim, check["transforms"])):
            raise Skip("reads the output of a provider whose form of output is not known")
        return "text" if self.is_reply else "data"

    def _assert(self, kind: str, body: Any) -> None:
        rules = self.record.setdefault("assert", {})
        rules[f"{kind.replace('-', '_')}_{len(rules) + 1}"] = body

    def _expression(self, kind: str, value: Any) -> str | None:
        if value in (None, "", []):
            return None
        if self.labels:
            return self._on_label(kind, value)
        return self._on_text(kind, value) if self.is_text else None

    def _on_label(self, kind: str, value: Any) -> str | None:
        """The result is a label's name, but promptfoo saw its alias: list the labels that pass."""
        if kind == "equals":
            passing = [text for text in self.labels if fold(text) == fold(as_spaced_text(value))]
        elif contains := CONTAINS.fullmatch(kind):
            case = str.lower if contains[1] else str
            enough = any if contains[2] == "any" else all
            words = [case(word) for word in _words(value, contains[2])]
            passing = [text for text in self.labels if enough(w in case(text) for w in words)]
        else:
            return None
        return (
            f"this in {as_spaced_text(list(dict.fromkeys(self.labels[text] for text in passing)))}"
        )

    def _on_text(self, kind: str, value: Any) -> str | None:
        text = as_spaced_text(value)
        if contains := CONTAINS.fullmatch(kind):
            words = _words(value, contains[2])
            terms = [self._has(word, ignore_case=bool(contains[1])) for word in words]
            return (" or " if contains[2] == "any" else " and ").join(terms)
        if kind == "regex":
            return self._matches(pattern) if searcher(pattern := ascii_pattern(text)) else None
        if kind == "starts-with":
            return self._matches(rf"\A{text_pattern(text)}")
        if kind == "equals":
            if literal := text_literal(text):
                return f"{self.subject} == {literal}"
            return self._matches(rf"\A{text_pattern(text)}\z")
        return None

    def _has(self, word: str, ignore_case: bool) -> str:
        if literal := text_literal(word.lower() if ignore_case else word):
            return f"{literal} in {self.subject}{'|lower' * ignore_case}"
        return self._matches("(?i)" * ignore_case + text_pattern(word))

    def _matches(self, pattern: str) -> str:
        """A backslash stands for itself in an assertion's string, and a quote cannot be escaped."""
        quotable = re.sub(r'\\?"|(\\.)', lambda found: found[1] or r"\x22", pattern)
        return f'{self.subject}|regex_match("{quotable}")'


def _is_trim(transform: Any) -> bool:
    return str(transform).strip().removesuffix(";") == "output.trim()"


def _schema(value: Any) -> Any:
    return with_formats(untyped(unpacked(value)))


def _builtin_value(written: str, value: Any) -> Any:
    """In the form that `text_test` takes."""
    kind = written.removeprefix("not-")
    if kind in _JSON:
        schema = _schema(value) or None
        if schema is None or (isinstance(schema, dict) and kind == written):
            return schema
    elif value in (None, "", []):
        pass
    elif contains := CONTAINS.fullmatch(kind):
        return _words(value, contains[2])
    elif kind == "equals" and isinstance(value, dict | list):
        return untyped(value)
    elif kind in ("equals", "starts-with"):
        return as_spaced_text(value)
    elif kind == "regex" and searcher(pattern := ascii_pattern(as_spaced_text(value))):
        return pattern
    raise Skip(_NO_EQUIVALENT, f"`{written[:40]}`")


def _threshold(check: dict[str, Any]) -> float:
    try:
        return float(check.get("threshold") or 0)
    except (ValueError, TypeError):
        raise Skip(_NO_EQUIVALENT, "a `threshold` that is no number") from None


def _words(value: Any, several: str | None) -> list[str]:
    if isinstance(value, list):
        return [as_spaced_text(word) for word in value]
    if not several:
        return [as_spaced_text(value)]
    found = _LISTED.findall(as_spaced_text(value))
    return [_ESCAPE.sub(r"\1", quoted) or bare.strip() for quoted, bare in found]
