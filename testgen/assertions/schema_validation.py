"""Values judged by a JSON Schema, with no reference fetched and no pattern left unbounded."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from noworse.core.cases import Case, Miss, SchemaRule
from noworse.core.errors import InputError
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.user_code import RuleCheck, error_text

PATTERN_SECONDS = 0.5


def schema_check(rule: SchemaRule) -> RuleCheck:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    validator = _validator(rule)

    def check(value: Any, _case: Case | None) -> Miss | None:
        try:
            error = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError, TimeoutError) as failure:
            return Miss(rule.name, "a JSON Schema", error=error_text(failure))
        return error and Miss(rule.name, f"{error.json_path}: {error.message}", error.instance)

    return check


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
