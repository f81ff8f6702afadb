"""The `chat:` and `tools:` sections."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from noworse.harness.spec.section import Assertions, Count, Data, Names, Number, Params, Section


class ChatSpec(Section):
    system: str | None = Field(None, description="A file with the system prompt.")
    demonstrations: str | None = Field(
        None, description="A JSON file with messages that follow the system prompt."
    )
    tools: str | None = Field(None, description="A file with OpenAI function schemas.")
    result_schema: str | None = Field(
        None, alias="schema", description="A file with the JSON Schema of the last reply."
    )
    params: Params = Field({}, description="Sampling parameters, as production sends them.")
    max_turns: Count = Field(8, description="Round trips for one case; past it, a loop.")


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
    ] = Field(None, description="The approval boundary.")
    assertions: Assertions = Field(None, alias="assert", description="Rules on the arguments.")
    validator: str | None = Field(None, description="`module:function`, given the arguments.")
    ids: Names | None = Field(
        None, description="Arguments that must come from the evidence. Default: those named as ids."
    )
    result: Data = Field(None, description="The answer where a case has recorded none.")
    final: bool = Field(False, description="Whether the app stops once it has run: a hand-off.")
    cost: Number = Field(0.0, description="USD per call.")
