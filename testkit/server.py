"""A scripted model server on loopback that speaks each vendor's wire format."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web

from testkit.replies import reply_document
from testkit.streams import sse
from testkit.tool_turns import exchanges


@dataclass
class Asked:
    """One request, whatever its wire format."""

    wire: str
    model: str
    messages: list  # (role, text) pairs, system first
    body: dict
    headers: dict
    path: str

    @property
    def text(self):
        return "\n".join(text for _, text in self.messages)

    @property
    def last(self):
        return self.messages[-1][1]

    @property
    def exchanges(self):
        """Each tool call so far, as an `Exchange` with its result."""
        return exchanges(self.wire, self.body)


@dataclass
class Call:
    """A tool call. `args` is data, or the text to send as it is."""

    name: str
    args: object = field(default_factory=dict)
    id: str | None = None


@dataclass
class Say:
    """A reply. `finish` is stop, length or refusal; `usage=None` leaves the counts out.

    It is streamed if the request asks for that, unless `stream` is false. `delay` comes before the
    first output and `pause` after it; a `torn` stream stops there. With `resume`, the rest waits
    until that is set. `dropped` is set if the client hangs up meanwhile.
    """

    text: str = ""
    finish: str = "stop"
    usage: tuple | None = ("auto", "auto")
    cached: int = 0
    delay: float = 0.0
    calls: tuple = ()
    thinking: str = ""
    stream: bool = True
    pause: float = 0.0
    torn: bool = False
    service_tier: str | None = None
    headers: dict = field(default_factory=dict)
    resume: threading.Event | None = None
    dropped: threading.Event = field(default_factory=threading.Event)


@dataclass
class Raw:
    """Any HTTP response. `body` is bytes, text or JSON data."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


class ModelServer:
    """`models[id]` is a reply, or a function (or coroutine) from an `Asked` to one.

    A reply is a `Say`, a `Call`, a `Raw`, text, or data to send as JSON text.
    """

    def __init__(self):
        self.models = {}
        self.asked = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def calls(self, model):
        return [each for each in self.asked if each.model == model]

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"

    async def _handle(self, request):
        asked = _read(request, await request.json())
        self.asked.append(asked)
        reply = self.models.get(asked.model, error(404, f"The model {asked.model} does not exist"))
        reply = reply(asked) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, Raw):
            body = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
            headers = {"content-type": "application/json", **reply.headers}
            return web.Response(status=reply.status, body=body, headers=headers)
        if isinstance(reply, Call):
            reply = Say(calls=[reply])
        if not isinstance(reply, Say):
            reply = Say(reply if isinstance(reply, str) else json.dumps(reply))
        document = reply_document(asked, reply)
        if reply.stream and (asked.body.get("stream") or ":stream" in asked.path):
            return await _stream(request, reply, *sse(asked.wire, document, asked.body))
        await asyncio.sleep(reply.delay)
        return web.json_response(document, headers=reply.headers)


async def _stream(request, reply, opening, first, rest):
    response = web.StreamResponse(headers={"content-type": "text/event-stream", **reply.headers})
    await response.prepare(request)
    await response.write(opening)
    await asyncio.sleep(reply.delay)
    await response.write(first)
    await asyncio.sleep(reply.pause)
    try:
        while reply.resume and not reply.resume.is_set():
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        reply.dropped.set()
        raise
    await response.write_eof(b"" if reply.torn else rest)
    return response


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _read(request, body):
    path = request.path
    google = "generatecontent" in path.lower()
    if google or path.endswith("/converse"):
        wire = "google" if google else "bedrock"
        model = path.rsplit("/", 1)[1].split(":")[0] if google else path.split("/")[-2]
        system = (body.get("systemInstruction") or body.get("system_instruction") or {}).get(
            "parts"
        )
        system = system or body.get("system")
        turns = body.get("contents") or body.get("messages")
    else:
        wire = {"messages": "anthropic", "responses": "responses"}.get(path.split("/")[-1], "chat")
        model, system = body.get("model"), body.get("system")
        turns = body.get("messages") or body.get("input") or []
        turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    messages = [("system", _text(system))] if system else []
    messages += [
        (turn.get("role"), _text(turn.get("content") or turn.get("parts") or turn.get("output")))
        for turn in turns
    ]
    return Asked(wire, model, messages, body, dict(request.headers), request.path_qs)
