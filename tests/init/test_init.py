import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from testkit.project import BAML, noworse
from tests.baml.sources import SHOP

REPOSITORY = Path(__file__).parents[2]
NOTE = '"Paid 3.50 at Shop 3"'
TEST = 'test lunch {\n  functions [Extract]\n  args { note "Paid 3.50 at Shop 3" }\n%s}\n'
HOSTED = BAML.replace(
    'provider openai-generic\n  options {\n    base_url "URL"\n    model "old"',
    'provider openai\n  options {\n    model "gpt-4o"',
)


def spec():
    return yaml.safe_load(Path("migrations.yaml").read_text())


def cases(name):
    return [json.loads(line) for line in Path(f"corpus/{name}.jsonl").read_text().splitlines()]


def tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def started(project, source):
    project.file("baml_src/main.baml", source)
    ran = noworse("init", "--json")
    assert ran.code == 0, ran.text
    return {finding["code"]: finding["message"] for finding in ran.json["findings"]}


def test_a_baml_project_gets_a_spec_with_priced_candidates_that_check_accepts(project):
    started(project, HOSTED + TEST % "  @@assert(cheap, {{ this.total < 5 }})\n")
    assert spec()["migrations"]["extract"]["candidates"]
    checked = noworse("check", "--json")
    assert (checked.code, checked.findings("unpriced")) == (0, [])
    assert cases("extract") == [
        {
            "id": "lunch",
            "input": {"note": "Paid 3.50 at Shop 3"},
            "assert": {"cheap": "this.total < 5"},
        }
    ]


@pytest.mark.parametrize("kind", ["baml", "chat", "demo"])
def test_each_kind_of_spec_is_valid_under_the_schema_that_it_names(project, kind):
    if kind == "baml":
        project.file("baml_src/main.baml", SHOP)
    assert noworse("init", "--json", *["--demo"] * (kind == "demo")).json["kind"] == kind
    first_line = Path("migrations.yaml").read_text().splitlines()[0]
    schema = Path(first_line.removeprefix("# yaml-language-server: $schema="))
    jsonschema.validate(spec(), json.loads(schema.read_text()))


def test_what_a_real_project_has_that_a_migration_treats_differently_is_named(project):
    notes = started(project, SHOP.replace("client Main //", "client Either //"))
    assert "`Either` is a fallback client" in notes["fallback"]
    assert "`Patient`" in notes["retry_policy"]
    assert "`Intent`" in notes["dynamic_type"]
    assert "BAML 0.80.0" in notes["baml_version"]
    assert "`with_new_intent`" in notes["test_skipped"]
    assert "`Twice`" in notes["function_skipped"]
    assert "`Spare`" in notes["model_unknown"]


def test_a_round_robin_client_is_named(project):
    source = SHOP.replace("baml-fallback", "round-robin").replace(
        "client Main //", "client Either //"
    )
    assert "`Either` is a round-robin client" in started(project, source)["round_robin"]


def test_a_test_of_two_functions_gives_each_its_own_arguments_and_spells_out_checks(project):
    started(project, SHOP)
    (read,), (count,) = cases("read"), cases("count")
    assert (list(read["input"]), count["input"]) == (["message", "earlier"], {"text": "two words"})
    assert read["assert"]["assert_2"] == '(this.intent == "Refund")'
    assert noworse("check", "read").code == 0


def test_an_image_is_found_from_the_corpus_and_a_missing_one_is_named(project):
    project.file("baml_src/pictures/a.png", b"\x89PNG")
    tests = "".join(
        TEST.replace("lunch", name).replace(NOTE, f'{{ file "pictures/{name}.png" }}') % ""
        for name in ("a", "gone")
    )
    notes = started(project, HOSTED.replace("note: string", "note: image") + tests)
    assert [each["input"] for each in cases("extract")] == [
        {"note": {"file": "../baml_src/pictures/a.png"}}
    ]
    assert "gone.png" in notes["test_skipped"]
    assert noworse("check").code == 0


def test_an_argument_from_the_environment_is_never_copied_into_a_case(project, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2")
    notes = started(project, HOSTED + TEST.replace(NOTE, "env.PRIVATE") % "")
    assert ("`lunch`" in notes["test_skipped"], cases("extract")) == (True, [])


def test_a_function_with_no_tests_waits_without_stopping_the_others(project):
    other = HOSTED[HOSTED.index("function") :].replace("Extract(", "ReadURL(")
    assert "`read_url`" in started(project, HOSTED + other + TEST % "")["no_cases"]
    assert spec()["migrations"]["read_url"]["manual"] is True
    assert (noworse("check").code, noworse("testgen").code) == (0, 0)


def test_a_model_with_no_known_price_gets_the_lines_to_fill_in(project):
    notes = started(project, BAML.replace("URL", "http://127.0.0.1:9/v1") + TEST % "")
    assert "`old`" in notes["unpriced"]
    assert "# models:\n#   old:\n#     price:" in Path("migrations.yaml").read_text()


def test_a_corpus_that_exists_is_used_and_not_overwritten(project):
    mine = project.file("corpus/extract.jsonl", '{"input": {"note": "mine"}}\n')
    assert "corpus_kept" in started(project, HOSTED + TEST % "")
    assert mine.read_text() == '{"input": {"note": "mine"}}\n'


@pytest.mark.parametrize(
    ("existing", "flags", "cause"),
    [
        ("migrations.yml", [], "already a project"),
        ("prompts/support.md", [], "prompts/support.md"),
        ("corpus/expense.jsonl", ["--demo"], "corpus/expense.jsonl"),
        ("baml_src/mine.baml", ["--demo"], "own source"),
        ("baml_src/broken.baml", [], "broken.baml:1"),
        ("apps/web/baml_src/a.baml", [], "Run `noworse init apps/web`"),
        ("tools", [], "cannot be written"),
    ],
)
def test_when_it_cannot_start_it_says_why_and_leaves_every_file_as_it_was(
    project, existing, flags, cause
):
    project.file(existing, "mine")
    before, ran = tree(), noworse("init", *flags)
    assert (ran.code, tree()) == (2, before)
    assert cause in ran.text


def test_the_demo_is_the_repositorys_local_example_and_passes_check(project):
    assert noworse("init", "--demo", "demo").code == 0
    for name in ("baml_src/expense.baml", "corpus/expense.jsonl"):
        assert Path("demo", name).read_bytes() == (REPOSITORY / name).read_bytes()
    checked = noworse("check", "--json", "--spec", "demo/migrations.yaml")
    assert (checked.code, checked.findings("missing_key")) == (0, [])


@pytest.mark.parametrize(
    "name", ["baml_src/expense.baml", "corpus/expense.jsonl", "migrations.yaml"]
)
def test_the_demo_ships_a_copy_of_the_repositorys_example(name):
    copy = Path("harness/init/assets/demo", Path(name).name)
    assert not (REPOSITORY / copy).is_symlink(), "A zip download would lose this file."
    same = (REPOSITORY / copy).read_bytes() == (REPOSITORY / name).read_bytes()
    assert same, f"They have drifted apart: cp {name} {copy}"


def test_a_folder_with_no_baml_gets_a_chat_workflow_that_check_accepts(project):
    assert noworse("init").code == 0
    checked = noworse("check", "--json")
    assert checked.code == 0, checked.text
    assert checked.findings("unpriced") == []
