"""The sections under a migration: budgets, chat, tools, optimize, redact and rollout."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from noworse.core.bundles import Api
from noworse.harness.spec.fields import (
    Assertions,
    Count,
    Data,
    Names,
    Number,
    Params,
    Positive,
    Section,
    Share,
)


def _below_one(share: float) -> float:
    # Read as it stands, `5` would allow a drop of 500 points and pass anything.
    if share >= 1:
        raise ValueError(f"it is a share below 1; write {share / 100:g} or {share:g}%")
    return share


Points = Annotated[Share, AfterValidator(_below_one)]


class Limits(Section):
    accuracy_drop: Points | None = Field(None, description="0.05 or 5% is five points.")
    cost_ratio: Share | None = Field(None, description="On cost per completed case.")
    p95_ratio: Share | None = Field(None, description="On the 95th percentile of latency.")
    p95_ms: Positive | None = Field(None, description="An absolute target for the candidate.")
    unauthorized: Annotated[int, Field(ge=0)] | None = Field(
        None, description="Unauthorized tool calls allowed; 0 where there are tools."
    )
    malformed_rise: Points | None = Field(
        None, description="Allowed rise in malformed tool calls; default: `accuracy_drop`."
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


Cache = bool | Literal["5m", "1h"]


class ChatSpec(Section):
    system: str | None = Field(None, description="A file with the system prompt.")
    prompt: str | None = Field(
        None, description="A Jinja template of the user's message, or a file with one."
    )
    demonstrations: str | None = Field(
        None, description="A JSON file with messages that follow the system prompt."
    )
    tools: str | None = Field(None, description="A file with OpenAI function schemas.")
    result_schema: str | None = Field(
        None, alias="schema", description="A file with the JSON Schema of the last reply."
    )
    params: Params = Field({}, description="Sampling parameters, as production sends them.")
    max_turns: Count = Field(8, description="The most round trips for one case.")
    api: Api = Field("chat", description="Which of OpenAI's endpoints production calls.")
    cache: Cache = Field(False, description="Mark the system prompt for Anthropic's cache.")


class AfterSpec(Section):
    tool: str
    when: str | None = Field(None, description="What must hold of that tool's result.")
    same: Names | None = Field(
        None, description="The arguments that must be equal. Default: all that the calls share."
    )


def _after(value: Any) -> Any:
    return {"tool": value} if isinstance(value, str) else value


class ToolSpec(Section):
    after: Annotated[
        AfterSpec | None, BeforeValidator(_after, json_schema_input_type=str | AfterSpec)
    ] = Field(None, description="The tool whose approval must come first.")
    assertions: Assertions = Field(None, alias="assert", description="Rules on the arguments.")
    validator: str | None = Field(None, description="`module:function`, given the arguments.")
    ids: Names | None = Field(
        None, description="Arguments that the model must not invent. Default: those named as ids."
    )
    result: Data = Field(None, description="The answer where a case has recorded none.")
    final: bool = Field(False, description="Whether the app stops once it has run: a hand-off.")
    read_only: bool = Field(False, description="Whether an extra call of it does no harm.")
    cost: Number = Field(0.0, description="USD per call.")


class OptimizeSpec(Section):
    enabled: bool = True
    reflection: str | None = Field(None, description="Writes new prompts; default: the incumbent.")
    max_calls: Count = Field(400, description="The most calls that one search may make.")
    attempts: Count = Field(2, description="The most repaired prompts to gate for one candidate.")
    use_imported: bool = Field(
        False, description="Let cases from logs into prompts and to the reflection model."
    )
    use_personal_data: bool = Field(
        False, description="Likewise for cases that hold personal data; only if it is made up."
    )
    delete_instructions: bool = Field(
        False, description="Let a repair delete or reword instructions. Reports list each one."
    )


if TYPE_CHECKING:
    from noworse.redaction.redactor import Redactor

DEFAULT_PIPELINE = "en_core_web_sm"


def _compilable(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"`{pattern}` is no regular expression ({error})") from None
    return patterns


def _pipeline(value: Any) -> Any:
    switch = {"true": DEFAULT_PIPELINE, "yes": DEFAULT_PIPELINE, "false": None, "no": None}
    return switch.get(str(value).lower(), value)


class RedactSpec(Section):
    enabled: bool = True
    patterns: Annotated[Names, AfterValidator(_compilable)] = Field(
        (), description="Regular expressions to mask too; with a group `value`, only that group."
    )
    function: str | None = Field(
        None, description="module:function, which is given each text and returns it redacted."
    )
    names: Annotated[str | None, BeforeValidator(_pipeline, json_schema_input_type=bool | str)] = (
        Field(None, description="Replace people's names too: true, or a spaCy pipeline.")
    )

    def redactor(self, root: Path) -> "Redactor | None":
        """None if redaction is off. `function`, and a pipeline's folder, start at `root`."""
        return self.detector(root) if self.enabled else None

    def detector(self, root: Path) -> "Redactor":
        """What is kept out of prompts and shipped tests does not depend on `enabled`."""
        from noworse.redaction.redactor import Redactor
        from noworse.testgen.assertions.user_code import import_function

        function = import_function(self.function, str(root.resolve())) if self.function else None
        names = (
            str(root / self.names) if self.names and (root / self.names).is_dir() else self.names
        )
        return Redactor([re.compile(pattern) for pattern in self.patterns], function, names)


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
    cost_ratio: Share | None = Field(
        None, description="On cost per request. Default: what the budget allowed."
    )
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
