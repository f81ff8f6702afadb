"""Which of a request's settings are secrets, and what stands in their place in a record."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from noworse.core.digest import digest

_PLAIN = re.compile(
    r"model(id|name)?|deployment(id|name)|(base|endpoint)?url|apibase|endpoint|resourcename"
    r"|(aws)?region(name)?|(vertex)?(location|project(id)?)|(api|anthropic)version|inferencegeo"
    r"|(aws)?profile(name)?"
    r"|temperature|top[pk]|minp|seed|stop(sequences)?|(max\w*|budget)tokens|\w+penalty|speed"
    r"|(reasoning)?effort|thinking(budget|level)|verbosity|servicetier|toolchoice|defaultrole"
)
_CREDENTIAL = re.compile(
    r"secret|passw(or)?d|credential|authorization|cookie|^(key|token)$"
    r"|(api|access|private|subscription)key|(api|access|auth|bearer|refresh|session)token"
)
_URL_SECRET = re.compile(
    r"(?i)://(?:[^/@:]*:)?([^/]+)@|[?&][\w.-]*"
    r"(?:key|token|secret|sig(?:nature)?|code|auth(?:orization)?|pass(?:w(?:or)?d)?|pwd|jwt"
    r"|credentials?)=([^&]+)"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S*[A-Za-z0-9+/]{16}\S*")
_HIDDEN = re.compile(r"\[secret( \w+)?\]")

_ANY_CREDENTIAL = "[secret]"


def is_credential(name: str) -> bool:
    """Whether a setting says who calls, and so has no bearing on the answer."""
    return bool(_CREDENTIAL.search(_folded(name)))


def has_secret(url: str) -> bool:
    return bool(_URL_SECRET.search(url))


def is_plain(name: str, value: str) -> bool:
    """Whether a setting may be shown, even if the environment gave it."""
    return bool(_PLAIN.fullmatch(_folded(name))) and not has_secret(value)


def secret_parts(name: str, value: str) -> Iterator[str]:
    """The texts of a setting that no message may repeat."""
    yield from (found[1] or found[2] for found in _URL_SECRET.finditer(value))
    if not _PLAIN.fullmatch(_folded(name)):
        yield value.removeprefix("Bearer ")


def hidden(name: str, value: object) -> str:
    """Any secret but a credential may shape an answer, so a short hash tells its values apart."""
    return _ANY_CREDENTIAL if is_credential(name) else f"[secret {digest(value)[:8]}]"


def same_settings(one: Any, other: Any, name: str = "") -> bool:
    """Either side may hold in clear what the other hides."""
    if isinstance(one, dict) and isinstance(other, dict):
        same = (same_settings(one[key], other[key], key) for key in one)
        return one.keys() == other.keys() and all(same)
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return all(same_settings(*pair, name) for pair in zip(one, other, strict=True))
    return bool(one == other or one == hidden(name, other) or other == hidden(name, one))


def without_likely_secrets(value: Any, env: Collection[str], name: str = "") -> Any:
    """For a record of release 0.1, which does not say what came from the environment."""
    if isinstance(value, dict):
        return {key: without_likely_secrets(item, env, key) for key, item in value.items()}
    if isinstance(value, list):
        return [without_likely_secrets(item, env, name) for item in value]
    if not isinstance(value, str) or is_plain(name, value) or _HIDDEN.fullmatch(value):
        return value
    signs = (is_credential(name), value in env, _RANDOM.fullmatch(value), has_secret(value))
    return hidden(name, value) if any(signs) else value


def texts_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in nested settings, with the name of its own setting."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from texts_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, name)


def _folded(name: str) -> str:
    return re.sub(r"[-_]", "", name).lower()
