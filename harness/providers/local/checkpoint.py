"""A model as the hub stores it: JSON files that describe it, and safetensors files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from noworse.core.errors import InputError, Where
from noworse.files.text import read_text

T = TypeVar("T")
Size = Annotated[int, msgspec.Meta(gt=0, lt=1 << 31)]

_USE_GGUF = (
    "Only models built like SmolLM2 or Granite 4.0 350M are converted here. For any other, "
    "download its GGUF (or make one with llama.cpp's convert_hf_to_gguf.py) and give `local:` "
    "that file."
)
# numpy has no bfloat16, so its bits are read as integers.
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_DBRX_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Config(Struct):
    """Each Literal and None is a choice that the converter makes and the model must share."""

    model_type: Literal["llama", "granitemoehybrid"]
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Size
    num_attention_heads: Size
    num_key_value_heads: Size
    max_position_embeddings: Size
    rms_norm_eps: float
    rope_theta: float
    bos_token_id: int
    eos_token_id: int
    hidden_act: Literal["silu"] = "silu"
    rope_scaling: None = None
    head_dim: int | None = None

    def __post_init__(self) -> None:
        if self.head_dim not in (None, self.hidden_size // self.num_attention_heads):
            raise ValueError("`head_dim` is not the hidden size divided among the heads")


class GraniteConfig(Config, kw_only=True):
    """A Llama with four scales, as long as it has neither experts nor Mamba layers."""

    attention_multiplier: float
    embedding_multiplier: float
    residual_multiplier: float
    logits_scaling: float
    shared_intermediate_size: Size
    layer_types: list[Literal["attention"]]
    num_local_experts: Literal[0]
    position_embedding_type: Literal["rope"]


class AddedToken(Struct):
    id: int
    content: str
    special: bool


class Bpe(Struct):
    type: Literal["BPE"]
    vocab: dict[str, int]
    merges: list[str | tuple[str, str]]


class Tokenizer(Struct):
    model: Bpe
    added_tokens: list[AddedToken]
    pre_tokenizer: dict[str, Any]
    normalizer: None = None


class _Chat(Struct):
    chat_template: str


@dataclass(frozen=True)
class Description:
    config: Config
    tokenizer: Tokenizer
    splitting: str
    """llama.cpp's name for the rule by which the tokenizer splits text."""
    chat_template: str


class _Entry(Struct):
    dtype: Literal["BF16", "F16", "F32"]
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


@dataclass(frozen=True)
class Tensor:
    name: str
    stored: NDArray[Any]
    """Mapped from the file: it takes no memory until it is read."""

    def floats(self) -> NDArray[np.float32]:
        if self.stored.dtype.kind == "u":
            # A bfloat16 is the upper half of a float32.
            return (self.stored.astype(np.uint32) << 16).view(np.float32)
        return self.stored.astype(np.float32)


def read_description(folder: Path, source: str) -> Description:
    config = _read(folder / "config.json", Config, source)
    if config.model_type != "llama":
        config = _read(folder / "config.json", GraniteConfig, source)
    tokenizer = _read(folder / "tokenizer.json", Tokenizer, source)
    splitting = _splitting(tokenizer, source)
    return Description(config, tokenizer, splitting, _chat_template(folder, source))


def _splitting(tokenizer: Tokenizer, source: str) -> str:
    """llama.cpp has each rule built in. With the wrong one a model still answers, only worse."""
    match tokenizer.pre_tokenizer.get("pretokenizers"):
        case [{"type": "Digits"}, {"type": "ByteLevel"}]:
            return "smollm"
        case [{"pattern": {"Regex": words}}, {"type": "ByteLevel"}] if words == _DBRX_WORDS:
            return "dbrx"
    raise _unsupported(source, "its tokenizer splits text by another rule")


def read_tensors(files: Sequence[Path], source: str) -> list[Tensor]:
    if not files:
        raise _unsupported(source, "it has no model.safetensors")
    return [tensor for file in files for tensor in _tensors_in(file, source)]


def _chat_template(folder: Path, source: str) -> str:
    if (own_file := folder / "chat_template.jinja").exists():
        return read_text(own_file)
    return _read(folder / "tokenizer_config.json", _Chat, source).chat_template


def _read(file: Path, shape: type[T], source: str) -> T:
    if not file.exists():
        raise _unsupported(source, f"it has no {file.name}")
    try:
        return msgspec.json.decode(read_text(file), type=shape)
    except msgspec.DecodeError as error:
        raise _unsupported(source, f"{file.name}: {error}") from None


def _tensors_in(file: Path, source: str) -> list[Tensor]:
    """The format: the length of a JSON index in eight bytes, the index, then the numbers."""
    try:
        content = np.memmap(file, mode="r")
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        index = msgspec.json.decode(content[8:start].data, type=dict[str, Any])
        index.pop("__metadata__", None)
        entries = msgspec.convert(index, dict[str, _Entry])
        return [Tensor(name, _array(content[start:], entry)) for name, entry in entries.items()]
    except msgspec.ValidationError as error:
        raise _unsupported(source, f"{file.name}: {error}") from None
    except (msgspec.DecodeError, ValueError):
        raise InputError(
            "The file is cut short, or is not safetensors.",
            "Delete it and fetch it again (in a git clone: `git lfs pull`).",
            Where(str(file)),
        ) from None


def _array(numbers: NDArray[np.uint8], entry: _Entry) -> NDArray[Any]:
    count, offset = math.prod(entry.shape), entry.data_offsets[0]
    return np.frombuffer(numbers.data, _STORED_AS[entry.dtype], count, offset).reshape(entry.shape)


def _unsupported(source: str, why: str) -> InputError:
    return InputError(f"The model `{source}` cannot be converted ({why}).", _USE_GGUF)
