"""The `budget:` and `cost_down:` sections."""

from typing import Annotated

from pydantic import AfterValidator, Field

from noworse.harness.spec.section import Positive, Section, Share


def _below_one(share: float) -> float:
    # Read as it stands, `5` would allow a drop of 500 points and pass anything.
    if share >= 1:
        raise ValueError(f"it is a share below 1; write {share / 100:g} or {share:g}%")
    return share


Points = Annotated[Share, AfterValidator(_below_one)]

CHAT_LIMITS = {"unauthorized": 0.0, "malformed_rise": 0.02}


class Limits(Section):
    accuracy_drop: Points | None = Field(None, description="0.05 or 5% is five points.")
    cost_ratio: Share | None = Field(None, description="On cost per completed case.")
    p95_ratio: Share | None = Field(None, description="On the 95th percentile of latency.")
    p95_ms: Positive | None = Field(None, description="An absolute target for the candidate.")
    unauthorized: Annotated[int, Field(ge=0)] | None = Field(
        None, description="Unauthorized tool calls allowed; 0 where there are tools."
    )
    malformed_rise: Points | None = Field(
        None, description="Allowed rise in malformed tool calls; 0.02 where there are tools."
    )

    def limits(self) -> dict[str, float]:
        values = {key: getattr(self, key) for key in Limits.model_fields}
        return {key: value for key, value in values.items() if value is not None}


class BudgetSpec(Limits):
    accuracy_drop: Points = Field(description="0.05 or 5% is five points.")
    cost_ratio: Share = Field(1.2, description="On cost per completed case.")
    p95_ratio: Share = Field(1.5, description="On the 95th percentile of latency.")
    tags: dict[str, Limits] = Field({}, description="Further limits on the cases of one tag.")


class CostDownSpec(Limits):
    cost_ratio: Share = 0.5
    p95_ratio: Share = 2.0
