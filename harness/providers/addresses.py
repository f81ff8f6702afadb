"""Where a model that the spec names by id is reached."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from noworse.core.errors import InputError, Where, suggest
from noworse.core.providers import BY_NAME, GENERIC
from noworse.harness.spec.catalog import vendor_of
from noworse.harness.spec.workspace import Workspace

LOCAL_URL = "http://127.0.0.1:8080/v1"
"""Stands for a `local:` model's address until it is served."""


class Address(NamedTuple):
    provider: str
    """As written; `GENERIC` for a server under `models:`; empty for the incumbent's."""
    model: str
    base_url: str | None = None
    url_variable: str | None = None
    """The variable that gave `base_url`, if one did."""
    key_variable: str | None = None


def address_of(
    workspace: Workspace, name: str, where: Where, others: Iterable[str] = ()
) -> Address:
    """`name` is a `models:` key, `provider/model`, or an id that only one vendor has."""
    models = workspace.spec.models
    provider, _, model = name.partition("/") if "/" in name else (vendor_of(name), "", name)
    key = name if name in models else model
    entry = models.get(key)
    key_variable = entry.api_key_env if entry else None
    if entry and (entry.base_url or entry.local):
        return Address(GENERIC, key, entry.base_url or LOCAL_URL, None, key_variable)
    if not model or not (provider or entry):
        remedy = (
            f"{suggest(name, [*models, *others])} Write a vendor's model as provider/model. "
            "List your own under `models:`, with its `base_url` or `local`."
        )
        raise InputError(f"No model is known as `{name}`.", remedy.lstrip(), where)
    if provider and provider not in BY_NAME:
        remedy = f"{suggest(provider, BY_NAME)} Or give it a `base_url` under `models:`."
        raise InputError(f"No provider is known as `{provider}`.", remedy, where)
    variables = BY_NAME[provider].url_variables if provider else ()
    variable = next((each for each in variables if workspace.env.get(each)), None)
    return Address(provider, model, variable and workspace.env[variable], variable, key_variable)


def chat_base_url(provider: str, base_url: str) -> str:
    """Azure's variable may name the resource alone."""
    path, mark, query = base_url.partition("?")
    suffix = "/openai/v1" if provider == "azure" and "/openai" not in path else ""
    return f"{path.rstrip('/')}{suffix}{mark}{query}"


def endpoint_of(workspace: Workspace, provider: str, model: str, base_url: str | None) -> str:
    """For `Bundle.endpoint`: the local weights, or the URL without any secret in it."""
    entry = workspace.catalog.entry(provider, model)
    if entry and entry.local:
        from noworse.harness.providers.local.host import LocalHost

        return LocalHost(workspace.root, print).identity(entry.local)
    url = urlsplit(base_url or "")
    return url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl().rstrip("/")
