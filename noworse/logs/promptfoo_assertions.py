"""promptfoo's assertions, as a case's requirements."""

import re
from dataclasses import dataclass
from typing import Any

from noworse.core.shapes import Signature
from noworse.files.yaml_tree import untyped
from noworse.logs.entries import Skip
from noworse.logs.normalize import as_text, unpacked
from noworse.logs.promptfoo_code import LANGUAGES, CheckModule
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.variants import is_text
from noworse.testgen.blocks.conditions import text_literal, text_pattern
from noworse.testgen.corpus.chat_fields import replies_in_text
from noworse.testgen.corpus.convert import fold, labels_of

COST = "A `cost` limit on one call is not kept: the budget's `cost_ratio` judges cost"
SIMILAR = "`similar` became a rubric on meaning, in place of a distance between embeddings"
SCORE = "A rubric's `threshold` is not kept: an answer is acceptable or it is not"
_RUBRICS = {
    **dict.fromkeys(("llm-rubric", "g-eval", "model-graded-closedqa"), "{}"),
    **dict.fromkeys(
        ("factuality", "model-graded-factuality"),
        "The answer does not disagree on any fact with this reference: {}",
    ),
    "similar": "The answer means much the same as this: {}",
}
_VALID_CALLS = re.compile(r"is-valid-(openai-)?(tools|function)-call")
_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_LISTED = re.compile(r'"((?:\\.|""|[^"])*+)"|([^,\s][^,]*)', re.DOTALL)
"""A word between commas, or in quotes, inside which a comma is text."""
_ESCAPE = re.compile(r'["\\](["\\])')
_NO_EQUIVALENT = "has an assertion with no exact equivalent"


@dataclass
class Means:
    """What the migration has, for the assertions that no expression can stand for."""

    judged: bool = False
    module: CheckModule | None = None
    """Only a new project has one."""
    parses_json: bool = True
    """promptfoo parses a reply that has a schema, and no other."""
    rubrics: int = 0


def translate(
    checks: list[Any], signature: Signature, means: Means, notes: set[str]
) -> dict[str, Any]:
    """Assertions as a case's `expect` and `assert`. A test is translated whole or not at all."""
    translator = _Translator(signature, means, notes)
    for check in checks:
        translator.add(check)
    if rubrics := translator.rubrics:
        means.rubrics += 1
        listed = "".join(f"\n- {each}" for each in rubrics)
        translator.record["rubric"] = f"All of these hold:{listed}" if rubrics[1:] else rubrics[0]
    return translator.record


