"""A scripted OpenAI-style model on loopback, in a process of its own so that its CPU is apart."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import urlopen

from aiohttp import web

_NOTE = re.compile(rb"Paid (\d+)\.50 at Shop")
_USAGE = {"prompt_tokens": 120, "completion_tokens": 20, "total_tokens": 140}


@contextmanager
def serving(delay: float = 0.0, padding: int = 0) -> Iterator[str]:
    """The base URL of a model that takes `delay` seconds and adds `padding` words to a reply."""
    command = [sys.executable, "-m", "benchmarks.model_server", str(delay), str(padding)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


def calls_since_asked(url: str) -> int:
    with urlopen(f"{url}/calls") as response:
        return int(response.read())


def _text(body: bytes, padding: int) -> str:
    number = int(_NOTE.findall(body)[-1])
    fields = {"merchant": f"Shop {number}", "total": number + 0.5}
    # DSPy calls a second time unless a reply is in the form that its prompt asks for.
    if b"[[ ## " in body:
        return (
            "".join(f"[[ ## {k} ## ]]\n{v}\n\n" for k, v in fields.items())
            + "[[ ## completed ## ]]"
        )
    if b"<merchant>" in body:
        return "\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in fields.items())
    return json.dumps(fields | ({"comment": "word " * padding} if padding else {}))


def main(delay: float, padding: int) -> None:
    calls = 0

    async def complete(request: web.Request) -> web.Response:
        nonlocal calls
        calls += 1
        body = await request.read()
        message = {"role": "assistant", "content": _text(body, padding)}
        await asyncio.sleep(delay)
        choice = {"index": 0, "finish_reason": "stop"}
        reply = {"id": "c", "created": 1, "model": "m", "usage": _USAGE}
        if re.search(rb'"stream": ?true', body):
            chunk = {
                **reply,
                "object": "chat.completion.chunk",
                "choices": [choice | {"delta": message}],
            }
            events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
            return web.Response(text=events, content_type="text/event-stream")
        choices = [choice | {"message": message}]
        return web.json_response({**reply, "object": "chat.completion", "choices": choices})

    async def count(_: web.Request) -> web.Response:
        nonlocal calls
        counted, calls = calls, 0
        return web.Response(text=str(counted))

    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/calls", count)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
