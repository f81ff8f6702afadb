"""minijinja, set up as BAML sets it up. It has no loader, and sees no Python object."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from noworse.testgen.assertions.syntax import EvaluationError

if TYPE_CHECKING:
    import minijinja

VOCABULARY = {
    kind: frozenset(names.split())
    for kind, names in {
        "filter": """abs attr batch bool capitalize chain count d default dictsort e escape first
            float format groupby indent int items join last length lines list lower map max min
            pprint regex_match reject rejectattr replace reverse round safe select selectattr slice
            sort split string sum title tojson trim unique upper zip""",
        "test": """boolean defined divisibleby endingwith eq equalto escaped even false filter float
            ge greaterthan gt in int integer iterable le lessthan lower lt mapping ne none number
            odd safe sameas sequence startingwith string test true undefined upper""",
        "method": """capitalize count endswith find format get isalnum isalpha isascii isdigit
            islower isnumeric isspace isupper items join keys lower lstrip replace rfind rstrip
            split splitlines startswith strip title upper values""",
        "function": "dict range",
    }.items()
}
_NOT_IN_BAML = ("filesizeformat", "pluralize", "striptags", "truncate", "urlencode")
_per_thread = threading.local()


def render(template: str) -> str:
    """The text of a template, in which `null` is none, so that JSON is a literal."""
    import minijinja

    if (environment := getattr(_per_thread, "environment", None)) is None:
        environment = _per_thread.environment = _environment()
    try:
        text: str = environment.render_str(template)
    except minijinja.TemplateError as error:
        message = error.message.removesuffix(" (in <string>:1)")
        if "panic" in message:
            # A panic, as in `1 is divisibleby 0`, leaves the environment locked for good.
            _per_thread.environment = None
        raise EvaluationError(message) from None
    return text


@lru_cache(maxsize=4096)
def searcher(pattern: str) -> Callable[[str], bool] | None:
    """A linear-time search by Rust's `regex`, as in BAML. None if that rejects the pattern."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        return None


def _environment() -> "minijinja.Environment":
    import minijinja

    filters: dict[str, Callable[..., Any]] = {
        "regex_match": _regex_match,
        "sum": _sum,
        "_factor": _factor,
        "_count": _count,
    }
    environment = minijinja.Environment(debug=False, filters=filters, globals={"null": None})
    for name in _NOT_IN_BAML:
        environment.remove_filter(name)
    return environment


def _regex_match(*args: Any) -> bool:
    if len(args) != 2:
        raise EvaluationError("regex_match takes one pattern")
    text, pattern = (arg if isinstance(arg, str) else str(arg).lower() for arg in args)
    search = searcher(pattern)
    return search is not None and search(text)


def _sum(items: Any, *extra: Any, **named: Any) -> float:
    if extra or named or not isinstance(items, list):
        raise EvaluationError("sum takes a list and no argument")
    if all(isinstance(item, int) or (isinstance(item, float) and item % 1 == 0) for item in items):
        return sum(map(int, items))
    if any(type(item) not in (int, float) for item in items):
        return 0
    # Python's own `sum` compensates for rounding from 3.12 on, and BAML's does not.
    total = 0.0
    for item in items:
        total += item
    return total


def _factor(value: Any) -> float:
    if not isinstance(value, int | float):
        raise EvaluationError("only numbers can be multiplied")
    return value


def _count(*args: Any) -> int:
    """The method `count`. The engine's own never returns from counting the empty text."""
    match args:
        case (str(text), str(part)):
            return text.count(part)
        case (list(items), item):
            return items.count(item)
    raise EvaluationError("count takes one argument, on text or a list")
