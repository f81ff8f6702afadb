"""The files of a code base, as git would see them, whether or not git is there."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import re2
import webencodings
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from noworse.files.git import tracked_but_ignored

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


class Rules:
    """The patterns of one .gitignore file. A folder's path ends with a slash."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self.folder = folder
        self.ignores: list[bool] = []
        options = re2.Options()
        options.log_errors = False
        self.patterns = re2.Set.SearchSet(options)
        for line in lines:
            # Git passes over a malformed pattern.
            with suppress(ValueError, re2.error):
                self._add(line)
        self.patterns.Compile()

    def _add(self, line: str) -> None:
        # pathspec lets a pattern match all that lies below a match, so that `!docs` would bring
        # back `docs/a.log`. Git does not: hence the anchor, and `a/**` spelled as `a/**/*`.
        regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(
            re.sub(r"/\*\*(?=/? *$)", "/**/*", line)
        )
        if ignores is not None:
            self.patterns.Add(f"{regex!s}$")
            self.ignores.append(ignores)

    def verdict(self, path: str) -> bool | None:
        """That of the last pattern to match, or None when none does."""
        matches = self.patterns.Match(path[len(self.folder) :].encode(errors="replace"))
        return self.ignores[max(matches)] if matches else None


def ignored(path: str, rules: Sequence[Rules]) -> bool:
    """`rules` run from the outermost folder to the innermost, which has the last word."""
    for each in reversed(rules):
        if (verdict := each.verdict(path)) is not None:
            return verdict
    return False


def repository(folder: Path) -> Path:
    """The root of the git repository around `folder`; without one, `folder` itself."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def sources(
    root: Path, exclude: Sequence[str] = (), keep: Sequence[str] = (), records: bool = False
) -> Iterator[Source | Skipped]:
    """The text files under `root`, named relative to it with forward slashes.

    `keep` has patterns of files that are read even if git ignores them. `exclude` outranks it.
    With `records`, data sets and logs are read too.
    """
    root = root.resolve()
    own = [*(f"!{pattern}" for pattern in keep), *exclude]
    excluded = [Rules(_slashed(root), own)] if own else []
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
            elif _may_be_source(entry, records) and not ignored(folder + name, rules + excluded):
                yield from _read(entry, _printable(folder[start:] + name))


def tracked_sources(root: Path, exclude: Sequence[str] = ()) -> Iterator[Source | Skipped]:
    """Those that `sources` passes over as ignored, although git tracks them."""
    rules = [Rules("", exclude)] if exclude else []
    for name in tracked_but_ignored(root):
        path = PurePosixPath(name)
        places = (name, *(f"{folder}/" for folder in path.parents[:-1]))
        wanted = _NOT_SOURCE.isdisjoint(path.parts) and not any(ignored(p, rules) for p in places)
        file = root / name
        if wanted and file.is_file() and not (file.is_symlink() or is_record(name)):
            yield from _read(file, _printable(name))


def file_source(path: Path) -> Source | None:
    """None unless it is text that can be read."""
    return next((each for each in _read(path, path.name) if isinstance(each, Source)), None)


def is_record(name: str) -> bool:
    return name.lower().endswith(_RECORDS)


def _may_be_source(entry: os.DirEntry[str], records: bool) -> bool:
    return entry.is_file(follow_symlinks=False) and (records or not is_record(entry.name))


def _read(entry: os.DirEntry[str] | Path, name: str) -> Iterator[Source | Skipped]:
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
