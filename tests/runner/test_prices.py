"""Two price tables, the tier that a reply names, and the cache on repeats."""

import os
import subprocess
import sys
from collections import Counter

import msgspec
import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from noworse.core.models import ModelFacts
from noworse.core.trials import Usage
from noworse.harness.spec import catalog
from noworse.harness.spec.catalog import Catalog
from noworse.harness.spec.prices import cross_checked
from testkit.project import number_in, right
from testkit.replies import reply_document
from testkit.server import Raw, Say

LOW, HIGH = {"input": 0.75, "output": 3.75}, {"input": 1.5, "output": 7.5}


def on_gateway(project, incumbent, candidate):
    """Both are ids in the tables, unless the test gives them a price."""
    for name in (incumbent, candidate):
        project.add_model(name, lambda asked: Say(right(asked), usage=(1000, 200)), price=None)
    project.migration |= {"incumbent": incumbent, "candidates": [candidate]}
    project.migration["budget"]["cost_ratio"] = 1.2


@pytest.fixture
def disputed(monkeypatch):
    """A model whose price rose from LOW to HIGH, which litellm's table is made to miss."""
    model = "gemini-3.8-flash"
    row = {"litellm_provider": "vertex_ai-language-models"}
    row |= {f"{side}_cost_per_token": usd / 1e6 for side, usd in LOW.items()}
    monkeypatch.setitem(catalog._raw_rows(), model, msgspec.Raw(msgspec.json.encode(row)))
    return model


def test_a_candidate_that_is_cheap_by_only_one_table_does_not_pass(project, disputed):
    on_gateway(project, "old", disputed)
    project.models["old"]["price"] = {"input": 0.8, "output": 4}
    ran = project.migrate()
    assert (ran.code, ran.check("cost_ratio")["value"]) == (1, pytest.approx(1.875))
    assert ran.candidate["price"].items() >= HIGH.items()
    assert ran.candidate["other_price"].items() >= LOW.items()
    text = project.run("migrate", "--verbose").text
    assert "0.94x by litellm's prices and 1.88x by genai-prices'" in text
    assert "$0.75/$3.75" in text and "$1.5/$7.5" in text


def test_an_incumbent_that_is_expensive_by_only_one_table_makes_no_candidate_cheap(
    project, disputed
):
    on_gateway(project, disputed, "new")
    project.models["new"]["price"] = HIGH
    ran = project.migrate()
    assert (ran.code, ran.check("cost_ratio")["value"]) == (1, pytest.approx(2))


def test_with_both_prices_in_dispute_each_model_gets_the_one_worse_for_the_candidate(
    project, monkeypatch
):
    def rates(usd):
        return {"input_cost_per_token": usd / 1e6, "output_cost_per_token": usd / 1e6}

    tables = {"old": (rates(1), rates(2)), "new": (rates(1), rates(1.8))}
    prices = {name: cross_checked(rows, ("a", "b"), {}) for name, rows in tables.items()}
    monkeypatch.setattr(Catalog, "facts", lambda _, __, model, *___: ModelFacts(prices[model]))
    on_gateway(project, "old", "new")
    ran = project.migrate()
    assert (ran.code, ran.check("cost_ratio")["value"]) == (1, pytest.approx(1.8))
    assert "0.90x by genai-prices'; 1.80x by its higher price" in project.run("migrate").text


def test_models_that_cost_the_same_by_each_table_pass(project):
    on_gateway(project, "gemini-3.6-flash", "gemini-3.8-flash")
    ran = project.migrate()
    assert (ran.code, ran.check("cost_ratio")["value"]) == (0, pytest.approx(1))


@pytest.mark.parametrize(
    ("provider", "listed_at", "model"),
    [
        ("google-ai", "google", "gemini-2.0-flash"),
        ("google-ai", "google", "gemini-2.0-flash-001"),
        ("anthropic", "anthropic", "claude-3-5-haiku-20241022"),
        ("openrouter", "openrouter", "openai/gpt-5-mini"),
        ("openrouter", "openrouter", "mistralai/mistral-small"),
    ],
)
def test_retired_models_and_openrouter_have_a_price(provider, listed_at, model):
    usage = ListedUsage(input_tokens=1000, output_tokens=100)
    listed = float(calc_price(usage, model, provider_id=listed_at).total_price)
    assert Catalog().facts(provider, model).price.costs(Usage(1000, 100))[1] == pytest.approx(
        listed
    )


@pytest.mark.parametrize("model", ["gemini-3.7-flash-ultra", "gemini-1.5-flash-max"])
def test_an_id_that_only_starts_like_a_listed_one_has_no_price(model):
    assert Catalog().facts("google-ai", model).price is None


def test_a_rate_that_one_table_lacks_is_no_disagreement():
    row = {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}
    price = cross_checked((row, row | {"cache_read_input_token_cost": 1e-7}), ("a", "b"), {})
    assert (price.rates.cached_input, price.other) == (0.1, None)


