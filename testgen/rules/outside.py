"""Assertions that BAML's language cannot say: a JSON Schema, or the user's own Python."""

import importlib
import sys
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from noworse.core.cases import Case, Miss, PythonRule, SchemaRule
from noworse.core.errors import InputError, Where
from noworse.testgen.rules.engine import searcher

PATTERN_SECONDS = 0.5

Judge = Callable[[Any, Case | None], Miss | None]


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

    def judge(value: Any, case: Case | None) -> Miss | None:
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

    def judge(value: Any, _case: Case | None) -> Miss | None:
        try:
            error = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError, TimeoutError) as failure:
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
    for ref in _references(rule.schema):
        _resolve(rule, ref)
    searches: dict[str, Any] = {"pattern": _pattern, "patternProperties": _pattern_properties}
    searches["additionalProperties"] = partial(_others, dialect.VALIDATORS["additionalProperties"])
    bounded = validators.extend(dialect, searches)  # type: ignore[no-untyped-call]
    # Without a dialect of its own, a reference to the root keeps the bounded search.
    schema = {keyword: part for keyword, part in rule.schema.items() if keyword != "$schema"}
    return bounded(schema, registry=Registry())


def _references(schema: dict[str, Any]) -> Iterator[str]:
    from referencing.jsonschema import DRAFT202012

    pending = [DRAFT202012.create_resource(schema)]
    for resource in pending:
        if isinstance(resource.contents, dict):
            # Below an `$id` of its own, a reference starts from there.
            pending += [part for part in resource.subresources() if not _has_id(part.contents)]
            yield from [resource.contents["$ref"]] if "$ref" in resource.contents else []


def _has_id(schema: object) -> bool:
    return isinstance(schema, dict) and "$id" in schema


def _resolve(rule: SchemaRule, ref: str) -> None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        Registry().resolver_with_root(DRAFT202012.create_resource(rule.schema)).lookup(ref)
    except Unresolvable:
        problem = f"`{rule.name}` refers to `{ref}`, which is not in the schema."
        remedy = "No reference is ever fetched: copy that schema under `$defs`."
        raise InputError(problem, remedy, rule.where) from None


def _pattern(_validator: Any, pattern: str, instance: Any, _schema: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not _found(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, patterns: dict[str, Any], instance: Any, _schema: Any
) -> Iterator[Exception]:
    for key, value in instance.items() if isinstance(instance, dict) else ():
        for pattern, schema in patterns.items():
            if _found(pattern, key):
                yield from validator.descend(value, schema, path=key, schema_path=pattern)


def _others(check: Any, validator: Any, allowed: Any, instance: Any, schema: Any) -> Any:
    """The library's `additionalProperties`, with the keys that a pattern covers taken out here."""
    if isinstance(instance, dict) and (patterns := schema.get("patternProperties")):
        instance = {k: v for k, v in instance.items() if not any(_found(p, k) for p in patterns)}
    return check(validator, allowed, instance, {"properties": schema.get("properties", {})})


def _found(pattern: str, text: str) -> bool:
    if search := searcher(pattern):
        return search(text)
    # Schemas may use lookaround, which only an engine that backtracks can search.
    import regex

    return bool(regex.search(pattern, text, timeout=PATTERN_SECONDS))


def _told(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
