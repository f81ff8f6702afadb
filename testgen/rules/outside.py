"""Assertions that BAML's language cannot say: a JSON Schema, or the user's own Python."""

import importlib
import sys
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from noworse.core.cases import Case, Miss, PythonRule, SchemaRule
from noworse.core.errors import InputError, Where
from noworse.testgen.rules.engine import searcher

Judge = Callable[[Any, Case], Miss | None]


def import_function(ref: str, root: str, where: Where | None = None) -> Callable[..., Any]:
    """The function that `module:function` names, looked for in `root` first."""
    module, _, name = ref.partition(":")
    remedy = f"Write `module:function`, with the module in {root} or installed."
    if root not in sys.path:
        # It stays, since the user's code may import its neighbours only when it is called.
        sys.path.insert(0, root)
    try:
        function = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:
        raise InputError(f"`{ref}` cannot be imported: {_told(error)}.", remedy, where) from None
    if not callable(function):
        raise InputError(f"`{ref}` is not a function.", remedy, where)
    return function  # type: ignore[no-any-return]


def python_judge(rule: PythonRule, root: str) -> Judge:
    function = import_function(rule.ref, root, rule.where)

    def judge(value: Any, case: Case) -> Miss | None:
        try:
            # A copy, so that a rule that sorts or pops changes no other rule's verdict.
            verdict = function(deepcopy(value), case)
        except AssertionError as error:
            return Miss(rule.name, rule.ref, str(error) or None)
        except (Exception, SystemExit) as error:
            return Miss(rule.name, rule.ref, error=_told(error))
        # Text, a tuple or a coroutine is truthy whatever it says. NumPy's booleans equal Python's.
        if hasattr(verdict, "__len__") or verdict not in (True, False):
            told = f"it returned {type(verdict).__name__}, not True or False"
            return Miss(rule.name, rule.ref, error=told)
        return None if verdict else Miss(rule.name, rule.ref)

    return judge


def schema_judge(rule: SchemaRule) -> Judge:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    validator = _validator(rule)

    def judge(value: Any, _case: Case) -> Miss | None:
        try:
            error = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError) as failure:
            return Miss(rule.name, "a JSON Schema", error=_told(failure))
        return error and Miss(rule.name, f"{error.json_path}: {error.message}", error.instance)

    return judge


def _validator(rule: SchemaRule) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    dialect = validators.validator_for(rule.schema, default=Draft202012Validator)
    try:
        dialect.check_schema(rule.schema)
    except SchemaError as error:
        problem = f"`{rule.name}` is no valid JSON Schema: {error.json_path}: {error.message}."
        raise InputError(problem, "Correct the schema.", rule.where) from None
    for keyword, text in _texts(rule.schema):
        if keyword == "$ref" and not text.startswith("#"):
            problem = f"`{rule.name}` refers to `{text}`, and no reference is ever fetched."
            raise InputError(problem, "Copy that schema under `$defs`.", rule.where)
        if keyword == "pattern" and searcher(text) is None:
            problem = f"`{rule.name}` has the pattern `{text}`, which cannot be searched safely."
            raise InputError(problem, "Write it without lookaround or backreference.", rule.where)
    linear = validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # Without a dialect of its own, a reference to the root keeps the linear-time patterns.
    schema = {keyword: part for keyword, part in rule.schema.items() if keyword != "$schema"}
    return linear(schema, registry=Registry())


def _texts(schema: Any) -> Iterator[tuple[str, str]]:
    if isinstance(schema, list):
        for part in schema:
            yield from _texts(part)
    for keyword, part in schema.items() if isinstance(schema, dict) else ():
        if isinstance(part, str):
            yield keyword, part
        elif keyword in ("properties", "$defs", "definitions") and isinstance(part, dict):
            yield from _texts(list(part.values()))
        elif keyword not in ("const", "enum", "default", "examples"):
            yield from _texts(part)


def _pattern(_validator: Any, pattern: str, instance: Any, _schema: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not ((search := searcher(pattern)) and search(instance)):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _told(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
