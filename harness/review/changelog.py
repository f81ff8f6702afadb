"""The suite's changelog: a Markdown file beside the corpus, to be committed with it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

from noworse.core.formatting import one_line
from noworse.files.git import keep_out_of_git
from noworse.files.text import encode_like, read_bytes, read_text, write_atomically
from noworse.harness.spec.workspace import Workspace
from noworse.testgen.corpus.edit import locked

_HEADING = "# Rewritten and retired cases\n\n"


def entry(day: date, event: str, case_id: str, why: str, **bodies: Any) -> str:
    """One list item. Users' text goes into code, where Markdown leaves it alone."""
    lines = [f"- {day}: {event} {_code(case_id)}. {one_line(why)}"]
    for name, body in bodies.items():
        lines.append(f"  - {name}: {_code(json.dumps(body, ensure_ascii=False))}")
    return "\n".join(lines) + "\n"


@contextmanager
def logging(
    workspace: Workspace, migration: str, entries: Sequence[str], imported: bool
) -> Iterator[None]:
    """Written before the edit, so that a crash loses no case, and taken back if that is refused."""
    if not entries:
        yield
        return
    path = workspace.changelog_path(migration, imported)
    if imported:
        keep_out_of_git(path)
    with locked(path):
        before = read_bytes(path) if path.exists() else b""
        text = read_text(path) if before else _HEADING
        added = "\n" * (not text.endswith("\n")) + "".join(entries)
        added = added.replace("\n", "\r\n") if "\r\n" in text else added
        write_atomically(path, encode_like(text + added, before))
        try:
            yield
        except Exception:
            if before:
                write_atomically(path, before)
            else:
                path.unlink()
            raise


def _code(text: str) -> str:
    """JSON reads these escapes back as the characters that would have ended the span."""
    for character in "`\r\n":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return f"`{text}`"
