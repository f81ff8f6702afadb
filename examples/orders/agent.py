"""A shop's assistant: it answers a customer's message, with three tools."""

import json
import sys

import shop
from openai import OpenAI

MODEL = "granite-8bit"
SYSTEM = "You help the customers of a shop. Use the tools, then answer in one short sentence."
MAX_TURNS = 3

client = OpenAI()


def tool(name, description, parameter):
    properties = {parameter: {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": [parameter]}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("get_order", "Look up the status of an order.", "order_id"),
    tool("cancel_order", "Cancel an order.", "order_id"),
    tool("check_stock", "Look up how many of a product are in stock.", "product"),
]
FUNCTIONS = {
    "get_order": shop.get_order,
    "cancel_order": shop.cancel_order,
    "check_stock": shop.check_stock,
}


def answer(message: str) -> dict:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": message}]
    for _ in range(MAX_TURNS):
        completion = client.chat.completions.create(
            model=MODEL, messages=messages, tools=TOOLS, temperature=0, max_tokens=80
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return {"reply": reply.content or ""}
        messages.append(reply)
        for call in reply.tool_calls:
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            content = json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
    return {"reply": "A colleague will get back to you."}


if __name__ == "__main__":
    print(answer(sys.argv[1])["reply"])
