"""Keeps files that hold users' text out of git, until someone adds them by force."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

from noworse.files.text import read_bytes, write_atomically

_REASON = b"# From production logs. Read a file, then commit it with `git add -f FILE`."


def keep_out_of_git(path: Path) -> None:
    """Call it before the file is written. It has no effect on a file that git already tracks."""
    ignore = path.with_name(".gitignore")
    old = read_bytes(ignore) if ignore.exists() else b""
    name = re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.name).encode()
    lines = old.splitlines()
    if {b"/" + name, b"!/" + name, b"!" + name}.isdisjoint(lines):
        # The second is the draft that a killed process leaves behind.
        added = [_REASON] * (_REASON not in lines) + [b"/" + name, b"/.%s.*.tmp" % name]
        end = b"\r\n" if b"\r\n" in old else b"\n"
        write_atomically(ignore, end.join([*lines, *added, b""]))


def is_tracked(path: Path) -> bool:
    return _succeeds(path.parent, "ls-files", "--error-unmatch", "--", f":(literal){path.name}")


def is_ignored(path: Path) -> bool:
    """False outside a repository, and for a tracked file."""
    return path.exists() and _succeeds(path.parent, "check-ignore", "-q", f"./{path.name}")


def tracked_but_ignored(folder: Path) -> list[str]:
    """By their paths from `folder`. Empty outside a repository."""
    listed = _output(folder, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return os.fsdecode(listed or b"").split("\0")[:-1]


def committed_bytes(path: Path) -> bytes | None:
    """The file as the last commit has it. None if git cannot show it."""
    return _output(path.parent, "cat-file", "blob", f"HEAD:./{path.name}")


def how_to_commit(paths: Iterable[Path]) -> str:
    """For files with text from logs. Empty once git tracks them all."""
    waiting = [str(path) for path in paths if path.exists() and not is_tracked(path)]
    if not waiting:
        return ""
    return (
        f"Git ignores {' and '.join(waiting)}, since text from logs may hold names and addresses. "
        "What is not committed, review work included, exists only on this machine. "
        f"Read it, then run `git add -f {shlex.join(waiting)}` and commit."
    )


def _succeeds(folder: Path, *arguments: str) -> bool:
    return _output(folder, *arguments) is not None


def _output(folder: Path, *arguments: str) -> bytes | None:
    # A repository's own settings may name a program to run as its monitor.
    command = ["git", "-c", "core.fsmonitor=", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
