"""The incumbent's results in a file that a team commits, so that gating outlives the model."""

from collections.abc import Container
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError, Where
from noworse.core.models import ModelFacts
from noworse.core.trials import Trial
from noworse.files.git import keep_out_of_git
from noworse.files.text import read_text, write_atomically
from noworse.harness.spec.workspace import Workspace

_ONCE_DIRECT = ("google-ai", "openrouter", "ollama", "aws-bedrock")


class PinHeader(msgspec.Struct, frozen=True):
    format: Literal[1]
    made: date
    bundle: Bundle
    facts: ModelFacts
    repeats: int

    def line(self, bundle: Bundle) -> bytes:
        """The first line of its file, with this bundle."""
        return msgspec.json.encode(msgspec.structs.replace(self, bundle=bundle)) + b"\n"


class _Row(msgspec.Struct, frozen=True):
    case: str
    repeat: int
    trial: Trial


class Pin(NamedTuple):
    header: PinHeader
    trials: dict[tuple[str, int], Trial]

    def differences(self, incumbent: Bundle) -> list[str]:
        """The parts in which the incumbent is no longer the one that was pinned."""
        pinned = self.header.bundle
        # Release 0.1 sent these to the vendor itself, whichever address a variable gave.
        direct = not pinned.endpoint and pinned.provider in _ONCE_DIRECT
        return [
            part for part in pinned.differences(incumbent) if not (direct and part == "endpoint")
        ]


def pin_path(workspace: Workspace, migration: str) -> Path:
    return workspace.root / "pins" / f"{migration}.jsonl"


def imported_pin_path(path: Path) -> Path:
    """Answers to cases from logs repeat what those hold, so they have a file of their own."""
    return path.with_suffix(".imported.jsonl")


def write_pin(path: Path, pin: Pin, imported: Container[str] = ()) -> None:
    """`imported` holds the digests of the cases that came from logs."""
    rows = [_Row(*key, trial) for key, trial in sorted(pin.trials.items())]
    encode = msgspec.json.Encoder().encode_lines
    if private := [row for row in rows if row.case in imported]:
        keep_out_of_git(imported_pin_path(path))
        write_atomically(imported_pin_path(path), encode([pin.header, *private]))
    write_atomically(path, encode([pin.header, *(r for r in rows if r.case not in imported)]))


def read_pin(path: Path) -> Pin | None:
    pin = _read_file(path)
    private = pin and _read_file(imported_pin_path(path))
    # A colleague who lacks the imported cases may have pinned another incumbent since.
    if pin and private and not private.differences(pin.header.bundle):
        return Pin(pin.header, private.trials | pin.trials)
    return pin


def _read_file(path: Path) -> Pin | None:
    if not path.exists():
        return None
    first, _, rest = read_text(path).partition("\n")
    try:
        header = msgspec.json.decode(first, type=PinHeader)
        rows = msgspec.json.Decoder(_Row).decode_lines(rest)
    except msgspec.DecodeError as error:
        raise InputError(
            f"The pinned results cannot be read: {error}.",
            "Restore the file from version control; if a newer noworse wrote it, upgrade.",
            Where(str(path)),
        ) from None
    return Pin(header, {(row.case, row.repeat): row.trial for row in rows})
