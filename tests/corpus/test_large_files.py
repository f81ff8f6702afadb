"""A corpus is read piece by piece, and its media stays on disk."""

import json
import tracemalloc
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.core.errors import InputError, Where
from noworse.files import json_stream
from noworse.files.json_text import parse_json
from noworse.testgen.corpus.edit import append_cases
from noworse.testgen.corpus.formats import read_objects
from noworse.testgen.corpus.json_form import record_of
from noworse.testgen.corpus.read import read_corpus
from tests.corpus.signatures import CHAT, EXPENSE, read, save


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["jsonl", "json", "yaml", "csv"])
def test_reading_takes_less_than_one_and_a_half_times_the_files_size(tmp_path, suffix):
    path = tmp_path / f"cases.{suffix}"
    texts = [f"{number}{'x' * 20_000}" for number in range(300)]
    append_cases(path, ({"input": {"receipt": text}} for text in texts), EXPENSE)
    cases, peak = peak_of(lambda: read_corpus([path], EXPENSE))
    assert [case.input["receipt"] for case in cases] == texts
    assert peak < 1.5 * path.stat().st_size


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(VALUES, max_size=4),
    st.sampled_from([None, 1]),
    st.integers(1, 9),
    st.integers(0, 60),
    st.sampled_from(["", "", ",", "]", '"', "x", "\n", "}", "1"]),
)
def test_json_in_chunks_gives_the_values_or_the_error_of_the_whole(
    tmp_path_factory, values, indent, chunk, place, stray
):
    path = tmp_path_factory.getbasetemp() / "cases.json"
    text = json.dumps(values, indent=indent, ensure_ascii=False)
    content = f"{text[: place + 1]}{stray}{text[place + 1 :]}".encode()

    def outcome(work):
        try:
            return work()
        except InputError as error:
            return str(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", chunk)
        streamed = outcome(lambda: [value for value, _ in read_objects(path, content)])
    assert streamed == outcome(lambda: parse_json(content, Where(str(path))))


def test_a_bad_byte_far_into_a_file_is_given_its_line(tmp_path):
    line = b'{"input": "' + b"x" * 1000 + b'"}\n'
    with pytest.raises(InputError, match="not UTF-8") as raised:
        read(tmp_path / "c.jsonl", line * 99 + b'{"input": "\xe9"}\n' + line, EXPENSE)
    assert raised.value.where.line == 100


def showing(url):
    content = [{"type": "image_url", "image_url": {"url": url}}]
    return {"input": {"messages": [{"role": "user", "content": content}]}}


def data_url(content):
    return f"data:image/png;base64,{b64encode(content).decode()}"


def test_a_chats_images_are_not_held_in_memory(tmp_path):
    for number in range(40):
        save(tmp_path / f"{number}.png", bytes([number]) * 250_000)
    content = json.dumps([showing(f"{number}.png") for number in range(40)])
    cases, peak = peak_of(lambda: read(tmp_path / "c.json", content, CHAT))
    assert len({case.digest for case in cases}) == 40
    assert peak < 40 * 250_000 / 4


def test_an_image_by_path_is_the_same_case_as_its_data_url(tmp_path):
    save(tmp_path / "a.png", b"one")
    [by_path] = read(tmp_path / "a.json", json.dumps(showing("a.png")), CHAT)
    [inline] = read(tmp_path / "b.json", json.dumps(showing(data_url(b"one"))), CHAT)
    assert (by_path.digest, record_of(by_path)) == (inline.digest, record_of(inline))


def test_only_the_image_that_a_case_names_by_path_is_read_and_sent(project):
    project.file("corpus/a.png", b"one")
    forged = {"file": str(project.file("secret.png", b"two")), "media_type": "image/png"}
    del project.migration["function"]
    for name in ("old", "new"):
        project.add_model(name, lambda asked: "A cat")
    project.migration |= {"chat": {}, "incumbent": "old", "candidates": ["new"]}
    project.cases = [showing(url) | {"expect": {"text": "A cat"}} for url in ("a.png", forged)]
    project.migrate()
    sent = [each.body["messages"][-1]["content"][0] for each in project.server.calls("new")]
    urls = {str(part["image_url"]["url"]) for part in sent}
    assert urls == {data_url(b"one"), str(forged)}
