"""promptfoo's assertions as a case's requirements. A test is translated whole or not at all."""

import re
from typing import Any

from noworse.core.shapes import Scalar, Signature
from noworse.files.yaml_tree import untyped
from noworse.logs.entries import Skip
from noworse.logs.normalize import as_text, unpacked
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.blocks.conditions import text_literal, text_pattern
from noworse.testgen.corpus.chat_fields import replies_in_text
from noworse.testgen.corpus.convert import fold, labels_of

_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_LISTED = re.compile(r'"((?:\\.|""|[^"])*+)"|([^,\s][^,]*)', re.DOTALL)
"""A word between commas, or in quotes, inside which a comma is text."""
_ESCAPE = re.compile(r'["\\](["\\])')
_NO_EQUIVALENT = "has an assertion with no exact equivalent"


def translate(checks: list[Any], signature: Signature) -> dict[str, Any]:
    """`expect` and `assert`, as far as there are any."""
    translator = _Translator(signature)
    for check in checks:
        translator.add(check)
    return translator.record


class _Translator:
    def __init__(self, signature: Signature) -> None:
        self.record: dict[str, Any] = {}
        self.is_reply = replies_in_text(signature)
        self.subject = "this.text" if self.is_reply else "this"
        options = signature.options(signature.result)
        self.labels = {k: v for option in options for k, v in labels_of(option).items()}
        self.is_text = self.is_reply or all(
            isinstance(option, Scalar) and option.kind == "string" for option in options
        )

    def add(self, check: Any) -> None:
        written = str(check.get("type")) if isinstance(check, dict) else ""
        if not written or check.keys() & {"transform", "weight"}:
            raise Skip(_NO_EQUIVALENT, "`transform` or `weight`" if written else "no `type`")
        kind, value = written.removeprefix("not-"), check.get("value")
        if written == "equals" and value is not None and "expect" not in self.record:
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
            literal = text_literal(text)
            return (
                f"{self.subject} == {literal}"
                if literal
                else self._matches(rf"\A{text_pattern(text)}\z")
            )
        return None

    def _has(self, word: str, ignore_case: bool) -> str:
        if literal := text_literal(word.lower() if ignore_case else word):
            return f"{literal} in {self.subject}{'|lower' * ignore_case}"
        return self._matches("(?i)" * ignore_case + text_pattern(word))

    def _matches(self, pattern: str) -> str:
        """A backslash stands for itself in an assertion's string, and a quote cannot be escaped."""
        quotable = re.sub(r'\\?"|(\\.)', lambda found: found[1] or r"\x22", pattern)
        return f'{self.subject}|regex_match("{quotable}")'


def _words(value: Any, several: str | None) -> list[str]:
    if isinstance(value, list):
        return [as_text(word) for word in value]
    if not several:
        return [as_text(value)]
    found = _LISTED.findall(as_text(value))
    return [_ESCAPE.sub(r"\1", quoted) or bare.strip() for quoted, bare in found]
