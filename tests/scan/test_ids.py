"""Which words are model ids, and whose dates apply to them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.files.walk import Source
from noworse.harness.scan.ids import Finder
from noworse.harness.scan.mentions import mentions

FINDER = Finder(set())


def found(text, file="app.py"):
    return [mention.model for mention in mentions(Source(file, text), FINDER)]


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ('create(model="gpt-4o-mini")', ["gpt-4o-mini"]),
        ("gpt-4o", ["gpt-4o"]),
        ("ORDER = ['gpt-4o','gpt-4.1', `claude-2.1`]", ["gpt-4o", "gpt-4.1", "claude-2.1"]),
        ("LLM=${LLM:-gpt-4o}", ["gpt-4o"]),
        ("OPENAI_MODEL=o3\n", ["o3"]),
        ('MODELS = ["o1", "o3"]', ["o1", "o3"]),
        ("run --model acme-ft-7 --fast", ["acme-ft-7"]),
        ("model: acme-ft-7  # ours", ["acme-ft-7"]),
        ('model_name: str = "acme-ft-7"', ["acme-ft-7"]),
        ('os.getenv("LLM_MODEL", "acme7")', ["acme7"]),
        ('{"modelId": "sonar-pro"}', ["sonar-pro"]),
        (r'"source": ["chat(model=\"gpt-4o\")\n"]', ["gpt-4o"]),
        ('Agent("openai:gpt-4o")', ["gpt-4o"]),
        ('model="litellm_proxy/gpt-4o"', ["gpt-4o"]),
        ('model="meta-llama/Llama-3-70b-chat-hf"', ["meta-llama/Llama-3-70b-chat-hf"]),
        ('model="openai/gpt-oss-20b"', ["openai/gpt-oss-20b"]),
        ('pull("llama3.1:8b")', ["llama3.1:8b"]),
        ('"https://h.example/v1/models/gemini-1.5-pro:generateContent"', ["gemini-1.5-pro"]),
        ('"https://h.example/openai/deployments/gpt-4o/chat"', ["gpt-4o"]),
        ('"arn:aws:bedrock:::foundation-model/anthropic.claude-v2:1"', ["anthropic.claude-v2:1"]),
        ('#model = "gpt-4o";', ["gpt-4o"]),
        ('say("a # b", "gpt-4o")', ["gpt-4o"]),
        ('/* fast */ call("gpt-4o")', ["gpt-4o"]),
    ],
)
def test_an_id_is_found_however_code_writes_it(text, models):
    assert found(text) == models


@pytest.mark.parametrize(
    "text",
    [
        'model = "auth.User"',
        '{"model": "Corolla", "other": {"model": "mx-5"}}',
        '<input v-model="form.line1" class="text-lg">',
        "import openai\nmodel = load(path)\nmodel = layer2\nmodel: BaseModel",
        'import openai\nmodel = "weights-v2.bin"',
        'orders = ["o1", "o2"]; o3 = o1',
        'author = "Claude Monet"; sign = "gemini"; wind = "mistral"',
        'open("gpt-4-results.json")',
        'name.startswith("gpt-4-") or f"gpt-4{suffix}"',
        '# model="gpt-4o"',
        "call()  // was gpt-4o",
        'model="gpt-4o"  # noworse: ignore',
    ],
)
def test_other_words_and_comments_are_left_alone(text):
    assert found(text) == []


def test_prose_counts_only_where_it_sets_a_model():
    assert found("---\nmodel: gpt-4o\n---\nWe left gpt-4 long ago.", "agent.md") == ["gpt-4o"]


KEY = "sk-proj-" + "Zx9" * 12


@pytest.mark.parametrize(
    "line",
    [
        f'OpenAI(api_key="{KEY}", model="gpt-4o")',
        f'url = "https://me:{KEY}@h.example/gpt-4o?key={KEY}"',
        f"ROUTE=gpt-4o:{KEY}",
        f"OPENAI_MODEL={KEY}\nOTHER=gpt-4o",
        f'"{KEY}/gpt-4o"',
    ],
)
def test_no_output_holds_a_key_from_the_line(tree, line):
    tree.write({"app.py": line})
    shown = tree.run("--sarif", "out.sarif").output + (tree.root / "out.sarif").read_text()
    assert tree.column("model") == ["gpt-4o"]
    assert "Zx9" not in shown


PIECES = ["gpt-4o", "model", "=", ":", "/", '"', " ", "\n", "é😀", "-", "azure", "o1", "\\", "x7"]
PIECES += ["client<llm> A {", "provider ", "}", "models/", "sk-", "."]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.sampled_from(["a", "a.baml"])
)
def test_every_id_stands_at_the_line_and_column_given(text, file):
    for each in mentions(Source(file, text), FINDER):
        assert each.model
        assert text.split("\n")[each.line - 1].startswith(each.model, each.column - 1)


OPENAI, AZURE = ("openai", "2027-01-14"), ("azure", "2027-04-14")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('model="gpt-4o"', OPENAI),
        ('model="azure/gpt-4o"', AZURE),
        ('from openai import AzureOpenAI\nmodel="gpt-4o"', OPENAI),
        ('{"AZURE_OPENAI_KEY": "", "model": "gpt-4o"}', OPENAI),
        ('a = AzureOpenAI(); ask(model="gpt-4o")', OPENAI),
        ('X = "deepseek-pro-latest"', ("together_ai", "2026-12-09")),
        ('from azure.storage import blob\nmodel="gpt-4o"', OPENAI),
        ('a = AzureOpenAI()\nb = OpenAI()\nmodel="gpt-4o"', OPENAI),
        ('b = OpenAI()\nAzureChatOpenAI(model="gpt-4o")', AZURE),
        ('model="claude-haiku-4-5"', ("anthropic", None)),
        ('AnthropicVertex()\nmodel="claude-haiku-4-5"', ("vertex_ai", "2027-02-28")),
        ('model="claude-haiku-4-5@20251001"', ("vertex_ai", "2027-02-28")),
        ('model="gemini-2.5-flash"', ("gemini", "2026-12-01")),
        ('import vertexai\nmodel="gemini-2.5-flash"', ("vertex_ai", "2026-10-20")),
        ('modelId="mistral.mistral-7b-instruct-v0:2"', ("bedrock", "2027-03-30")),
        ('model="ft:gpt-4o-2024-08-06:acme::9aBc"', OPENAI),
    ],
)
def test_the_date_is_that_of_the_provider_in_the_text(tree, text, expected):
    assert tree.write({"app.py": text}).column("provider", "shutdown") == [expected]


@pytest.mark.parametrize(
    "sign", ['AZURE_OPENAI_KEY = ""', "# TODO: try AzureOpenAI()", "OPENROUTER_KEY = None"]
)
def test_a_sign_of_another_provider_does_not_hide_a_retired_model(tree, sign):
    tree.write({"app.py": f'{sign}\nask(model="gpt-3.5-turbo")'})
    assert tree.run("--fail-within", "60").exit_code == 1
    assert tree.column("status") == ["retired"]


@pytest.mark.parametrize(
    "model",
    ["sonar-pro", "sonar-reasoning", "sonar-large-32k-online", "qwen-turbo", "tts-1", "sora-2"],
)
def test_an_id_of_any_kind_is_found_outside_a_model_setting(tree, model):
    assert tree.write({"app.py": f'CHOICES = ["{model}"]'}).column("model") == [model]


def test_sonarqube_is_no_model(tree):
    tree.write({"ci.sh": "sonar-scanner -Dsettings=sonar-project.properties"})
    assert tree.column("model") == []


def test_each_baml_client_has_its_own_provider(tree):
    source = """client<llm> A {
  provider azure-openai
  options { deployment_id "gpt-4o" }
}
client<llm> B {
  // provider azure-openai
  provider "openai"
  options {
    model gpt-4o
  }
}
client<llm> C {
  provider openai-generic
  options { base_url "http://127.0.0.1:1/v1" model "ours" }
}
client<llm> D { provider openai options { model env.MODEL } }
class Car { model string }
function F(car: Car) -> string {
  client "anthropic/claude-sonnet-4-5"
  prompt #"Name the model of {{ car }}"#
}"""
    assert tree.write({"a.baml": source}).column("line", "model", "provider", "status") == [
        (3, "gpt-4o", "azure", "deprecated"),
        (9, "gpt-4o", "openai", "deprecated"),
        (14, "ours", None, "unknown"),
        (19, "claude-sonnet-4-5", "anthropic", "retired"),
    ]


def test_a_model_that_only_resellers_still_list_is_unknown(tree):
    tree.write({"app.py": 'x = "claude-3-5-sonnet-20241022"\ny = "claude-3-haiku"'})
    assert tree.column("status") == ["unknown", "unknown"]
