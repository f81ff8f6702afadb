"""A passing bundle with its verdict, as the one file that a production router starts from."""

from datetime import date
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from noworse.core.digest import digest
from noworse.core.errors import InputError, Where
from noworse.core.verdicts import Decision, Verdict
from noworse.files.json_text import read_json
from noworse.harness.rollout.flags import BundlePair, Triggers

FORMAT = 1
MAX_RELEASE_BYTES = 64 << 20

_EXPORT = "Write it with `noworse rollout export`."


class Permit(Struct, frozen=True, kw_only=True):
    """What a PASS allows."""

    run: str
    decision: Decision
    pairing: BundlePair
    triggers: Triggers
    shutdown: date | None
    """The incumbent's."""


class Release(Struct, frozen=True, kw_only=True):
    format: int
    migration: str
    permit: Permit
    spec: dict[str, Any]
    """The part of the spec that a router needs."""
    baml: dict[str, dict[str, str]]
    """For each side, the source of the function with that side's client and prompt."""
    checksum: str = ""
    """Tells an edited or badly merged file from the exported one. It is no signature."""

    def sealed(self) -> "Release":
        return structs.replace(self, checksum=digest(structs.replace(self, checksum="")))

    def text(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self.sealed())) + b"\n"


def read_release(path: Path) -> Release:
    found, where = read_json(path, MAX_RELEASE_BYTES), Where(str(path))
    number = found.get("format") if isinstance(found, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise InputError("A newer noworse wrote this release.", "Upgrade noworse.", where)
    try:
        release = msgspec.convert(found, Release)
    except msgspec.ValidationError as error:
        raise InputError(f"This is not a release: {error}.", _EXPORT, where) from None
    if release != release.sealed() or release.permit.decision.verdict is not Verdict.PASS:
        raise InputError("This release was changed after it passed.", _EXPORT, where)
    return release
