"""Requests and answers in the form of OpenAI's chat completions."""

import os
import time
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from noworse.core.errors import InputError
from noworse.core.trials import Outcome, Usage
from noworse.harness.providers.formats.reply import Json
from noworse.harness.rollout.answers import Answer, Role
from noworse.harness.rollout.watcher import LiveModel

_FINISH = {Outcome.TRUNCATED: "length", Outcome.REFUSAL: "content_filter"}
_encode = msgspec.json.encode


class _StreamOptions(Struct):
    include_usage: bool | None = None


class CompletionRequest(Struct):
    """The fields that count. The bundle decides the rest."""

    model: str
    messages: list[Any]
    user: str | None = None
    safety_identifier: str | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None
    forbid: list[str] = []


_decode = msgspec.json.Decoder(CompletionRequest).decode


def read_request(body: bytes) -> CompletionRequest:
    asked = _decode(body)
    if asked.n not in (None, 1):
        raise InputError("`n` must be 1.", "Send one request for each answer.")
    return asked


def whole(answer: Answer) -> web.Response:
    choice = {"index": 0, "message": answer.message, "finish_reason": _finish(answer)}
    document = _head("chat.completion", answer.model)
    document |= {"choices": [choice], "usage": _usage(answer.usage)}
    headers = _headers("application/json", answer.side)
    return web.Response(body=_encode(document), headers=headers)


class Stream:
    """Its headers go out with the first text, so that an earlier failure keeps its status."""

    def __init__(self, request: web.Request, asked: CompletionRequest) -> None:
        self.response: web.StreamResponse | None = None
        self._request = request
        self._with_usage = bool(asked.stream_options and asked.stream_options.include_usage)
        self._head: Json = {}
        self._sent = 0

    async def hear(self, live_model: LiveModel, text: str) -> None:
        response, opening = await self._opened(live_model.side, live_model.model_id)
        self._sent += len(text)
        await response.write(opening + self._chunk({"content": text}))

    async def finish(self, answer: Answer) -> web.StreamResponse:
        response, events = await self._opened(answer.side, answer.model)
        if rest := answer.text[self._sent :]:
            events += self._chunk({"content": rest})
        for index, call in enumerate(answer.message.get("tool_calls", ())):
            events += self._chunk({"tool_calls": [{"index": index, **call}]})
        events += self._chunk({}, _finish(answer))
        if self._with_usage:
            events += _event(self._head | {"choices": [], "usage": _usage(answer.usage)})
        await response.write_eof(events + b"data: [DONE]\n\n")
        return response

    async def fail(self, error: Json) -> web.StreamResponse:
        assert self.response
        await self.response.write_eof(_event(error))
        return self.response

    async def _opened(self, side: Role, model: str) -> tuple[web.StreamResponse, bytes]:
        if self.response is not None:
            return self.response, b""
        self._head = _head("chat.completion.chunk", model)
        self.response = web.StreamResponse(headers=_headers("text/event-stream", side))
        await self.response.prepare(self._request)
        return self.response, self._chunk({"role": "assistant", "content": ""})

    def _chunk(self, delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _event(self._head | {"choices": [choice]})


def _event(document: Json) -> bytes:
    return b"data: " + _encode(document) + b"\n\n"


def _head(kind: str, model: str) -> Json:
    name = f"chatcmpl-{os.urandom(12).hex()}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def _headers(content_type: str, side: Role) -> dict[str, str]:
    return {"content-type": content_type, "cache-control": "no-store", "x-noworse-side": side}


def _finish(answer: Answer) -> str:
    return _FINISH.get(answer.outcome) or ("tool_calls" if answer.calls else "stop")


def _usage(usage: Usage | None) -> Json | None:
    if usage is None:
        return None
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }
