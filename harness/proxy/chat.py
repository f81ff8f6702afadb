"""OpenAI's chat completions, as a server reads and writes them."""

import os
import time

from noworse.core.messages import assistant_message, proposal
from noworse.core.trials import Outcome, Usage
from noworse.harness.providers.formats.reply import Json
from noworse.harness.proxy.exchange import ClientRequest, Completion, Failure, event, read_envelope


def read_request(content: bytes) -> ClientRequest:
    envelope, body = read_envelope(content)
    with_usage = bool((envelope.stream_options or {}).get("include_usage"))
    return ClientRequest(
        model=envelope.model, body=body, stream=bool(envelope.stream), with_usage=with_usage
    )


class ChatWriter:
    def __init__(self, request: ClientRequest) -> None:
        self._with_usage = request.with_usage
        self._head: Json = {"id": f"chatcmpl-{os.urandom(12).hex()}", "created": int(time.time())}

    def whole(self, completion: Completion) -> Json:
        message = assistant_message(completion.text, completion.calls, completion.refusal)
        choice = {"index": 0, "message": message, "finish_reason": _finish(completion)}
        head = self._head | {"object": "chat.completion", "model": completion.model}
        return head | {"choices": [choice], "usage": _usage(completion.usage)}

    def start(self, model: str) -> bytes:
        self._head |= {"object": "chat.completion.chunk", "model": model}
        return self._chunk({"role": "assistant", "content": ""})

    def text(self, piece: str) -> bytes:
        return self._chunk({"content": piece})

    def end(self, completion: Completion) -> bytes:
        events = self._chunk({"refusal": completion.refusal}) if completion.refusal else b""
        for index, call in enumerate(completion.calls):
            events += self._chunk({"tool_calls": [{"index": index, **proposal(call)}]})
        events += self._chunk({}, _finish(completion))
        if self._with_usage:
            events += event(self._head | {"choices": [], "usage": _usage(completion.usage)})
        return events + b"data: [DONE]\n\n"

    def fail(self, failure: Failure) -> bytes:
        return event(failure.document())

    def _chunk(self, delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return event(self._head | {"choices": [choice]})


def _finish(completion: Completion) -> str:
    if completion.outcome is Outcome.TRUNCATED:
        return "length"
    if completion.filtered:
        return "content_filter"
    return "tool_calls" if completion.calls else "stop"


def _usage(usage: Usage | None) -> Json | None:
    if usage is None:
        return None
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }
