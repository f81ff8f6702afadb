"""promptfoo's assertions that need another program: Ruby, a parser of SQL, or embeddings."""

import json
import shutil
from pathlib import Path

import pytest

from testkit.project import noworse
from testkit.server import Raw, error
from tests.init.from_promptfoo import asking, passes, plans, start, trust

pytestmark = pytest.mark.usefixtures("empty_folder")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="There is no Node.js.")
needs_ruby = pytest.mark.skipif(not shutil.which("ruby"), reason="There is no Ruby.")

# It takes what starts with SELECT, and whose last word is a name on the list.
PARSER = """
exports.Parser = class {
  astify(sql, { database }) {
    if (database !== "MySQL") throw Error(`${database} is unknown`);
    if (!sql.startsWith("SELECT")) throw Error();
  }
  whiteListCheck(sql, names, { type }) {
    if (!names.includes(`${type}::null::${sql.split(" ").pop()}`)) throw Error();
  }
};
"""


@needs_ruby
@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"value": "output.length < 3"}, "éé", "abc"),
        ({"value": "puts 1\n{ 'pass' => output == context['vars']['text'] }"}, "cat", "dog"),
        ({"value": "Float(output)", "threshold": 0.5}, "0.5", "no number"),
        ({"value": "file://a.rb"}, "a", "b"),
        ({"value": "File.read('words.txt').split.include?(output)"}, "é", "b"),
        ({"value": "given = context\n!given['prompt'].to_s.include?(output)"}, "dog", "cat"),
        ({"value": "file://a.rb:is_long", "config": {"least": 2}}, "ab", "a"),
    ],
)
def test_ruby_runs_once_it_is_trusted(check, good, bad):
    Path("a.rb").write_text(
        "def get_assert(output, context)\n output == 'a'\nend\n"
        "def is_long(output, context)\n output.length >= context['config']['least']\nend\n"
    )
    Path("words.txt").write_text("é a", encoding="utf-8")
    start([asking({"type": "ruby", **check})])
    assert "not trusted" in noworse("check").text
    trust()
    assert (passes(good), passes(bad)) == (True, False)


@needs_ruby
def test_ruby_that_cannot_be_loaded_says_why():
    start([asking({"type": "ruby", "value": "require 'no_such_gem'\ntrue"})])
    trust()
    (plan,) = plans()
    (miss,) = plan.scorer.score(plan.cases[0], {"text": "a"}, 1)
    assert "cannot load such file -- no_such_gem" in miss.error


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "return len(output) < 3\n"),
        ("python", "size = len(output); return size < 3\n"),
        ("python", "len(output) < len('; return') - 5\n"),
        pytest.param("javascript", "const size = output.length; size < 3;\n", marks=needs_node),
        pytest.param(
            "javascript", "let {prompt} = context; !prompt.match(output)", marks=needs_node
        ),
    ],
)
def test_code_of_one_line_may_hold_statements(language, code):
    start([asking({"type": language, "value": code})])
    trust()
    assert (passes("ok"), passes("cat")) == (True, False)


def install_parser():
    (package := Path("node_modules/node-sql-parser")).mkdir(parents=True)
    (package / "index.js").write_text(PARSER)


@needs_node
@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"type": "is-sql"}, "SELECT a, b FROM t", "SELECT a b FROM t"),
        ({"type": "is-sql"}, "SELECT DISTINCT a FROM t", "SELECT distinct_a b FROM t"),
        ({"type": "is-sql"}, "SELECT `a`", "SELECT `a"),
        ({"type": "not-is-sql"}, "No", "SELECT 1"),
        ({"type": "contains-sql"}, "So:\n```sql\nSELECT 1\n```", "So: SELECT 1"),
        (
            {"type": "is-sql", "value": {"allowedTables": ["table::null::t"]}},
            "SELECT t",
            "SELECT u",
        ),
        ({"type": "is-sql", "value": {"allowedColumns": ["column::t::a"]}}, "SELECT a", "SELECT b"),
    ],
)
def test_sql_is_judged_by_the_projects_own_parser(check, good, bad):
    install_parser()
    start([asking(check)])
    assert "not trusted" in noworse("check").text
    trust()
    assert (passes(good), passes(bad)) == (True, False)


