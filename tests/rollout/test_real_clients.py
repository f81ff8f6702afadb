"""`serve` with the clients that apps use. Each is imported by its test: they take seconds."""

import asyncio
import json
import os

import pytest
import yaml
from pydantic import BaseModel

from testkit.rollout import serving
from testkit.server import Call, ModelServer, Say

PROMPT, QUESTION, ANSWER = "You track orders.", "Where is A1?", "It is in Oslo."
OFFLINE = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}


class Place(BaseModel):
    city: str


def locate(order_id: str) -> str:
    """Find an order."""
    return f"{order_id}: Oslo"


def tracker(asked):
    """It thinks before its call, and insists on the signature when the result comes."""
    if "response_format" in asked.body:
        return {"city": "Oslo"}
    if not asked.exchanges:
        return Say(calls=[Call("locate", {"order_id": "A1"})], thinking="Let me see.")
    signed = "Let me see." in (sent := json.dumps(asked.body)) or '"c2lnbmVk"' in sent
    return ANSWER if signed and "A1: Oslo" in sent else "The signature or the result is lost."


def with_openai(url, model, api, stream, schema):
    import openai

    client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0)
    talk = [{"role": "system", "content": PROMPT}, {"role": "user", "content": QUESTION}]
    tool = {"name": "locate", "parameters": {"type": "object", "properties": {"order_id": {}}}}

    def send(endpoint, final, **parts):
        if not stream:
            return (endpoint.parse if schema else endpoint.create)(model=model, **parts)
        with endpoint.stream(model=model, **parts) as events:
            return getattr(events, final)()

    def chat(**parts):
        reply = send(client.chat.completions, "get_final_completion", messages=talk, **parts)
        return reply.choices[0].message

    def respond(**parts):
        return send(client.responses, "get_final_response", input=talk, **parts)

    if schema:
        is_chat = api == "chat"
        return (
            chat(response_format=Place).parsed
            if is_chat
            else respond(text_format=Place).output_parsed
        )
    if api == "chat":
        tools = [{"type": "function", "function": tool}]
        talk.append(message := chat(tools=tools))
        talk.append(
            {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": locate("A1")}
        )
        return chat(tools=tools).content
    tools = [{"type": "function", **tool}]
    talk += respond(tools=tools).output
    talk.append(
        {"type": "function_call_output", "call_id": talk[-1].call_id, "output": locate("A1")}
    )
    return respond(tools=tools).output_text


def with_pydantic_ai(url, model, api, stream, schema):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run():
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        llm = kind(model, provider=OpenAIProvider(base_url=url, api_key="unused"))
        parts = {"output_type": NativeOutput(Place)} if schema else {"tools": [locate]}
        agent = Agent(llm, instructions=PROMPT, **parts)
        if not stream:
            return (await agent.run(QUESTION)).output
        async with agent.run_stream(QUESTION) as result:
            return await result.get_output()

    return asyncio.run(run())


def with_agents_sdk(url, model, api, stream, schema):
    import agents
    import openai

    async def run():
        kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
        llm = kind(model, openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0))
        parts = {"output_type": Place} if schema else {"tools": [agents.function_tool(locate)]}
        agent = agents.Agent("tracker", instructions=PROMPT, model=llm, **parts)
        if not stream:
            return (await agents.Runner.run(agent, QUESTION)).final_output
        result = agents.Runner.run_streamed(agent, QUESTION)
        async for _ in result.stream_events():
            pass
        return result.final_output

    agents.set_tracing_disabled(True)
    return asyncio.run(run())


def with_langchain(url, model, api, stream, schema):
    from langchain_openai import ChatOpenAI

    settings = {"use_responses_api": api == "responses", "streaming": stream, "max_retries": 0}
    llm = ChatOpenAI(model=model, base_url=url, api_key="unused", **settings)
    talk = [("system", PROMPT), ("user", QUESTION)]
    if schema:
        return llm.with_structured_output(Place).invoke(talk)
    llm = llm.bind_tools([locate])
    talk.append(message := llm.invoke(talk))
    talk.append(
        {"role": "tool", "tool_call_id": message.tool_calls[0]["id"], "content": locate("A1")}
    )
    return llm.invoke(talk).text


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running, pytest.MonkeyPatch.context() as patch:
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        running.models.update(dict.fromkeys(("plain", "claude", "gemini"), tracker))
        yield running


@pytest.fixture(
    scope="module", params=[with_openai, with_pydantic_ai, with_agents_sdk, with_langchain]
)
def app(request, server, tmp_path_factory):
    """A client, and `serve` with a spec that holds what the client sends to a vendor."""
    root, client = tmp_path_factory.mktemp("app"), request.param
    (root / "prompt.md").write_text(PROMPT + "\n")
    models = {"plain": "plain", "claude": "anthropic/claude", "gemini": "gemini/gemini"}
    common, migrations = {"corpus": "cases.jsonl", "budget": {"accuracy_drop": 0.1}}, {}
    for key, schema, part in (("tools", False, "tools"), ("schema", True, "response_format")):
        client(server.url, "plain", "chat", False, schema)
        (root / f"{key}.json").write_text(json.dumps(server.asked[-1].body[part]))
        chat = {"system": "prompt.md", key: f"{key}.json"}
        for name, model in models.items() if key == "tools" else [("plain", "plain")]:
            migrations[f"{name}-{key}"] = common | {"chat": chat, "incumbent": model}
    spec = {"models": {"plain": {"base_url": server.url}}, "migrations": migrations}
    (root / "migrations.yaml").write_text(yaml.safe_dump(spec))
    (root / ".env").write_text(
        f"ANTHROPIC_API_KEY=sk-1\nANTHROPIC_BASE_URL={server.root}\n"
        f"GEMINI_API_KEY=sk-2\nGEMINI_API_BASE={server.root}/v1beta"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("NOWORSE_")}
    with serving(cwd=root, env=env) as process:
        yield lambda *arguments: client(process.url, *arguments)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", ["chat", "responses"])
class TestAClient:
    @pytest.mark.parametrize("vendor", ["plain", "claude", "gemini"])
    def test_runs_a_tool_and_the_model_gets_its_reasoning_back(
        self, app, server, vendor, api, stream
    ):
        assert app(f"{vendor}-tools", api, stream, False) == ANSWER
        last = server.asked[-1]
        assert (last.model, last.text.count(PROMPT)) == (vendor, 1)
        assert "__nw__" not in json.dumps(last.body)

    def test_gets_an_answer_in_its_schema(self, app, api, stream):
        assert app("plain-schema", api, stream, True) == Place(city="Oslo")
