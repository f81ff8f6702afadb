"""promptfoo's tests, from its configuration, lists and tables, with their assertions."""

import re
from collections.abc import Iterator
from glob import glob
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError
from noworse.core.shapes import ListOf, Signature
from noworse.files.spreadsheets import Recognise
from noworse.files.text import MAX_CASE_BYTES, read_text
from noworse.files.yaml_tree import untyped
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.normalize import as_text, unpacked
from noworse.logs.sources import Entries, TableRow, read_entries
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.variants import is_text
from noworse.testgen.blocks.conditions import text_literal, text_pattern
from noworse.testgen.corpus.chat_fields import replies_in_text
from noworse.testgen.corpus.convert import fold, labels_of

MAX_EXPANSION = 1000
_FILE = "file://"
_TEST_FILES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".xlsx")
_TEXT_FILES = (".txt", ".md", ".html", ".xml", ".eml", ".csv", ".json")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_UNSUPPORTED_OPTIONS = ("transform", "transformVars", "prefix", "suffix", "storeOutputAs", "config")
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:i?contains[\w-]*|is-[\w-]+|equals|regex|starts-with|latency|cost|similar"
    r"|levenshtein|javascript|fn|eval|python|grade|llm-rubric|factuality|model-graded-[\w-]+"
    r"|answer-relevance|context-\w+|classifier|perplexity[\w-]*|rouge-\w|bleu|webhook|moderation"
    r"|g-eval|gleu|meteor|ruby|pi(?=[:(])|guardrails|finish-reason|conversation-relevance|word-count"
    r"|tool-call-f1|skill-used|trace-[\w-]+|trajectory(?=:)|search-rubric|select-best|max-score))"
    r"(?:\(([\d.]+)\))?(?::(.*))?",
    re.DOTALL,
)

_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_LISTED = re.compile(r'"((?:\\.|""|[^"])*+)"|([^,\s][^,]*)', re.DOTALL)
"""A word between commas, or in quotes, inside which a comma is text."""
_ESCAPE = re.compile(r'["\\](["\\])')
_NO_EQUIVALENT = "has an assertion with no exact equivalent"


def is_row(entry: dict[str, Any]) -> bool:
    return isinstance(entry, TableRow) and any(name.startswith("__") for name in entry)


def tests(config: dict[str, Any], path: Path, recognise: Recognise) -> Entries:
    """Each test of a configuration, with what `defaultTest` adds to it."""
    default = config.get("defaultTest") or {}
    listed = config["tests"] if isinstance(config["tests"], list) else [config["tests"]]
    if config.get("scenarios"):
        yield str(path), Skip("`scenarios` are not read; write them out as tests")
    for number, item in enumerate(listed, 1):
        place = f"{path}, test {number}"
        found = [(place, item)] if _is_test(item) else _linked(item, place, path.parent, recognise)
        for place, test in found:
            if not isinstance(default, dict):
                yield place, Skip("`defaultTest` is in another file; write it out")
            elif isinstance(test, dict):
                yield place, _with_default(_as_test(test), default)
            else:
                yield place, test


def call(test: dict[str, Any], folder: Path, signature: Signature) -> LoggedCall:
    test = _as_test(test)
    variables, checks = test["vars"], _list(test.get("assert"))
    if not isinstance(variables, dict):
        raise Skip("`vars` is in another file; write it out")
    options = {**_object(test.get("options")), "threshold": test.get("threshold")}
    if name := next(
        (key for key in ("threshold", *_UNSUPPORTED_OPTIONS) if options.get(key)), None
    ):
        raise Skip("has an option with no equivalent", f"`{name}`")
    if any(name in variables for name in _VARIABLE.findall(str(variables))):
        raise Skip("has a variable that is a template of others")
    variables = {name: _loaded(value, folder) for name, value in variables.items()}
    arguments = {name: variables[name] for name in signature.parameters if name in variables}
    only = next(iter(variables.values())) if len(variables) == 1 else None
    filled = [_filled(check, variables) for check in checks]
    return LoggedCall(test, "promptfoo", None, arguments or only or variables, checks=filled)


