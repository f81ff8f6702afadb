"""The files of a code base, as git would see them, whether or not git is there."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import webencodings

from noworse.harness.scan.ignoring import Rules, ignored

MAX_FILE_BYTES = 10 << 20

_HEAD_BYTES = 8192
_NOT_SOURCE = {".git", ".hg", ".svn", "node_modules", "__pycache__"}
# Logs, data sets and build products record models that were once called; they call none.
_RECORDS = (".jsonl", ".ndjson", ".csv", ".tsv", ".log", ".lock", ".map", ".svg", ".sarif", ".har")


class Skipped(NamedTuple):
    """Something that may name a model and was not read."""

    file: str
    reason: str


class Source(NamedTuple):
    file: str
    text: str


def repository(folder: Path) -> Path:
    """The root of the git repository around `folder`; without one, `folder` itself."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def sources(root: Path, exclude: Sequence[str] = ()) -> Iterator[Source | Skipped]:
    """The text files under `root`, named relative to it with forward slashes."""
    root = root.resolve()
    excluded = [Rules(_slashed(root), exclude)] if exclude else []
    pending = [(_slashed(root), _outer_rules(root))]
    start = len(pending[0][0])
    while pending:
        folder, rules = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError as error:
            yield Skipped(_printable(folder[start:] or "."), str(error.strerror))
            continue
        if "pyvenv.cfg" in entries and folder[start:]:
            continue
        if ".gitignore" in entries:
            rules = rules + _read_rules(Path(folder), ".gitignore")
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if name not in _NOT_SOURCE and not ignored(f"{folder}{name}/", rules + excluded):
                    pending.append((f"{folder}{name}/", rules))
            elif _may_be_source(entry) and not ignored(folder + name, rules + excluded):
                yield from _read(entry, _printable(folder[start:] + name))


def _may_be_source(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and not entry.name.lower().endswith(_RECORDS)


def _read(entry: os.DirEntry[str], name: str) -> Iterator[Source | Skipped]:
    try:
        with Path(entry).open("rb") as file:
            head = file.read(_HEAD_BYTES)
            if "\0" in _decode(head):
                return
            if len(head) == _HEAD_BYTES and entry.stat().st_size > MAX_FILE_BYTES:
                yield Skipped(name, f"over {MAX_FILE_BYTES >> 20} MB")
            else:
                yield Source(name, _decode(head + file.read()))
    except OSError as error:
        yield Skipped(name, str(error.strerror))


def _decode(data: bytes) -> str:
    """Ids are ASCII, so a byte of a legacy encoding may be replaced without losing any."""
    text: str = webencodings.decode(data, "utf-8")[0]
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _printable(path: str) -> str:
    return path.encode(errors="replace").decode()


def _slashed(folder: Path) -> str:
    return folder.as_posix().rstrip("/") + "/"


def _outer_rules(root: Path) -> list[Rules]:
    """The rules from above `root`. A folder that they ignore was asked for, so it has none."""
    top = repository(root)
    rules = _read_rules(top, ".git/info/exclude")
    folder = top
    for name in root.relative_to(top).parts:
        rules += _read_rules(folder, ".gitignore")
        folder /= name
        if ignored(_slashed(folder), rules):
            return []
    return rules


def _read_rules(folder: Path, name: str) -> list[Rules]:
    file = folder / name
    try:
        lines = _decode(file.read_bytes()).split("\n") if file.is_file() else []
    except OSError:
        return []
    return [Rules(_slashed(folder), lines)] if lines else []
