"""Chats with no tools."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from noworse.baml.value_types import form_of
from noworse.core.cases import SchemaRule
from noworse.harness.tasks.json_schema import chat_signature
from testkit.project import right, wrong
from testkit.server import Call
from testkit.shop import serve_as
from tests.tasks.helpers import one_call

SCHEMA = {
    "type": "object",
    "properties": {"merchant": {"type": "string"}, "total": {"$ref": "#/$defs/money"}},
    "required": ["merchant", "total"],
    "$defs": {"money": {"type": "number"}},
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "result", "schema": SCHEMA}}


@pytest.fixture
def chat(project):
    del project.migration["function"]
    project.migration.update(chat={}, incumbent="old", candidates=["new"])
    project.migration["budget"]["accuracy_drop"] = 0.5
    project.add_model("old")
    project.add_model("new")
    project.cases = [{**case, "input": case["input"]["note"]} for case in project.cases[:12]]
    project.file("result.json", json.dumps(SCHEMA))
    return project


@pytest.mark.parametrize(
    "section", [{"schema": "result.json"}, {"params": {"response_format": FORMAT}}]
)
def test_a_json_result_is_judged_by_its_fields(chat, section):
    chat.migration.update(chat=section, candidates=["new", "bad"])
    chat.add_model("bad", wrong)
    good, bad = chat.migrate().migration["candidates"]
    assert (good["verdict"], bad["verdict"]) == ("pass", "fail")
    assert bad["requirements"]["merchant"]["met"] == 0
    assert {check["name"] for check in good["checks"]}.isdisjoint({"unauthorized"})
    assert chat.server.asked[0].body["response_format"] == FORMAT


@pytest.mark.parametrize("reply", ['```json\n{"merchant": "x", "total": 1}\n```', '{"total": "1"}'])
def test_a_reply_that_the_app_could_not_load_is_unparseable(chat, reply):
    chat.migration["chat"] = {"schema": "result.json"}
    chat.add_model("new", reply)
    assert set(chat.migrate().candidate["outcomes"]) == {"unparseable"}


def test_a_field_that_the_schema_lacks_is_refused_before_any_call(chat):
    chat.migration.update({"chat": {"schema": "result.json"}, "assert": "this.totl > 0"})
    assert chat.migrate().findings("undefined_name")
    assert not chat.server.asked


def test_a_schema_that_litellm_sends_as_a_tool_comes_back_as_the_result(chat):
    serve_as(chat, "anthropic")
    chat.migration["chat"] = {"schema": "result.json"}
    chat.server.models["new"] = lambda a: Call(a.body["tool_choice"]["name"], json.loads(right(a)))
    trial, _ = asyncio.run(one_call(chat.write()))
    assert trial.value == {"merchant": "Shop 0", "total": 0.5}


def test_free_text_is_judged_by_a_bare_expect_and_by_this_text(chat):
    for case in chat.cases:
        case.update({"expect": "Paris", "assert": "this.text|length < 9"})
    chat.migration["candidates"] = ["new", "bad"]
    for name, reply in {"old": "Paris", "new": "Paris\n", "bad": "Lyon"}.items():
        chat.add_model(name, reply)
    ran = chat.migrate()
    assert [each["accuracy"] for each in ran.migration["candidates"]] == [1.0, 0.0]
    assert chat.server.asked[0].messages == [("user", chat.server.asked[0].last)]


def test_a_candidate_inherits_the_parameters_and_may_bring_its_own_prompt(chat):
    chat.file("old.md", "\ufeffOld\r\nprompt")
    chat.file("new.md", "New prompt")
    params = {"temperature": 0, "top_p": 0.5, "response_format": FORMAT}
    chat.migration["chat"] = {"system": "old.md", "params": params}
    own = {"model": "new", "params": {"temperature": None}, "prompt": "new.md"}
    chat.migration["candidates"] = [own]
    assert chat.migrate().candidate["differs_in"] == ["model", "params", "prompt"]
    old, new = (chat.server.calls(name)[0] for name in ("old", "new"))
    assert (old.messages[0][1], new.messages[0][1]) == ("Old\nprompt", "New prompt")
    assert (new.body["top_p"], "temperature" in new.body) == (0.5, False)


scalars = st.sampled_from(["string", "integer", "number", "boolean", "null"])
schemas = st.recursive(
    st.builds(lambda kind: {"type": kind}, scalars | st.lists(scalars, min_size=1, unique=True))
    | st.sampled_from([{}, {"enum": ["a", 1, None]}, {"const": 1.5}]),
    lambda inner: (
        st.builds(lambda item: {"type": "array", "items": item}, inner)
        | st.builds(lambda parts: {"anyOf": parts}, st.lists(inner, min_size=1, max_size=2))
        | st.just({"type": "array", "items": {"$ref": "#"}})
        | st.builds(lambda part: {"type": "object", "properties": {"a": part}}, inner)
    ),
    max_leaves=4,
)
values = st.recursive(
    st.sampled_from(["a", "b", 1, 1.5, True, None]),
    lambda inner: st.lists(inner, max_size=2) | st.builds(lambda item: {"a": item}, inner),
    max_leaves=3,
)


@given(schemas, st.lists(values, min_size=8, max_size=8))
def test_the_type_of_a_schema_admits_every_value_that_the_schema_does(schema, tried):
    signature = chat_signature("chat", (), [(False, SchemaRule("result", schema))])
    for value in filter(Draft202012Validator(schema).is_valid, tried):
        assert form_of(signature, signature.result, value)
