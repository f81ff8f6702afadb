"""A reply in each of BAML's formats with every field that its client looks at, and its mutants."""

import copy

_TOKEN = {"token": "a", "logprob": -0.5, "bytes": [97]}
_CHAT = {
    "id": "c1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "system_fingerprint": "f",
    "choices": [
        {
            "index": 0,
            "message": {"role": "assistant", "content": "one"},
            "finish_reason": "stop",
            "logprobs": {"content": [{**_TOKEN, "top_logprobs": [dict(_TOKEN)]}]},
        }
    ],
    "usage": {
        "prompt_tokens": 9,
        "completion_tokens": 2,
        "total_tokens": 11,
        "prompt_tokens_details": {"cached_tokens": 0},
    },
}


def _message(*texts):
    parts = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
    head = {"type": "message", "id": "m1", "status": "completed", "role": "assistant"}
    return {**head, "phase": "final_answer", "content": parts}


_RESPONSES = {
    "id": "r1",
    "object": "response",
    "created_at": 1,
    "status": "completed",
    "model": "m",
    "max_output_tokens": 9,
    "tool_choice": "auto",
    "instructions": "i",
    "user": "u",
    "reasoning": {},
    "text": {},
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": "r0",
    "store": False,
    "temperature": 1.0,
    "top_p": 1.0,
    "tools": [],
    "truncation": "disabled",
    "output": [
        {
            "type": "reasoning",
            "id": "r",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "hm"}],
        },
        _message("one", "two"),
        _message("three"),
        {"type": "function_call", "id": "f", "call_id": "c", "name": "f", "arguments": "{}"},
        {
            "type": "mcp_call",
            "id": "m",
            "server_label": "s",
            "output": "o",
            "error": "e",
            "action": {"type": "search", "query": "q"},
            "tools": [],
            "code": "c",
            "result": "r",
            "queries": ["q"],
        },
    ],
    "usage": {
        "input_tokens": 9,
        "output_tokens": 2,
        "total_tokens": 11,
        "input_tokens_details": {"cached_tokens": 0},
    },
}
_ANTHROPIC = {
    "id": "m1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "redacted_thinking", "data": "d"},
        {"type": "text", "text": "one"},
        {"type": "text", "text": "two"},
        {"type": "tool_use", "id": "t", "name": "f", "input": {}},
    ],
    "stop_reason": "end_turn",
    "stop_sequence": "s",
    "usage": {
        "input_tokens": 9,
        "output_tokens": 2,
        "cache_read_input_tokens": 0,
        "cache_creation_input_tokens": 0,
        "service_tier": "standard",
    },
}
_RATING = {
    "category": "HARM_CATEGORY_HARASSMENT",
    "probability": "LOW",
    "probabilityScore": 0.5,
    "severity": "HARM_SEVERITY_LOW",
    "severityScore": 0.5,
    "blocked": False,
}
_GOOGLE = {
    "candidates": [
        {
            "index": 0,
            "content": {
                "role": "model",
                "parts": [
                    {"text": "hm", "thought": True},
                    {"text": "one"},
                    {"text": "two"},
                    {
                        "text": "",
                        "functionCall": {"name": "f"},
                        "fileData": {"mimeType": "image/png", "fileUri": "u"},
                        "functionResponse": {"name": "f"},
                        "videoMetadata": {},
                        "inlineData": {"mimeType": "image/png", "data": "AA=="},
                    },
                ],
            },
            "finishReason": "STOP",
            "finishMessage": "done",
            "safetyRatings": [dict(_RATING)],
            "citationMetadata": {
                "citations": [
                    {
                        "uri": "u",
                        "startIndex": 1,
                        "endIndex": 2,
                        "title": "t",
                        "license": "l",
                        "publicationDate": {"year": 1, "month": 1, "day": 1},
                    }
                ]
            },
            "groundingMetadata": {
                "webSearchQueries": ["q"],
                "searchEntryPoint": {"renderedContent": "r"},
                "groundingChunks": [{"web": {"uri": "u", "title": "t"}}],
                "groundingSupports": [{"segment": {"text": "t"}}],
            },
        }
    ],
    "promptFeedback": {
        "blockReason": "OTHER",
        "blockReasonMessage": "no",
        "safetyRatings": [dict(_RATING)],
    },
    "modelVersion": "m",
    "usageMetadata": {
        "promptTokenCount": 9,
        "candidatesTokenCount": 2,
        "totalTokenCount": 11,
        "cachedContentTokenCount": 0,
    },
}
FULL_REPLIES = {
    "openai-generic": _CHAT,
    "openai-responses": _RESPONSES,
    "anthropic": _ANTHROPIC,
    "google-ai": _GOOGLE,
}

GONE = object()
_VALUES = (GONE, None, "new", "", 1.5, -1, 3, True, [], {}, [{"type": "text", "text": "part"}])


def mutants(document):
    """A path, a value, and the document with that value there. A list is also doubled."""
    for path, own in _nodes(document):
        for value in (*_VALUES, *([own * 2, own[::-1]] if isinstance(own, list) else [])):
            yield path, value, changed(document, path, value)


def changed(document, path, value):
    parent = mutant = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return mutant


def _nodes(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            yield from _nodes(item, (*path, key))