def loads_second_table(project, cache):
    project.write()
    script = (
        "import sys\nfrom testkit.project import noworse\n"
        "print(noworse('migrate').code, 'genai_prices' in sys.modules)"
    )
    env = os.environ | {"NOWORSE_CACHE": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    code, loaded = done.stdout.split()
    assert code in "01"
    return loaded == "True"


def test_a_run_whose_models_have_their_own_price_never_loads_the_second_table(project, tmp_path):
    on_gateway(project, "gpt-4o", "new")
    project.models["gpt-4o"]["price"], project.models["new"]["price"] = LOW, HIGH
    assert not loads_second_table(project, tmp_path / "cache")


def test_the_second_table_is_loaded_once_and_again_if_its_cache_is_torn(project, tmp_path):
    on_gateway(project, "gemini-3.6-flash", "gemini-3.8-flash")
    assert [loads_second_table(project, tmp_path / "cache") for _ in range(2)] == [True, False]
    (tmp_path / "cache" / "genai-prices.json").write_text('{"stamp')
    assert loads_second_table(project, tmp_path / "cache")


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NOWORSE_CACHE", str(tmp_path / "file"))
    assert Catalog().facts("google-ai", "gemini-2.0-flash").price


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("asked_for", "named", "times"),
    [(None, "priority", 2.5), ("flex", "default", 1), ("flex", None, 0.5), (None, "auto", 1)],
)
def test_a_call_is_priced_by_the_tier_that_its_reply_names(
    project, stream, asked_for, named, times
):
    on_gateway(project, "gpt-5.4", "gpt-5.5")
    project.server.models["gpt-5.5"] = lambda asked: Say(
        right(asked), usage=(1000, 100), stream=stream, service_tier=named
    )
    params = {"service_tier": asked_for, "temperature": None, "max_tokens": None}
    project.migration["candidates"] = [{"model": "gpt-5.5", "params": params}]
    if stream:
        del project.migration["function"]
        project.migration["chat"] = {}
        project.cases = [{"id": c["id"], "input": c["input"]["note"]} for c in project.cases]
    cost = project.migrate().candidate["cost_per_call"]
    assert cost == pytest.approx(times * (1000 * 5 + 100 * 30) / 1e6)


def test_anthropics_speed_and_region_are_priced_as_the_reply_names_them():
    def cost(params, *served):
        price = Catalog().facts("anthropic", "claude-opus-4-8", "", params).price
        return price.cost(Usage(1000, 100, served=served))

    assert cost({}, "inference_geo:us") == pytest.approx(1.1 * cost({}))
    assert cost({"speed": "fast"}, "speed:standard") == pytest.approx(cost({}))
    assert cost({"speed": "fast"}, "standard") == pytest.approx(cost({}, "speed:fast"))
    assert cost({"speed": "fast"}) > cost({})


@pytest.mark.parametrize(("long", "rate"), [(0, 1.25), (900, 2)])
def test_a_repeats_cache_read_costs_what_the_first_calls_cache_write_did(project, long, rate):
    seen = Counter()

    def reply(asked):
        seen[number_in(asked)] += 1
        document = reply_document(asked, Say(right(asked), usage=(1000, 0), cached=900))
        if seen[number_in(asked)] == 1:
            written = {"cache_write_tokens": 900}
            written["cache_write_tokens_details"] = {"ttl_12h_tokens": long}
            document["usage"]["prompt_tokens_details"] = written
        return Raw(200, document)

    project.server.models["new"] = reply
    project.models["new"]["price"] |= {
        "cached_input": 0.1,
        "cache_write": 1.25,
        "cache_write_1h": 2,
    }
    project.migration["concurrency"] = 1
    cost = project.migrate("--exhaustive").candidate["cost_per_call"]
    assert max(seen.values()) > 1
    assert cost == pytest.approx((100 + 900 * rate) / 1e6)


def test_tokens_that_are_written_and_read_in_one_call_are_billed_for_both(project):
    def reply(asked):
        document = reply_document(asked, Say(right(asked), usage=(1000, 0), cached=900))
        document["usage"]["prompt_tokens_details"]["cache_write_tokens"] = 900
        return Raw(200, document)

    project.server.models["new"] = reply
    project.models["new"]["price"] |= {"cached_input": 0.1, "cache_write": 0.2}
    assert project.migrate().candidate["cost_per_call"] == pytest.approx((100 + 90 + 180) / 1e6)


def test_an_alias_is_priced_under_its_own_name_where_the_second_table_has_that():
    usage = ListedUsage(input_tokens=1000, output_tokens=100)
    listed = calc_price(usage, "magistral-small-latest", provider_id="mistral").total_price
    price = Catalog().facts("mistral", "magistral-small-latest").price
    assert price.costs(Usage(1000, 100))[1] == pytest.approx(float(listed))
