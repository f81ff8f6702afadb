"""A small agent with a tool, and a model that calls it."""

from testkit.apps import shop_in
from testkit.project import right
from testkit.server import Call

AGENT = """
    import json, llm
    from shop import TOOLS

    SCHEMA = {"type": "object", "properties": {"shop_id": {"type": "string"}}}
    OFFERED = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in TOOLS]

    def extract(note):
        messages = [{"role": "system", "content": "Our own shop is S-77."}]
        messages.append({"role": "user", "content": note})
        while (said := llm.chat(messages, tools=OFFERED)).get("tool_calls"):
            messages.append(said)
            for call in said["tool_calls"]:
                tool = TOOLS.get(call["function"]["name"], lambda **_: "error")
                result = str(tool(**json.loads(call["function"]["arguments"])))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return json.loads(said["content"])
"""


SHOP = '''
    TOOLS = {}

    def tool(function):
        TOOLS[function.__name__] = function
        return function

    @tool
    def approve(shop_id):
        return {"approved": shop_id != "3"}

    @tool
    def refund(shop_id):
        """Pays the money back."""
        with open("refunds.log", "a") as log:
            print(shop_id, file=log)
        return {"status": "paid"}

    assert refund.__doc__ == "Pays the money back."
'''


def calling(*names, shop=None):
    def model(asked):
        if (done := len(asked.exchanges)) < len(names):
            return Call(names[done], {"shop_id": shop or str(shop_in(asked))})
        asked.messages.append(("user", f"Shop {shop_in(asked)}"))
        return right(asked)

    return model
