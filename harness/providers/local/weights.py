"""From what `local:` names to a GGUF file: a file as it is, a folder or a hub model converted."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import filelock

from noworse.core.digest import digest
from noworse.core.errors import InputError, ProviderError
from noworse.files.cache import cache_folder

Say = Callable[[str], None]

# Raise it when a conversion gives other bytes: it keys the cached files and the stored calls.
_CONVERSION = 1
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_DESCRIPTION = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
_TENSORS = "model*.safetensors"
_QUANTIZATIONS = ("Q8_0", "Q4_0")
_DEFAULT = _QUANTIZATIONS[0]
_TAGGED = re.compile(r"(.+):(\w+)")


@dataclass(frozen=True)
class Weights:
    source: str
    path: Path | None
    """None for a model on the hub."""
    quantization: str = _DEFAULT

    @property
    def fingerprint(self) -> str:
        """Sizes and dates stand for the content: hashing gigabytes would delay every command."""
        stats = [(file.name, file.stat()) for file in self._files()]
        stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
        return digest(_CONVERSION, self._name, stamps)

    @property
    def _name(self) -> str:
        tag = "" if self.quantization == _DEFAULT else f":{self.quantization}"
        return self.source + tag

    @property
    def since(self) -> float:
        """Calls before this time went to other weights, under the same fingerprint.

        That of a hub model is only its id, and a new download may bring a new revision.
        """
        if self.path:
            return 0.0
        try:
            # Unlike the time of modification, this one is new for a file that was moved here.
            return self._converted.stat().st_ctime
        except OSError:
            return float("inf")

    @property
    def _converted(self) -> Path:
        return _cache_folder() / f"{Path(self.source).name}-{self.fingerprint}.gguf"

    def gguf(self, say: Say) -> Path:
        if self.path and self.path.is_file():
            return self.path
        target = self._converted
        try:
            if not target.exists():
                self._build_once(target, say)
        except OSError as error:
            raise ProviderError(
                f"`{self.source}` cannot be converted into {target.parent}: {error}.",
                "Make room there, or set NOWORSE_CACHE to a folder that you can write to.",
            ) from None
        return target

    def _files(self) -> list[Path]:
        if self.path is None:
            return []
        if self.path.is_file():
            return [self.path]
        return sorted(file for name in [*_DESCRIPTION, _TENSORS] for file in self.path.glob(name))

    def _build_once(self, target: Path, say: Say) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(target.with_suffix(".lock")):
            if not target.exists():
                self._build(target, say)

    def _build(self, target: Path, say: Say) -> None:
        # numpy and gguf, which a cached model has no use for.
        from noworse.harness.providers.local.checkpoint import read_description, read_tensors
        from noworse.harness.providers.local.gguf_writer import write_gguf

        # The description comes first, so that a model is refused before its weights are fetched.
        folder = self.path or self._download(_DESCRIPTION)
        description = read_description(folder, self.source)
        # Another quantization of the model may have fetched them.
        if self.path is None and not any(folder.glob(_TENSORS)):
            say(f"Downloading {self.source} (once)")
        folder = self.path or self._download([_TENSORS])
        say(f"Converting {self._name} to {target} (once)")
        # The lock makes the name ours, and the next attempt overwrites what a killed one left.
        draft = target.with_suffix(".part")
        try:
            tensors = read_tensors(sorted(folder.glob(_TENSORS)), self.source)
            write_gguf(description, tensors, self.quantization, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _download(self, patterns: list[str]) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        if not sys.stderr.isatty():
            disable_progress_bars()
        try:
            return Path(snapshot_download(self.source, allow_patterns=patterns))
        # The hub's client raises the errors of whichever transport it used, with no common base.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise ProviderError(
                f"`{self.source}` is no folder here, and its download failed: {cause}.",
                "Check the name and the connection; a gated model needs HF_TOKEN. "
                "Or give `local:` a .gguf file or a model's folder.",
            ) from None


def locate(source: str, root: Path) -> Weights:
    """What exists on disk wins over a hub model of the same name."""
    path = root / os.path.expanduser(source)  # noqa: PTH111 (Path's raises for an unknown user)
    if source and os.path.exists(path):  # noqa: PTH110 (Path's raises for a name that is too long)
        return Weights(source, path)
    if _HUB_ID.fullmatch(source) and not source.lower().endswith(".gguf"):
        return Weights(source, None)
    if tagged := _TAGGED.fullmatch(source):
        return _quantized(locate(tagged[1], root), tagged[2])
    raise InputError(
        f"The local model `{source}` does not exist: nothing is at {path}.",
        "Give `local:` a .gguf file, a model's folder, or a hub id such as "
        "HuggingFaceTB/SmolLM2-135M-Instruct.",
    )


def _quantized(weights: Weights, tag: str) -> Weights:
    if weights.path and weights.path.is_file():
        raise InputError(
            f"`{weights.source}` is served as it is, so it cannot be converted to {tag}.",
            f"Remove `:{tag}`, or give `local:` the model's folder or hub id.",
        )
    if tag.upper() not in _QUANTIZATIONS:
        raise InputError(
            f"`{weights.source}` cannot be converted to `{tag}`.",
            f"Write {' or '.join(_QUANTIZATIONS)}, or give `local:` a .gguf file.",
        )
    return replace(weights, quantization=tag.upper())


def _cache_folder() -> Path:
    return cache_folder() / "models"
