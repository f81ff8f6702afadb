"""A case from its record: the keys and values that a file holds for it."""

import sys
from datetime import date
from functools import partial
from typing import Any, get_args

from noworse.baml.value_types import is_optional
from noworse.core.cases import WHOLE, Bucket, Case, History, Provenance
from noworse.core.digest import digest
from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import ClassDef, Field, Signature
from noworse.files.dates import read_date
from noworse.testgen.corpus import chat_fields
from noworse.testgen.corpus.assert_field import parse_assertions
from noworse.testgen.corpus.chat_input import to_chat_input
from noworse.testgen.corpus.convert import (
    Convert,
    Converter,
    convert_under,
    fold,
    split_words,
    structured,
    structured_if_json,
    to_mapping,
)
from noworse.testgen.corpus.expectations import Expectations
from noworse.testgen.corpus.labels import with_plain_label
from noworse.testgen.corpus.references import References
from noworse.testgen.corpus.scalars import Marks, Mismatch, is_null, to_bool, to_int, to_text, wrong


def derived_id(case_digest: str) -> str:
    """For a case that has no id of its own."""
    return f"case-{case_digest[:12]}"


def _words(value: Any) -> tuple[str, ...]:
    if isinstance(value := structured(value), str):
        value = split_words(value)
    if not isinstance(value, list):
        raise wrong(value, "a list of names")
    return tuple(dict.fromkeys([sys.intern(to_text(word).strip()) for word in value]))


def _date(value: Any) -> date:
    try:
        return read_date(to_text(value)[:100])
    except ValueError:
        raise wrong(value, "one certain date", "Write year, month and day: 2027-03-01.") from None


def _one_of(known: tuple[str, ...], value: Any) -> str:
    for name in known:
        if fold(name) == fold(to_text(value)):
            return name
    raise wrong(value, f"one of {', '.join(known)}")


def _count(value: Any) -> int:
    if (count := to_int(value, Marks())) < 1:
        raise wrong(value, "1 or more")
    return count


_PLAIN: dict[str, Convert] = {
    "tags": _words,
    "critical": to_bool,
    "forbid": _words,
    "imported": to_bool,
    "count": _count,
    "rubric": to_text,
}
_HISTORY: dict[str, Convert] = {
    "provenance": partial(_one_of, get_args(Provenance)),
    "provenance_ref": to_text,
    "incident_ref": to_text,
    "discovered_on": _date,
    "models_seen_failing": _words,
    "models_seen_passing": _words,
    "last_failed_on": _date,
    "bucket": partial(_one_of, get_args(Bucket)),
    "owner": to_text,
}
_CORE = frozenset({"id", "input", "input_ref", "expect"})
NOTES = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
"""Keys for the reader, like those that start with `#` or `_`."""
KEYS = (*sorted(_CORE), "also_accept", "assert", "assert_extra", "tool_results", *_PLAIN, *_HISTORY)


def is_note(key: str) -> bool:
    return key.lower() in NOTES or key.startswith(("#", "_"))


