"""A reply as OpenAI's Responses API writes it, whole or as a stream."""

import os
import time
from itertools import count
from typing import Any

from noworse.core.trials import Outcome, Usage
from noworse.harness.providers.formats.reply import Json
from noworse.harness.proxy.exchange import ClientRequest, Completion, Failure, event

_FIELDS = {"output_text": "text", "refusal": "refusal"}
"""Where each kind of part holds its words."""


class ResponsesWriter:
    def __init__(self, request: ClientRequest) -> None:
        self._id = os.urandom(12).hex()
        self._numbers = count()
        self._speaking = False
        body, tools = request.body, request.body.get("tools")
        self._head: Json = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "tool_choice": _flat(body.get("tool_choice", "auto")),
            "tools": [_flat(tool) for tool in tools] if isinstance(tools, list) else [],
            # LangChain parses a streamed answer only if it finds its schema here.
            "text": {"format": _flat(body.get("response_format", {"type": "text"}))},
            "store": False,
        }

    def whole(self, completion: Completion) -> Json:
        cut = completion.outcome is Outcome.TRUNCATED
        reason = "max_output_tokens" if cut else "content_filter" if completion.filtered else None
        status = "incomplete" if reason else "completed"
        return self._head | {
            "model": completion.model,
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": self._output(completion, status),
            "usage": _usage(completion.usage),
        }

    def start(self, model: str) -> bytes:
        self._head["model"] = model
        return b"".join(self._event(e, response=self._head) for e in ("created", "in_progress"))

    def text(self, piece: str) -> bytes:
        opening = (
            b"" if self._speaking else self._open_message() + self._open_part("output_text", 0)
        )
        self._speaking = True
        return opening + self._words("output_text", "delta", 0, delta=piece)

    def end(self, completion: Completion) -> bytes:
        response, events = self.whole(completion), b""
        for index, item in enumerate(response["output"]):
            events += self._message(item) if item["type"] == "message" else self._call(item, index)
            events += self._event("output_item.done", output_index=index, item=item)
        return events + self._event(response["status"], response=response)

    def fail(self, failure: Failure) -> bytes:
        error = failure.document()["error"]
        # The event's schema has these fields at the top, but the SDKs raise only on `error`.
        told = error | {"type": "error", "error": error, "sequence_number": next(self._numbers)}
        cause = {"code": "server_error", "message": failure.message}
        failed = self._head | {"status": "failed", "error": cause}
        return event(told, "error") + self._event("failed", response=failed)

    def _output(self, completion: Completion, status: str) -> list[Json]:
        spoken = completion.text or not (completion.calls or completion.refusal)
        parts = [_part("output_text", completion.text)] if spoken else []
        parts += [_part("refusal", completion.refusal)] if completion.refusal else []
        calls = [
            {
                "type": "function_call",
                "id": f"fc_{self._id}{number}",
                "status": status,
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }
            for number, call in enumerate(completion.calls)
        ]
        return [self._item(parts, status), *calls] if parts else calls

    def _item(self, parts: list[Json], status: str) -> Json:
        head = {"type": "message", "id": f"msg_{self._id}", "role": "assistant"}
        return head | {"status": status, "content": parts}

    def _message(self, item: Json) -> bytes:
        events = b"" if self._speaking else self._open_message()
        for index, part in enumerate(item["content"]):
            kind = part["type"]
            words = part[_FIELDS[kind]]
            if index or not self._speaking:
                events += self._open_part(kind, index)
                events += self._words(kind, "delta", index, delta=words)
            events += self._words(kind, "done", index, **{_FIELDS[kind]: words})
            events += self._in_part("content_part.done", index, part=part)
        return events

    def _call(self, item: Json, index: int) -> bytes:
        blank = item | {"status": "in_progress", "arguments": ""}
        at, arguments = {"output_index": index, "item_id": item["id"]}, item["arguments"]
        events = self._event("output_item.added", output_index=index, item=blank)
        events += self._event("function_call_arguments.delta", **at, delta=arguments)
        done = {"name": item["name"], "arguments": arguments}
        return events + self._event("function_call_arguments.done", **at, **done)

    def _open_message(self) -> bytes:
        return self._event("output_item.added", output_index=0, item=self._item([], "in_progress"))

    def _open_part(self, kind: str, index: int) -> bytes:
        return self._in_part("content_part.added", index, part=_part(kind, ""))

    def _words(self, kind: str, step: str, index: int, **fields: object) -> bytes:
        extra: Json = {"logprobs": []} if kind == "output_text" else {}
        return self._in_part(f"{kind}.{step}", index, **fields, **extra)

    def _in_part(self, name: str, index: int, **fields: object) -> bytes:
        at = {"item_id": f"msg_{self._id}", "output_index": 0, "content_index": index}
        return self._event(name, **at, **fields)

    def _event(self, step: str, /, **fields: object) -> bytes:
        name = f"response.{step}"
        return event({"type": name, "sequence_number": next(self._numbers), **fields}, name)


def _part(kind: str, words: str) -> Json:
    extra: Json = {"annotations": []} if kind == "output_text" else {}
    return {"type": kind, _FIELDS[kind]: words, **extra}


def _flat(value: Any) -> Any:
    match value:
        case {"type": "function" | "json_schema" as kind} if isinstance(value.get(kind), dict):
            return {"type": kind, **value[kind]}
    return value


def _usage(usage: Usage | None) -> Json | None:
    if usage is None:
        return None
    written = usage.cache_write + usage.cache_write_1h
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": written},
        "output_tokens": usage.output,
        # The field is required, and reasoning is not counted apart from the rest of the output.
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.output,
    }
