"""A checkpoint to GGUF at 8 or 4 bits a weight, one tensor in memory at a time."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from noworse.core.errors import InputError
from noworse.harness.providers.local.checkpoint import Config, Description, GraniteConfig, Tensor

_TYPES = gguf.GGMLQuantizationType
_VOCABULARY_TENSORS = ("embed_tokens.weight", "lm_head.weight")


def write_gguf(
    description: Description, tensors: Sequence[Tensor], quantization: str, target: Path
) -> None:
    config = description.config
    architecture = "granite" if isinstance(config, GraniteConfig) else "llama"
    tensors = [part for tensor in tensors for part in _as_in_llama(tensor)]
    with closing(gguf.GGUFWriter(target, architecture)) as writer:
        _add_architecture(writer, config)
        _add_tokenizer(writer, description)
        _add_tensor_index(writer, tensors, config, quantization)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in tensors:
            values = _pair_rotary_rows(tensor, config)
            writer.write_tensor_data(gguf.quantize(values, _stored_type(tensor, quantization)))
    with target.open("rb+") as written:
        os.fsync(written.fileno())


def _as_in_llama(tensor: Tensor) -> Iterator[Tensor]:
    """Granite has other names for the feed-forward layer, and stacks its gate on its up matrix."""
    layer, _, name = tensor.name.partition(".shared_mlp.")
    if name == "input_linear.weight":
        half = len(tensor.stored) // 2
        yield Tensor(f"{layer}.mlp.gate_proj.weight", tensor.stored[:half])
        yield Tensor(f"{layer}.mlp.up_proj.weight", tensor.stored[half:])
    elif name == "output_linear.weight":
        yield Tensor(f"{layer}.mlp.down_proj.weight", tensor.stored)
    else:
        yield tensor


def _add_architecture(writer: Any, config: Config) -> None:
    width = config.intermediate_size
    if isinstance(config, GraniteConfig):
        width = config.shared_intermediate_size
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(width)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_theta)


def _add_tokenizer(writer: Any, description: Description) -> None:
    tokenizer, kinds = description.tokenizer, gguf.TokenType
    tokens = {number: (text, kinds.NORMAL) for text, number in tokenizer.model.vocab.items()}
    for added in tokenizer.added_tokens:
        tokens[added.id] = (added.content, kinds.CONTROL if added.special else kinds.USER_DEFINED)
    texts, types = zip(*(tokens[number] for number in sorted(tokens)), strict=True)
    merges = tokenizer.model.merges
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(description.splitting)
    writer.add_token_list(list(texts))
    writer.add_token_types(list(types))
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(description.config.bos_token_id)
    writer.add_eos_token_id(description.config.eos_token_id)
    # The chat template writes the opening token itself.
    writer.add_add_bos_token(False)
    writer.add_chat_template(description.chat_template)


def _add_tensor_index(
    writer: Any, tensors: Sequence[Tensor], config: Config, quantization: str
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for tensor in tensors:
        name = names.get_name(tensor.name, try_suffixes=(".weight",))
        if name is None:
            raise InputError(
                f"The model has a tensor `{tensor.name}` that a plain Llama model has not.",
                "Give `local:` a GGUF file of it.",
            )
        kind = _stored_type(tensor, quantization)
        weights_per_block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = tensor.stored.size // weights_per_block * block_bytes
        writer.add_tensor_info(name, tensor.stored.shape, np.dtype(np.float32), size, kind)


def _stored_type(tensor: Tensor, quantization: str) -> Any:
    # The layer that picks the token suffers most from rounding, so llama.cpp spares it too.
    kind = _TYPES.Q8_0 if tensor.name.endswith(_VOCABULARY_TENSORS) else _TYPES[quantization]
    weights_per_block, _ = gguf.GGML_QUANT_SIZES[kind]
    fits = tensor.stored.ndim == 2 and tensor.stored.shape[1] % weights_per_block == 0
    return kind if fits else _TYPES.F32


def _pair_rotary_rows(tensor: Tensor, config: Config) -> NDArray[np.float32]:
    """The hub's code rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    values = tensor.floats()
    if not tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
        return values
    half = config.hidden_size // config.num_attention_heads // 2
    order = np.arange(len(values)).reshape(-1, 2, half).transpose(0, 2, 1).ravel()
    return values[order]
