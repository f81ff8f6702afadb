"""A case, or some of its keys, as the plain data that a file holds."""

from collections.abc import Mapping
from typing import Any

from msgspec import to_builtins

from noworse.core.cases import WHOLE, Assertion, Case, Expression, PythonRule
from noworse.files.splices import REMOVE, Record
from noworse.testgen.corpus.media import with_media

LABEL_KEYS = ("expect", "also_accept", "assert", "forbid")
"""The keys that say what a right answer is."""


def record_of(case: Case) -> Record:
    """The JSON form of a case, complete in itself."""
    expect = case.expect if case.calls is None else {**case.expect, "calls": case.calls}
    optional = {
        "expect": expect,
        "also_accept": case.also_accept,
        "assert": {rule.name: _assertion(rule) for rule in case.assertions},
        "forbid": case.forbid,
        "tool_results": case.tool_results,
        "rubric": case.rubric,
        "tags": case.tags,
        "critical": case.critical,
        "imported": case.imported,
        "count": case.count if case.count > 1 else None,
    }
    present = {key: value for key, value in optional.items() if value}
    history = to_builtins(case.history or {})
    return plain_record({"id": case.id, "input": with_media(case.input), **present, **history})


def plain_record(values: Mapping[str, Any]) -> Record:
    plain: Record = {
        key: v if v is REMOVE else _listed(to_builtins(v)) for key, v in values.items()
    }
    if "expect" in plain:
        plain["expect"] = _bare(plain["expect"])
    if isinstance(plain.get("also_accept"), list):
        plain["also_accept"] = [_bare(outcome) for outcome in plain["also_accept"]]
    return plain


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value


def _bare(expect: Any) -> Any:
    return expect[WHOLE] if isinstance(expect, dict) and WHOLE in expect else expect


def _assertion(rule: Assertion) -> Any:
    if isinstance(rule, Expression):
        return rule.source
    if isinstance(rule, PythonRule):
        return {"type": "python", "ref": rule.ref}
    return {"type": "schema", "schema": rule.schema}
