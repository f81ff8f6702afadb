"""The secrets among a BAML client's options: whatever `env.NAME` gives, but for plain settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from noworse.baml.clients import DEFAULT_KEYS, Client, resolve
from noworse.baml.values import EnvRef
from noworse.core.secret_settings import hidden, is_credential, is_plain, secret_parts, texts_in


def shown(value: Any, env: Mapping[str, str], name: str = "") -> Any:
    """Options as a record may hold them."""
    if isinstance(value, dict):
        return {key: shown(item, env, key) for key, item in value.items()}
    if isinstance(value, list):
        return [shown(item, env, name) for item in value]
    text = resolve(value, env)
    if not isinstance(text, str):
        return text
    secret = not is_plain(name, text) if isinstance(value, EnvRef) else is_credential(name)
    return hidden(name, text) if secret else text


def without_secrets(value: Any, env: Mapping[str, str], name: str = "") -> Any:
    """Options as another server may be sent them. None where nothing is left."""
    if shown(value, env, name) == resolve(value, env):
        return value
    inner = value.items() if isinstance(value, dict) else ()
    kept = {key: without_secrets(item, env, key) for key, item in inner}
    return {key: item for key, item in kept.items() if item is not None} or None


def secrets_of(client: Client, env: Mapping[str, str]) -> Iterator[str]:
    """Every text that a provider's error must not carry into a record."""
    options = client.options
    if default := DEFAULT_KEYS.get(client.provider):
        options = {"api_key": EnvRef(default)} | options
    clear = set(texts_in(resolve(options, env)))
    # Whatever is written into a header or a query may be a key too.
    sent = texts_in(resolve([options.get("headers"), options.get("query_params")], env))
    for name, text in (clear - set(texts_in(shown(options, env)))).union(sent):
        yield from secret_parts(name, text)
