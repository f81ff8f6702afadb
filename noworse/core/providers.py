"""The one table of providers: their names, keys, addresses and formats."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

GENERIC = "openai-generic"
"""Any server that speaks OpenAI's format. It is BAML's name for one."""


class Provider(NamedTuple):
    name: str
    """As litellm and its price table spell it."""
    keys: tuple[str, ...] = ()
    """The variables that may hold its key. BAML's own client reads the last."""
    url: str | None = None
    """Its own base URL. None where each account has another."""
    wire: str = "openai"
    """The format of its requests."""
    baml: str = GENERIC
    """The provider of a BAML client for it."""
    aliases: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    """Where else its prices hold."""
    sdk_url_variable: str | None = None

    @property
    def url_variables(self) -> tuple[str, ...]:
        """Each replaces its address. The first that is set counts."""
        return tuple(filter(None, (self.sdk_url_variable, f"{self.name.upper()}_API_BASE")))

    def url_in(self, env: Mapping[str, str]) -> str | None:
        """The address that a variable gives it, or else its usual one."""
        return next(filter(None, map(env.get, self.url_variables)), self.url)

    def key_variable(self, env: Mapping[str, str]) -> str | None:
        """The first that is set, or else the one to ask for."""
        return next((name for name in self.keys if env.get(name)), next(iter(self.keys), None))


def _compatible(name: str, key: str, url: str, *hosts: str) -> Provider:
    return Provider(name, (key,), url, hosts=hosts)


PROVIDERS = (
    Provider(GENERIC),
    Provider(
        "openai",
        ("OPENAI_API_KEY",),
        "https://api.openai.com/v1",
        baml="openai",
        aliases=("openai-responses",),
        sdk_url_variable="OPENAI_BASE_URL",
    ),
    Provider(
        "anthropic",
        ("ANTHROPIC_API_KEY",),
        "https://api.anthropic.com",
        wire="anthropic",
        baml="anthropic",
        sdk_url_variable="ANTHROPIC_BASE_URL",
    ),
    Provider(
        "gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com/v1beta",
        wire="google",
        baml="google-ai",
        aliases=("google",),
    ),
    Provider(
        "azure",
        ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY"),
        baml="azure-openai",
        hosts=("openai.azure.com",),
    ),
    Provider("bedrock", wire="bedrock", baml="aws-bedrock"),
    Provider("vertex_ai", wire="google", baml="vertex-ai"),
    Provider("ollama", url="http://localhost:11434/v1", baml="ollama"),
    Provider(
        "openrouter", ("OPENROUTER_API_KEY",), "https://openrouter.ai/api/v1", baml="openrouter"
    ),
    _compatible("cerebras", "CEREBRAS_API_KEY", "https://api.cerebras.ai/v1"),
    _compatible("deepinfra", "DEEPINFRA_API_KEY", "https://api.deepinfra.com/v1/openai"),
    _compatible("deepseek", "DEEPSEEK_API_KEY", "https://api.deepseek.com/v1"),
    _compatible("fireworks_ai", "FIREWORKS_API_KEY", "https://api.fireworks.ai/inference/v1"),
    _compatible("groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1"),
    _compatible("mistral", "MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
    _compatible(
        "together_ai", "TOGETHER_API_KEY", "https://api.together.xyz/v1", "api.together.ai"
    ),
    _compatible("xai", "XAI_API_KEY", "https://api.x.ai/v1"),
    # These are priced when a `base_url` leads to them.
    Provider("azure_ai", hosts=("services.ai.azure.com",)),
    Provider("baseten", hosts=("inference.baseten.co",)),
    Provider("huggingface", hosts=("router.huggingface.co",)),
    Provider("moonshot", hosts=("api.moonshot.ai",)),
    Provider("novita", hosts=("api.novita.ai",)),
    Provider("nvidia_nim", hosts=("integrate.api.nvidia.com",)),
    Provider("perplexity", hosts=("api.perplexity.ai",)),
    Provider("sambanova", hosts=("api.sambanova.ai",)),
    Provider("vercel_ai_gateway", hosts=("ai-gateway.vercel.sh",)),
    Provider("wandb", hosts=("api.inference.wandb.ai",)),
    Provider("zai", hosts=("api.z.ai",)),
)

BY_NAME = {
    spelling: provider
    for provider in reversed(PROVIDERS)
    if provider.url or provider.baml != GENERIC or provider.name == GENERIC
    for spelling in (provider.name, provider.baml, *provider.aliases)
}
"""Those that can be called by name, under every spelling."""


def canonical(name: str) -> str:
    """One name for a provider, however it is spelled. An unknown one stays as it is."""
    return BY_NAME[name].name if name in BY_NAME else name


@cache
def provider_at(url: str) -> str | None:
    """Who sets the price at this host, and at the hosts under it."""
    host = f".{urlsplit(url).hostname}"
    for provider in PROVIDERS:
        own = re.findall(r"^https://([^/]+)", provider.url or "")
        if any(host.endswith(f".{each}") for each in (*own, *provider.hosts)):
            return provider.name
    return None
