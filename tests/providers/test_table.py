"""Every spelling of every provider, and each of its keys, works for each kind of task."""

import asyncio

import pytest

from noworse.core.providers import BY_NAME, GENERIC
from testkit.project import noworse, right
from tests.tasks.helpers import one_call, plan_of

PRICE = {"price": {"input": 1, "output": 2}}
GATEWAY = "http://127.0.0.1:1/v1"
PATHS = {"anthropic": "", "bedrock": "", "azure": "", "gemini": "/v1beta"}
AWS = "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=sk-secret\nAWS_REGION=us-east-1\n"
# Vertex AI asks Google for a token before any call, so it cannot be called on loopback.
SPELLINGS = [
    (spelling, key)
    for spelling, provider in BY_NAME.items()
    if provider.name not in (GENERIC, "vertex_ai")
    for key in provider.keys or [None]
]


@pytest.fixture(params=["function", "chat"])
def either(request, project):
    if request.param == "chat":
        del project.migration["function"]
        project.add_model("old")
        project.migration |= {"chat": {}, "incumbent": "old"}
        project.cases = [{"input": "Paid 3.50 at Shop 3", "expect": {"text": "any"}}]
    return project


@pytest.mark.parametrize(("spelling", "key"), SPELLINGS)
def test_a_model_is_called_at_its_providers_address_with_its_key(either, server, spelling, key):
    provider = BY_NAME[spelling]
    address = f"{provider.url_variables[-1]}={server.root}{PATHS.get(provider.name, '/v1')}\n"
    credentials = f"{key}=sk-secret\n" if key else AWS
    either.file(".env", address + credentials)
    either.models[f"{provider.name}/next"] = PRICE
    either.migration["candidates"] = [f"{spelling}/next"]
    server.models["next"] = right
    trial, halted = asyncio.run(one_call(either.write()))
    assert (trial.outcome, halted) == ("answered", None)
    [asked] = server.asked
    assert not key or "sk-secret" in f"{asked.headers} {asked.path}"


@pytest.mark.parametrize("spelling", ["vertex_ai", "vertex-ai"])
def test_vertex_needs_only_its_variables(either, spelling):
    either.file(".env", "VERTEXAI_PROJECT=shop\nVERTEXAI_LOCATION=us-central1\n")
    either.migration["candidates"] = [f"{spelling}/gemini-2.5-flash"]
    [candidate] = plan_of(either).candidates
    assert candidate.facts.price and not candidate.missing_keys


@pytest.mark.parametrize("address", ["", f"GROQ_API_BASE={GATEWAY}\nDEEPINFRA_API_BASE={GATEWAY}"])
def test_a_vendor_in_openais_format_has_its_list_price_and_names_its_key(either, address):
    either.file(".env", address)
    either.migration["candidates"] = ["groq/openai/gpt-oss-120b"]
    [candidate] = plan_of(either).candidates
    assert candidate.facts.price.source.endswith("groq/openai/gpt-oss-120b")
    assert candidate.missing_keys == ("GROQ_API_KEY",)
    assert either.server.url not in candidate.bundle.endpoint


def test_an_unknown_provider_gets_the_nearest_name(either):
    either.migration["candidates"] = ["grok/llama"]
    ran = either.run("check")
    assert ran.code == 2 and "Did you mean `groq`?" in ran.text


def test_apply_writes_a_client_for_a_vendor_that_baml_has_no_name_for(project, server):
    project.file(".env", f"GROQ_API_BASE={server.root}/groq\nGROQ_API_KEY=sk-secret")
    project.migration["candidates"] = ["groq/new"]
    assert project.migrate().code == 0
    assert noworse("apply").code == 0
    source = (project.root / "baml_src/main.baml").read_text()
    assert "base_url env.GROQ_API_BASE" in source and "api_key env.GROQ_API_KEY" in source
    assert "already on" in noworse("apply").text


def test_a_vendors_variable_does_not_price_another_server_at_the_same_address(either, server):
    either.file(".env", f"DEEPINFRA_API_BASE={server.url}")
    either.add_model("openai/gpt-oss-120b", price=None)
    either.migration["candidates"] = ["openai/gpt-oss-120b"]
    assert either.run("check", "--json").findings("unpriced")


def test_a_candidate_that_would_reach_the_incumbents_deployment_is_refused(either, server):
    either.file(".env", f"AZURE_API_KEY=k\nAZURE_API_BASE={server.root}/openai/deployments/old")
    either.migration |= {"incumbent": "azure/gpt-4o", "candidates": ["azure/gpt-4o-mini"]}
    ran = either.migrate()
    assert ran.code == 4 and ran.findings("same_deployment") and not server.asked


@pytest.mark.parametrize(
    ("address", "message"),
    [("", "Set AZURE_API_BASE"), (f"{GATEWAY}?api-key=sk-secret", "cannot take the query")],
)
def test_an_address_that_baml_cannot_use_is_named_and_not_shown(project, address, message):
    project.file(".env", f"AZURE_API_KEY=k\nAZURE_API_BASE={address}")
    project.migration["candidates"] = ["azure/gpt-4o"]
    ran = project.run("check")
    assert ran.code == 2 and message in ran.text and "sk-secret" not in ran.text
