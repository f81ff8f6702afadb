"""Scripted models that refuse what OpenAI, Anthropic and Google say that they refuse.

The rules are written out here from the vendors' pages and error messages, and the fields come
from their SDKs. They share nothing with the product's own.
"""

import re

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from testkit.server import Call, Say, error

_SAMPLING = {"temperature", "top_p", "top_k"}
_FIELDS = {
    "chat": set(CompletionCreateParamsStreaming.__annotations__),
    "responses": set(ResponseCreateParamsStreaming.__annotations__),
    "anthropic": set(MessageCreateParamsStreaming.__annotations__) | _SAMPLING,
}
_ONLY_RESPONSES = re.compile(r"-pro\b|codex|healthcare|gpt-daybreak")
_REASONER = re.compile(r"gpt-[56]|o\d|.*(daybreak|chat-latest)")
_NO_EFFORT_BY_DEFAULT = re.compile(r"gpt-5\.[124]\b")
_NO_TOOLS_WHILE_REASONING = re.compile(r"gpt-(5\.[4-9]|6)")
_NO_SAMPLING = re.compile(r"claude-(opus-4-[78]|[a-z]+-5\b|mythos)")
_NO_FORCED_TOOL = re.compile(r"claude-((sonnet|opus)-5-5|(fable|mythos)-5-\d)")


def environment(server):
    """A `.env` that leads all three vendors to this server."""
    return (
        f"OPENAI_API_KEY=sk-secret\nOPENAI_BASE_URL={server.url}\n"
        f"ANTHROPIC_API_KEY=sk-secret\nANTHROPIC_BASE_URL={server.root}\n"
        f"GEMINI_API_KEY=sk-secret\nGEMINI_API_BASE={server.root}/v1beta\n"
    )


def strict(model):
    """`model`, for the requests that its vendor would accept. It reasons before each tool call."""

    def answer(asked):
        rules = {"anthropic": _anthropic, "google": _google}.get(asked.wire, _openai)
        if refusal := next(rules(asked, asked.body), None):
            return refusal
        reply = model(asked)
        thinks = isinstance(reply, Call) and _thinks(asked)
        return Say(calls=[reply], thinking="Hmm.") if thinks else reply

    return answer


def _thinks(asked):
    return asked.wire == "google" or (asked.wire == "responses" and _is_reasoning(asked))


def _is_reasoning(asked):
    effort = asked.body.get("reasoning_effort") or asked.body.get("reasoning", {}).get("effort")
    off = _NO_EFFORT_BY_DEFAULT.match(asked.model) and "-pro" not in asked.model
    return _REASONER.match(asked.model) and (effort or ("none" if off else "medium")) != "none"


def _refused(parameter, message, status=400):
    return error(status, message, type="invalid_request_error", param=parameter)


def _unsupported(name, more=""):
    message = f"Unsupported parameter: '{name}' is not supported with this model.{more}"
    return _refused(name, message)


def _openai(asked, body):
    for name in sorted(body.keys() - _FIELDS[asked.wire]):
        yield _refused(name, f"Unknown parameter: '{name}'.")
    yield from (_chat if asked.wire == "chat" else _responses)(asked, body)
    if _is_reasoning(asked):
        if body.get("temperature", 1) != 1:
            message = f"Unsupported value: 'temperature' does not support {body['temperature']} "
            yield _refused("temperature", message + "with this model.")
        if body.get("top_p", 1) != 1:
            yield _unsupported("top_p")


def _chat(asked, body):
    if _ONLY_RESPONSES.search(asked.model):
        message = "This model is only supported in v1/responses and not in v1/chat/completions."
        yield _refused("model", message, 404)
    if not _REASONER.match(asked.model):
        yield from (_unsupported(name) for name in ["reasoning_effort"] if name in body)
        return
    if "max_tokens" in body:
        yield _unsupported("max_tokens", " Use 'max_completion_tokens' instead.")
    yield from map(_unsupported, body.keys() & {"stop", "frequency_penalty", "presence_penalty"})
    if body.get("tools") and _NO_TOOLS_WHILE_REASONING.match(asked.model) and _is_reasoning(asked):
        yield _refused(
            "reasoning_effort",
            f"Function tools with reasoning_effort are not supported for {asked.model} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'.",
        )


def _responses(asked, body):
    if body.get("max_output_tokens", 16) < 16:
        yield _refused("max_output_tokens", "Invalid 'max_output_tokens': Expected a value >= 16.")
    if not _REASONER.match(asked.model):
        if body.get("include"):
            yield _refused("include", "Encrypted content is not supported with this model.")
        if "reasoning" in body:
            yield _unsupported("reasoning.effort")
    for place, tool in enumerate(body.get("tools", ())):
        if "name" not in tool:
            name = f"tools[{place}].name"
            yield _refused(name, f"Missing required parameter: '{name}'.")
    items = body["input"]
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        kind, name = item.get("type"), item.get("id")
        if kind == "reasoning" and not item.get("encrypted_content"):
            yield _refused("input", f"Item with id '{name}' not found.", 404)
        if kind == "reasoning" and not after.get("id"):
            yield _refused("input", f"Item '{name}' was provided without its following item.")
        if kind == "function_call" and name and not before.get("id"):
            yield _refused("input", f"Item '{name}' was provided without its 'reasoning' item.")


def _anthropic(asked, body):
    def invalid(message):
        return error(400, message, type="invalid_request_error")

    for name in sorted(body.keys() - _FIELDS["anthropic"]):
        yield invalid(f"{name}: Extra inputs are not permitted")
    if "max_tokens" not in body:
        yield invalid("max_tokens: Field required")
    if _NO_SAMPLING.match(asked.model):
        for name in sorted(body.keys() & _SAMPLING):
            yield invalid(f"`{name}` is deprecated for this model.")
    if body.keys() >= {"temperature", "top_p"}:
        yield invalid("`temperature` and `top_p` cannot both be specified for this model.")
    if not all(each.strip() for each in body.get("stop_sequences", ())):
        yield invalid("stop_sequences: each stop sequence must contain non-whitespace")
    if budget := body.get("thinking", {}).get("budget_tokens"):
        if body.get("max_tokens", 0) <= budget:
            yield invalid("`max_tokens` must be greater than `thinking.budget_tokens`.")
        if body.get("temperature", 1) != 1:
            yield invalid("`temperature` may only be set to 1 when thinking is enabled.")
        if body.get("tool_choice", {}).get("type") in ("any", "tool"):
            yield invalid("Thinking may not be enabled when tool_choice forces tool use.")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    if forced and _NO_FORCED_TOOL.match(asked.model):
        yield invalid('tool_choice: type "tool" and "any" are not supported for this model.')


def _google(asked, body):
    if not re.match(r"gemini-[34]", asked.model):
        return
    if any("penalty" in name.lower() for name in body.get("generationConfig", ())):
        yield error(400, "Penalty is not enabled for this model")
    for content in body["contents"]:
        calls = [part for part in content["parts"] if "function_call" in part]
        if calls and not calls[0].get("thoughtSignature"):
            yield error(400, "Function call is missing a thought_signature in functionCall parts.")
