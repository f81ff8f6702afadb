"""The `optimize:` section."""

from pydantic import Field

from noworse.harness.spec.section import Count, Section


class OptimizeSpec(Section):
    enabled: bool = True
    reflection: str | None = Field(None, description="Writes new prompts; default: the incumbent.")
    max_calls: Count = Field(400, description="The most calls that one search may make.")
