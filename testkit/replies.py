"""A whole reply as each vendor writes it."""

import json


def reply_document(asked, reply):
    return _WRITERS[asked.wire](asked, reply, _counts(asked, reply))


def _counts(asked, reply):
    if reply.usage is None:
        return None
    sizes = (len(asked.text) // 4 + 1, len(reply.text) // 4 + 1)
    return [
        size if given == "auto" else given for given, size in zip(reply.usage, sizes, strict=True)
    ]


def _identified(asked, reply):
    return [(c.id or f"call_{len(asked.messages)}_{i}", c) for i, c in enumerate(reply.calls)]


def _arguments(call):
    return call.args if isinstance(call.args, str) else json.dumps(call.args)


def _chat(asked, reply, counts):
    stop = "tool_calls" if reply.calls else "stop"
    finish = {"refusal": "content_filter", "stop": stop}.get(reply.finish, reply.finish)
    message = {"role": "assistant", "content": reply.text}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    for call_id, call in _identified(asked, reply):
        function = {"name": call.name, "arguments": _arguments(call)}
        proposed = {"id": call_id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(proposed)
    usage = counts and {
        "prompt_tokens": counts[0],
        "completion_tokens": counts[1],
        "total_tokens": sum(counts),
        "prompt_tokens_details": {"cached_tokens": reply.cached},
    }
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    head = {"id": "c1", "object": "chat.completion", "created": 1, "model": asked.model}
    return {**head, "choices": choices, "usage": usage, "service_tier": reply.service_tier}


def _responses(asked, reply, counts):
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.finish)
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    turn, done = len(asked.messages), {"status": "completed"}
    sealed = {"encrypted_content": f"sealed:{reply.thinking}"} if reply.thinking else {}
    output = [{"type": "reasoning", "id": f"rs_{turn}", "summary": [], **sealed}]
    if reply.text or not reply.calls:
        said = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": content}
        output.append(said | done)
    for call_id, call in _identified(asked, reply):
        named = {
            "id": f"fc_{call_id}",
            "call_id": call_id,
            "name": call.name,
            "arguments": _arguments(call),
        }
        output.append({"type": "function_call", **named, **done})
    return {
        "id": "r1",
        "object": "response",
        "model": asked.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "created_at": 1,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": output,
        "usage": counts
        and {
            "input_tokens": counts[0],
            "output_tokens": counts[1],
            "total_tokens": sum(counts),
            "input_tokens_details": {"cached_tokens": reply.cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _anthropic(asked, reply, counts):
    thinking = {"type": "thinking", "thinking": reply.thinking, "signature": "c2lnbmVk"}
    content = [thinking] if reply.thinking else []
    content += [{"type": "text", "text": reply.text}] if reply.text or not reply.calls else []
    content += [
        {"type": "tool_use", "id": call_id, "name": call.name, "input": call.args}
        for call_id, call in _identified(asked, reply)
    ]
    stop = "tool_use" if reply.calls else "end_turn"
    return {
        "id": "m1",
        "type": "message",
        "role": "assistant",
        "model": asked.model,
        "content": content,
        "stop_reason": {"stop": stop, "length": "max_tokens"}.get(reply.finish, reply.finish),
        "usage": counts
        and {
            "input_tokens": counts[0] - reply.cached,
            "output_tokens": counts[1],
            "cache_read_input_tokens": reply.cached,
        },
    }


def _google(asked, reply, counts):
    finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[reply.finish]
    signed = {"thoughtSignature": "c2lnbmVk"} if reply.thinking else {}
    parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text or not reply.calls else []
    parts += [{"functionCall": {"name": c.name, "args": c.args}, **signed} for c in reply.calls]
    content = {"role": "model", "parts": parts}
    return {
        "candidates": [{"content": content, "finishReason": finish}],
        "usageMetadata": counts
        and {
            "promptTokenCount": counts[0],
            "candidatesTokenCount": counts[1],
            "cachedContentTokenCount": reply.cached,
            "totalTokenCount": sum(counts),
        },
    }


def _bedrock(asked, reply, counts):
    reasons = {"stop": "end_turn", "length": "max_tokens", "refusal": "guardrail_intervened"}
    thought = {"reasoningText": {"text": reply.thinking, "signature": "c2lnbmVk"}}
    content = [{"reasoningContent": thought}] if reply.thinking else []
    content += [{"text": reply.text}] if reply.text or not reply.calls else []
    content += [
        {"toolUse": {"toolUseId": call_id, "name": call.name, "input": call.args}}
        for call_id, call in _identified(asked, reply)
    ]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": reasons[reply.finish],
        "metrics": {"latencyMs": 1},
        "usage": counts
        and {
            "inputTokens": counts[0] - reply.cached,
            "outputTokens": counts[1],
            "cacheReadInputTokens": reply.cached,
            "totalTokens": sum(counts),
        },
    }


_WRITERS = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "google": _google,
    "bedrock": _bedrock,
}
