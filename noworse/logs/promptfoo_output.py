"""What promptfoo calls `output`, for an answer of any model.

It depends on the provider. A suite's assertions were written for its own first provider, so every
model's answer is put into the form that this one's had.
"""

import json
from typing import Any, Literal

Form = Literal[
    "text", "functions", "responses", "anthropic", "gemini", "nova", "ollama", "data", "json"
]
"""`text` has calls as OpenAI's chat API does. `data` and `json` are for a structured result."""


def output_of(result: Any, form: Form) -> Any:
    if form in ("data", "json"):
        return result if form == "data" else stringified(result)
    text, calls = result["text"], result.get("calls")
    if not calls:
        return text
    said = [text] if text else []
    if form == "gemini":
        parts = [{"functionCall": {"name": c["name"], "args": c["args"]}} for c in calls]
        return [*({"text": each} for each in said), *parts]
    if form == "anthropic":
        blocks = ({"type": "tool_use", "name": c["name"], "input": c["args"]} for c in calls)
        return "\n\n".join([*said, *map(stringified, blocks)])
    if form == "nova":
        return "\n\n".join(stringified({"name": c["name"], "input": c["args"]}) for c in calls)
    functions = [{"name": c["name"], "arguments": stringified(c["args"])} for c in calls]
    if form == "responses":
        items = (stringified({"type": "function_call", **each}) for each in functions)
        return "\n".join([*said, *items])
    if form == "ollama":
        bare = [{"function": each} for each in functions]
        return {"content": text, "tool_calls": bare} if text.strip() else bare
    listed = [{"type": "function", "function": each} for each in functions]
    key, made = ("function_call", functions[0]) if form == "functions" else ("tool_calls", listed)
    return {"role": "assistant", "content": text, key: made} if text else made


def stringified(value: Any, indent: int | None = None) -> str:
    """As JavaScript's `JSON.stringify` writes it."""
    separators = None if indent else (",", ":")
    return json.dumps(_numbers(value), ensure_ascii=False, indent=indent, separators=separators)


def output_text(output: Any) -> str:
    return output if isinstance(output, str) else stringified(output)


def _numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
