import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from noworse.baml import prompts
from noworse.baml.clients import Client
from noworse.baml.prompt_variables import prompt_findings, undefined_names, used_names
from noworse.core.errors import InputError
from tests.baml.sources import SHOP, body, function, project_of, rendered

SYNTAX = ["{", "}", "{{", "{%", "{#", '"', "#", '"#####', "\\", "\n", "\r", " ", "\t", "\n\n", "//"]
texts = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=3), max_size=8).map("".join)
options = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | texts
    | st.sampled_from([1e-7, 0.5]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["a", "b c", "env", "1"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_new_client_for_a_function_changes_that_one_word(line_end):
    source = SHOP.replace("\n", line_end)
    edited = project_of(source).with_function_client("Read", "Spare")
    assert edited.files["main.baml"] == source.replace("client Main //", "client Spare //")


def test_a_shorthand_is_quoted_and_an_unknown_client_is_refused(shop):
    edited = shop.with_function_client("Read", "openai/gpt-5").files["main.baml"]
    assert 'client "openai/gpt-5" // the usual one' in edited
    with pytest.raises(InputError, match="Did you mean `Spare`"):
        shop.with_function_client("Read", "Spar")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_new_prompt_keeps_the_layout_and_line_ends_of_its_file(line_end):
    project = project_of(SHOP.replace("\n", line_end)).with_prompt("Count", "Add\n\n  {{ text }}")
    expected = SHOP.replace('#"Count {{ text }}"#', '#"\n    Add\n\n      {{ text }}\n  "#')
    assert project.files["main.baml"] == expected.replace("\n", line_end)


def test_a_prompt_cannot_close_its_string_and_declare_something(shop):
    prompt = 'a"#\n}\nclass Planted {\n x int\n}\n#"'
    edited = shop.with_prompt("Count", prompt)
    assert (edited.function("Count").prompt, "Planted" in edited.definitions) == (prompt, False)


@pytest.mark.parametrize("prompt", ["{% if %}", 'a"#####'])
def test_a_prompt_that_baml_cannot_take_is_refused(shop, prompt):
    with pytest.raises(InputError):
        shop.with_prompt("Count", prompt)


def test_a_client_is_added_to_the_file_of_the_clients_or_replaces_its_namesake():
    project = project_of(SHOP, other="class Z {\n z int\n}\n")
    added = project.with_client(Client("New", "openai", {"model": "a"}))
    assert added.files["main.baml"].startswith(SHOP)
    assert added.files["other.baml"] == project.files["other.baml"]
    assert added.with_client(Client("New", "openai", {"model": "b"})).client("New").model({}) == "b"


def test_a_client_that_is_read_and_written_again_sends_the_same(shop):
    copy = shop.with_client(structs.replace(shop.client("Main"), name="Copy"))
    assert body(copy, {"text": "a"}, "Count", "Copy") == body(shop, {"text": "a"}, "Count", "Main")


@given(options)
def test_any_parameter_reaches_the_request_as_it_was_given(value):
    client = Client("C", "ollama", {"model": "m", "extra": value})
    project = project_of(function("", "x")).with_client(client)
    assert body(project, {}, client="C")["extra"] == value
    assert project.client("C").params == {"extra": value}


@given(texts)
def test_literal_text_renders_exactly_whatever_it_holds(text):
    project = project_of(function("", "x")).with_prompt("F", f"<\n{prompts.literal(text)}\n>")
    assert rendered(project) == f"<\n{text}\n>"


def test_ordinary_text_and_json_need_no_escape():
    text = 'Paid $5 at #7.\n\n{"shop": {"name": "A"}, "items": [{}]}'
    assert prompts.literal(text) == text


def test_a_prompt_splits_into_turns_and_joins_again():
    turns = [(None, "Rules"), ("user", "{{ a }}"), ("assistant", "b")]
    assert (
        prompts.turns("Rules\n{{- _.role('user') }} {{ a }} {{ _.chat(\"assistant\") }}b") == turns
    )
    assert prompts.turns(prompts.join_turns(turns)) == turns


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("/// What a customer wants.", "// Reworded.", False),
        ("temperature 0.5", "temperature 1", False),
        ('Say "#1".', "Say nothing.", False),
        ("nothing bool", "nothing int", False),
        ("Rent @skip", "Rent", True),
        ("Wants money back.", "Wants cash.", True),
        ("{{ this > 0 }}", "{{ this > 1 }}", True),
        ("Be brief.", "Be long.", True),
        (") -> Order {", ") -> Order[] {", True),
    ],
)
def test_the_parser_digest_follows_what_renders_and_parses_and_nothing_else(
    shop, old, new, changes
):
    assert old in SHOP
    edited = project_of(SHOP.replace(old, new))
    assert (edited.parser_digest("Read") != shop.parser_digest("Read")) is changes


def test_an_enum_that_only_the_prompt_names_counts_in_the_parser_digest():
    source = 'enum K {\n A @alias("%s")\n}\n' + function("", "{{ K.A }}")
    assert project_of(source % "x").parser_digest("F") != project_of(source % "y").parser_digest(
        "F"
    )


def test_loops_template_strings_enums_and_ctx_are_defined_names(shop):
    prompt = shop.function("Read").prompt + "{% set n = 1 %}{{ n }}{{ Intent.Refund }}"
    assert undefined_names(shop, "Read", prompt) == {}
    assert {"message", "earlier", "photo", "ctx.output_format"} <= used_names(shop, prompt)


def test_a_misspelt_name_is_found_in_the_prompt_and_in_its_template_strings():
    project = project_of(SHOP.replace("{{ line.name }}", "{{ line.nmae }}"))
    prompt = "{{ mesage }} {{ ctx.outputformat }} {{ Show(earlier[0]) }}"
    assert undefined_names(project, "Read", prompt) == {
        "ctx.outputformat": "Did you mean `output_format`?",
        "mesage": "Did you mean `message`?",
        "line.nmae": "Did you mean `name`?",
    }
    assert {each.code for each in prompt_findings(project, "Read", prompt)} == {"undefined_name"}
