"""Edits to the user's files, gathered first and then written together."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import unified_diff
from pathlib import Path

from noworse.core.errors import InputError
from noworse.files.text import encode_like, read_text, write_atomically
from noworse.files.yaml_editor import with_key
from noworse.harness.spec.workspace import Workspace


class ManualEditNeeded(InputError):
    """The source has no clear place for a winner. The message says what to change."""


class SourceEdits:
    def __init__(self, workspace: Workspace) -> None:
        self.notes: list[str] = []
        """What is left for the user to do."""
        self.workspace = workspace
        self._before: dict[Path, str] = {}
        self._after: dict[Path, str] = {}
        self._claims: dict[str, str] = {}

    @property
    def files(self) -> list[Path]:
        return [path for path, text in self._after.items() if text != self._before[path]]

    def text(self, path: Path) -> str:
        """With the edits so far."""
        if path not in self._before:
            self._before[path] = self._after[path] = read_text(path) if path.exists() else ""
        return self._after[path]

    def put(self, path: Path, text: str) -> None:
        self.text(path)
        self._after[path] = text

    def set_key(self, migration: str, keys: list[str], value: object) -> None:
        """In the spec, under this migration."""
        path, keys = self.workspace.path, ["migrations", migration, *keys]
        self.put(path, with_key(self.text(path), keys, value, self.workspace.where(*keys)))

    def claim(self, subject: str, migration: str) -> None:
        if (owner := self._claims.setdefault(subject, migration)) != migration:
            problem = f"`{owner}` and `{migration}` would both change {subject}."
            raise InputError(problem, f"Name one, as in `noworse apply {owner}`.")

    def diff(self) -> str:
        return "".join(f"{line}\n" for path in self.files for line in self._diff(path))

    @contextmanager
    def written(self) -> Iterator[None]:
        """If a write or the block fails, every file is put back as it was."""
        originals = {path: path.read_bytes() if path.exists() else None for path in self.files}
        written = []
        try:
            for path, original in originals.items():
                write_atomically(path, encode_like(self._after[path], original or b""))
                written.append(path)
            yield
        except BaseException:
            for path in written:
                _restore(path, originals[path])
            raise

    def _diff(self, path: Path) -> Iterator[str]:
        name = os.path.relpath(path, self.workspace.root)
        old, new = (_lines(texts[path]) for texts in (self._before, self._after))
        # The lines around a setting may hold secrets.
        context = 0 if path.name == ".env" else 3
        return unified_diff(old, new, f"a/{name}", f"b/{name}", n=context, lineterm="")


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _restore(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
    else:
        write_atomically(path, content)
