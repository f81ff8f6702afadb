"""Each id that `init` proposes can be called."""

import re

import pytest

from noworse.harness.scan.alternatives import proposals
from testkit.project import noworse

INCUMBENTS = [
    ("openai", "gpt-4o"),
    ("anthropic", "claude-sonnet-4-5"),
    ("google-ai", "gemini-2.5-flash"),
    ("google-ai", "gemini-2.0-flash"),
    ("aws-bedrock", "anthropic.claude-3-5-sonnet-20240620-v1:0"),
    ("openai-generic", "grok-3"),
    ("openai-generic", "sonar-pro"),
    ("openai-generic", "command-r-plus"),
]


@pytest.mark.parametrize(("provider", "model"), INCUMBENTS)
def test_each_proposal_has_a_provider_a_price_and_a_real_id(project, provider, model):
    names = list(proposals(provider, model))
    assert bool(names) is (model not in ("sonar-pro", "command-r-plus"))
    assert not [name for name in names if re.search(r"gemma|bedrock/(anthropic|claude)", name)]
    project.migration["candidates"] = names or ["New"]
    ran = project.run("check", "--json")
    assert not ran.findings("unpriced") + ran.findings("will_be_rejected")


def test_the_chat_example_needs_no_edit_for_its_candidates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert noworse("init").code == 0
    ran = noworse("check", "--json")
    assert ran.findings("adapted")
    assert not ran.findings("will_be_rejected")
