"""What a model accepts, from litellm's table. A newer id goes by its family and version."""

import re
from functools import lru_cache
from typing import NamedTuple

from noworse.core.providers import GENERIC, canonical, provider_at
from noworse.harness.spec.catalog import row_of, vendor_of
from noworse.harness.spec.prices import Row

OPENAI_HOSTS = ("openai", "azure")
_CLAUDE_HOSTS = ("anthropic", "bedrock", "vertex_ai")
_GPT = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_CLAUDE = re.compile(r"claude-[a-z]+-(\d)(?:[-.](\d{1,2}))?(?!\d)")


class Abilities(NamedTuple):
    family: str = ""
    """`openai`, `claude` or `gemini`. Empty where nothing is known, and so nothing is changed."""
    version: tuple[int, int] = (0, 0)
    reasons: bool = False
    row: Row = {}  # noqa: RUF012 (never changed)

    def lacks(self, ability: str) -> bool:
        """The table's silence is no denial."""
        return self.row.get(f"supports_{ability}") is False


def vendor_behind(provider: str, model: str, base_url: str | None) -> str:
    """Whose rules hold. A gateway that answers to a vendor's own id passes the call on to it."""
    vendor = provider_at(base_url or "") or canonical(provider)
    return vendor_of(model) or vendor if vendor == GENERIC else vendor


@lru_cache(maxsize=256)
def abilities(provider: str, model: str) -> Abilities:
    vendor = canonical(provider)
    if vendor in OPENAI_HOSTS:
        base = model.removeprefix("ft:").partition(":")[0]
        # Azure serves the same models, and its rows say less about them.
        row, version = row_of("openai", base) or row_of(vendor, base), _version(_GPT.match(base))
        reasons = version >= (5, 0) or bool(re.match(r"o\d", base) or row.get("supports_reasoning"))
        return Abilities("openai", version, reasons, row) if row or reasons else Abilities()
    if vendor == "anthropic" or (vendor in _CLAUDE_HOSTS and "claude" in model):
        return Abilities("claude", _version(_CLAUDE.search(model)), row=row_of(vendor, model))
    if vendor in ("gemini", "vertex_ai") and (found := re.match(r"gemini-(\d)?(?:\.(\d))?", model)):
        return Abilities("gemini", _version(found), row=row_of(vendor, model))
    return Abilities()


def _version(found: re.Match[str] | None) -> tuple[int, int]:
    return (int(found[1] or 0), int(found[2] or 0)) if found else (0, 0)
