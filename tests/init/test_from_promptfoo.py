"""From a promptfoo configuration to a migration that asks what promptfoo asked."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from noworse.harness.spec.workspace import load_workspace
from testkit.project import noworse
from testkit.server import Raw, error
from tests.init.from_promptfoo import asking, passes, plans, start, trust
from tests.logs.entries import TOOLS, user

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="There is no Node.js.")

pytestmark = pytest.mark.usefixtures("empty_folder")


def calling(order):
    return {"text": "", "calls": [{"name": "get_order", "args": {"order_id": order}}]}


def test_a_suite_with_a_table_fails_a_worse_provider_with_no_edit(server):
    rows = "".join(f"German,w{n},contains: W{n}\n" for n in range(80))
    Path("tests.csv").write_text(f"language,text,__expected\n{rows}")
    assert start("file://tests.csv").code == 0
    server.models = {"gpt-4o": lambda asked: asked.last.upper(), "gpt-4.1-mini": "Nein"}
    assert noworse("migrate", "--no-optimize").code == 1
    assert {asked.last for asked in server.asked} <= {f"Say in German: w{n}" for n in range(80)}


def test_each_prompt_is_a_migration_that_sends_what_promptfoo_sent(server):
    Path("two.txt").write_text("One {{text}}\n---\nTwo {{ text | upper }}{{ missing }}\n")
    chat = [{"role": "system", "content": "Speak {{language}}."}, user("{{text}}")]
    Path("chat.json").write_text(json.dumps(chat))
    start([asking(text='a "b"')], prompts=["file://two.txt", "chat.json", "Last {{text}}\n"])
    server.models = dict.fromkeys(("gpt-4o", "gpt-4.1-mini"), "Ja")
    noworse("migrate", "--no-optimize")
    assert {tuple(asked.messages) for asked in server.calls("gpt-4o")} == {
        (("user", 'One a "b"'),),
        (("user", 'Two A "B"'),),
        (("system", "Speak German."), ("user", 'a "b"')),
        (("user", 'Last a "b"\n'),),
    }


def test_each_provider_keeps_its_own_settings():
    Path("tools.json").write_text(json.dumps(TOOLS))
    first = {
        "id": "openai:chat:gpt-4o",
        "config": {"temperature": 0.2, "tools": "file://tools.json"},
    }
    other = {"id": "anthropic:messages:claude-haiku-4-5", "config": {"max_tokens": 50}}
    private = {"id": "https://example.test/?key=hush", "config": {"apiKey": "hush"}}
    ran = start([asking({"type": "is-valid-openai-tools-call"})], providers=[first, other, private])
    (plan,) = plans()
    assert (plan.incumbent.bundle.params, len(plan.incumbent.bundle.tools)) == (
        {"temperature": 0.2},
        1,
    )
    assert [(each.name, each.bundle.params) for each in plan.candidates] == [
        ("anthropic/claude-haiku-4-5", {"max_tokens": 50})
    ]
    assert ("was left out" in ran.text, "hush" in ran.text) == (True, False)


def test_rubrics_go_to_the_judge_and_two_of_one_input_stay_two():
    kind, true = (
        {"type": "llm-rubric", "value": "Is kind"},
        {"type": "factuality", "value": "Katze"},
    )
    start([asking(kind), asking(kind, true)])
    (plan,) = plans()
    one, both = (case.rubric for case in plan.cases)
    assert (one, "Is kind" in both, "Katze" in both) == ("Is kind", True, True)
    assert noworse("check").code == 0


@pytest.mark.parametrize(
    ("grader", "judge"),
    [
        ("gpt-4o", "gpt-4o"),
        ("gpt-4.1", "gpt-4.1"),
        ("gpt-4o-mini", None),
        ("gpt-4.1-mini", None),
        ("gpt-4o-mini-2024-07-18", None),
    ],
)
def test_the_grader_is_the_judge_unless_it_would_grade_its_own_answers(grader, judge):
    start(
        [asking({"type": "llm-rubric", "value": "Is kind"})],
        providers=["openai:gpt-4o-mini", {"id": "openai:gpt-4.1-mini", "config": {"seed": 1}}],
        defaultTest={"options": {"provider": f"openai:{grader}"}},
    )
    (plan,) = plans()
    assert (plan.judge_model and plan.judge_model.bundle.model) == judge


def test_code_does_not_run_until_the_spec_trusts_it():
    Path("check.py").write_text("open('ran', 'w')\ndef get_assert(output, context): return True")
    start([asking({"type": "python", "value": "file://check.py"})])
    ran = noworse("check")
    assert (ran.code, "not trusted" in ran.text, Path("ran").exists()) == (2, True, False)
    trust()
    assert passes("x")


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"type": "python", "value": "context['vars']['text'] in output"}, "a cat", "a dog"),
        ({"type": "python", "value": "n = len(output)\nreturn n / 4", "threshold": 0.5}, "ab", "a"),
        ({"type": "python", "value": "{'pass': output == 'a', 'score': 1}"}, "a", "b"),
        ({"type": "is-json", "value": {"required": ["a"]}}, '{"a": 1}', '{"b": 1}'),
        ({"type": "is-json"}, "[1]", "NaN"),
        ({"type": "not-is-json"}, "a", "[1]"),
        ({"type": "contains-json"}, 'So: {"a": 1}.', "So: [1]."),
        ({"type": "contains-json", "value": {"required": ["a"]}}, '{"b": 1} {"a": 1}', '{"b": 1}'),
        ({"type": "equals", "value": {"a": 1, "b": True}}, '{"b":true,"a":1}', '{"a":1,"b":1}'),
        ({"type": "python", "value": "output in context['prompt']"}, "German: cat", "dog"),
        ({"type": "starts-with", "value": "a", "transform": "output.trim()"}, " a", "ba"),
        (
            {"type": "assert-set", "assert": [{"type": "contains", "value": "a", "weight": 2}]},
            "a",
            "",
        ),
        *(
            pytest.param({"type": "javascript", "value": code}, good, bad, marks=needs_node)
            for code, good, bad in [
                ("output.includes(context.vars.text)", "a cat", "a dog"),
                ("console.log(1);\nreturn JSON.parse(output).a", '{"a": 0.1}', "no JSON"),
                ("file://check.js", "ab", "a"),
                ("file://check.js:short", "a", "ab"),
            ]
        ),
    ],
)
def test_an_assertion_keeps_its_meaning(check, good, bad):
    module = (
        "module.exports = (o) => o.length > 1; module.exports.short = async (o) => o.length < 2"
    )
    Path("check.js").write_text(module)
    start([asking(check)])
    if check["type"] in ("python", "javascript"):
        trust()
    assert (passes(good), passes(bad)) == (True, False)


@needs_node
@pytest.mark.parametrize(
    ("provider", "key", "transform"),
    [
        ("openai:gpt-4o", "tools", "JSON.parse(output[0].function.arguments).order_id"),
        ("openai:gpt-4o", "functions", "JSON.parse(output.arguments).order_id"),
        ("openai:responses:gpt-4o", "tools", "JSON.parse(JSON.parse(output).arguments).order_id"),
        ("anthropic:claude-haiku-4-5", "tools", "JSON.parse(output).input.order_id"),
        ("google:gemini-2.5-pro", "tools", "output[0].functionCall.args.order_id"),
        ("ollama:chat:llama3.2", "tools", "JSON.parse(output[0].function.arguments).order_id"),
    ],
)
def test_a_transform_sees_tool_calls_as_the_suites_provider_gave_them(provider, key, transform):
    check = {"type": "equals", "value": "A1", "transform": transform}
    start([asking(check)], providers=[{"id": provider, "config": {key: TOOLS}}])
    assert "not trusted" in noworse("check", "say_language_text").text
    trust()
    assert (passes(calling("A1")), passes(calling("B2")), passes("A1")) == (True, False, False)


@needs_node
def test_the_tests_transform_comes_before_the_assertions_own():
    Path("first.py").write_text("def get_transform(output, context): return output.split()")
    check = {"type": "not-icontains-any", "value": "x, y", "transform": "output[1]"}
    start([asking(check, options={"transform": "file://first.py"})])
    trust()
    assert (passes("x a"), passes("a X"), passes("a")) == (True, False, False)


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"type": "contains", "value": '"name":"get_order"'}, calling("A1"), "get_order"),
        ({"type": "not-contains", "value": "A1"}, "Sorry", calling("A1")),
        ({"type": "finish-reason", "value": "tool_calls"}, calling("A1"), {"calls": []}),
        ({"type": "finish-reason", "value": "stop"}, {"calls": []}, calling("A1")),
    ],
)
def test_an_assertion_on_text_reads_the_tool_calls_too(check, good, bad):
    start([asking(check)], providers=[{"id": "openai:gpt-4o", "config": {"tools": TOOLS}}])
    assert (passes(good), passes(bad)) == (True, False)


@pytest.mark.parametrize(
    ("check", "config"),
    [
        ({"type": "contains", "value": "a"}, {"tools": TOOLS, "functionToolCallbacks": {"a": "b"}}),
        ({"type": "llm-rubric", "value": "kind", "transform": "output.reply"}, {}),
        ({"type": "similar", "value": "a", "provider": "sagemaker:embedding:own"}, {}),
        ({"type": "contains", "value": '"a":1'}, {"response_format": {"type": "json_object"}}),
        ({"type": "finish-reason", "value": "length"}, {}),
        ({"type": "cost"}, {}),
        ({"type": "is-sql", "value": "MySQL"}, {}),
    ],
)
def test_an_assertion_that_would_mean_something_else_leaves_its_test_out(check, config):
    start([asking(check), asking(text="b")], providers=[{"id": "openai:gpt-4o", "config": config}])
    assert "test 1," in Path("promptfoo_skipped.txt").read_text()


def test_a_candidate_that_costs_more_than_a_tests_limit_misses_it(server):
    checks = [{"type": "cost", "threshold": 5e-05}, {"type": "contains", "value": "Ja"}]
    models = ["gpt-4.1-nano", "gpt-4o-mini", "gpt-4o"]
    start([asking(*checks, text=n) for n in range(80)], providers=[f"openai:{m}" for m in models])
    server.models = dict.fromkeys(models, "Ja " * 10)
    cheap, expensive = noworse("migrate", "--no-optimize", "--json").migration["candidates"]
    assert ("cost_1" in str(cheap["reasons"]), cheap["accuracy"]) == (False, 1)
    assert (expensive["verdict"], expensive["accuracy"]) == ("fail", 0)


def embedded(asked):
    vectors = {"cat": [1, 0], "kitten": [4, 3], "dog": [3, 4], "car": [0, 1]}
    return Raw(body={"data": [{"embedding": vectors[asked.body["input"]]}]})


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"type": "similar", "value": "cat"}, "kitten", "dog"),
        ({"type": "similar", "value": "cat", "threshold": 0.6}, "dog", "car"),
        ({"type": "similar", "value": ["cat", "car"], "threshold": 0.9}, "car", "dog"),
        ({"type": "not-similar", "value": "cat"}, "dog", "kitten"),
    ],
)
def test_similar_compares_embeddings_with_its_threshold(server, check, good, bad):
    start([asking(check)])
    noworse("check")
    assert server.asked == []
    server.models["text-embedding-3-large"] = embedded
    assert (passes(good), passes(bad)) == (True, False)


def test_embeddings_that_are_refused_count_against_neither_model(server):
    start([asking({"type": "similar", "value": "cat"})])
    server.models["text-embedding-3-large"] = error(401, "Bad key")
    (plan,) = plans()
    assert [miss.outage for miss in plan.scorer.score(plan.cases[0], {"text": "a"}, 1)] == [True]


def test_variables_come_from_files_and_from_each_other():
    for name, text in {"a.sql": "SELECT 1\n", "b.sql": "SELECT 2", "c.yaml": "a: 1"}.items():
        Path(name).write_text(text)
    texts = ["file://*.sql", "file://c.yaml", "in {{language}}\n", "file://.env"]
    start([asking(text=text) for text in texts])
    found = [case.input["text"] for case in plans()[0].cases]
    assert found == ["SELECT 1", "SELECT 2", '{"a":1}', "in German"]


@pytest.mark.parametrize("url", ["{{text}}", "data:image/png;base64,{{ text }}"])
def test_an_image_fills_the_part_that_the_prompt_has_for_it(url):
    Path("a.png").write_bytes(b"PNG")
    chat = json.dumps([user([{"type": "image_url", "image_url": {"url": url}}])])
    start([asking(text="file://a.png")], prompts=[chat, "Say {{text}}"])
    ((case,),) = (plan.cases for plan in plans())
    assert case.input["messages"][0]["content"][0]["image_url"] == {
        "url": "data:image/png;base64,UE5H"
    }


def test_a_blank_cell_asks_nothing_and_a_misspelt_column_is_named():
    Path("tests.csv").write_text("language,text,__expected,__Expected2\nGerman,cat, ,Katze")
    assert "`__Expected2`" in start("file://tests.csv").text
    assert plans()[0].cases[0].expect == {}


def test_scenarios_and_references_are_written_out():
    test = {"vars": {"text": "cat"}, "assert": [{"$ref": "#/assertionTemplates/word"}]}
    words = {"German": "Katze", "French": "chat"}
    config = [{"vars": {"language": name, "word": word}} for name, word in words.items()]
    templates = {"word": {"type": "equals", "value": "{{word}}"}}
    start([], scenarios=[{"config": config, "tests": [test]}], assertionTemplates=templates)
    assert {case.input["language"]: case.expect["text"] for case in plans()[0].cases} == words


def test_every_test_that_is_left_out_is_named():
    others = [asking({"type": "moderation"}, text=f"t{n}") for n in range(9)]
    start([asking({"type": "contains", "value": "a"}), *others])
    lines = Path("promptfoo_skipped.txt").read_text().splitlines()
    assert [f"test {n}," in line and "moderation" in line for n, line in enumerate(lines, 2)] == [
        True
    ] * 9
    assert list(load_workspace().spec.uncovered_call_sites) == ["skipped_tests"]


def test_a_test_that_gives_none_of_the_prompts_variables_is_not_sent_empty():
    assert start([{"text": "cat"}, {"vars": {"Text": "cat"}}]).code == 2


def test_a_misspelt_variable_is_named():
    assert "`txt`" in start([{"vars": {"language": "German", "txt": "cat"}}]).text


@pytest.mark.parametrize(
    "table", ["language;text\nGerman;a, b", 'Tests\n\ntext,language\n"a, b",German']
)
def test_a_table_is_read_whatever_its_separator_and_title(table):
    Path("tests.csv").write_text(table)
    start("file://tests.csv")
    assert [case.input for case in plans()[0].cases] == [{"language": "German", "text": "a, b"}]


def test_a_suite_of_an_app_needs_a_model_named():
    assert "--model" in start([asking()], providers=["file://app.py"]).err
    assert start([asking()], "--model", "gpt-4o", providers=["file://app.py"]).code == 0


def test_import_fills_the_prompt_where_the_spec_has_no_template():
    start([asking()], prompts=["Hello"])
    config = {"prompts": ["In {{language}}: {{text}}"], "tests": [asking()]}
    Path("more.yaml").write_text(yaml.safe_dump(config))
    noworse("import", "more.yaml")
    assert plans()[0].cases[-1].input["messages"] == [user("In German: cat")]
