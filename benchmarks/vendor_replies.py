"""Replays replies that were recorded from real vendors, and checks how noworse reads them.

    python -m benchmarks.vendor_replies replies.jsonl

A line holds `source`, `n`, `host`, `format`, `model`, `stream`, `params`, `status`, `headers` and
`body`. Text, calls and outcome are held against the vendor's SDK, a BAML function's text against
BAML's client, and tokens and cost against genai-prices. It exits with 1 if a difference is left.
"""

import asyncio
import json
import logging
import math
import sys
import warnings
from collections import Counter
from datetime import UTC, date, datetime, time
from functools import partial
from pathlib import Path

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from benchmarks.sdk_readings import Sdks, as_data
from noworse.core.providers import provider_at
from noworse.harness.providers.client import ModelClient, RetryPolicy
from noworse.harness.providers.http import Http
from noworse.harness.providers.stream import read_stream
from noworse.harness.providers.throttle import Throttle
from noworse.harness.spec.catalog import Catalog
from testkit.baml_client import BamlClient
from testkit.server import ModelServer, Raw

_BAML = {"openai-chat": "openai-generic", "google": "google-ai"}
_EXTRACTORS = {
    "openai-chat": ("openai", "chat"),
    "openai-responses": ("openai", "responses"),
    "anthropic": ("anthropic", "default"),
    "google": ("google", "default"),
    "bedrock": ("aws", "default"),
}
_OUTCOMES = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "MAX_TOKENS"), "truncated"),
    **dict.fromkeys(("refusal", "content_filter", "SAFETY", "MODEL_ARMOR", "blocked"), "refusal"),
    **dict.fromkeys(("UNEXPECTED_TOOL_CALL", "MALFORMED_FUNCTION_CALL"), "unparseable"),
}
_TEXT_TOKENS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_MALFORMED = [""]
"""The names of the calls of a reply whose one call the vendor kept back."""
_TWICE = "written to the cache and read in one call, which genai-prices cannot price"
WRONG = "WRONG"


def check_reading(recorded, turn, reading):
    names = [call.name for call in turn.calls]
    if reading is None:
        rejected = "tool_use_failed" in recorded["body"]
        right = (turn.outcome, names) == (("unparseable", _MALFORMED) if rejected else ("gap", []))
        return ("a call that the vendor rejected" if rejected else "no answer") if right else WRONG
    if reading.text.lstrip().startswith("<think>") and "</think>" not in reading.text:
        return "empty, as its `<think>` never ends" if turn.outcome == "empty" else WRONG
    usual = "answered" if reading.text.strip() or reading.calls else "empty"
    outcome = _OUTCOMES.get(reading.finish, usual)
    calls = [(call.name, as_data(call.arguments)) for call in turn.calls]
    same_calls = names == _MALFORMED if outcome == "unparseable" else calls == reading.calls
    return outcome if same_calls and (turn.text, turn.outcome) == (reading.text, outcome) else WRONG


def listed_usage(recorded, document):
    provider, flavor = _EXTRACTORS[recorded["format"]]
    extractor = get_snapshot().find_provider(None, provider, None)
    try:
        return extractor.extract_usage(document, api_flavor=flavor)[1]
    except ValueError:
        return None


def check_tokens(usage, listed, document):
    if not (listed and listed.input_tokens):
        return "none reported" if usage is None else WRONG
    if usage is None:
        return WRONG
    written = usage.cache_write + usage.cache_write_1h
    ours = (usage.prompt, usage.output, usage.cached, written)
    theirs = tuple(getattr(listed, f"{name}_tokens") or 0 for name in _TEXT_TOKENS[:4])
    counts = document.get("usage") or {}
    if ours == theirs:
        return "the same"
    if ours == (theirs[0] + written, *theirs[1:]) and written == usage.cached:
        return _TWICE
    if steps := counts.get("iterations"):
        if usage.output == sum(step["output_tokens"] for step in steps):
            return "steps on the server, which genai-prices leaves out"
    elif usage.prompt + usage.output == counts.get("total_tokens") and ours[2:] == theirs[2:]:
        return "reasoning that only the total holds, which genai-prices leaves out"
    return WRONG


def vendor_at(host):
    own = "vertex_ai" if "aiplatform" in host else "bedrock" if "bedrock" in host else ""
    return provider_at(f"https://{host}") or own


