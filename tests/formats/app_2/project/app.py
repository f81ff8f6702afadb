import json
import os
import urllib.request

SYSTEM = "Extract the expense from the note. Look up its total."
SHOP = {"type": "object", "properties": {"shop_id": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_total", "parameters": SHOP}}]


def chat(messages):
    body = json.dumps({"model": "old", "messages": messages, "tools": TOOLS}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, body, {"content-type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def extract(note: str):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": note}]
    while calls := (reply := chat(messages)).get("tool_calls"):
        total = json.loads(calls[0]["function"]["arguments"])["shop_id"] + ".5"
        messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": total}]
    return json.loads(reply["content"])
