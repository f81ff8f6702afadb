"""What BAML's own client makes of an HTTP reply: the text that it parses, or its objection.

BAML reads a reply only if it sent the request itself, so its types are restated here. They are
stricter than the vendors' formats. tests/baml/test_replies.py holds them to the real client.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, convert

Count = Annotated[int, Meta(ge=0)]


class Rejected(Exception):
    """BAML's client raises an error on this reply."""


class _Reply(Struct):
    def read(self) -> tuple[str, str | None]:
        """The text, and the finish reason."""
        raise NotImplementedError


class _Token(Struct):
    token: str
    logprob: float
    bytes: list[Annotated[int, Meta(ge=0, le=255)]] | None = None


class _ChosenToken(_Token, kw_only=True):
    top_logprobs: list[_Token]


class _Logprobs(Struct):
    content: list[_ChosenToken] | None = None


class _Message(Struct):
    role: Literal["system", "user", "assistant", "tool", "function"]
    content: str | None = None


class _Choice(Struct):
    index: Count
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _OpenAIUsage(Struct):
    total_tokens: Count
    prompt_tokens: Count | None = None
    input_tokens: Count | None = None
    completion_tokens: Count | None = None
    output_tokens: Count | None = None

    def __post_init__(self) -> None:
        inputs = (self.prompt_tokens, self.input_tokens)
        outputs = (self.completion_tokens, self.output_tokens)
        if inputs.count(None) != 1 or outputs.count(None) != 1:
            raise ValueError("Expected one count of input tokens and one of output tokens")


class _Chat(_Reply):
    model: str
    choices: tuple[_Choice]
    id: str | None = None
    object: str | None = None
    created: float | None = None
    system_fingerprint: str | None = None
    usage: _OpenAIUsage | None = None

    def read(self) -> tuple[str, str | None]:
        return self.choices[0].message.content or "", self.choices[0].finish_reason


class _Content(Struct):
    type: str
    text: str | None = None
    annotations: list[Any] | None = None


class _Action(Struct):
    type: str
    query: str | None = None


class _Item(Struct):
    type: str
    id: str | None = None
    status: str | None = None
    role: str | None = None
    content: list[_Content] | None = None
    summary: list[Any] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    action: _Action | None = None
    queries: list[str] | None = None
    server_label: str | None = None
    tools: list[Any] | None = None
    output: str | None = None

    @property
    def text(self) -> str | None:
        if self.type == "function_call" and self.name is not None and self.arguments is not None:
            call = {key: getattr(self, key) for key in ("type", "name", "arguments", "call_id")}
            return msgspec.json.encode(call).decode()
        return self.content[0].text if self.type == "message" and self.content else None


class _Response(_Reply):
    id: str
    object: str
    status: str
    model: str
    output: list[_Item]
    created_at: float | None = None
    usage: _OpenAIUsage | None = None

    def read(self) -> tuple[str, str | None]:
        return next((item.text for item in self.output if item.text is not None), ""), self.status


class _Text(Struct):
    text: str


class _ToolUse(Struct):
    name: str
    input: Any
    id: str | None = None


class _Redacted(Struct):
    data: str


class _Block(Struct):
    type: str


_BLOCKS = {"text": _Text, "tool_use": _ToolUse, "redacted_thinking": _Redacted}


class _AnthropicUsage(Struct):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None


class _Anthropic(_Reply):
    id: str
    type: str
    role: str
    model: str
    content: list[Any]
    usage: _AnthropicUsage
    stop_reason: str | None = None
    stop_sequence: str | None = None

    def read(self) -> tuple[str, str | None]:
        kinds = (_BLOCKS.get(block.type, _Block) for block in convert(self.content, list[_Block]))
        texts = [each.text for each in map(convert, self.content, kinds) if isinstance(each, _Text)]
        if not texts:
            raise Rejected("It has no text block")
        return texts[0], self.stop_reason