def listed_cost(recorded, usage, served):
    context = {"service_tier": served[0]} if {"flex", "priority"} & set(served) else None
    url = f"https://{recorded['host']}{recorded['endpoint']}"
    price = partial(
        genai_prices.calc_price,
        usage,
        recorded["model"],
        provider_api_url=url,
        price_context=context,
    )
    # DeepSeek's price follows the time of day, and noworse takes the highest.
    hours = (datetime.combine(date.today(), time(hour), UTC) for hour in range(24))
    cost = max((price(genai_request_timestamp=at) for at in hours), key=lambda c: c.total_price)
    return float(cost.total_price), cost.model_price


def check_cost(recorded, usage, listed, tokens):
    vendor = vendor_at(recorded["host"])
    price = Catalog().facts(vendor, recorded["model"] or "", "", recorded["params"]).price
    if tokens == _TWICE:
        billed = json.loads(recorded["body"])["usage"]["cost"]
        return "within 1% of the bill in the reply" if _near(price.cost(usage), billed) else WRONG
    try:
        full, rates = listed_cost(recorded, listed, usage.served)
    except (LookupError, AttributeError):
        return "not in genai-prices"
    if price is None:
        return "no price, so refused until it is given one"
    if _near(price.cost(usage), full):
        return "within 1%"
    ours = price.costs(usage)[1]
    if price.other and _near(ours, full):
        return "litellm's price is higher"
    if tokens not in ("the same", WRONG):
        return tokens
    text = {f"{name}_tokens": getattr(listed, f"{name}_tokens") for name in _TEXT_TOKENS}
    if _near(ours, listed_cost(recorded, genai_prices.Usage(**text), usage.served)[0]):
        searched = getattr(listed, "web_searches", 0)
        return "a fee for web search" if searched else "audio or image tokens at their own rate"
    if (usage.cached and not rates.cache_read_mtok) or (
        usage.cache_write and not rates.cache_write_mtok
    ):
        return "a cache rate that only litellm has"
    if any(name in usage.served for name, _ in (*price.by_service, *price.factors)):
        return "a tier that only litellm has"
    return WRONG


def _near(ours, theirs):
    return math.isclose(ours, theirs, rel_tol=0.01)


class Replay:
    def __init__(self, server, http):
        self._server, self._http, self._sdks = server, http, Sdks(server)
        self._baml = {}

    async def checks(self, recorded):
        """Pairs of what was checked and how it came out."""
        # A recorded `Retry-After` would only make the replay wait.
        headers = {"content-type": recorded["headers"]["content-type"]}
        self._server.models["m"] = Raw(recorded["status"], recorded["body"], headers)
        turn, reading = await self._turn(), self._sdks.read(recorded)
        found = [("text, calls and outcome", check_reading(recorded, turn, reading))]
        if reading is None:
            return found
        # BAML itself calls Bedrock, and a function's reply is not streamed.
        if not recorded["stream"] and recorded["format"] != "bedrock":
            found.append(("BAML", await self._check_baml(recorded)))
        usage, listed = turn.attempts[-1].usage, listed_usage(recorded, reading.document)
        found.append(("tokens", tokens := check_tokens(usage, listed, reading.document)))
        if usage and listed:
            found.append(("cost", check_cost(recorded, usage, listed, tokens)))
        return found

    async def _turn(self):
        client = ModelClient("m", self._http, Throttle(1), RetryPolicy(timeout=60, retries=0))
        url, body = f"{self._server.url}/chat/completions", b'{"model": "m"}'
        return await client.turn(lambda: self._http.post(url, {}, body, read_stream))

    async def _check_baml(self, recorded):
        provider = _BAML.get(recorded["format"], recorded["format"])
        if provider not in self._baml:
            self._baml[provider] = BamlClient(self._server, provider)
        client = self._baml[provider]
        text = await client.text()
        if text != client.our_text(recorded["body"].encode()):
            return WRONG
        return "both reject it" if text is None else "the same text"


async def replay(server, replies):
    http, counts = Http(), Counter()
    checker = Replay(server, http)
    for recorded in replies:
        for check, result in await checker.checks(recorded):
            counts[check, result] += 1
            if result == WRONG:
                print(f"Wrong {check}: {recorded['source']}, reply {recorded['n']}")
    await http.close()
    return counts


def main(path):
    # Google's SDK remarks on every part that is not text, and on each value newer than itself.
    logging.getLogger("google_genai").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="google.genai")
    replies = [json.loads(line) for line in Path(path).read_text().splitlines()]
    with ModelServer() as server:
        counts = asyncio.run(replay(server, replies))
    print(f"{len(replies)} replies\n\n| check | result | replies |\n|---|---|--:|")
    for (check, result), count in sorted(counts.items(), key=lambda row: (row[0][0], -row[1])):
        print(f"| {check} | {result} | {count} |")
    return int(any(result == WRONG for _, result in counts))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
