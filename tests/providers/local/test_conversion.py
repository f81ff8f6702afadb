import json
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from noworse.core.errors import InputError, ProviderError
from noworse.harness.providers.local.weights import locate
from tests.providers.local import tiny
from tests.providers.local.calls import post


def converted(root, name, contents):
    tiny.save(root / name, contents)
    return locate(name, root).gguf(print).read_bytes()


def assert_computes_the_checkpoint(host, source):
    tokens = list(range(10, 90, 4))
    body = {"prompt": tokens, "n_predict": 1, "n_probs": 20, "temperature": 0}
    reply = post(host.base_url(source).replace("/v1", "/completion"), body)
    likeliest = reply["completion_probabilities"][0]["top_logprobs"]
    expected = tiny.next_token_logprobs(tokens)[[each["id"] for each in likeliest]]
    assert [each["logprob"] for each in likeliest] == pytest.approx(expected, abs=0.15)


def test_the_served_model_computes_what_the_checkpoint_defines(host, folder):
    assert_computes_the_checkpoint(host, "tiny")


def test_at_4_bits_it_computes_the_checkpoint_with_its_layers_rounded(host, folder, monkeypatch):
    four = gguf.GGMLQuantizationType.Q4_0
    for name in [name for name in tiny.WEIGHTS if name.endswith("_proj")]:
        rounded = gguf.dequantize(gguf.quantize(tiny.WEIGHTS[name].astype("f4"), four), four)
        monkeypatch.setitem(tiny.WEIGHTS, name, rounded)
    assert_computes_the_checkpoint(host, "tiny:Q4_0")


@pytest.mark.parametrize("source", ["tiny", "acme/tiny"])
def test_4_bits_are_other_weights_than_8_which_are_the_default(tmp_path, folder, source):
    plain, eight, four = (locate(source + tag, tmp_path) for tag in ("", ":Q8_0", ":q4_0"))
    assert plain.fingerprint == eight.fingerprint != four.fingerprint


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("tiny:Q4_K_M", "Write Q8_0 or Q4_0"),
        ("acme/tiny:latest", "Write Q8_0 or Q4_0"),
        ("tiny/config.json:Q4_0", "Remove `:Q4_0`"),
        ("gone:Q4_0", "`gone` does not exist"),
    ],
)
def test_a_quantization_that_cannot_be_made_is_refused(tmp_path, folder, source, said):
    with pytest.raises(InputError, match=said):
        locate(source, tmp_path)


def test_text_is_split_into_the_checkpoints_tokens(host, folder):
    url = host.base_url("tiny").replace("/v1", "/tokenize")
    tokens = post(url, {"content": "<|im_start|>cat 12"})["tokens"]
    assert [tiny.VOCABULARY[i] for i in tokens] == ["<|im_start|>", "c", "at", "Ġ", "1", "2"]


@pytest.mark.parametrize("dtype", ["F16", "F32"])
def test_the_type_that_weights_are_stored_in_makes_no_difference(tmp_path, cache, dtype):
    assert converted(tmp_path, "a", tiny.files(dtype)) == converted(tmp_path, "b", tiny.files())


def test_shards_and_a_template_in_its_own_file_give_the_same_model(tmp_path, cache):
    weights, split = list(tiny.WEIGHTS.items()), tiny.files()
    del split["model.safetensors"], split["tokenizer_config.json"]
    split["model-00001-of-00002.safetensors"] = tiny.safetensors(dict(weights[:7]))
    split["model-00002-of-00002.safetensors"] = tiny.safetensors(dict(weights[7:]))
    split["chat_template.jinja"] = tiny.TEMPLATE.encode()
    assert converted(tmp_path, "a", split) == converted(tmp_path, "b", tiny.files())


def test_runs_that_start_together_convert_once(tmp_path, folder, said):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: locate("tiny", tmp_path).gguf(said.append), range(4)))
    assert len(paths) == len(said) == 1


OTHER_SPLIT = tiny.TOKENIZER | {"pre_tokenizer": {"type": "Metaspace"}}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (tiny.files(model_type="gpt2"), "gpt2"),
        (tiny.files(rope_scaling={"factor": 8}), "rope_scaling"),
        (tiny.files(head_dim=32), "head_dim"),
        (tiny.files(num_attention_heads=0), "num_attention_heads"),
        (tiny.files() | {"tokenizer.json": json.dumps(OTHER_SPLIT).encode()}, "another rule"),
        (tiny.files() | {"tokenizer_config.json": b"{}"}, "chat_template"),
        (tiny.files() | {"model.safetensors": tiny.safetensors({"odd": np.ones(2)})}, "odd"),
        ({}, "no config.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_would_be_converted_wrongly_is_refused(tmp_path, cache, contents, cause):
    with pytest.raises(InputError, match=f"{cause}.*GGUF"):
        converted(tmp_path, "other", contents)
    assert [file for file in cache.iterdir() if file.suffix != ".lock"] == []


@pytest.mark.parametrize("length", [0, 5, 100, -100])
def test_weights_that_are_cut_short_are_named(tmp_path, cache, length):
    contents = tiny.files()
    contents["model.safetensors"] = contents["model.safetensors"][:length]
    with pytest.raises(InputError, match=r"model\.safetensors: The file is cut short"):
        converted(tmp_path, "cut", contents)


def test_a_cache_that_cannot_be_written_says_how_to_move_it(host, folder, cache):
    cache.parent.write_text("a file, where the folder should be")
    with pytest.raises(ProviderError, match="NOWORSE_CACHE"):
        host.base_url("tiny")