def expanded(test: Any, signature: Signature) -> Iterator[Any]:
    """A list of texts for a parameter that is no list stands for one test with each."""
    variables = _object(_object(test).get("vars"))
    choices = {
        name: value if _is_choice(name, value, signature) else [value]
        for name, value in variables.items()
    }
    if untyped(_object(_object(test).get("options")).get("disableVarExpansion")):
        yield test
    elif prod(map(len, choices.values())) > MAX_EXPANSION:
        yield Skip(f"expands to over {MAX_EXPANSION:,} tests")
    elif not variables:
        yield test
    else:
        for values in product(*choices.values()):
            yield {**test, "vars": dict(zip(choices, values, strict=True))}


def _is_choice(name: str, value: Any, signature: Signature) -> bool:
    shape = signature.parameters.get(name)
    takes_list = shape and any(isinstance(each, ListOf) for each in signature.options(shape))
    return isinstance(value, list) and bool(value) and isinstance(value[0], str) and not takes_list


def _is_test(item: Any) -> bool:
    return isinstance(item, dict) and "path" not in item


def _linked(link: Any, place: str, folder: Path, recognise: Recognise) -> Entries:
    pattern = str(link).removeprefix(_FILE)
    if not isinstance(link, str) or not pattern.lower().endswith(_TEST_FILES):
        yield place, Skip("made by code or fetched from elsewhere, which is never done")
        return
    names = sorted(glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    if not names:
        yield place, Skip("names a file of tests that does not exist", pattern)
    for name in names:
        yield from read_entries(folder / name, recognise)


def _with_default(test: dict[str, Any], default: dict[str, Any]) -> dict[str, Any]:
    own = test.get("vars", {})
    options = _object(default.get("options")) | _object(test.get("options"))
    inherits = not untyped(options.get("disableDefaultAsserts"))
    return {
        **default,
        **test,
        "vars": _object(default.get("vars")) | own if isinstance(own, dict) else own,
        "assert": _list(default.get("assert")) * inherits + _list(test.get("assert")),
        "options": options,
    }


def _as_test(row: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(row, TableRow):
        return row
    metadata = "__metadata:"
    return {
        "vars": {name: cell for name, cell in row.items() if not name.startswith("__")},
        "assert": [_from_cell(c) for name, c in row.items() if name.startswith("__expected") and c],
        "threshold": row.get("__threshold"),
        "options": {n[2:].partition(":")[0]: c for n, c in row.items() if n[:2] == "__" and c},
        "metadata": {n.removeprefix(metadata): c for n, c in row.items() if n.startswith(metadata)},
    }


def _from_cell(cell: str) -> dict[str, Any]:
    if not (typed := _TYPED_CELL.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell}
    kind, threshold, value = typed[1], typed[2], (typed[3] or "").strip()
    return {"type": kind, "value": type(cell)(value), "threshold": threshold}


def _loaded(value: Any, folder: Path) -> Any:
    if not (isinstance(value, str) and value.startswith(_FILE)):
        return value
    if not value.lower().endswith(_TEXT_FILES):
        raise Skip("takes a variable from a file that is not plain text")
    try:
        return read_text(folder / value.removeprefix(_FILE), MAX_CASE_BYTES).strip()
    except (InputError, ValueError):
        raise Skip("takes a variable from a file that cannot be read") from None


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    rest = _VARIABLE.sub(lambda found: "" if found[1] in variables else found[0], value)
    if "{{" in rest or "{%" in rest or value.startswith(_FILE):
        raise Skip("has an assertion whose value is a file or a template beyond `{{name}}`")
    return type(value)(_VARIABLE.sub(lambda found: as_text(variables[found[1]]), value))


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def translate(checks: list[Any], signature: Signature) -> dict[str, Any]:
    """Assertions as a case's `expect` and `assert`. A test is translated whole or not at all."""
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
        self.is_text = self.is_reply or all(map(is_text, options))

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


def _words(value: Any, several: str | None) -> list[str]:
    if isinstance(value, list):
        return [as_text(word) for word in value]
    if not several:
        return [as_text(value)]
    found = _LISTED.findall(as_text(value))
    return [_ESCAPE.sub(r"\1", quoted) or bare.strip() for quoted, bare in found]
