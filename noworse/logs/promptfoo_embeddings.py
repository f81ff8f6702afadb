"""The embeddings by which promptfoo's `similar` compares two texts."""

import math
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import msgspec

from noworse.core.providers import BY_NAME, Provider
from noworse.core.scoring_spend import scoring_spend
from noworse.files.litellm_script import LitellmScript
from noworse.logs.entries import Skip

_DEFAULT = "openai/text-embedding-3-large"
_ID = re.compile(r"(\w+):embeddings?:(.+)|(voyage):(.+)")
_BY_LITELLM = {"google": "gemini", "vertex": "vertex_ai"}
_BY_LITELLM |= {name: name for name in ("azure", "bedrock", "cohere", "voyage")}
"""The vendors with a format or a way to sign in of their own, by promptfoo's names for them."""
_REGIONS = {"bedrock": "aws_region_name", "vertex_ai": "vertex_location"}
_AS_PROMPTFOO = {"cohere": {"input_type": "classification", "truncate": "NONE"}}
_SECONDS = 60
_FRAMING_TOKENS = 4
"""A token holds at least a byte, apart from these marks of a text's start and end."""

_Environment = frozenset[tuple[str, str]]
_one_at_a_time = Lock()


class Embedder(NamedTuple):
    name: str
    """PROVIDER/MODEL."""
    region: str = ""


class _Embedding(msgspec.Struct):
    embedding: tuple[float, ...]


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


def embedder_of(grader: Any) -> Embedder:
    """promptfoo passes over a grader that is a chat model, and takes its default."""
    chosen = grader.get("embedding") if isinstance(grader, dict) else None
    given, region = chosen or grader, ""
    match given:
        case None | {"text": _}:
            return Embedder(_DEFAULT)
        case {"id": str(name), "config": {"region": str(region), **rest}} if not rest:
            found = _ID.fullmatch(name)
        case {"id": str(name), "config": config} if config:
            found = None
        case {"id": str(name)} | str(name):
            found = _ID.fullmatch(name)
        case _:
            name, found = "embedding", None
    if not (chosen or re.search("embed|similarity|voyage|file:", name)):
        return Embedder(_DEFAULT)
    vendor, model = filter(None, found.groups()) if found else ("", "")
    if vendor in _BY_LITELLM:
        return Embedder(f"{_BY_LITELLM[vendor]}/{model}", str(region))
    if (served := BY_NAME.get(vendor)) and served.url and served.wire == "openai":
        return Embedder(f"{served.name}/{model}")
    raise Skip("has `similar` with embeddings of an unknown vendor, or with settings of their own")


def cosine_by(model: Embedder, env: Mapping[str, str]) -> Callable[[str, str], float]:
    settled = frozenset(env.items())
    if _needs_litellm(model):
        # Its start takes seconds, which must not pass while a model's call is timed.
        _litellm(settled)
    embedded = partial(_embedding, model, settled)

    def cosine(one: str, other: str) -> float:
        first, second = embedded(one), embedded(other)
        product = sum(a * b for a, b in zip(first, second, strict=True))
        return product / (math.hypot(*first) * math.hypot(*second))

    return cosine


def _needs_litellm(model: Embedder) -> bool:
    return model.name.partition("/")[0] in _BY_LITELLM.values()


@lru_cache(maxsize=512)
def _embedding(model: Embedder, env: _Environment, text: str) -> tuple[float, ...]:
    """A failure is an outage, which blocks a PASS. As a miss it would count against both."""
    most_tokens = len(text.encode()) + _FRAMING_TOKENS
    if spend := scoring_spend.get():
        spend.allow(model.name, most_tokens)
    reply = (_from_litellm if _needs_litellm(model) else _in_openais_format)(model, env, text)
    try:
        found = msgspec.json.decode(reply, type=_Embeddings)
    except msgspec.MsgspecError as error:
        raise ConnectionError(f"{model.name} gave no embedding: {error}") from None
    if spend:
        spend.charge(model.name, (found.usage and found.usage.prompt_tokens) or most_tokens)
    if not (found.data and any(found.data[0].embedding)):
        raise ConnectionError(f"{model.name} gave an empty embedding")
    return found.data[0].embedding


def _in_openais_format(model: Embedder, settled: _Environment, text: str) -> bytes:
    import httpx

    vendor, _, name = model.name.partition("/")
    provider, env = BY_NAME[vendor], dict(settled)
    if (variable := provider.key_variable(env)) and not env.get(variable):
        raise ConnectionError(f"`similar` needs {variable}, for {model.name}")
    reply = httpx.post(
        f"{str(provider.url_in(env)).rstrip('/')}/embeddings",
        json={"model": name, "input": text},
        headers={"Authorization": f"Bearer {env[variable]}"} if variable else {},
        timeout=_SECONDS,
    )
    if not reply.is_success:
        raise ConnectionError(f"{model.name} gave no embedding: HTTP {reply.status_code}")
    return reply.content


def _litellm_arguments(model: Embedder, env: Mapping[str, str]) -> dict[str, Any]:
    vendor = model.name.partition("/")[0]
    provider = BY_NAME.get(vendor) or Provider(vendor)
    given = {
        "api_base": env.get(provider.url_variables[-1]),
        "api_key": env.get(provider.key_variable(env) or ""),
        _REGIONS.get(vendor, ""): model.region,
    }
    own = {key: value for key, value in given.items() if key and value}
    return {"model": model.name, "timeout": _SECONDS, **own, **_AS_PROMPTFOO.get(vendor, {})}


def _from_litellm(model: Embedder, env: _Environment, text: str) -> bytes:
    arguments = _litellm_arguments(model, dict(env)) | {"input": text}
    with _one_at_a_time:
        answer = _litellm(env).ask(msgspec.json.encode(arguments))
    if not answer.startswith(b"{"):
        cause = answer.decode().strip() or "litellm has stopped"
        raise ConnectionError(f"{model.name} gave no embedding: {cause}. Check its credentials")
    return answer


@cache
def _litellm(env: _Environment) -> LitellmScript:
    """It takes credentials from its environment alone, so it gets one that includes `.env`."""
    process = LitellmScript(Path(__file__).with_name("embedding_process.py"), dict(env))
    process.next_line()
    return process
