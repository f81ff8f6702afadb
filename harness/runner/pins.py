"""The incumbent's results in a file that a team commits, so that gating outlives the model."""

from collections.abc import Container
from datetime import date
from pathlib import Path
from typing import Final, Literal, NamedTuple

import msgspec

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError, Where
from noworse.core.models import ModelFacts
from noworse.core.providers import BY_NAME
from noworse.core.trials import Trial
from noworse.files.git import keep_out_of_git
from noworse.files.text import read_text, write_atomically
from noworse.harness.providers.addresses import endpoint_of
from noworse.harness.spec.workspace import Workspace

FORMAT: Final = 2
_DIRECT_IN_FORMAT_1 = ("google-ai", "openrouter", "ollama", "aws-bedrock")
"""Pins of format 1 called these at the vendor itself, whichever address a variable gave."""


class PinHeader(msgspec.Struct, frozen=True, omit_defaults=True):
    format: Literal[1, 2]
    made: date
    bundle: Bundle
    facts: ModelFacts
    repeats: int
    alone_ms: dict[str, float] = {}
    """At a server that may queue calls: a few cases' times with no other call in flight."""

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

    def differences(self, incumbent: Bundle, workspace: Workspace) -> list[str]:
        """The parts in which the incumbent is no longer the one that was pinned."""
        pinned = self.header.bundle
        if self.header.format == 1 and pinned.provider in _DIRECT_IN_FORMAT_1:
            url = workspace.env.get(BY_NAME[pinned.provider].url_variables[-1])
            by_variable = endpoint_of(workspace, pinned.provider, pinned.model, url)
            if not pinned.endpoint and incumbent.endpoint == by_variable:
                pinned = msgspec.structs.replace(pinned, endpoint=by_variable)
        return pinned.differences(incumbent)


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
    if pin and private and not private.header.bundle.differences(pin.header.bundle):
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
