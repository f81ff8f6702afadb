import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.baml.declarations import read_declarations
from noworse.baml.project import Project
from noworse.baml.values import EnvRef
from noworse.core.errors import InputError, Where
from noworse.core.shapes import Constant, EnumValue, ListOf, MapOf, Named, OneOf, Scalar
from tests.baml.sources import SHOP, body, function, project_of

NULL, STRING = Scalar("null"), Scalar("string")


def test_only_functions_that_call_a_model_are_found_and_comments_hide_nothing(shop):
    assert {name: each.client for name, each in shop.functions.items()} == {
        "Read": "Main",
        "Count": "openai/gpt-4o-mini",
    }


def test_a_prompt_is_dedented_and_keeps_what_looks_like_a_comment(shop):
    assert shop.function("Read").prompt.splitlines()[:4] == [
        "{% for line in earlier %}",
        "  {{ Show(line) }}",
        "{% endfor %}",
        'Say "#1". // This is no comment.',
    ]


def test_a_signature_holds_the_types_that_it_can_reach_and_no_others(shop):
    signature = shop.function("Read").signature
    assert signature.parameters == {
        "message": STRING,
        "earlier": ListOf(Named("Line")),
        "photo": OneOf((Scalar("image"), NULL)),
    }
    assert set(signature.definitions) == {"Intent", "Cents", "Tree", "Line", "Order"}


def test_unions_literals_lists_maps_and_optionals_become_shapes(shop):
    line = {field.name: field for field in shop.definitions["Line"].fields}
    assert line["size"].shape == OneOf(tuple(map(Constant, ("S", "M", 42, True))))
    assert line["notes"].shape == OneOf((ListOf(OneOf((STRING, NULL))), NULL))
    assert (line["name"].alias, line["name"].description) == ("title", 'As "printed"')
    assert shop.definitions["Tree"].shape.members[3] == MapOf(STRING, Named("Tree"))


def test_enum_values_keep_attributes_from_the_lines_below_them(shop):
    intent = shop.definitions["Intent"]
    assert intent.dynamic
    assert intent.values == (
        EnumValue("Refund", "k1", "Wants money back."),
        EnumValue("Rent"),
        EnumValue("Other", None, "anything else"),
    )


def test_constraints_are_found_on_fields_classes_and_aliases_with_their_lines(shop):
    types = shop.definitions
    holders = (types["Cents"].shape, types["Line"], types["Order"].fields[2].shape)
    found = [constraint for holder in holders for constraint in holder.constraints]
    assert [(each.kind, each.name, each.expression) for each in found] == [
        ("assert", "positive", "this > 0"),
        ("assert", None, 'this.name != ""'),
        ("check", "light", "this < 10"),
    ]
    assert all(each.expression in SHOP.splitlines()[each.where.line - 1] for each in found)


def test_a_client_tells_its_request_parameters_from_its_connection(shop):
    main = shop.client("Main")
    assert (main.model({}), main.base_url({})) == ("gpt-4o", "http://127.0.0.1:9/v1")
    assert main.params == {
        "temperature": 0.5,
        "stop": ["\n\n", "END"],
        "max_tokens": None,
        "response_format": {"type": "json_object"},
    }
    assert main.connection["headers"] == {"x-team": EnvRef("TEAM")}
    assert (main.handling, main.retry_policy) == ({"default_role": "user"}, "Patient")


def test_a_client_needs_its_providers_usual_key_unless_it_names_another(shop):
    assert shop.client("Main").variables == ("TEAM", "OPENAI_API_KEY")
    assert shop.client("Spare").variables == ("SPARE_MODEL", "SPARE_KEY")
    assert shop.client("google-ai/gemini").variables == ("GOOGLE_API_KEY",)
    assert shop.client("Spare").model({"SPARE_MODEL": "claude"}) == "claude"


def test_a_fallback_client_opens_into_its_members_under_its_old_name_too(shop):
    assert shop.client("Either").provider == "fallback"
    assert [each.name for each in shop.leaves("Either")] == ["Main", "Spare"]


def test_test_blocks_give_their_arguments_and_assertions(shop):
    refund, dynamic = shop.tests
    assert refund.functions == ("Read", "Count")
    assert refund.args == {
        "message": "My kettle\n  leaks.",
        "earlier": [{"name": "Kettle", "price": 1250, "size": "S", "parts": []}],
        "text": "two words",
    }
    assert [each.name for each in refund.assertions] == ["is_refund", "assert_2"]
    assert (refund.checks, refund.type_builder, dynamic.type_builder) == (
        {"is_refund"},
        False,
        True,
    )


