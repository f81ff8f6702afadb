"""An app behind `noworse serve`, and each vendor's SDK as a chat page would use it."""

from contextlib import contextmanager

import anthropic
import httpx
import openai
import pytest
from google import genai

from testkit.apps import UserApp
from testkit.rollout import passed, rollout, serving, until
from testkit.server import ModelServer

TOKEN = "the-gateways-own-token"
SDK_ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError, httpx.RemoteProtocolError)
_ANY = {"type": "object"}
_TOOLS = ("get_order", "refund")


@contextmanager
def gateway(root, incumbent, candidate, **settings):
    """The app after a PASS, served at `base`. `refund` needs `get_order` first."""
    with ModelServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.delenv("NOWORSE_STORE", raising=False)
        app = UserApp(root, server)
        app.migration.update(incumbent=incumbent, candidates=[candidate])
        app.migration["tools"] = {"refund": {"after": {"tool": "get_order"}}}
        app.code(_CALLERS[incumbent.partition("/")[0]])
        app.env["NOWORSE_TOKEN"] = TOKEN
        passed(app, **settings)
        app.log = root / "serve.log"
        with app.log.open("w") as log, serving(stderr=log) as process:
            app.base = process.url.removesuffix("/v1") + "/apps/expense"
            yield app


def followed(*arguments):
    """Take a step, and wait for the gateway, which is silent while it starts a translator."""
    rollout(*arguments)
    until(lambda: [router["current"] for router in rollout("status")["routers"]] == [True])


def _caller(variable, path, body, text):
    return f"""
        import json, os, urllib.request

        def extract(note):
            body = json.dumps({body}).encode()
            url = os.environ["{variable}"] + "{path}"
            with urllib.request.urlopen(urllib.request.Request(url, body)) as response:
                return json.loads(json.load(response){text})
    """


_CHAT = '{"model": "old", "max_tokens": 99, "messages": [{"role": "user", "content": note}]}'
_CALLERS = {
    "openai": _caller(
        "OPENAI_BASE_URL", "/chat/completions", _CHAT, '["choices"][0]["message"]["content"]'
    ),
    "anthropic": _caller("ANTHROPIC_BASE_URL", "/v1/messages", _CHAT, '["content"][0]["text"]'),
    "gemini": _caller(
        "GOOGLE_GEMINI_BASE_URL",
        "/v1beta/models/old:generateContent",
        '{"contents": [{"role": "user", "parts": [{"text": note}]}]}',
        '["candidates"][0]["content"]["parts"][0]["text"]',
    ),
}


def openai_client(app, **options):
    return openai.OpenAI(base_url=f"{app.base}/v1", api_key=TOKEN, max_retries=0, **options)


def anthropic_client(app):
    return anthropic.Anthropic(base_url=app.base, api_key=TOKEN, max_retries=0)


@contextmanager
def google_client(app):
    yield genai.Client(api_key=TOKEN, http_options={"base_url": app.base, "timeout": 60_000})


def said(text="Hello"):
    return [{"role": "user", "content": text}]


def _chat(app, model):
    tools = [{"type": "function", "function": {"name": n, "parameters": _ANY}} for n in _TOOLS]
    given = {"model": model, "messages": said(), "tools": tools, "stream": True}
    with openai_client(app, timeout=60) as client, client.chat.completions.create(**given) as got:
        for chunk in got:
            yield chunk.choices[0].delta.content
            for call in chunk.choices[0].delta.tool_calls or ():
                yield call.function.name and f"<{call.function.name}>"


def _responses(app, model):
    tools = [{"type": "function", "name": name, "parameters": _ANY} for name in _TOOLS]
    given = {"model": model, "input": said(), "tools": tools, "store": False, "stream": True}
    with openai_client(app, timeout=60) as client, client.responses.create(**given) as events:
        for event in events:
            if event.type == "response.output_text.delta":
                yield event.delta
            elif event.type == "response.output_item.added" and event.item.type == "function_call":
                yield f"<{event.item.name}>"


def _anthropic(app, model):
    tools = [{"name": name, "input_schema": _ANY} for name in _TOOLS]
    given = {"model": model, "messages": said(), "tools": tools, "max_tokens": 99, "timeout": 60}
    with anthropic_client(app) as client, client.messages.stream(**given) as events:
        for event in events:
            if event.type == "text":
                yield event.text
            elif event.type == "content_block_start" and event.content_block.type == "tool_use":
                yield f"<{event.content_block.name}>"
        assert events.get_final_message().usage.input_tokens


def _google(app, model):
    tools = [{"function_declarations": [{"name": name} for name in _TOOLS]}]
    given = {"model": model, "contents": "Hello", "config": {"tools": tools}}
    with google_client(app) as client:
        for chunk in client.models.generate_content_stream(**given):
            for part in chunk.candidates[0].content.parts if chunk.candidates else ():
                yield f"<{part.function_call.name}>" if part.function_call else part.text


_READERS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "google": _google}


def pieces(app, sdk, model="old"):
    """What a streamed reply shows as it arrives: its text, and `<name>` for each tool call."""
    yield from filter(None, _READERS[sdk](app, model))
