"""The repository's own project. Nothing here calls a model."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from noworse.baml.project import Project
from noworse.baml.runtime import Runtime
from testkit.project import noworse

ROOT = Path(__file__).parents[3]
KEYS = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"], "unused")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    for folder in ("baml_src", "corpus"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "migrations.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def cases(name):
    return list(map(json.loads, (ROOT / f"corpus/{name}.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize("name", ["expense", "receipts"])
def test_each_example_passes_the_check(copy, name):
    assert noworse("check", name, "--json").migration["verdict"] == "pass"


def test_baml_generates_a_client_from_the_examples(copy):
    baml = Path(sys.executable).with_name("baml-cli")
    subprocess.run([baml, "generate", "--from", "baml_src"], check=True, capture_output=True)
    assert "def ReviewReceipt" in (copy / "baml_client/sync_client.py").read_text("utf-8")


@pytest.mark.parametrize("client", ["CandSonnet5", "CandGemini36Flash"])
def test_a_hosted_candidate_is_sent_no_temperature_and_is_told_not_to_think(client):
    runtime = Runtime(Project.load(ROOT / "baml_src"), "ReviewReceipt", client, KEYS)
    body = runtime.request({"receipt": "Tea 2.00"}).body
    assert b"temperature" not in body
    assert b'"thinking":{"type":"disabled"}' in body or b'"thinkingLevel":"minimal"' in body


def test_the_example_env_file_names_every_key_that_a_client_reads():
    clients = Project.load(ROOT / "baml_src").clients.values()
    lines = (ROOT / ".env.example").read_text().splitlines()
    named = {line.removesuffix("=") for line in lines if not line.startswith("#")}
    assert named == {variable for client in clients for variable in client.variables}


def test_every_expected_vendor_stands_in_its_note():
    notes = cases("expense")
    assert len(notes) >= 100
    assert [c["id"] for c in notes if c["expect"]["vendor"] not in c["input"]["note"]] == []
