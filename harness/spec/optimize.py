"""The `optimize:` section."""

from pydantic import Field

from noworse.harness.spec.section import Count, Section


class OptimizeSpec(Section):
    enabled: bool = True
    reflection: str | None = Field(None, description="Writes new prompts; default: the incumbent.")
    max_calls: Count = Field(400, description="The most calls that one search may make.")
    attempts: Count = Field(2, description="The most repaired prompts to gate for one candidate.")
    use_imported: bool = Field(
        False, description="Let cases from logs into prompts and to the reflection model."
    )
