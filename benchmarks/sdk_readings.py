"""A reply as its vendor's own SDK reads it, from a server on loopback that replays it."""

import json
from typing import NamedTuple

import anthropic
import openai
from google.genai import types as google

_HELLO = [{"role": "user", "content": "Hi."}]


class Reading(NamedTuple):
    text: str
    calls: list
    """Pairs of a name and its arguments, as data."""
    finish: str
    document: dict
    """The whole reply, put together if it was streamed."""


class Sdks:
    def __init__(self, server):
        self._openai = openai.OpenAI(base_url=server.url, api_key="test", max_retries=0)
        self._anthropic = anthropic.Anthropic(base_url=server.root, api_key="test", max_retries=0)

    def read(self, recorded):
        """None where the SDK raises the vendor's error."""
        try:
            return getattr(self, "_" + recorded["format"].replace("-", "_") + "_reply")(recorded)
        except (openai.APIError, anthropic.APIError):
            return None

    def _openai_chat_reply(self, recorded):
        create = self._openai.chat.completions.create
        reply = create(model="m", messages=_HELLO, stream=recorded["stream"])
        if recorded["stream"]:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in reply:
                # Other vendors add fields of their own, which this SDK cannot put together.
                for choice in chunk.choices:
                    choice.delta.model_extra.clear()
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        if not getattr(reply, "choices", None):
            return None
        message = reply.choices[0].message
        text = message.content or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        calls = [(c.function.name, as_data(c.function.arguments)) for c in message.tool_calls or ()]
        finish = "refusal" if message.refusal else reply.choices[0].finish_reason
        return Reading(message.refusal or text, calls, finish, _plain(reply))

    def _openai_responses_reply(self, recorded):
        reply = self._openai.responses.create(model="m", input=_HELLO, stream=recorded["stream"])
        if recorded["stream"]:
            reply = [event.response for event in reply if hasattr(event, "response")][-1]
        if reply.status in ("queued", "in_progress", "failed", "cancelled"):
            return None
        calls = [(c.name, as_data(c.arguments)) for c in reply.output if c.type == "function_call"]
        document = _plain(reply)
        reply.output = [item for item in reply.output if getattr(item, "phase", "") != "commentary"]
        finish = reply.incomplete_details.reason if reply.incomplete_details else "stop"
        return Reading(reply.output_text, calls, finish, document)

    def _anthropic_reply(self, recorded):
        messages, request = self._anthropic.beta.messages, {"model": "m", "max_tokens": 9}
        if recorded["stream"]:
            with messages.stream(messages=_HELLO, **request) as stream:
                reply = stream.get_final_message()
        else:
            reply = messages.create(messages=_HELLO, **request)
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
        return Reading(text, calls, reply.stop_reason, _plain(reply))

    def _google_reply(self, recorded):
        if recorded["status"] != 200:
            return None
        lines = [line[5:] for line in recorded["body"].splitlines() if line.startswith("data:")]
        documents = [json.loads(each) for each in lines or [recorded["body"]]]
        parse = google.GenerateContentResponse._from_response
        chunks = [parse(response=json.loads(json.dumps(each)), kwargs={}) for each in documents]
        calls = [(c.name, c.args or {}) for chunk in chunks for c in chunk.function_calls or ()]
        last = chunks[-1]
        finish = last.candidates[0].finish_reason.value if last.candidates else "blocked"
        return Reading("".join(chunk.text or "" for chunk in chunks), calls, finish, documents[-1])

    def _bedrock_reply(self, recorded):
        """boto3 hands this one over as the JSON that it is."""
        if recorded["status"] != 200:
            return None
        reply = json.loads(recorded["body"])
        blocks = reply["output"]["message"]["content"]
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        calls = [(use["name"], use["input"]) for use in uses]
        return Reading(
            "".join(b.get("text", "") for b in blocks), calls, reply["stopReason"], reply
        )


def as_data(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _plain(reply):
    return reply.model_dump(exclude_none=True, warnings=False)