def test_an_assertion_with_one_at_sign_is_set_apart_since_it_never_runs():
    test = "test t {\n functions [F]\n args {}\n @assert(a, {{ false }})\n}\n"
    (block,) = project_of(function("", "x") + test).tests
    assert (block.assertions, [each.source for each in block.misplaced]) == ((), ["false"])


def test_a_template_string_may_give_a_description_and_then_counts_in_the_digest():
    source = SHOP.replace("@description(anything else)", "@description(Hint())")
    one, other = (project_of(f'{source}template_string Hint() #"{t}"#\n') for t in "ab")
    assert one.parser_digest("Read") != other.parser_digest("Read")


@pytest.mark.parametrize(
    "saved", [SHOP.replace("\n", "\r\n"), f"\ufeff{SHOP}", SHOP.replace("\n  ", "\n\t")]
)
def test_line_ends_a_byte_order_mark_and_tabs_change_no_meaning(shop, saved):
    project, args = project_of(saved), {"text": "a"}
    assert body(project, args, "Count", "Main") == body(shop, args, "Count", "Main")
    assert project.function("Read").prompt == shop.function("Read").prompt
    assert project.definitions["Intent"] == shop.definitions["Intent"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("price Cents", "price Cent", "`Cent` does not exist"),
        ("price Cents", "price (Cents", "does not compile"),
        ("Count {{ text }}", "Count {{ text", "jinja"),
    ],
)
def test_source_that_does_not_compile_is_refused_in_the_compilers_words(old, new, cause):
    with pytest.raises(InputError, match=cause) as raised:
        project_of(SHOP.replace(old, new))
    assert raised.value.where == Where(
        "baml_src/main.baml", SHOP[: SHOP.index(old)].count("\n") + 1
    )
    assert "backtrace" not in str(raised.value)


def test_a_panic_in_the_compiler_is_an_ordinary_error():
    with pytest.raises(InputError, match="does not compile"):
        project_of("type Half = 1.5\n")


def test_deep_nesting_is_refused_before_the_compiler_sees_it():
    with pytest.raises(InputError, match="nested more than 64"):
        project_of(f"type Deep = {'(' * 5000}int{')' * 5000}\n")


def test_generated_tests_and_hidden_files_are_never_read_and_other_folders_are(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "shop.baml").write_text(SHOP)
    (tmp_path / "generated_tests.baml").write_text("not BAML at all")
    (tmp_path / "._shop.baml").write_bytes(b"\x00\x05\x16\x07\xff")
    assert list(Project.load(tmp_path).files) == ["more/shop.baml"]


def test_a_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / "shop.baml").write_text(SHOP, "utf-16")
    with pytest.raises(InputError, match=r"shop\.baml: The file is not UTF-8"):
        Project.load(tmp_path)


def test_a_misspelt_function_gets_the_nearest_name(shop):
    with pytest.raises(InputError, match="Did you mean `Read`"):
        shop.function("Raed")


@settings(max_examples=300)
@given(
    st.integers(0, len(SHOP)), st.integers(0, 40), st.text('{}()[]<>"#@|?,:/\\\n a1', max_size=4)
)
def test_damaged_source_is_read_or_refused_but_never_crashes_the_reader(at, cut, inserted):
    damaged = SHOP[:at] + inserted + SHOP[at + cut :]
    with contextlib.suppress(InputError):
        spans = [each.span for each in read_declarations("main.baml", damaged)]
        assert all(0 <= span.start < span.end <= len(damaged) for span in spans)


@pytest.mark.parametrize(
    "prompt",
    [
        "{{ a" + '~"{{"' * 30_000 + " }}",
        "{% if a %}" + "{% elif a %}" * 30_000 + "{% endif %}",
    ],
    ids=["operators", "elifs"],
)
def test_a_template_that_would_overflow_the_compilers_stack_is_refused(tmp_path, prompt):
    source = f'function F(a: string) -> int {{\n client "openai/m"\n prompt #"{prompt}"#\n}}'
    with pytest.raises(InputError, match="over 1,000 parts"):
        Project(tmp_path, {"main.baml": source})


def test_a_number_of_any_length_is_no_crash(tmp_path):
    with pytest.raises(InputError):
        Project(tmp_path, {"main.baml": f"type T = {'9' * 5000}\ntest t {{ a {'9' * 5000} }} }}"})
