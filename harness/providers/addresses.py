"""Where a model that the spec names by id is reached."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from noworse.core.errors import InputError, Where, suggest
from noworse.harness.spec.catalog import TABLE_PROVIDERS, vendor_of
from noworse.harness.spec.workspace import Workspace

COMPATIBLE = "openai-generic"
LOCAL_URL = "http://127.0.0.1:8080/v1"
"""Stands for a `local:` model's address until it is served."""

_URL_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
    "gemini": ("GEMINI_API_BASE",),
}


class Address(NamedTuple):
    provider: str
    """As written; `COMPATIBLE` for a server under `models:`; empty for the incumbent's."""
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
        return Address(COMPATIBLE, key, entry.base_url or LOCAL_URL, None, key_variable)
    if not model or not (provider or entry):
        remedy = f"{suggest(name, [*models, *others])} Or write it as provider/model."
        raise InputError(f"No model is known as `{name}`.", remedy.lstrip(), where)
    variables = _URL_VARIABLES.get(TABLE_PROVIDERS.get(provider, provider), ())
    variable = next((each for each in variables if workspace.env.get(each)), None)
    return Address(provider, model, variable and workspace.env[variable], variable, key_variable)


def endpoint_of(workspace: Workspace, provider: str, model: str, base_url: str | None) -> str:
    """For `Bundle.endpoint`: the local weights, or the URL without any secret in it."""
    entry = workspace.catalog.entry(provider, model)
    if entry and entry.local:
        from noworse.harness.providers.local.host import LocalHost

        return LocalHost(workspace.root, print).identity(entry.local)
    url = urlsplit(base_url or "")
    return url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl().rstrip("/")
