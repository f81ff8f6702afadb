"""A BAML client: where it sends requests, with which key and which parameters."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from noworse.baml.values import EnvRef, indented, write_block
from noworse.core.errors import Where
from noworse.core.providers import BY_NAME

DEFAULT_KEYS = {
    name: provider.keys[-1]
    for name, provider in BY_NAME.items()
    if provider.keys and name in (provider.baml, "openai-responses")
}
"""The variable that BAML reads when a client gives no `api_key`."""

_OLD_PROVIDERS = {
    "baml-anthropic-chat": "anthropic",
    "baml-azure-chat": "azure-openai",
    "baml-fallback": "fallback",
    "baml-ollama-chat": "ollama",
    "baml-openai-chat": "openai",
    "baml-round-robin": "round-robin",
}
_MODEL_OPTIONS = ("model", "model_id", "deployment_id")
_CONNECTION_OPTIONS = frozenset(
    (
        *("api_key", "base_url", "headers", "query_params", "http", "supports_streaming"),
        *("resource_name", "api_version"),
        *("location", "project_id", "credentials", "credentials_content", "anthropic_version"),
        *("region", "endpoint_url", "profile", "access_key_id", "secret_access_key"),
        "session_token",
    )
)
_HANDLING_OPTIONS = frozenset(
    (
        *("default_role", "allowed_roles", "remap_roles", "allowed_role_metadata"),
        *("finish_reason_allow_list", "finish_reason_deny_list"),
        *("client_response_type", "media_url_handler", "strategy", "start"),
    )
)


class Client(Struct, frozen=True):
    name: str
    provider: str
    options: dict[str, Any] = {}
    """Plain data, with `EnvRef` for each `env.NAME`."""
    retry_policy: str | None = None
    where: Where | None = None

    @property
    def members(self) -> tuple[str, ...]:
        """The clients that a fallback or round-robin client hands its calls to."""
        delegates = self.provider in ("fallback", "round-robin")
        return tuple(self.options.get("strategy", ())) if delegates else ()

    @property
    def variables(self) -> tuple[str, ...]:
        """The environment variables that it needs. Its members may need more."""
        names = list(_variables(self.options))
        if "api_key" not in self.options and self.provider in DEFAULT_KEYS:
            names.append(DEFAULT_KEYS[self.provider])
        return tuple(dict.fromkeys(names))

    @property
    def connection(self) -> dict[str, Any]:
        """The options that say where to connect and as whom. They may hold secrets."""
        return {key: value for key, value in self.options.items() if key in _CONNECTION_OPTIONS}

    @property
    def handling(self) -> dict[str, Any]:
        """The options that BAML itself acts on, such as roles. They shape an answer too."""
        return {key: value for key, value in self.options.items() if key in _HANDLING_OPTIONS}

    @property
    def params(self) -> dict[str, Any]:
        """The options that go into the body of each request, the model aside."""
        others = {*_CONNECTION_OPTIONS, *_HANDLING_OPTIONS, *_MODEL_OPTIONS}
        return {key: value for key, value in self.options.items() if key not in others}

    def model(self, env: Mapping[str, str]) -> str | None:
        """The model's id. For Azure with no `model`, the name of the deployment."""
        given = (self.options[key] for key in _MODEL_OPTIONS if key in self.options)
        model = resolve(next(given, None), env)
        return None if model is None else str(model)

    def base_url(self, env: Mapping[str, str]) -> str | None:
        """None stands for the vendor's own endpoint."""
        url = resolve(self.options.get("base_url") or self.options.get("endpoint_url"), env)
        return None if url is None else str(url)

    def source(self) -> str:
        """Its declaration in BAML."""
        retry = f"retry_policy {self.retry_policy}\n" if self.retry_policy else ""
        body = f"provider {self.provider}\n{retry}options {write_block(self.options)}\n"
        return f"client<llm> {self.name} {{\n{indented(body)}}}"


def provider_name(written: str) -> str:
    return _OLD_PROVIDERS.get(written, written)


def shorthand(name: str) -> Client:
    """The client that a name such as `openai/gpt-4o` stands for."""
    provider, _, model = name.partition("/")
    return Client(name, provider_name(provider), {"model": model})


def resolve(value: Any, env: Mapping[str, str]) -> Any:
    """`value` with each `EnvRef` looked up. A variable that is not set gives None."""
    if isinstance(value, EnvRef):
        return env.get(value.name)
    if isinstance(value, dict):
        return {key: resolve(item, env) for key, item in value.items()}
    return [resolve(item, env) for item in value] if isinstance(value, list) else value


def _variables(value: Any) -> Iterator[str]:
    if isinstance(value, EnvRef):
        yield value.name
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _variables(item)
