"""A user's app on disk, with its spec and cases, and scripted models for it."""

import json
import re
import sqlite3
from contextlib import closing
from textwrap import dedent

import msgspec
import yaml

from noworse.core.trials import Trial
from noworse.harness.tasks.hosting import ALTERED
from testkit.project import UserProject, case, right
from testkit.server import Call

EXTRACTOR = """
    import json
    from openai import OpenAI

    client = OpenAI()

    def extract(note: str):
        messages = [{"role": "system", "content": "Extract the expense."}]
        messages.append({"role": "user", "content": note})
        reply = client.chat.completions.create(model="old", messages=messages)
        return json.loads(reply.choices[0].message.content)
"""

LLM = """
    import json, os, urllib.request

    def post(path, **body):
        url = os.environ["OPENAI_BASE_URL"] + path
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def chat(messages, model="old", **more):
        reply = post("/chat/completions", model=model, messages=messages, **more)
        return reply["choices"][0]["message"]

    def ask(text, model="old", system="Extract the expense.", **more):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        return chat(messages, model, **more)["content"]
"""
"""A client that starts far faster than an SDK, for tests that are not about one."""

QUICK_EXTRACTOR = """
    import json, llm

    def extract(note):
        return json.loads(llm.ask(note))
"""


class UserApp(UserProject):
    """20 notes, and an app that extracts each one's expense with the model `old`."""

    def __init__(self, root, server):
        super().__init__(root, server)
        self.cases = [case(number) for number in range(20)]
        self.app = {"call": "app:extract"}
        del self.migration["function"]
        self.migration.update(app=self.app, incumbent="openai/old", candidates=["openai/new"])
        self.migration["budget"]["accuracy_drop"] = 0.2
        self.env = {
            "OPENAI_BASE_URL": server.url,
            "ANTHROPIC_BASE_URL": server.root,
            "GEMINI_API_BASE": f"{server.root}/v1beta",
            **{f"{v}_API_KEY": f"real-{v}-key-123" for v in ("OPENAI", "ANTHROPIC", "GEMINI")},
        }
        self.code(LLM, "llm.py")
        self.code(QUICK_EXTRACTOR)

    def code(self, text, name="app.py"):
        return self.file(name, dedent(text))

    def add_model(self, name, reply=right, price=(1, 2)):
        self.server.models[name] = reply
        if price:
            self.models[name] = {"price": {"input": price[0], "output": price[1]}}

    def trials(self):
        """Those of the cases, without the probes for a cache."""
        query = "SELECT trial FROM trials WHERE case_digest NOT LIKE ?"
        with closing(sqlite3.connect(self.root / ".noworse/store.sqlite")) as store:
            rows = store.execute(query, [f"{ALTERED}%"]).fetchall()
        return [msgspec.json.decode(body, type=Trial) for [body] in rows]

    def write(self):
        self.file(".env", "".join(f"{name}={value}\n" for name, value in self.env.items()))
        self.file("corpus/cases.jsonl", "".join(json.dumps(each) + "\n" for each in self.cases))
        return self.file("migrations.yaml", yaml.safe_dump(self.spec, sort_keys=False))


def shop_in(asked):
    return int(re.search(r"Shop (\d+)", json.dumps(asked.body))[1])


def looks_up(asked):
    """Asks the tool `get_total`, and answers with what it said."""
    number = shop_in(asked)
    if not (done := [each for each in asked.exchanges if each.name == "get_total"]):
        return Call("get_total", {"shop_id": str(number)})
    total = float(re.search(r"\d+\.5", json.dumps(done[-1].result))[0])
    return {"merchant": f"Shop {number}", "total": total}