class CaseMaker:
    """Makes the cases of files that share a folder and a way of writing numbers."""

    def __init__(self, signature: Signature, references: References, marks: Marks) -> None:
        self.signature = signature
        self.references = references
        self.lenient = Converter(signature, references, marks, lenient=True)
        self.expectations = Expectations(self.lenient)
        fields = tuple(Field(name, shape) for name, shape in signature.parameters.items())
        strict = Converter(signature, references, marks)
        self.to_arguments = strict.object_of(ClassDef(signature.name, fields))
        self.takes_messages = signature.takes_messages
        self.sole_parameter = chat_fields.sole_parameter(signature)
        self.result_is_optional = is_optional(signature, signature.result)

    def make(self, record: Any, where: Where) -> Case:
        if not isinstance(record, dict):
            raise wrong(record, "a case", 'Write it as {"input": ..., "expect": ...}.').at(where)
        try:
            return self._case(record, where)
        except Mismatch as mismatch:
            error = mismatch.at(where)
            if isinstance(name := record.get("id"), str):
                error = InputError(f"Case `{name}`: {error.problem}", error.remedy, where)
            raise error from None

    def _case(self, record: dict[str, Any], where: Where) -> Case:
        if "expect" in record:
            record = with_plain_label(record, self.signature)
        fields = self._optional_fields(record)
        arguments = self._input(record, where)
        expect = self._expect(record["expect"], fields) if "expect" in record else {}
        if "assert" in record or "assert_extra" in record:
            self._assertions(record, where, expect, fields)
        shaping = (
            self.references.by_content(arguments) if self.references.media_hashes else arguments
        )
        recorded = fields.get("tool_results")
        hashed = digest(shaping, recorded) if recorded else digest(shaping)
        name = record.get("id")
        name = "" if is_null(name) else convert_under("id", to_text, name).strip()
        return Case(
            id=name or derived_id(hashed),
            input=arguments,
            digest=hashed,
            where=where,
            expect=expect,
            **fields,
        )

    def _optional_fields(self, record: dict[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        history = {}
        for key, value in record.items():
            if key in _CORE or (key in chat_fields.OWN_PARTS and self.takes_messages):
                continue
            if key not in KEYS and not is_note(key):
                raise Mismatch("is not a key of a case", self._nearest(key)).under(key)
            if is_null(value) or value == "":
                continue
            if key in _PLAIN:
                fields[key] = convert_under(key, _PLAIN[key], value)
            elif key in _HISTORY:
                history[key] = convert_under(key, _HISTORY[key], value)
            elif key == "also_accept":
                fields[key] = convert_under(key, self._alternatives, value)
            elif key == "tool_results":
                to_results = partial(chat_fields.to_tool_results, converter=self.lenient)
                fields[key] = convert_under(key, to_results, value)
        if history:
            fields["history"] = History(**history)
        return fields

    def _nearest(self, key: str) -> str:
        if key in self.signature.parameters:
            return f'Arguments go under `input`: {{"input": {{"{key}": ...}}}}.'
        return suggest(key, KEYS)

    def _input(self, record: dict[str, Any], where: Where) -> dict[str, Any]:
        if "input_ref" in record:
            if "input" in record:
                raise Mismatch("case has both `input` and `input_ref`", "Keep one.")
            value = convert_under("input_ref", self.references.load, record["input_ref"])
        elif "input" in record or not self.signature.parameters:
            value = record.get("input", {})
        else:
            raise Mismatch("case has no `input`", "Give the arguments under that key.")
        if not isinstance(value, dict) and self.sole_parameter:
            value = {self.sole_parameter: value}
        try:
            if self.takes_messages:
                beside = {key: record[key] for key in chat_fields.OWN_PARTS if key in record}
                given = to_mapping(value) | beside
                return to_chat_input(given, self.signature, self.references, where)
            arguments: dict[str, Any] = self.to_arguments(value)
        except Mismatch as mismatch:
            raise mismatch.under("input") from None
        return arguments

    def _expect(self, value: Any, fields: dict[str, Any]) -> dict[str, Any]:
        expected: dict[str, Any] = {}
        try:
            if self.signature.tools:
                value = self._without_calls(structured_if_json(value), fields)
            self.expectations.add(expected, WHOLE, value)
        except Mismatch as mismatch:
            raise mismatch.under("expect") from None
        # Exports write `"expect": null` for a row that nobody has labelled.
        return {} if expected.get(WHOLE, "") is None and not self.result_is_optional else expected

    def _without_calls(self, value: Any, fields: dict[str, Any]) -> Any:
        if not isinstance(value, dict) or "calls" not in value:
            return value
        to_calls = partial(chat_fields.to_calls, converter=self.lenient)
        fields["calls"] = convert_under("calls", to_calls, value["calls"])
        return {key: item for key, item in value.items() if key != "calls"}

    def _alternatives(self, value: Any) -> tuple[dict[str, Any], ...]:
        value = structured(value)
        outcomes = []
        for index, outcome in enumerate(value if isinstance(value, list) else [value]):
            expected: dict[str, Any] = {}
            convert_under(index, partial(self.expectations.add, expected, WHOLE), outcome)
            if not expected:
                raise Mismatch("is empty, so it would accept any answer", "Remove it.").under(index)
            outcomes.append(expected)
        return tuple(outcomes)

    def _assertions(
        self, record: dict[str, Any], where: Where, expect: dict[str, Any], fields: dict[str, Any]
    ) -> None:
        try:
            trees = [structured_if_json(record.get(key)) for key in ("assert", "assert_extra")]
            fields["assertions"], equalities = parse_assertions(trees, where, self.references)
            for path, value in equalities:
                self.expectations.add(expect, path, value)
        except Mismatch as mismatch:
            raise mismatch.under("assert") from None
