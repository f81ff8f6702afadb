"""The key-less example on real models, with demonstrations picked at random."""

import json
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from urllib.request import urlopen

from noworse.baml.project import Project
from noworse.baml.runtime import Runtime, Unparseable
from noworse.core.models import Rates
from noworse.core.trials import Usage
from noworse.harness.providers.local.host import LocalHost
from noworse.harness.spec.workspace import load_workspace

ROOT = Path(__file__).parents[1]
SEEDS = {4: "1", 6: "2"}


class Outcome(NamedTuple):
    passed: int
    cases: int
    usd: float


def measure(host: LocalHost, client: str, demonstrations: int, every: int = 1) -> Outcome:
    """Every so many cases of the corpus, less those that are shown."""
    project = Project.load(ROOT / "baml_src")
    runtime = Runtime(project, "ExtractExpense", client, {})
    model = load_workspace(ROOT / "migrations.yaml").spec.models[project.client(client).model({})]
    url, rates = host.base_url(model.local), Rates(**model.price.model_dump())
    corpus = list(map(json.loads, (ROOT / "corpus/expense.jsonl").read_bytes().splitlines()))
    shown = Random(SEEDS.get(demonstrations)).sample(corpus, demonstrations)
    cases = [case for case in corpus[::every] if case not in shown]
    passed, usd = 0, 0.0
    for case in cases:
        body = json.loads(runtime.request(case["input"]).body)
        body["messages"][-1:-1] = [turn for each in shown for turn in turns(each)]
        text, usage = ask(url, body)
        passed += is_right(runtime, text, case["expect"])
        usd += rates.cost(usage)
    return Outcome(passed, len(cases), usd)


def turns(case: dict[str, Any]) -> list[dict[str, str]]:
    answer = json.dumps(case["expect"], ensure_ascii=False)
    question = case["input"]["note"]
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def ask(url: str, body: dict[str, Any]) -> tuple[str, Usage]:
    with urlopen(f"{url}/chat/completions", json.dumps(body).encode()) as response:
        reply = json.load(response)
    tokens = reply["timings"]
    usage = Usage(input=tokens["prompt_n"], output=tokens["predicted_n"], cached=tokens["cache_n"])
    return reply["choices"][0]["message"]["content"], usage


def is_right(runtime: Runtime, text: str, expect: dict[str, Any]) -> bool:
    try:
        value = runtime.parse(text)
    except Unparseable:
        return False
    same_vendor = value["vendor"].lower().split() == expect["vendor"].lower().split()
    return same_vendor and value["price"] == expect["price"]
