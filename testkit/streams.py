"""A whole reply as each vendor streams it."""

import json

_PIECE = 7


def sse(wire, document, request):
    """The bytes before the first usable output, of that output, and of the rest."""
    opening, output, closing = _STREAMS[wire](document, request)
    return [b"".join(map(_event, events)) for events in (opening, output[:1], output[1:] + closing)]


def _event(data):
    if isinstance(data, str):
        return f"{data}\n\n".encode()
    name = f"event: {data['type']}\n" if "type" in data else ""
    end = "\r\n\r\n" if "candidates" in data else "\n\n"
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}{end}".encode()


def _pieces(text):
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def _chat(document, request):
    choice = document["choices"][0]
    head = {**document, "object": "chat.completion.chunk", "usage": None}

    def chunk(finish=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    message = choice["message"]
    opening = [": waiting", chunk(role="assistant", content="")]
    opening += [chunk(reasoning_content=p) for p in _pieces(message.get("reasoning_content", ""))]
    output = [chunk(content=piece) for piece in _pieces(message["content"])]
    for index, call in enumerate(message.get("tool_calls", ())):
        start = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
        rest = _pieces(call["function"]["arguments"])
        deltas = [start, *({"index": index, "function": {"arguments": piece}} for piece in rest)]
        output += [chunk(tool_calls=[delta]) for delta in deltas]
    wanted = request.get("stream_options", {}).get("include_usage")
    usage = [{**head, "choices": [], "usage": document["usage"]}] if wanted else []
    return opening, output, [chunk(choice["finish_reason"]), *usage, "data: [DONE]"]


def _anthropic(document, _request):
    usage = document["usage"] and {**document["usage"], "output_tokens": 1}
    message = {**document, "content": [], "stop_reason": None, "usage": usage}
    opening, output = [{"type": "message_start", "message": message}, {"type": "ping"}], []
    for index, block in enumerate(document["content"]):
        start, *rest = _block(index, block)
        (output if output or block["type"] == "tool_use" else opening).append(start)
        (opening if block["type"] == "thinking" else output).extend(rest)
    counted = usage and {"output_tokens": document["usage"]["output_tokens"]}
    end = {"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}}
    return opening, output, [{**end, "usage": counted}, {"type": "message_stop"}]


def _block(index, block):
    kind = block["type"]
    if kind == "tool_use":
        given = block["input"]
        text = given if isinstance(given, str) else json.dumps(given) if given else ""
        blank = {**block, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in ("", *_pieces(text))]
    else:
        blank = {key: kind if key == "type" else "" for key in block}
        deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
    if kind == "thinking":
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    return [
        {"type": "content_block_start", "index": index, "content_block": blank},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def _google(document, _request):
    def chunk(*parts):
        return {"candidates": [{"content": {"role": "model", "parts": list(parts)}}]}

    candidate = document["candidates"][0]
    opening, output = [], []
    for part in candidate["content"]["parts"]:
        split = [{**part, "text": p} for p in _pieces(part["text"])] if "text" in part else [part]
        (opening if part.get("thought") else output).extend(map(chunk, split))
    last = {**chunk({"text": ""})["candidates"][0], "finishReason": candidate["finishReason"]}
    return opening, output, [{**document, "candidates": [last]}]


def _responses(document, _request):
    begun = {**document, "status": "in_progress", "output": [], "usage": None}
    opening, output = [{"type": "response.created", "response": begun}], []
    for index, item in enumerate(document["output"]):
        start, *rest = _item(index, item)
        (output if output or item["type"] == "function_call" else opening).append(start)
        (opening if item["type"] == "reasoning" else output).extend(rest)
    closing = [{"type": f"response.{document['status']}", "response": document}]
    for number, event in enumerate((*opening, *output, *closing)):
        event["sequence_number"] = number
    return opening, output, closing


def _item(index, item):
    place = {"output_index": index}
    if item["type"] == "message":
        text, blank = item["content"][0]["text"], {"content": []}
        delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
    else:
        text, blank = item.get("arguments", ""), {"arguments": ""} if "arguments" in item else {}
        delta = {"type": "response.function_call_arguments.delta"}
    return [
        {"type": "response.output_item.added", **place, "item": item | blank},
        *({**delta, **place, "item_id": item["id"], "delta": piece} for piece in _pieces(text)),
        {"type": "response.output_item.done", **place, "item": item},
    ]


_STREAMS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "google": _google}
