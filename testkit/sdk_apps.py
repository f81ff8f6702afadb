"""One small agent, written on each SDK. It looks a total up with a tool, and returns JSON.

`extract` takes the same input in each, and streams on every second note.
"""

from typing import NamedTuple

_SHARED = '''
import json, re

SYSTEM = "Extract the expense."
SCHEMA = {"type": "object", "properties": {"shop_id": {"type": "string"}}, "required": ["shop_id"]}

def get_total(shop_id: str) -> str:
    """What was paid at a shop."""
    return f"{shop_id}.5"

def streams(note):
    return int(re.search(r"\\d+", note)[0]) % 2
'''

_OPENAI_CHAT = """
from openai import OpenAI
client = OpenAI()
TOOLS = [{"type": "function", "function": {"name": "get_total", "parameters": SCHEMA}}]

def reply(messages, stream):
    given = dict(model="old", messages=messages, tools=TOOLS, temperature=0, max_tokens=99)
    if not stream:
        return client.chat.completions.create(**given).choices[0].message
    with client.chat.completions.stream(**given) as events:
        assert all(e.chunk.choices for e in events if e.type == "chunk")
        return events.get_final_completion().choices[0].message

def extract(note):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": note}]
    while (said := reply(messages, streams(note))).tool_calls:
        messages.append(said)
        for call in said.tool_calls:
            total = get_total(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": total})
    return json.loads(said.content)
"""

_OPENAI_RESPONSES = """
from openai import AsyncOpenAI
client = AsyncOpenAI()
TOOLS = [{"type": "function", "name": "get_total", "parameters": SCHEMA}]

async def reply(items, stream):
    given = dict(model="old", instructions=SYSTEM, input=items, tools=TOOLS)
    if not stream:
        return await client.responses.create(**given)
    events = [event async for event in await client.responses.create(**given, stream=True)]
    return events[-1].response

async def extract(note):
    items = [{"role": "user", "content": note}]
    while True:
        said = await reply(items, streams(note))
        calls = [item for item in said.output if item.type == "function_call"]
        if not calls:
            return json.loads(said.output_text)
        items += said.output
        for call in calls:
            total = get_total(**json.loads(call.arguments))
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": total})
"""

_ANTHROPIC = """
from anthropic import Anthropic
client = Anthropic()
TOOLS = [{"name": "get_total", "input_schema": SCHEMA}]

def reply(messages, stream):
    system = [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}]
    given = dict(model="old", system=system, messages=messages, tools=TOOLS, max_tokens=99)
    if not stream:
        return client.messages.create(**given)
    with client.messages.stream(**given) as events:
        return events.get_final_message()

def extract(note):
    messages = [{"role": "user", "content": note}]
    while (said := reply(messages, streams(note))).stop_reason == "tool_use":
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": get_total(**use.input)}
            for use in said.content if use.type == "tool_use"
        ]
        messages += [{"role": "assistant", "content": said.content}]
        messages += [{"role": "user", "content": results}]
    return json.loads(said.content[0].text)
"""

_GOOGLE = """
from google import genai
client = genai.Client()
CONFIG = genai.types.GenerateContentConfig(system_instruction=SYSTEM, tools=[get_total], top_p=0.5)
OFF = genai.types.AutomaticFunctionCallingConfig(disable=True)
BY_HAND = CONFIG.model_copy(update={"automatic_function_calling": OFF})

def extract(note):
    given = dict(model="old", contents=note, config=CONFIG)
    if not streams(note):
        return json.loads(client.models.generate_content(**given).text)
    given["contents"] = said = [{"role": "user", "parts": [{"text": note}]}]
    given["config"] = BY_HAND
    while True:
        chunks = client.models.generate_content_stream(**given)
        contents = filter(None, (chunk.candidates[0].content for chunk in chunks))
        parts = [part for content in contents for part in content.parts or ()]
        if not (calls := [part.function_call for part in parts if part.function_call]):
            return json.loads("".join(part.text or "" for part in parts))
        results = [{"name": c.name, "response": {"result": get_total(**c.args)}} for c in calls]
        said.append(genai.types.Content(role="model", parts=parts))
        said.append({"role": "user", "parts": [{"function_response": each} for each in results]})
"""

_LANGCHAIN = """
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
lookup = tool(get_total)
model = ChatOpenAI(model="old").bind_tools([lookup])

def reply(messages, stream):
    if not stream:
        return model.batch([messages])[0]
    first, *rest = model.stream(messages)
    return sum(rest, first)

def extract(note):
    messages = [("system", SYSTEM), ("user", note)]
    while (said := reply(messages, streams(note))).tool_calls:
        messages += [said, *map(lookup.invoke, said.tool_calls)]
    return json.loads(said.content)
"""

_PYDANTIC_AI = """
from pydantic import BaseModel
from pydantic_ai import Agent, PromptedOutput

class Expense(BaseModel):
    merchant: str
    total: float

agent = Agent(
    "openai:old", instructions=SYSTEM, tools=[get_total], output_type=PromptedOutput(Expense)
)

async def extract(note):
    if not streams(note):
        return (await agent.run(note)).output
    async with agent.run_stream(note) as run:
        return await run.get_output()

def extract_sync(note):
    return agent.run_sync(note).output
"""

_AGENTS = """
from agents import Agent, Runner, function_tool
clerk = Agent(name="Clerk", model="old", instructions=SYSTEM, tools=[function_tool(get_total)])
triage = Agent(name="Triage", model="old", instructions="Pick a colleague.", handoffs=[clerk])

async def extract(note):
    if not streams(note):
        return json.loads((await Runner.run(triage, note)).final_output)
    run = Runner.run_streamed(triage, note)
    async for _ in run.stream_events():
        pass
    return json.loads(run.final_output)

def extract_sync(note):
    return json.loads(Runner.run_sync(triage, note).final_output)
"""


class SdkApp(NamedTuple):
    vendor: str
    source: str
    calls: tuple[str, ...] = ("get_total",)


SDK_APPS = {
    "openai chat": SdkApp("openai", _SHARED + _OPENAI_CHAT),
    "openai responses": SdkApp("openai", _SHARED + _OPENAI_RESPONSES),
    "anthropic": SdkApp("anthropic", _SHARED + _ANTHROPIC),
    "google-genai": SdkApp("gemini", _SHARED + _GOOGLE),
    "langchain": SdkApp("openai", _SHARED + _LANGCHAIN),
    "pydantic-ai": SdkApp("openai", _SHARED + _PYDANTIC_AI),
    "agents": SdkApp("openai", _SHARED + _AGENTS, ("transfer_to_clerk", "get_total")),
}
