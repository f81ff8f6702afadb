"""A Llama model of random weights, small enough to make in a test, in the hub's layout."""

import json

import numpy as np

WIDTH, HEADS, KEY_HEADS, LAYERS, INNER = 64, 4, 2, 2, 96
HEAD = WIDTH // HEADS
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
# Printable ASCII, then a space and a line break as byte-level tokenizers spell them.
VOCABULARY = [*SPECIAL, *map(chr, range(33, 127)), "Ġ", "Ċ", "at"]
TOKENIZER = {
    "added_tokens": [{"id": i, "content": text, "special": True} for i, text in enumerate(SPECIAL)],
    "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
    "model": {
        "type": "BPE",
        "vocab": {text: i for i, text in enumerate(VOCABULARY)},
        "merges": [["a", "t"]],
    },
}
_LAYER = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KEY_HEADS * HEAD, WIDTH),
    "self_attn.v_proj": (KEY_HEADS * HEAD, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}


def _random_weights():
    shapes = {"embed_tokens": (len(VOCABULARY), WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.{i}.{name}": s for i in range(LAYERS) for name, s in _LAYER.items()}
    random = np.random.default_rng(0)
    # Small multiples of 1/256, which every one of the stored types holds exactly.
    return {
        name: (random.integers(-64, 64, shape) / 256 if len(shape) == 2 else np.ones(shape))
        for name, shape in shapes.items()
    }


WEIGHTS = _random_weights()
_ENCODERS = {
    "F32": lambda values: values.astype("<f4").tobytes(),
    "F16": lambda values: values.astype("<f2").tobytes(),
    "BF16": lambda values: values.astype("<f4").view("<u2").ravel()[1::2].tobytes(),
}


def safetensors(weights, dtype="BF16"):
    index, body = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        start, body = len(body), body + _ENCODERS[dtype](values)
        entry = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, len(body)]}
        index[f"model.{name}.weight"] = entry
    header = json.dumps(index).encode()
    return len(header).to_bytes(8, "little") + header + body


def files(dtype="BF16", **config):
    return {
        "config.json": json.dumps(CONFIG | config).encode(),
        "tokenizer.json": json.dumps(TOKENIZER).encode(),
        "tokenizer_config.json": json.dumps({"chat_template": TEMPLATE}).encode(),
        "model.safetensors": safetensors(WEIGHTS, dtype),
    }


def save(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


def next_token_logprobs(tokens):
    """The model as the hub's code defines it, written out in numpy."""
    x = WEIGHTS["embed_tokens"][tokens]
    for layer in range(LAYERS):
        w = {name.split(".")[-1]: WEIGHTS[f"layers.{layer}.{name}"].T for name in _LAYER}
        x = x + _attention(_norm(x), w) @ w["o_proj"]
        gate, up = _norm(x) @ w["gate_proj"], _norm(x) @ w["up_proj"]
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w["down_proj"]
    return np.log(_softmax(_norm(x)[-1] @ WEIGHTS["embed_tokens"].T))


def _attention(x, w):
    q, k, v = ((x @ w[f"{n}_proj"]).reshape(len(x), -1, HEAD).swapaxes(0, 1) for n in "qkv")
    k, v = (np.repeat(each, HEADS // KEY_HEADS, axis=0) for each in (k, v))
    scores = _rotate(q) @ _rotate(k).swapaxes(1, 2) / HEAD**0.5
    future = np.triu(np.full((len(x), len(x)), -np.inf), 1)
    return (_softmax(scores + future) @ v).swapaxes(0, 1).reshape(len(x), WIDTH)


def _rotate(x):
    speeds = CONFIG["rope_theta"] ** (-np.arange(0, HEAD, 2) / HEAD)
    angles = np.outer(np.arange(x.shape[1]), speeds)
    a, b = np.split(x, 2, axis=-1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def _norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + CONFIG["rms_norm_eps"])


def _softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
