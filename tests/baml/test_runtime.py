import asyncio
import base64
import json

import pytest

from noworse.baml.clients import Client
from noworse.baml.runtime import Runtime, Unparseable
from noworse.baml.values import EnvRef
from noworse.core.errors import InputError
from testkit.server import Say, error
from tests.baml.sources import SHOP, body, function, project_of, rendered

ENV = {"TEAM": "blue", "OPENAI_API_KEY": "sk-one", "SPARE_MODEL": "claude", "SPARE_KEY": "sk-two"}
PERSON = "class Person {\n e int\n d int\n c int\n b int\n a string?\n}\n"


@pytest.fixture(scope="module")
def reader(shop):
    return Runtime(shop, "Read", "Main", ENV)


def test_a_request_has_the_clients_url_key_and_parameters_and_does_not_show_them(reader):
    request = reader.request({"message": "Hello", "earlier": []})
    assert request.url == "http://127.0.0.1:9/v1/chat/completions"
    assert (request.headers["authorization"], request.headers["x-team"]) == (
        "Bearer sk-one",
        "blue",
    )
    assert json.loads(request.body)["temperature"] == 0.5
    assert "sk-one" not in repr(request)


def test_the_process_environment_is_not_read(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ambient")
    request = Runtime(shop, "Count", "Main", {}).request({"text": "a"})
    assert "sk-ambient" not in str(request.headers)


@pytest.mark.parametrize("shape", ["Person", "Person[]", "map<string, Person>", "int | Person"])
def test_a_class_renders_in_its_declared_order_every_time(shape):
    project = project_of(PERSON + function(f"p: {shape}", "{{ p }}"))
    person = dict.fromkeys("bcde", 1)
    value = {"Person[]": [person], "map<string, Person>": {"k": person}}.get(shape, person)
    (text,) = {rendered(project, {"p": value}) for _ in range(8)}
    assert sorted("abcde", key=lambda field: text.index(f'"{field}"')) == list("edcba")


def test_a_field_may_have_any_name_that_baml_allows():
    names = ["model_config", "copy", "json", "model_fields", "dict"]
    source = "class Odd {\n" + "".join(f" {name} int\n" for name in names) + "}\n"
    prompt = "".join(f"{{{{ o.{name} }}}}" for name in names)
    args = {"o": {name: number for number, name in enumerate(names)}}
    assert rendered(project_of(source + function("o: Odd", prompt)), args) == "01234"


def test_an_omitted_optional_is_null_as_in_a_generated_client():
    project = project_of(PERSON + function("p: Person, note: string?", "{{ p.a }} {{ note }}"))
    assert rendered(project, {"p": dict.fromkeys("bcde", 1)}) == "null null"


def test_a_dynamic_class_keeps_the_fields_that_it_does_not_declare():
    project = project_of("class Open {\n a int\n @@dynamic\n}\n" + function("o: Open", "{{ o.z }}"))
    assert rendered(project, {"o": {"z": "kept", "a": 1}}) == "kept"


@pytest.mark.parametrize(
    ("kind", "media_type"),
    [("image", "image/png"), ("pdf", "application/pdf"), ("audio", "audio/wav")],
)
def test_a_media_file_is_sent_as_its_bytes(tmp_path, kind, media_type):
    (path := tmp_path / "file").write_bytes(b"\x00\xff some bytes")
    project = project_of(function(f"m: {kind}", "{{ m }}"))
    sent = body(project, {"m": {"file": str(path), "media_type": media_type}}, client="openai/m")
    assert base64.b64encode(path.read_bytes()).decode() in json.dumps(sent)


def test_arguments_of_the_wrong_type_are_bad_input(reader):
    with pytest.raises(InputError, match="cannot build a request for `Read`"):
        reader.request({"message": 5, "earlier": []})


def test_a_panic_while_rendering_is_an_ordinary_error():
    source = "class Pair {\n p (int, string)\n}\n" + function("", "{{ ctx.output_format }}", "Pair")
    with pytest.raises(InputError, match="cannot build a request"):
        rendered(project_of(source))


@pytest.mark.parametrize(
    "tag", ['include "x"', 'import "x" as y', 'extends "x"', 'from "x" import y']
)
def test_a_prompt_cannot_read_a_file(tag):
    with pytest.raises(InputError, match="unknown statement"):
        project_of(function("", f"{{% {tag} %}} "))


def test_a_prompt_sees_no_variable_and_no_key_even_by_printing_all_it_has(shop, monkeypatch):
    monkeypatch.setenv("AMBIENT", "sk-ambient")
    project = shop.with_prompt("Count", "{{ debug() }} {{ ctx }} {{ env }} {{ OPENAI_API_KEY }}")
    for client in ("Main", "Spare"):
        text = json.dumps(body(project, {"text": "a"}, "Count", client, ENV))
        assert "output_format" in text
        assert "sk-" not in text
        assert "blue" not in text


def test_a_reply_becomes_plain_data_under_its_declared_names(reader, capfd):
    line = '{title: "Kettle", price: 5, size: 42, parts: []}'
    value = reader.parse(
        f'Sure:\n```json\n{{"intent": "k1", "lines": [{line}], "weight": 12}}\n```'
    )
    assert (value["intent"], value["lines"][0]["name"], value["extra"]) == (
        "Refund",
        "Kettle",
        None,
    )
    assert (value["weight"]["value"], value["weight"]["checks"]["light"]["status"]) == (
        12,
        "failed",
    )
    assert capfd.readouterr() == ("", "")


def test_a_checked_enum_has_its_wrapper_like_any_other_value():
    source = 'enum K {\n A\n}\nclass Box {\n k K @check(a, {{ this == "A" }})\n}\n'
    runtime = Runtime(project_of(source + function("", "x", "Box")), "F", "ollama/m", {})
    assert runtime.parse('{"k": "A"}')["k"]["value"] == "A"


def test_a_reply_of_another_shape_is_unparseable(reader):
    with pytest.raises(Unparseable, match="intent"):
        reader.parse('{"lines": []}')


@pytest.mark.parametrize(
    ("reply", "limit"),
    [
        ("[" + '{"a": 1},' * 15_000 + "]", "25,000 values"),
        ('{"a":' * 400, "over 64 brackets"),
        ('"' + "[" * 400, "over 64 brackets"),
        ("a" * 1_000_001, "repeats itself"),
    ],
    ids=["long list", "deep", "deep after a stray quote", "long text"],
)
def test_a_reply_that_would_stall_the_parser_is_refused(reader, reply, limit):
    with pytest.raises(Unparseable, match=limit):
        reader.parse(reply)


def test_brackets_and_commas_inside_text_count_for_nothing():
    text = "{[," * 6000
    assert Runtime(project_of(function("", "x")), "F", "ollama/m", {}).parse(text) == text
    boxed = project_of("class Box {\n text string\n}\n" + function("", "x", "Box"))
    assert Runtime(boxed, "F", "ollama/m", {}).parse(json.dumps({"text": text})) == {"text": text}


def call(server, client, timeout=30, env=ENV):
    project = project_of(SHOP.replace("http://127.0.0.1:9", server.root))
    return asyncio.run(Runtime(project, "Count", client, env).call({"text": "a"}, timeout))


def test_bamls_own_call_gives_every_retry_and_fallback_in_order(server, capfd):
    server.models = {"gpt-4o": error(500, "down"), "claude": Say("7", usage=(11, 3))}
    *failed, answered = call(server, "Either")
    assert [(e.client, e.status, e.text, "down" in e.error) for e in failed] == [
        ("Main", 500, None, True)
    ] * 3
    assert (answered.client, answered.text, answered.error) == ("Spare", "7", None)
    assert (answered.input_tokens, answered.output_tokens) == (11, 3)
    assert capfd.readouterr().out == ""


def test_a_call_that_outlasts_its_timeout_has_no_status(server):
    server.models["claude"] = Say("7", delay=60)
    (exchange,) = call(server, "Spare", timeout=0.2)
    assert (exchange.status, exchange.text) == (0, None)
    assert exchange.error


def test_the_variables_that_switch_on_trace_upload_never_reach_baml():
    client = Client("C", "ollama", {"model": "m", "user": EnvRef("BOUNDARY_API_KEY")})
    project = project_of(function("", "x")).with_client(client)
    assert body(project, {}, client="C", env={"BOUNDARY_API_KEY": "k"})["user"] != "k"
