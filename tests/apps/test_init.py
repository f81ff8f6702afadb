"""`init` beside an app leaves only its entry point and its cases to fill in."""

import json

import pytest
import yaml

from testkit.apps import EXTRACTOR
from testkit.project import noworse

APPS = [
    ("a.py", "from openai import OpenAI\nask(model='gpt-4o')", "OpenAI's", "openai/gpt-4o"),
    ("a.py", "import os, anthropic\nM = 'claude-haiku-4-5'", "Anthropic's", "anthropic/claude-"),
    ("a.py", "from google import genai\nM = 'gemini-2.5-flash'", "Google's", "gemini/gemini-2.5"),
    ("a.py", "from pydantic_ai import Agent\nAgent('openai:gpt-4o')", "Pydantic AI", "openai/gpt"),
    (
        "src/a.ts",
        "import { openai } from '@ai-sdk/openai';\nopenai('gpt-4o');",
        "Vercel",
        "openai/",
    ),
]


def written(root):
    return yaml.safe_load((root / "migrations.yaml").read_text())["migrations"]["app"]


@pytest.mark.parametrize(("name", "code", "sdk", "incumbent"), APPS)
def test_it_finds_the_sdk_and_the_model(tmp_path, name, code, sdk, incumbent):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(code)
    ran = noworse("init", tmp_path)
    assert ran.code == 0 and sdk in ran.text
    assert written(tmp_path)["incumbent"].startswith(incumbent)
    assert ("call" in written(tmp_path)["app"]) == name.endswith(".py")
    lines = (tmp_path / "migrations.yaml").read_text().partition("    budget:")[0].splitlines()
    assert len([line for line in lines if not line.startswith("#")]) <= 6


def test_env_outranks_a_default_and_prose_tests_and_embeddings_count_for_nothing(tmp_path):
    (tmp_path / "a.py").write_text("import openai\nM = 'gpt-4o'\nE = 'text-embedding-3-small'")
    (tmp_path / ".env").write_text("MODEL=gpt-4o-mini\n")
    for name in ("README.md", "test_a.py"):
        (tmp_path / name).write_text("model = 'gpt-4.1'")
    said = noworse("init", tmp_path).text
    assert written(tmp_path)["incumbent"] == "openai/gpt-4o-mini"
    assert "gpt-4o (a.py:2)" in said and "gpt-4.1" not in said and "embedding" not in said


@pytest.mark.parametrize(
    ("name", "text", "variable"),
    [
        (".env", "export M='openai:gpt-4o'\nSMALL=gpt-4o-mini\nM=gpt-4o", "M"),
        (".env", "M=gpt-4o\nN=gpt-4o", None),
        ("b.py", "model = os.getenv('M', 'gpt-4o')", "M"),
        ("b.py", "model = os.environ.get('M') or 'gpt-4o'", "M"),
        ("b.mjs", "const model = process.env.M ?? 'gpt-4o'", "M"),
        ("b.py", "model = 'gpt-4o'", None),
    ],
)
def test_an_app_that_reads_its_model_from_a_variable_is_given_the_real_id(
    tmp_path, name, text, variable
):
    """Frameworks add parameters by the id, so a swap in the proxy would judge other requests."""
    (tmp_path / "a.py").write_text("import openai")
    (tmp_path / name).write_text(text)
    assert noworse("init", tmp_path).code == 0
    assert written(tmp_path)["app"].get("model_env") == variable


def test_an_app_whose_model_is_not_in_its_files_is_asked_for_it(tmp_path):
    (tmp_path / "a.py").write_text("import openai")
    assert "`incumbent`" in noworse("init", tmp_path).text
    assert written(tmp_path)["incumbent"] == "PROVIDER/MODEL"


def test_an_app_on_a_model_of_its_own_is_told_where_to_list_it(tmp_path):
    (tmp_path / "a.py").write_text("import openai")
    noworse("init", tmp_path)
    spec = tmp_path / "migrations.yaml"
    text = spec.read_text().replace('call: ""', "call: a:b").replace("PROVIDER/MODEL", "ours")
    spec.write_text(text.replace("[]", "[openai/gpt-4o]"))
    (tmp_path / "corpus/app.jsonl").write_text('{"input": {}, "expect": 1}')
    assert "`models:`, with its `base_url` or `local`" in noworse("check", "--spec", spec).text


def test_with_the_entry_point_and_cases_filled_in_the_spec_reaches_a_verdict(app):
    app.code(EXTRACTOR.replace('"old"', '"gpt-4o"'))
    app.file(".env", f"OPENAI_BASE_URL={app.server.url}\nOPENAI_API_KEY=real-key-123\n")
    assert noworse("init").code == 0
    assert "module:function" in noworse("check").text
    spec, first = app.root / "migrations.yaml", written(app.root)["candidates"][0]
    spec.write_text(spec.read_text().replace('call: ""', 'call: "app:extract"'))
    app.file("corpus/app.jsonl", "".join(json.dumps(each) + "\n" for each in app.cases))
    spec.write_text(spec.read_text().replace("0.05", "0.2\n      p95_ratio: 1000"))
    for name in ("gpt-4o", first.partition("/")[2]):
        app.add_model(name)
    ran = noworse("migrate", "--json", "--candidate", first)
    assert ran.code == 0, ran.text