@needs_node
def test_without_the_parser_of_sql_nothing_runs(server):
    start([asking({"type": "is-sql"})])
    trust()
    ran = noworse("migrate")
    assert (ran.code, "npm install node-sql-parser" in ran.text, server.asked) == (2, True, [])
    assert "module:function" not in ran.text


@needs_node
@pytest.mark.parametrize(
    ("rules", "cause"),
    [({"databaseType": "Postgres"}, "Postgres is unknown"), ({"allowedTables": ["t("]}, "/t(/")],
)
def test_with_settings_that_would_fail_all_sql_nothing_runs(server, rules, cause):
    install_parser()
    start([asking({"type": "is-sql", "value": rules})])
    trust()
    ran = noworse("migrate")
    assert (ran.code, cause in ran.text, server.asked) == (2, True, [])


def embedded(asked):
    """In the form of every vendor at once."""
    words = {"cat": [1, 0], "kitten": [4, 3], "dog": [3, 4]}
    (vector,) = (words[word] for word in words if f'"{word}"' in json.dumps(asked.body))
    own = [{"values": vector}] if "requests" in asked.body else {"float": [vector]}
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    body = {"data": data, "embedding": vector, "embeddings": own, "inputTextTokenCount": 1}
    return Raw(body=body | {"usage": {"prompt_tokens": 1, "total_tokens": 1}})


@pytest.fixture
def vendors(empty_folder, server, monkeypatch):
    """Their keys are only in `.env`. Whatever is not sent to the server has no way out."""
    for name in ("AZURE", "BEDROCK", "COHERE", "VOYAGE"):
        monkeypatch.setenv(f"{name}_API_BASE", server.root)
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, server.root)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    keys = ("AZURE_OPENAI_API_KEY", "COHERE_API_KEY", "VOYAGE_API_KEY")
    with Path(".env").open("a") as file:
        for name in (*keys, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name, raising=False)
            file.write(f"{name}=sk-secret\n")


TITAN = {"id": "bedrock:embeddings:amazon.titan-embed-text-v2:0", "config": {"region": "eu-west-3"}}


@pytest.mark.usefixtures("vendors")
@pytest.mark.parametrize(
    ("provider", "model", "sign"),
    [
        ("cohere:embedding:embed-english-v3.0", "embed-english-v3.0", "classification"),
        ("voyage:voyage-3-large", "voyage-3-large", "Bearer sk-secret"),
        ("azure:embeddings:mine", "mine", "/deployments/mine/"),
        ("google:embedding:gemini-embedding-001", None, "gemini-embedding-001"),
        (TITAN, None, "/eu-west-3/bedrock/"),
    ],
)
def test_similar_asks_the_vendor_that_the_suite_names(server, provider, model, sign):
    start([asking({"type": "similar", "value": "cat", "provider": provider})])
    server.models[model] = embedded
    assert (passes("kitten"), passes("dog")) == (True, False)
    assert [sign in str(asked) for asked in server.asked] == [True] * 3


@pytest.mark.usefixtures("vendors")
def test_a_vendors_refusal_is_an_outage_that_quotes_no_key(server):
    start([asking({"type": "similar", "value": "cat", "provider": "voyage:voyage-3"})])
    server.models["voyage-3"] = error(401, "Bad key sk-secret")
    (plan,) = plans()
    (miss,) = plan.scorer.score(plan.cases[0], {"text": "a"}, 1)
    assert miss.outage and "AuthenticationError" in miss.error
    assert "sk-secret" not in str(miss)


def test_the_next_step_after_a_broken_assertion_is_not_to_label_answers(server):
    sound, broken = {"type": "contains", "value": "a"}, {"type": "python", "value": "1 / 0"}
    start([asking(sound if number % 4 else broken, text=str(number)) for number in range(24)])
    trust()
    server.models = {"gpt-4o": "a", "gpt-4.1-mini": "a mess"}
    ran = noworse("migrate", "--no-optimize")
    assert (ran.code, "raised an error on every answer" in ran.text) == (3, True)
    assert "Next: Do what the reasons above say" in ran.text
