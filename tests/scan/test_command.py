"""Statuses, exit codes and formats. The dates are those of the pinned table."""

import json

import pytest

SPEC = """models:
  acme: {shutdown: 2027-03-01, successor: acme-2}
  gpt-4o: {shutdown: 2028-01-01}
  house-llm-3: {context: 8000}
migrations:
  m: {function: F, corpus: c.jsonl, candidates: [A], budget: {accuracy_drop: 0.05}}
"""
EACH_STATUS = """ids = [
"claude-haiku-4-5",
"gemini-3.5-flash",
"gpt-4o",
"gpt-4",
"claude-2.1",
]"""


def test_a_use_has_its_place_dates_and_successor(tree):
    assert tree.write({"src/app.py": '\nask(model="gpt-4o")'}).uses() == [
        {
            "model": "gpt-4o",
            "provider": "openai",
            "file": "src/app.py",
            "line": 2,
            "column": 12,
            "status": "deprecated",
            "shutdown": "2027-01-14",
            "decide_by": "2026-12-15",
            "successor": "gpt-6-luna",
        }
    ]
    assert tree.uses("--notice", "4")[0]["decide_by"] == "2027-01-10"
    assert tree.uses("--notice", "9" * 12)[0]["decide_by"] == "0001-01-01"
    assert tree.uses(on="2027-01-13")[0]["status"] == "deprecated"
    assert tree.uses(on="2027-01-14")[0]["status"] == "retired"


def test_the_five_statuses_are_kept_apart(tree):
    statuses = tree.write({"a.py": EACH_STATUS}).column("status")
    assert statuses == ["current", "obsolete", "deprecated", "retired", "unknown"]


def test_the_table_puts_the_most_urgent_first(tree):
    lines = tree.write({"a.py": EACH_STATUS}).run().stdout.splitlines()
    first_words = " ".join(line.split()[0] for line in lines[1:7])
    assert first_words == "retired a.py:5 deprecated a.py:4 unknown a.py:6"
    assert "2027-01-14 (in 12 days)" in lines[3]


def test_the_spec_adds_models_and_overrides_dates(tree):
    code = 'import openai\nmodel="acme"\nx = "gpt-4o"\ny = "house-llm-3"'
    tree.write({"app/migrations.yaml": SPEC, "app/a.py": code})
    assert tree.column("model", "status", "shutdown", arguments=["app", "--exclude", "*.yaml"]) == [
        ("acme", "deprecated", "2027-03-01"),
        ("gpt-4o", "deprecated", "2028-01-01"),
        ("house-llm-3", "current", None),
    ]


@pytest.mark.parametrize(
    ("model", "arguments", "code"),
    [
        ("gpt-4", "", 0),
        ("gpt-4", "--fail-within 0", 1),
        ("gpt-4o", "--fail-within 12", 1),
        ("gpt-4o", "--fail-within 11", 0),
        ("gemini-3.5-flash", "--fail-within 9999", 0),
        ("claude-2.1", "--fail-within 30", 3),
        ("claude-2.1", "--fail-within 30 --allow-unknown", 0),
        ("gpt-4o", "--fail-within -1", 2),
        ("gpt-4o", "no-such-folder", 2),
    ],
)
def test_the_exit_code_serves_ci(tree, model, arguments, code):
    assert tree.write({"a.py": f'"{model}"'}).run(*arguments.split()).exit_code == code


def test_a_failing_scan_still_gives_json_and_sarif_with_paths_from_the_repository(tree):
    tree.write({".git/HEAD": "", "my app/a.py": EACH_STATUS})
    result = tree.run("my app", "--json", "--fail-within", "30", "--sarif", "out.sarif")
    run = json.loads((tree.root / "out.sarif").read_text())["runs"][0]
    assert (result.exit_code, len(json.loads(result.stdout)["models"])) == (1, 5)
    assert [(each["ruleId"], each["level"]) for each in run["results"]] == [
        ("obsolete", "note"),
        ("deprecated", "error"),
        ("retired", "error"),
        ("unknown", "warning"),
    ]
    assert run["results"][1]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20app/a.py"},
        "region": {"startLine": 4, "startColumn": 2, "endColumn": 8},
    }
