"""A PASS is about one incumbent, and about the code and files that scored it."""

import importlib
import json
import sqlite3
import sys
from contextlib import closing

import pytest

from testkit.project import BAML, noworse

STEPS = (["apply", "--dry-run"], ["rollout", "canary", "5%"], ["rollout", "export"])
BEST = BAML[BAML.index("client<llm> New") : BAML.index("function")].replace("New", "Best")
CODE = {
    "pass_rule.py": """
import subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pass_lib import limits

subprocess.run([sys.executable, "-S", "script.py"], check=True)

def read(name):
    return Path(name + ".txt").read_text()

def holds(result, case):
    if result["total"] < 0:
        import pass_rare
    with open("calls.log", "a") as log:
        log.write("called")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(read, "words").result()
    try:
        read("absent")
    except OSError:
        list(Path("lists").iterdir())
    return result["total"] < limits.MOST
""",
    "pass_lib/__init__.py": "",
    "pass_lib/limits.py": "from .reading import load\nMOST = load('most')",
    "pass_lib/reading.py": "from pathlib import Path\n"
    "def load(name): return int(Path(__file__).with_name(name + '.txt').read_text())",
    "pass_lib/most.txt": "1000",
    "pass_rare.py": "",
    "script.py": "",
    "words.txt": "a\n",
    "lists/one.txt": "",
}
RULE = {"own": {"type": "python", "ref": "pass_rule:holds"}}


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in [name for name in sys.modules if name.startswith("pass_")]:
        del sys.modules[name]


@pytest.fixture
def coded(project):
    for name, text in CODE.items():
        project.file(name, text)
    project.migration["assert"] = RULE
    return project


def assert_refused(words, steps=STEPS):
    for step in steps:
        ran = noworse(*step)
        assert (ran.code, words in ran.text) == (2, True), ran.text


def assert_holds():
    ran = noworse("apply", "--dry-run")
    assert ran.code == 0, ran.text


def as_release_1_stored_it():
    with closing(sqlite3.connect(".noworse/store.sqlite")) as store, store:
        [(text,)] = store.execute("SELECT result FROM runs")
        run = json.loads(text)
        del run["migrations"][0]["scoring_files"]
        store.execute("UPDATE runs SET result = ?", [json.dumps(run).encode()])


@pytest.mark.parametrize("model", ["best", "old"], ids=["another model", "other parameters"])
def test_a_model_that_was_never_compared_is_not_replaced(project, model):
    project.baml = BAML.replace("client Old", "client Best") + BEST.replace('"new"', f'"{model}"')
    project.migration["incumbent"] = "Old"
    assert project.migrate().code == 0
    assert_refused("uses `Best`")


@pytest.mark.parametrize("incumbent", ["Old", "old"])
def test_an_incumbent_that_names_the_sources_own_model_is_replaced(project, incumbent):
    project.migration["incumbent"] = incumbent
    assert project.migrate().code == 0
    assert_holds()


def test_an_edit_to_anything_that_an_assertion_imports_or_reads_ends_the_pass(coded):
    assert coded.migrate().code == 0
    for name in (*CODE.keys() - {"lists/one.txt"}, "absent.txt", "lists/two.txt"):
        path = coded.file(name, CODE.get(name, "") + " \n")
        assert_refused(f"`{name.removesuffix('/two.txt')}`", STEPS if "rule" in name else STEPS[:1])
        coded.file(name, CODE[name]) if name in CODE else path.unlink()
    assert_holds()


def test_other_files_line_ends_and_what_it_writes_do_not_matter(coded):
    assert coded.migrate().code == 0
    for name, text in (("pass_other.py", "x = 1"), ("calls.log", ""), ("words.txt", "a\r\n")):
        coded.file(name, text)
    assert_holds()


def test_a_second_run_in_one_process_is_scored_by_the_edited_files(coded):
    assert coded.migrate().candidate["accuracy"] == 1
    coded.file("pass_lib/most.txt", "20")
    assert coded.migrate("--exhaustive").candidate["accuracy"] == 0.5


def test_a_file_that_was_read_before_the_run_counts_if_the_code_names_it(project):
    rule = "MOST = int(open('most.txt').read())\ndef holds(r, case): return r['total'] < MOST"
    project.file("pass_rule.py", rule)
    project.file("most.txt", "1000")
    sys.path.insert(0, str(project.root))
    importlib.import_module("pass_rule")
    project.migration["assert"] = RULE
    assert project.migrate().code == 0
    project.file("most.txt", "1")
    assert_refused("`most.txt`")


def test_an_assertion_of_one_case_counts_too(coded):
    coded.migration["trust"] = ["pass_rule"]
    coded.cases[0]["assert"] = coded.migration.pop("assert")
    assert coded.migrate().code == 0
    coded.file("pass_lib/most.txt", "1")
    assert_refused("`pass_lib/most.txt`")


def test_what_a_validator_imports_counts_too(shop):
    shop.keep("eligible", 15)
    shop.file(
        "pass_check.py", "import pass_cap\ndef check(a): return a['amount_cents'] < pass_cap.CAP"
    )
    shop.file("pass_cap.py", "CAP = 10**9")
    shop.migration["tools"]["issue_refund"]["validator"] = "pass_check:check"
    assert shop.migrate().code == 0
    assert_holds()
    shop.file("pass_cap.py", "CAP = 1")
    assert_refused("`pass_cap.py`")
    as_release_1_stored_it()
    assert_refused("`pass_cap.py`")


def test_an_edit_to_a_schema_ends_the_pass(project):
    project.file("shape.json", '{"type": "object"}')
    project.migration["assert"] = {"shape": {"type": "schema", "schema_ref": "shape.json"}}
    assert project.migrate().code == 0
    project.file("shape.json", '{"type": "array"}')
    assert_refused("no longer holds")


def test_a_pass_that_did_not_record_its_assertions_code_must_be_run_again(coded):
    assert coded.migrate().code == 0
    as_release_1_stored_it()
    assert_refused("did not record")


@pytest.mark.parametrize("model", ["old", "new"])
def test_a_pass_ends_when_the_spec_gives_another_price(project, model):
    assert project.migrate().code == 0
    project.models[model]["price"] = {"input": 100, "output": 200}
    ran = project.run("apply")
    assert (ran.code, "The price of" in ran.text) == (2, True)


def test_a_later_fail_of_the_bundle_ends_its_pass_under_any_name_and_in_its_release(project):
    assert (project.migrate().code, noworse("rollout", "export").code) == (0, 0)
    project.migration["candidates"] += [{"name": "twin", "model": "New"}]
    assert project.migrate("--candidate", "twin", "--cost-down").code == 1
    release = ["--release", "expense.release.json"]
    for command in (["apply", "--candidate", "New"], ["rollout", "canary", "5%", *release]):
        ran = noworse(*command)
        assert (ran.code, "after they had passed" in ran.text) == (2, True)
    assert noworse("rollout", "shadow", "5%", *release).code == 0
    assert project.migrate("--candidate", "New").code == 0
    assert noworse("rollout", "canary", "5%", *release).code == 0
