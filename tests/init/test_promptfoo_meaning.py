"""Assertions whose plain translation would mean something else, and what `similar` may spend."""

import json
from pathlib import Path

import pytest
import yaml

from testkit.project import noworse
from testkit.server import Raw
from tests.init.from_promptfoo import asking, passes, plans, start, trust

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize("transform", [{}, {"options": {"transform": "output.trim()"}}])
@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\d+$", "3", "٣"),
        (r"^[\w.]+$", "e.", "é"),
        (r"^[\D]$", "٣", "3"),
        (r"\bfoo\b", "éfoo", "efoo"),
        (r"^[[a]\\d$", r"[\d", "a1"),
        (r"a.[.]", "a-.", "a\r."),
        (r"\<b\>", "<b>", "b"),
    ],
)
def test_a_pattern_means_what_it_does_in_javascript(pattern, good, bad, transform):
    start([asking({"type": "regex", "value": pattern}, **transform)])
    assert (passes(good), passes(bad)) == (True, False)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("email", "a.b@c.de", "a@b"),
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2027-01-31T23:59:00+01:00", "2027-01-31T23:59:00"),
        ("uri", "https://a.example/b?c=%20", "a.example"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
    ],
)
def test_a_schemas_format_is_enforced(name, good, bad):
    schema = {"properties": {"format": {"type": "string", "format": name}}}
    start([asking({"type": "is-json", "value": schema})])
    assert [passes(json.dumps({"format": each})) for each in (good, bad)] == [True, False]


def test_a_format_that_cannot_be_checked_leaves_its_test_out():
    start([asking({"type": "is-json", "value": {"format": "duration"}}), asking(text="dog")])
    assert "`duration`" in Path("promptfoo_skipped.txt").read_text()


@pytest.mark.parametrize(
    ("value", "bad"), [('["a", "b"]', "a"), ("So 2 + 2.\n#### 4", "4"), ("cat", "cat\n")]
)
def test_equals_takes_its_text_as_it_is(value, bad):
    start([asking({"type": "equals", "value": value})])
    assert (passes(value), passes(bad)) == (True, False)


def test_a_number_is_spelt_as_javascript_spells_it():
    start([asking({"type": "equals", "value": 1.0})])
    assert (passes("1"), passes("1.0")) == (True, False)


def test_a_number_in_a_table_stays_as_it_is_written():
    Path("tests.csv").write_text("language,text,__expected\nGerman,cat,3.50\n")
    start("file://tests.csv")
    assert (passes("3.50"), passes("3.5")) == (True, False)


def test_python_code_imports_its_neighbours():
    Path("checks").mkdir()
    Path("checks/german_words.py").write_text("CAT = 'Katze'")
    Path("checks/a.py").write_text(
        "def get_assert(output, context):\n from german_words import CAT\n return output == CAT"
    )
    start([asking({"type": "python", "value": "file://checks/a.py"})])
    trust()
    assert (passes("Katze"), passes("Hund")) == (True, False)


def test_a_folder_cannot_stand_in_for_the_module_that_is_trusted():
    Path("promptfoo_checks").mkdir()
    assert start([asking({"type": "is-json"})]).code == 2
    assert not Path("migrations.yaml").exists()


def test_hooks_that_are_not_run_are_named():
    assert "`extensions`" in start([asking()], extensions=["file://hooks.js:before"]).text


@pytest.mark.parametrize("body", ["<html>", {"data": []}, {"data": [{"embedding": [0, 0]}]}])
def test_a_reply_without_an_embedding_counts_against_neither_model(server, body):
    start([asking({"type": "similar", "value": "cat"})])
    server.models["text-embedding-3-large"] = Raw(body=body)
    (plan,) = plans()
    assert [miss.outage for miss in plan.scorer.score(plan.cases[0], {"text": "a"}, 1)] == [True]


def with_embeddings(server, model, **spec):
    check = {"type": "similar", "value": "cat", "provider": f"openai:embedding:{model}"}
    start([asking(check, text=f"w{n}") for n in range(70)])
    written = yaml.safe_load(Path("migrations.yaml").read_text())
    (migration,) = written["migrations"].values()
    migration |= {"max_spend": 1, "budget": {"accuracy_drop": 0.05, "p95_ratio": 1000}}
    Path("migrations.yaml").write_text(yaml.safe_dump(written | spec))
    server.models = dict.fromkeys(("gpt-4o", "gpt-4.1-mini"), lambda asked: asked.last)
    server.models[model] = Raw(body={"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 20}})
    return noworse("migrate", "--no-optimize")


def test_embeddings_at_their_list_price_need_no_edit(server):
    assert with_embeddings(server, "text-embedding-3-small").code == 0


def test_embeddings_stop_at_the_spend_cap(server):
    ran = with_embeddings(server, "own", models={"own": {"price": {"input": 5000, "output": 0}}})
    assert (ran.code != 0, "max_spend" in ran.text) == (True, True)
    assert 5 <= len(server.calls("own")) <= 10


def test_embeddings_with_no_price_are_not_called(server):
    ran = with_embeddings(server, "own")
    assert (ran.code != 0, "the price of openai/own" in ran.text) == (True, True)
    assert server.calls("own") == []
