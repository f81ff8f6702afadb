"""Log entries, and why an import skipped some."""

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_order",
            "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}},
        },
    }
]


def user(text):
    return {"role": "user", "content": text}


def asked(text, **fields):
    return {"messages": [user(text)], **fields}


def reasons(report):
    return {remark["reason"]: remark["count"] for remark in report["skipped"]}


def otlp(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": k, "value": otlp(v)} for k, v in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [otlp(item) for item in value]}}
    return {"stringValue": value}
