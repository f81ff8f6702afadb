"""The variables that point an app's SDKs at the proxy, with no real key and no uploads."""

from collections.abc import Iterable, Mapping

from noworse.core.providers import PROVIDERS

PLACEHOLDER = "noworse-placeholder-key"

_ADDRESSES = {
    "OPENAI_BASE_URL": "openai/v1",
    "OPENAI_API_BASE": "openai/v1",
    "ANTHROPIC_BASE_URL": "anthropic",
    "ANTHROPIC_API_BASE": "anthropic",
    "ANTHROPIC_API_URL": "anthropic",
    "GOOGLE_GEMINI_BASE_URL": "gemini",
    "GEMINI_API_BASE": "gemini/v1beta",
}
_KEYS = (*(key for each in PROVIDERS for key in each.keys), "GOOGLE_GENERATIVE_AI_API_KEY")
_OTHER_KEYS = (
    *("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "AZURE_OPENAI_AD_TOKEN", "AI_GATEWAY_API_KEY"),
    "AWS_BEARER_TOKEN_BEDROCK",
)
_NO_UPLOADS = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
_SHORTEST_KEY = 8

VENDOR_VARIABLES = frozenset((*_ADDRESSES, *_KEYS, *_OTHER_KEYS, *_NO_UPLOADS))


def proxy_variables(url: str, env: Mapping[str, str], keys: Iterable[str] = ()) -> dict[str, str]:
    """What to set on top of `env`. `url` ends with the token, and `keys` names further keys.

    A key is set only where `env` has it, or where an SDK will not start without it: an app may
    choose its vendor by which key it finds.
    """
    names = {name for name in (*_KEYS, *_OTHER_KEYS) if env.get(name)} | set(keys)
    real = {env[name] for name in names if len(env.get(name, "")) >= _SHORTEST_KEY}
    copies = (name for name, value in env.items() if value in real)
    placeholders = dict.fromkeys((*names, *copies), PLACEHOLDER)
    return placeholders | address_variables(url, env) | _NO_UPLOADS


def address_variables(url: str, env: Mapping[str, str]) -> dict[str, str]:
    direct = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1")))
    return {
        **{name: f"{url}/{path}" for name, path in _ADDRESSES.items()},
        **dict.fromkeys(("no_proxy", "NO_PROXY"), direct),
    }


def with_sdk_addresses(env: Mapping[str, str]) -> dict[str, str]:
    """An address or key that only some SDK reads, also under the name that noworse reads."""
    gemini = env.get("GOOGLE_GEMINI_BASE_URL", "").rstrip("/")
    found = {
        "GEMINI_API_BASE": gemini and f"{gemini}/v1beta",
        "ANTHROPIC_API_BASE": env.get("ANTHROPIC_API_URL"),
        "GOOGLE_API_KEY": env.get("GOOGLE_GENERATIVE_AI_API_KEY"),
    }
    return {name: value for name, value in found.items() if value} | dict(env)
