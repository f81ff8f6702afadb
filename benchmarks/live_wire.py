"""A scripted model and a client on bare sockets, so that neither is what the benchmark measures."""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")
_ORDER = re.compile(rb"Refund order (A\d+)")
_NOTE = re.compile(rb"Paid (\d+)\.50 at Shop")


def _reply(request: bytes) -> bytes:
    message, finish = {"role": "assistant", "content": "What is your order number?"}, "stop"
    if order := _ORDER.search(request):
        function = {"name": "get_order", "arguments": json.dumps({"order_id": order[1].decode()})}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
        finish = "tool_calls"
    elif note := _NOTE.search(request):
        number = int(note[1])
        message["content"] = json.dumps({"merchant": f"Shop {number}", "total": number + 0.5})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    usage = {"prompt_tokens": 700, "completion_tokens": 20, "total_tokens": 720}
    head = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
    return json.dumps({**head, "choices": choices, "usage": usage}).encode()


async def _read(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


def _framed(start: str, body: bytes) -> bytes:
    fields = f"content-type: application/json\r\ncontent-length: {len(body)}"
    return f"{start}\r\n{fields}\r\n\r\n".encode() + body


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            writer.write(_framed("HTTP/1.1 200 OK", _reply((await _read(reader))[1])))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def _model() -> None:
    server = await asyncio.start_server(_answer, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


class Client:
    """One kept-alive connection."""

    def __init__(self, url: str, key: str) -> None:
        self._address = urlsplit(url)
        fields = f"host: {self._address.netloc}\r\nauthorization: Bearer {key}"
        self._start = f"POST /v1/chat/completions HTTP/1.1\r\n{fields}"

    async def __aenter__(self) -> "Client":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._address.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()

    async def post(self, body: bytes) -> bytes:
        """The head of the response, which must be a success."""
        self._writer.write(_framed(self._start, body))
        head, reply = await _read(self._reader)
        assert head.startswith(b"HTTP/1.1 200"), reply
        return head


async def flood(url: str, key: str, bodies: Iterator[bytes], seconds: float) -> tuple[int, float]:
    """The requests that 32 connections got answered, and the time that it took."""
    started = time.perf_counter()

    async def one() -> int:
        answered = 0
        async with Client(url, key) as client:
            while time.perf_counter() < started + seconds:
                await client.post(next(bodies))
                answered += 1
        return answered

    answered = sum(await asyncio.gather(*(one() for _ in range(32))))
    return answered, time.perf_counter() - started


if __name__ == "__main__":
    asyncio.run(_model())
