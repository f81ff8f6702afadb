"""The shape of `migrations.yaml`."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from msgspec import to_builtins
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    TypeAdapter,
    model_validator,
)

from noworse.core.bundles import Api
from noworse.core.evidence import Claim
from noworse.core.free_text import Standard
from noworse.core.overlap import Overlap
from noworse.harness.spec.app_section import AppSpec
from noworse.harness.spec.fields import (
    Assertions,
    Count,
    Day,
    Names,
    Number,
    Params,
    Positive,
    Section,
    Share,
)
from noworse.harness.spec.sections import (
    BudgetSpec,
    Cache,
    ChatSpec,
    CostDownSpec,
    OptimizeSpec,
    RedactSpec,
    RolloutSpec,
    ToolSpec,
)


class PriceSpec(Section):
    """USD per million tokens."""

    input: Number
    output: Number
    cached_input: Number | None = None
    cache_write: Number | None = None
    cache_write_1h: Number | None = None


class ModelSpec(Section):
    price: PriceSpec | None = None
    context: Count | None = Field(None, description="The most input tokens that it takes.")
    shutdown: Day | None = None
    successor: str | None = None
    base_url: str | None = Field(
        None, pattern=r"^https?://[^\s/]", description="An OpenAI-compatible server."
    )
    api_key_env: str | None = Field(
        None, pattern=r"^[A-Za-z_]\w*$", description="The name of the variable that holds its key."
    )
    rpm: Positive | None = Field(None, description="The most requests a minute to send it.")
    answers_as: Names = Field((), description="Other models that its replies may name.")
    local: str | None = Field(None, description="A hub model or .gguf file, served on loopback.")


class CandidateSpec(Section):
    model: str = Field(description="A BAML client, a `models:` key, or provider/model.")
    name: str | None = None
    params: Params = Field({}, description="Replace the inherited ones; null removes one.")
    prompt: str | None = Field(None, description="A file with its own prompt.")
    api: Api | None = Field(None, description="OpenAI's endpoint. Default: the one it needs.")
    cache: Cache | None = Field(None, description="Replaces `chat.cache`.")

    @property
    def label(self) -> str:
        return self.name or self.model


def _candidate(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


def _candidates(value: Any) -> Any:
    return [_candidate(item) for item in (value if isinstance(value, list) else [value])]


def _switch(value: Any) -> Any:
    return {"enabled": value} if isinstance(value, str | bool) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class OverlapSpec(Section):
    overlap: Share = Field(description="The share of the longer list that must pair off.")


def _match(value: Any) -> Any:
    if isinstance(value, dict):
        with suppress(ValueError):
            if 0.01 <= (share := OverlapSpec.model_validate(value).overlap) <= 1:
                return Overlap(share)
        raise ValueError("write `{overlap: 80%}`, with a share from 1% to 100%")
    if _lower(value) in ("exact", "loose", "unordered", "ignore"):
        return _lower(value)
    try:
        return TypeAdapter(Number).validate_python(value)
    except ValueError:
        raise ValueError(
            "write `loose`, `unordered`, `exact`, `ignore`, an `overlap` or a tolerance"
        ) from None


_MANY_CASES = 300
"""Fewer cases give fewer pairs, so a person must see more of them."""


def _at_most_all(share: float) -> float:
    if share > 1:
        raise ValueError(f"it is a share of the pairs; write {share:g}% or less, up to 100%")
    return share


class JudgeSpec(Section):
    rubric: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        description="What an acceptable answer does. A case may have its own."
    )
    fields: Names = Field((), description="The fields that are judged. Default: all free text.")
    model: Annotated[
        CandidateSpec | None,
        BeforeValidator(_candidate, json_schema_input_type=str | CandidateSpec),
    ] = Field(None, description="Grades each answer. Without it, people see every pair.")
    audit: Annotated[Share, AfterValidator(_at_most_all)] | None = Field(
        None, description="The share of pairs that a person sees. At 0, the judge decides alone."
    )
    allow_contestant: bool = Field(False, description="Let a model judge its own answers.")

    @model_validator(mode="after")
    def _has_a_standard(self) -> Self:
        if self.audit == 0 and self.model is None:
            raise ValueError("with `audit: 0` the judge decides alone, so name its `model`")
        return self

    @property
    def standard(self) -> Standard:
        return "judge" if self.audit == 0 else "people"

    def chance(self, cases: int) -> float:
        """That a pair is put before whoever is the standard."""
        if self.model is None or self.audit == 0:
            return 1.0
        return self.audit or (0.25 if cases >= _MANY_CASES else 0.5)


_WRITTEN = Literal["exact", "loose", "unordered", "ignore"] | float | OverlapSpec
_MATCH = PlainValidator(_match, json_schema_input_type=_WRITTEN)


class MigrationSpec(Section):
    function: str | None = Field(None, description="A function in baml_src/.")
    chat: ChatSpec | None = Field(None, description="A chat workflow, in place of `function`.")
    app: AppSpec | None = Field(None, description="Your own program, in place of `function`.")
    tools: dict[str, ToolSpec] = Field({}, description="Rules for each tool.")
    corpus: Names = Field(description="A file, a folder, or a list of them.")
    incumbent: Annotated[
        CandidateSpec | None,
        BeforeValidator(_candidate, json_schema_input_type=str | CandidateSpec),
    ] = Field(None, description="Default: the function's own client.")
    candidates: Annotated[
        tuple[CandidateSpec, ...],
        BeforeValidator(_candidates, json_schema_input_type=str | list[str | CandidateSpec]),
    ] = ()
    match: dict[str, Annotated[Any, _MATCH, PlainSerializer(lambda match: to_builtins(match))]] = (
        Field({}, description="How a field is compared, with `expect` and between the models.")
    )
    assertions: Assertions = Field(None, alias="assert", description="Hold for every case.")
    judge: JudgeSpec | None = Field(None, description="How free text is judged.")
    trust: Names = Field((), description="Python modules that the corpus may name.")
    budget: BudgetSpec
    cost_down: CostDownSpec = Field(
        default_factory=CostDownSpec, description="Replaces these budgets under --cost-down."
    )
    manual: bool = Field(False, description="Run only when it or one of its candidates is named.")
    repeats: Count = Field(3, description="For critical cases and --exhaustive.")
    max_repeats: Count = Field(10, description="The most runs of one case.")
    confidence: Annotated[Share, Field(gt=0.5, lt=1)] = 0.95
    claim: Annotated[Claim, BeforeValidator(_lower)] = Field(
        "corpus", description="`traffic` when the corpus is a random sample of production."
    )
    coverage: Annotated[Literal["sample", "all"], BeforeValidator(_lower)] = Field(
        "sample", description="`all` runs every case, even of a corpus of over 500."
    )
    concurrency: Count = Field(
        16, description="Calls in flight, per model. At Ollama, 1 unless set."
    )
    timeout: Positive = Field(120, description="Seconds per call.")
    retries: Annotated[int, Field(ge=0)] = Field(5, description="After throttling or an outage.")
    max_spend: Number = Field(10.0, description="USD per run, optimizer included.")
    optimize: Annotated[
        OptimizeSpec, BeforeValidator(_switch, json_schema_input_type=bool | OptimizeSpec)
    ] = Field(default_factory=OptimizeSpec)
    redact: Annotated[
        RedactSpec, BeforeValidator(_switch, json_schema_input_type=bool | RedactSpec)
    ] = Field(default_factory=RedactSpec)
    rollout: RolloutSpec = Field(default_factory=RolloutSpec)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(kind is not None for kind in (self.function, self.chat, self.app)) != 1:
            raise ValueError("give either `function` (a BAML function) or `chat` or `app`")
        if not (self.function or self.incumbent):
            kind = "a chat workflow" if self.chat else "an app"
            raise ValueError(f"{kind} needs `incumbent`, such as openai/gpt-4o")
        if {"repeats", "max_repeats"} <= self.model_fields_set and self.max_repeats < self.repeats:
            raise ValueError("`max_repeats` is below `repeats`; raise it")
        if not self.chat and any(
            each and each.cache for each in (self.incumbent, *self.candidates)
        ):
            raise ValueError("`cache` is for a chat workflow; a BAML prompt sets `cache_control`")
        names = [candidate.label for candidate in self.candidates]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two candidates are called `{twice}`; give each its own `name`")
        return self


class Spec(Section):
    """A noworse project."""

    models: dict[str, ModelSpec] = Field({}, description="Adds to or overrides the price table.")
    migrations: dict[str, MigrationSpec] = Field(min_length=1)
    trust: Names = Field((), description="Python modules that any corpus may name.")
    call_sites: dict[str, str] = Field(
        {}, description="Where models are called. A verdict names each that has no migration."
    )

    @property
    def uncovered_call_sites(self) -> dict[str, str]:
        """A migration with no candidate can move nothing."""
        covered = {
            name for name, each in self.migrations.items() if each.candidates or not each.manual
        }
        return {name: about for name, about in self.call_sites.items() if name not in covered}
