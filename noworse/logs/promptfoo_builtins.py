"""promptfoo's own assertions on the text of an output, for where no expression can stand in."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import yaml
from jiter import from_json

from noworse.core.cases import SchemaRule
from noworse.core.providers import BY_NAME
from noworse.core.scoring_spend import scoring_spend
from noworse.logs.promptfoo_output import stringified
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.schema_validation import schema_check

CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_LONGEST_OBJECT = 100_000
_SECONDS = 60
_FRAMING_TOKENS = 4
"""A token holds at least a byte, apart from these marks of a text's start and end."""


class _Embedding(msgspec.Struct):
    embedding: tuple[float, ...]


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


def text_test(kind: str, value: Any) -> Callable[[str], bool]:
    """`value` is a list of words for the kinds of `contains`, and a schema for those of JSON."""
    if contains := CONTAINS.fullmatch(kind):
        case = str.lower if contains[1] else str
        enough = any if contains[2] == "any" else all
        return lambda text: enough(case(word) in case(text) for word in value)
    if kind in ("is-json", "contains-json"):
        judge = schema_check(SchemaRule(kind, value, None)) if value else None
        found = _parsed if kind == "is-json" else _objects
        return lambda text: any(not (judge and judge(each, None)) for each in found(text))
    if kind == "regex" and (search := searcher(value)):
        return lambda text: bool(search(text))
    if kind == "starts-with":
        return lambda text: text.startswith(value)
    if kind == "equals" and isinstance(value, str):
        return lambda text: text == value
    if kind == "equals":
        return lambda text: any(_same(each, value) for each in _parsed(text))
    raise ValueError(f"`{kind}` is no assertion that is known")


def cosine(one: str, other: str, model: str, env: Mapping[str, str]) -> float:
    """Of two texts' embeddings. `model` is PROVIDER/MODEL, served in OpenAI's format."""
    provider = BY_NAME[model.partition("/")[0]]
    url = provider.url_in(env)
    variable = provider.key_variable(env)
    if variable and not env.get(variable):
        raise ConnectionError(f"`similar` needs {variable}, for {model}")
    key = env[variable] if variable else ""
    first, second = (_embedding(str(url), key, model, text) for text in (one, other))
    product = sum(a * b for a, b in zip(first, second, strict=True))
    return product / (math.hypot(*first) * math.hypot(*second))


@lru_cache(maxsize=512)
def _embedding(url: str, key: str, model: str, text: str) -> tuple[float, ...]:
    import httpx

    most_tokens = len(text.encode()) + _FRAMING_TOKENS
    if spend := scoring_spend.get():
        spend.allow(model, most_tokens)
    reply = httpx.post(
        f"{url.rstrip('/')}/embeddings",
        json={"model": model.partition("/")[2], "input": text},
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=_SECONDS,
    )
    if not reply.is_success:
        # As an outage it blocks a PASS. As a miss it would make both models equally bad.
        raise ConnectionError(f"{model} gave no embedding: HTTP {reply.status_code}")
    try:
        found = msgspec.json.decode(reply.content, type=_Embeddings)
    except msgspec.MsgspecError as error:
        raise ConnectionError(f"{model} gave no embedding: {error}") from None
    if spend:
        spend.charge(model, (found.usage and found.usage.prompt_tokens) or most_tokens)
    if not (found.data and any(found.data[0].embedding)):
        raise ConnectionError(f"{model} gave an empty embedding")
    return found.data[0].embedding


def _same(one: Any, other: Any) -> bool:
    """Python alone takes `true` for 1."""
    return bool(one == other) and sorted(stringified(one)) == sorted(stringified(other))


def _parsed(text: str) -> list[Any]:
    try:
        return [from_json(text.encode(), allow_inf_nan=False)]
    except ValueError:
        return []


def _objects(text: str) -> Iterator[Any]:
    """promptfoo pairs braces, closes those left open, and reads what they hold as YAML."""
    end = 0
    for start in (brace.start() for brace in re.finditer("{", text)):
        if start >= end:
            part, unclosed = _braced(text[start : start + _LONGEST_OBJECT])
            with suppress(yaml.YAMLError, ValueError, RecursionError):
                yield from _parsed(part + "}" * unclosed) or [yaml.safe_load(part + "}" * unclosed)]
                end = start + len(part)


def _braced(text: str) -> tuple[str, int]:
    depth = 0
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.end()], 0
    return text, depth
