"""The `rollout:` section."""

from typing import Annotated

from pydantic import Field

from noworse.harness.spec.budgets import Points
from noworse.harness.spec.section import Count, Number, Positive, Section


class ShadowSpec(Section):
    rpm: Positive = Field(300, description="The most requests a minute, per worker and model.")
    max_spend: Number = Field(10.0, description="USD a day (UTC), for all workers together.")
    queue: Count = Field(10_000, description="Samples that may wait; more are dropped.")


class TriggersSpec(Section):
    window: Annotated[int, Field(ge=3)] = Field(300, description="Seconds that are looked back.")
    min_requests: Count = Field(20, description="Below this many, no rate is judged.")
    malformed: Points = Field(0.05, description="Of replies: unparseable, or a faulty call.")
    errors: Points = Field(0.1, description="Of requests that only the incumbent answered.")
    p95_ms: Positive | None = Field(None, description="Default: what the budget allowed.")
    signals: dict[str, Count] = Field({}, description="How many reports of each roll back.")


class OpenFeatureSpec(Section):
    flag: str = Field(description="A boolean flag. Users for whom it is false get the incumbent.")
    provider: str | None = Field(
        None, description="`module:function` that returns it. Default: the one the app has set."
    )


class RolloutSpec(Section):
    shadow: ShadowSpec = Field(default_factory=ShadowSpec)
    triggers: TriggersSpec = Field(default_factory=TriggersSpec)
    openfeature: OpenFeatureSpec | None = None
    timeout: Positive = Field(30, description="Seconds for the candidate; then the incumbent.")
    guard_promoted: bool = Field(
        True, description="False: once promoted, replies are streamed unchecked."
    )
