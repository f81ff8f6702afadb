"""A client's request and the reply to it, in the one form that every wire format is read into."""

from collections.abc import Collection, Mapping
from typing import Protocol

import msgspec
from msgspec import Struct, structs

from noworse.core.errors import InputError
from noworse.core.trials import Outcome, ToolCall, Usage
from noworse.harness.providers.formats.reply import Json


class RefusedPart(InputError):
    """A part of a request that cannot be honoured. `why` goes on from its name."""

    def __init__(self, part: str, why: str, remedy: str = "") -> None:
        self.part, self.why = part[:200], why
        super().__init__(f"`{self.part}` {why}", remedy)


class ClientRequest(Struct, frozen=True, kw_only=True):
    model: str
    body: Json
    """All else that it asks of the model, in the form of OpenAI's chat completions."""
    stream: bool = False
    with_usage: bool = True
    """Whether a stream is to end with the token counts."""
    own_names: Mapping[str, str] = {}
    """The client's names for the parts of `body` that its format names otherwise."""

    def in_own_words(self, refused: RefusedPart) -> RefusedPart:
        for ours, theirs in self.own_names.items():
            rest = refused.part.removeprefix(ours)
            if refused.part.startswith(ours) and rest[:1] in ("", ".", "["):
                return RefusedPart(theirs + rest, refused.why, refused.remedy)
        return refused


class Completion(Struct, frozen=True, kw_only=True):
    model: str
    text: str = ""
    refusal: str = ""
    """The model's words, where its vendor marks them as a refusal. They are not in `text`."""
    calls: tuple[ToolCall, ...] = ()
    outcome: Outcome = Outcome.ANSWERED
    usage: Usage | None = None

    @property
    def filtered(self) -> bool:
        return self.outcome is Outcome.REFUSAL and not self.refusal


class Failure(Struct, frozen=True):
    status: int
    message: str
    code: str | None = None
    param: str | None = None
    retry_after: float = 0.0
    """Seconds."""

    def document(self) -> Json:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        fields = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        return {"error": fields}


class ReplyWriter(Protocol):
    """One reply in one format: either `whole`, or `start`, any `text`, and `end` or `fail`."""

    def whole(self, completion: Completion) -> Json: ...

    def start(self, model: str) -> bytes: ...

    def text(self, piece: str) -> bytes: ...

    def end(self, completion: Completion) -> bytes:
        """All of its text has been through `text`."""

    def fail(self, failure: Failure) -> bytes: ...


def stream_end(writer: ReplyWriter, completion: Completion, heard: str) -> bytes:
    """What is left of a stream that has started, and has sent the text `heard`."""
    rest = completion.text[len(heard) :]
    events = writer.text(rest) if rest else b""
    # A refusal may follow text that has gone out already.
    return events + writer.end(structs.replace(completion, text=heard + rest))


def media_part(url: str, is_image: bool) -> Json:
    """As a chat completion carries it."""
    if is_image:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


def event(document: Json, name: str = "") -> bytes:
    """A server-sent event."""
    heading = f"event: {name}\n".encode() if name else b""
    return heading + b"data: " + msgspec.json.encode(document) + b"\n\n"


def is_given(value: object) -> bool:
    """Clients write out what they leave unset as null, or as an empty list or object."""
    return value not in (None, [], {})


def require_known(fields: Json, known: Collection[str], place: str) -> None:
    for key, value in fields.items():
        if key not in known and is_given(value):
            raise RefusedPart(f"{place}.{key}", "cannot be passed on to a model.", "Leave it out.")


def require_object(value: object, place: str) -> Json:
    if not isinstance(value, dict):
        raise RefusedPart(place, "must be an object.")
    return value


def objects_in(items: object, place: str) -> list[tuple[Json, str]]:
    """Each with its place."""
    if not isinstance(items, list):
        raise RefusedPart(place, "must be a list.")
    return [
        (require_object(item, f"{place}[{n}]"), f"{place}[{n}]") for n, item in enumerate(items)
    ]


def arguments_object(call: ToolCall) -> Json:
    """For the formats that cannot carry arguments that are no JSON object."""
    try:
        return msgspec.json.decode(call.arguments, type=Json)
    except (ValueError, RecursionError):
        return {}


class _Envelope(Struct):
    model: str
    stream: bool | None = None
    stream_options: Json | None = None


def read_envelope(content: bytes) -> tuple[_Envelope, Json]:
    """What OpenAI's two formats share, and the other parts that are given."""
    fields = msgspec.json.decode(content, type=Json)
    envelope = msgspec.convert(fields, _Envelope)
    asked = {key: value for key, value in (envelope.stream_options or {}).items() if value}
    require_known(asked, ("include_usage",), "stream_options")
    shared = _Envelope.__struct_fields__
    # An empty list of tools does ask for something: that none is offered.
    given = (
        key for key, value in fields.items() if is_given(value) or (key, value) == ("tools", [])
    )
    return envelope, {key: fields[key] for key in given if key not in shared}