class _Translator:
    def __init__(self, signature: Signature, means: Means, notes: set[str]) -> None:
        self.means, self.notes, self.has_tools = means, notes, bool(signature.tools)
        self.rubrics: list[str] = []
        self.record: dict[str, Any] = {}
        self.is_reply = replies_in_text(signature)
        self.subject = "this.text" if self.is_reply else "this"
        options = signature.options(signature.result)
        self.labels = {k: v for option in options for k, v in labels_of(option).items()}
        self.is_text = self.is_reply or all(map(is_text, options))

    def add(self, check: Any) -> None:
        written = str(check.get("type")) if isinstance(check, dict) else ""
        trims = bool(written) and is_trim(check.get("transform")) and self.is_text
        self.subject = ("this.text" if self.is_reply else "this") + "|trim" * trims
        if not written or ("transform" in check and (not trims or written in LANGUAGES)):
            raise Skip(_NO_EQUIVALENT, "`transform`" if written else "no `type`")
        # Without a test's `threshold`, a weight counts only when it is 0: that one always passes.
        if untyped(check.get("weight")) == 0:
            return
        if written == "cost":
            self.notes.add(COST)
        elif written in _RUBRICS:
            self._add_rubric(written, check)
        elif written in LANGUAGES:
            output = "text" if self.is_reply else "data" if self.means.parses_json else "json"
            self._assert(written, self._module(written).code(check, _threshold(check), output))
        elif _VALID_CALLS.fullmatch(written) and self.has_tools:
            # A call that breaks its tool's schema fails every case.
            self._assert(written, "this.calls|length > 0")
        else:
            self._add_plain(written, check)

    def _add_rubric(self, kind: str, check: dict[str, Any]) -> None:
        if not self.means.judged:
            raise Skip("has a rubric, and the migration has no `judge:`", f"`{kind}`")
        if not (value := check.get("value")) or "rubricPrompt" in check:
            raise Skip(_NO_EQUIVALENT, f"`{kind}` with no `value`, or with a `rubricPrompt`")
        texts = [as_text(each).strip() for each in (value if isinstance(value, list) else [value])]
        if kind == "similar":
            self.notes.add(SIMILAR)
            texts = ["\nOr as this: ".join(texts)]
        elif _threshold(check):
            self.notes.add(SCORE)
        self.rubrics += map(_RUBRICS[kind].format, texts)

    def _module(self, kind: str) -> CheckModule:
        if self.means.module is None:
            raise Skip("has an assertion that needs code, which `init --from` writes", f"`{kind}`")
        return self.means.module

    def _add_plain(self, written: str, check: dict[str, Any]) -> None:
        kind, value = written.removeprefix("not-"), check.get("value")
        if self.has_tools and self.means.module is not None and kind != "latency":
            raise Skip(
                "has an assertion on text, where the output may be a tool call", f"`{kind[:40]}`"
            )
        if kind == "is-json" and self.is_reply and (written == kind or not value):
            schema = untyped(unpacked(value))
            if schema and not isinstance(schema, dict):
                raise Skip(_NO_EQUIVALENT, "`is-json` with a schema that is no JSON")
            self._assert(written, self._module(kind).is_json(schema, written != kind))
        elif written == "equals" and value is not None and "expect" not in self.record:
            self.record["expect"] = as_text(value) if self.is_text else unpacked(value)
        elif written == "is-json" and not (self.is_text or self.labels):
            # Without a schema it asks only that the reply parses, which every case asks.
            if value:
                self._assert(written, {"type": "schema", "schema": untyped(unpacked(value))})
        elif source := self._expression(kind, value, check):
            self._assert(written, source if kind == written else f"not ({source})")
        else:
            raise Skip(_NO_EQUIVALENT, f"`{written[:40]}`")

    def _assert(self, kind: str, body: Any) -> None:
        rules = self.record.setdefault("assert", {})
        rules[f"{kind.replace('-', '_')}_{len(rules) + 1}"] = body

    def _expression(self, kind: str, value: Any, check: dict[str, Any]) -> str | None:
        if kind == "latency":
            limit = str(check.get("threshold"))
            return f"_.latency_ms <= {limit}" if re.fullmatch(r"[0-9]+(\.[0-9]+)?", limit) else None
        if value in (None, "", []):
            return None
        if self.labels:
            return self._on_label(kind, value)
        return self._on_text(kind, value) if self.is_text else None

    def _on_label(self, kind: str, value: Any) -> str | None:
        """The result is a label's name, but promptfoo saw its alias: list the labels that pass."""
        if kind == "equals":
            passing = [text for text in self.labels if fold(text) == fold(as_text(value))]
        elif contains := _CONTAINS.fullmatch(kind):
            case = str.lower if contains[1] else str
            enough = any if contains[2] == "any" else all
            words = [case(word) for word in _words(value, contains[2])]
            passing = [text for text in self.labels if enough(w in case(text) for w in words)]
        else:
            return None
        return f"this in {as_text(list(dict.fromkeys(self.labels[text] for text in passing)))}"

    def _on_text(self, kind: str, value: Any) -> str | None:
        text = as_text(value)
        if contains := _CONTAINS.fullmatch(kind):
            words = _words(value, contains[2])
            terms = [self._has(word, ignore_case=bool(contains[1])) for word in words]
            return (" or " if contains[2] == "any" else " and ").join(terms)
        if kind == "regex":
            return self._matches(text) if searcher(text) else None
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


def is_trim(transform: Any) -> bool:
    return str(transform).strip().removesuffix(";") == "output.trim()"


def _threshold(check: dict[str, Any]) -> float:
    try:
        return float(check.get("threshold") or 0)
    except (ValueError, TypeError):
        raise Skip(_NO_EQUIVALENT, "a `threshold` that is no number") from None


def _words(value: Any, several: str | None) -> list[str]:
    if isinstance(value, list):
        return [as_text(word) for word in value]
    if not several:
        return [as_text(value)]
    found = _LISTED.findall(as_text(value))
    return [_ESCAPE.sub(r"\1", quoted) or bare.strip() for quoted, bare in found]
