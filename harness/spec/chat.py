"""The `chat:` and `tools:` sections."""

from pydantic import Field

from noworse.harness.spec.section import Assertions, Count, Data, Number, Params, Section


class ChatSpec(Section):
    system: str | None = Field(None, description="A file with the system prompt.")
    tools: str | None = Field(None, description="A file with OpenAI function schemas.")
    params: Params = Field({}, description="Sampling parameters, as production sends them.")
    max_turns: Count = 8


class AfterSpec(Section):
    tool: str
    when: str | None = None


class ToolSpec(Section):
    after: AfterSpec | None = Field(None, description="The approval boundary.")
    assertions: Assertions = Field(None, alias="assert", description="Rules on the arguments.")
    validator: str | None = Field(None, description="`module:function`, given the arguments.")
    result: Data = Field(None, description="The answer where a case has recorded none.")
    cost: Number = Field(0.0, description="USD per call.")
