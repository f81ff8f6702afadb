"""Logs, and the commands that take them to a verdict."""

import json
from pathlib import Path

import yaml

from testkit.project import noworse
from tests.init.log_layouts import SORT
from tests.logs.entries import user

SCHEMA = {"type": "object", "properties": {"urgent": {"type": "boolean"}}, "required": ["urgent"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "ticket", "schema": SCHEMA}}


def request(text, system=SORT, model="gpt-4o", **fields):
    first = [{"role": "system", "content": system}] if system else []
    return {"model": model, "messages": [*first, user(text)], **fields}


def start(entries, *options):
    Path("log.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return noworse("init", "--from", "log.jsonl", *options)


def migrations():
    return yaml.safe_load(Path("migrations.yaml").read_text())["migrations"]


def migrate(server, reply):
    """Every model that the spec names answers alike, and only the first candidate is gated."""
    spec = yaml.safe_load(Path("migrations.yaml").read_text())
    for each in spec["migrations"].values():
        each["candidates"] = each["candidates"][:1]
        # Latency on a busy machine is noise, and the prices are not what is tested.
        each["budget"] |= {"p95_ratio": 1000, "cost_ratio": 1000}
        for name in (each["incumbent"], *each["candidates"]):
            server.models[name.partition("/")[2]] = reply
    Path("migrations.yaml").write_text(yaml.safe_dump(spec))
    return noworse("migrate", "--no-optimize", "--json")
