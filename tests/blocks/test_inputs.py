import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noworse.baml.runtime import Runtime
from tests.blocks.cases import SYNTAX, batches, case, texts


def sent(bodies):
    return sorted(json.dumps(body["messages"]) for body in bodies)


def sent_by_the_gate(project, cases):
    runtime = Runtime(project, "F", "Echo", {})
    return sent(json.loads(runtime.request(each.input).body) for each in cases)


@batches
@given(st.lists(texts, min_size=100, max_size=100))
def test_any_text_reaches_the_model_byte_for_byte(lab, samples):
    samples = [*SYNTAX, *samples]
    project = lab.project('function F(t: string) -> string {\n client Echo\n prompt #"<{{t}}>"#\n}')
    lab.write(project, [case(n, {"t": text}) for n, text in enumerate(samples)])
    lab.run()
    arrived = [body["messages"][0]["content"] for body in lab.received]
    assert sorted(arrived) == sorted(f"<{text}>" for text in samples)


STRUCTURED = """
enum Kind {
  Bill @alias("invoice")
  Refund
}
class Line {
  name string @alias("title")
  price float
  count int?
  kind Kind
  tags string[]
}
function F(lines: Line[], totals: map<string, float[]>, on: bool, most: int?) -> string {
  client Echo
  prompt #"{{ lines }} {{ totals|dictsort }} {{ on }} {{ most }}"#
}
"""
floats = st.floats(allow_nan=False, allow_infinity=False)
integers = st.integers(-(2**63), 2**63 - 1)
lines = st.fixed_dictionaries(
    {
        "name": texts,
        "price": floats,
        "kind": st.sampled_from(["Bill", "Refund"]),
        "tags": st.lists(texts, max_size=2),
    },
    optional={"count": st.none() | integers},
)
keys = st.sampled_from(["", "a", "1", "a b", "é", "env", "env.x", "true", "null", "a\\b", "{{"])
inputs = st.fixed_dictionaries(
    {
        "lines": st.lists(lines, max_size=2),
        "totals": st.dictionaries(keys, st.lists(floats, max_size=2), max_size=2),
        "on": st.booleans(),
    },
    optional={"most": st.none() | integers},
)


@batches
@given(st.lists(inputs, min_size=30, max_size=30))
def test_a_block_sends_what_the_gate_sends_for_structured_input(lab, samples):
    project = lab.project(STRUCTURED)
    cases = [case(n, sample) for n, sample in enumerate(samples)]
    assert lab.write(project, cases).findings == ()
    lab.run()
    assert sent(lab.received) == sent_by_the_gate(project, cases)


def test_an_image_is_named_by_a_relative_path_and_arrives(lab):
    image = lab.folder.parent / "corpus" / "a receipt.png"
    image.parent.mkdir()
    image.write_bytes(b"\x89PNG\r\n\x1a\n123")
    project = lab.project('function F(i: image) -> string {\n client Echo\n prompt #"{{ i }}"#\n}')
    cases = [case(1, {"i": {"file": str(image), "media_type": "image/png"}})]
    assert 'file "../corpus/a receipt.png"' in lab.write(project, cases).text
    lab.run()
    assert sent(lab.received) == sent_by_the_gate(project, cases)


@pytest.mark.parametrize(
    ("shape", "value", "cause"),
    [
        ("(string?)[]", ["a", None], 'would read null as "null"'),
        ("map<string, int>", {'a"b': 1}, "no escapes in a key"),
        ("map<string, int>", {"a\nb": 1}, "no escapes in a key"),
        ("int", 2**63, "no way to write"),
        ("string | int", 5, "as text"),
    ],
)
def test_input_that_baml_cannot_carry_is_reported_and_left_out(lab, shape, value, cause):
    project = lab.project(f'function F(x: {shape}) -> string {{\n client Echo\n prompt #"a"#\n}}')
    blocks = lab.write(project, [case("odd", {"x": value})])
    assert blocks.count == 0
    assert "1 with input that BAML's syntax cannot carry" in blocks.text
    assert [(each.case, cause in each.message) for each in blocks.findings] == [("odd", True)]


def test_a_null_text_never_arrives_as_the_word_null(lab):
    prompt = "{% if note %}has a note{% else %}has none{% endif %}"
    source = f'function F(note: string?) -> string {{\n client Echo\n prompt #"{prompt}"#\n}}'
    blocks = lab.write(lab.project(source), [case(1, {"note": None})])
    lab.run()
    assert lab.received[0]["messages"][0]["content"] == "has none"
    assert "`note` is undefined" in blocks.findings[0].message