class _Call(Struct):
    name: str
    args: list[Any] | None = None


class _Blob(Struct, rename="camel"):
    mime_type: str
    data: str


class _File(Struct, rename="camel"):
    mime_type: str
    file_uri: str


class _Part(Struct, rename="camel"):
    text: str
    thought: bool | None = None
    function_call: _Call | None = None
    function_response: _Call | None = None
    inline_data: _Blob | None = None
    file_data: _File | None = None
    video_metadata: dict[str, Any] | None = None


class _Parts(Struct):
    role: str | None = None
    parts: list[_Part] = []


class _Rating(Struct, rename="camel"):
    category: Literal[
        "HARM_CATEGORY_UNSPECIFIED",
        "HARM_CATEGORY_HATE_SPEECH",
        "HARM_CATEGORY_DANGEROUS_CONTENT",
        "HARM_CATEGORY_HARASSMENT",
        "HARM_CATEGORY_SEXUALLY_EXPLICIT",
    ]
    probability: Literal["HARM_PROBABILITY_UNSPECIFIED", "NEGLIGIBLE", "LOW", "MEDIUM", "HIGH"]
    severity: (
        Annotated[str, Meta(pattern="^HARM_SEVERITY_(UNSPECIFIED|NEGLIGIBLE|LOW|MEDIUM|HIGH)$")]
        | None
    ) = None
    probability_score: float | None = None
    severity_score: float | None = None
    blocked: bool | None = None


class _EntryPoint(Struct, rename="camel"):
    rendered_content: str | None = None


class _Grounding(Struct, rename="camel"):
    web_search_queries: list[str] | None = None
    search_entry_point: _EntryPoint | None = None


class _Candidate(Struct, rename="camel"):
    content: _Parts
    index: int | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    safety_ratings: list[_Rating] | None = None
    grounding_metadata: _Grounding | None = None


class _Feedback(Struct, rename="camel"):
    block_reason: Literal[
        "BLOCKED_REASON_UNSPECIFIED", "SAFETY", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT"
    ]
    block_reason_message: str
    safety_ratings: list[_Rating]


class _GoogleUsage(Struct, rename="camel"):
    prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    total_token_count: Count | None = None
    cached_content_token_count: Count | None = None


class _Google(_Reply, rename="camel"):
    candidates: tuple[_Candidate]
    usage_metadata: _GoogleUsage
    prompt_feedback: _Feedback | None = None

    def read(self) -> tuple[str, str | None]:
        candidate = self.candidates[0]
        text = "".join(part.text for part in candidate.content.parts if not part.thought)
        return text, candidate.finish_reason


class _Vertex(_Google):
    def read(self) -> tuple[str, str | None]:
        candidate = self.candidates[0]
        if not candidate.content.parts:
            raise Rejected("It has no parts")
        return candidate.content.parts[0].text, candidate.finish_reason


_FORMATS: dict[str, type[_Reply]] = {
    "openai-responses": _Response,
    "anthropic": _Anthropic,
    "google": _Google,
    "google-ai": _Google,
    "vertex": _Vertex,
}
"""By a client's `client_response_type`, or else its provider. All others read OpenAI's chat."""


def reply_text(body: bytes, provider: str, options: Mapping[str, Any]) -> str:
    """The text that a client with these options would parse. Raises `Rejected`."""
    form = _FORMATS.get(options.get("client_response_type") or provider, _Chat)
    try:
        text, finish = convert(msgspec.json.decode(body), form).read()
    except (ValueError, RecursionError) as error:
        raise Rejected(str(error)) from None
    for option, wanted in (("finish_reason_allow_list", True), ("finish_reason_deny_list", False)):
        if finish is None or option not in options:
            continue
        if (finish.lower() in (str(each).lower() for each in options[option])) is not wanted:
            raise Rejected(f"`{option}` rules out the finish reason `{finish}`")
    return text
