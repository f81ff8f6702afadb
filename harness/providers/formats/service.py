"""What a reply says of how it was served, where that changes its price."""

from noworse.core.models import service_tier
from noworse.harness.providers.formats.reply import Json


def served(document: Json) -> tuple[str, ...]:
    """For `Usage.served`. The tier may differ from the one asked for, or be set on the account."""
    usage = document.get("usage") or document.get("usageMetadata") or {}
    named = (
        document.get("service_tier")
        or usage.get("service_tier")
        or usage.get("serviceTier")
        or usage.get("trafficType")
        or document.get("serviceTier")
    )
    tier = service_tier(named.get("type") if isinstance(named, dict) else named)
    choices = [f"{key}:{usage[key]}"[:40] for key in ("speed", "inference_geo") if usage.get(key)]
    return (tier, *choices) if tier else tuple(choices)
