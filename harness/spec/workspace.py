"""A project on disk: its spec, its keys and its folders."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from noworse.core.errors import InputError, Where, suggest
from noworse.files.environment import environment
from noworse.files.text import private_folder
from noworse.files.yaml_tree import Mapping, Sequence, read_yaml
from noworse.harness.spec.catalog import Catalog
from noworse.harness.spec.migration import CandidateSpec, Spec

SPEC_NAMES = ("migrations.yaml", "migrations.yml")
MAX_SPEC_BYTES = 4 << 20

_REMEDIES = {
    "float_parsing": "write a number with a decimal point and no other marks",
    "int_parsing": "write a whole number with no other marks",
    "bool_parsing": "write true or false",
    "model_type": "write `key: value` entries under it",
    "dict_type": "write `key: value` entries under it",
    "string_type": "write one text",
    "too_short": "add at least one entry",
    "string_pattern_mismatch": "`base_url` is an http(s) URL, and `api_key_env` a variable's name",
}


@dataclass(frozen=True)
class Workspace:
    path: Path
    spec: Spec
    tree: Any
    env: dict[str, str]
    catalog: Catalog

    @property
    def root(self) -> Path:
        return self.path.parent

    @property
    def state(self) -> Path:
        return private_folder(self.root / ".noworse")

    def where(self, *keys: str | int) -> Where:
        """The line of the spec that sets `keys`, or of the nearest section around them."""
        return _locate(self.path, self.tree, keys)

    def require_migration(self, name: str) -> None:
        if name not in self.spec.migrations:
            problem = f"No migration is called `{name}`."
            raise InputError(problem, suggest(name, self.spec.migrations), self.where("migrations"))

    def where_chosen(self, migration: str, choice: CandidateSpec | None) -> Where:
        spec = self.spec.migrations[migration]
        if choice and choice in spec.candidates:
            return self.where("migrations", migration, "candidates", spec.candidates.index(choice))
        return self.where(
            "migrations",
            migration,
            "candidates" if choice and choice is not spec.incumbent else "incumbent",
        )

    def corpus_paths(self, migration: str) -> list[Path]:
        """The spec's corpus, and the cases imported into it unless a folder there holds them."""
        paths = [self.root / path for path in self.spec.migrations[migration].corpus]
        imported = self.imported_path(migration)
        listed = any(imported.is_relative_to(path) for path in paths)
        return [*paths, imported] if imported.exists() and not listed else paths

    @property
    def reproductions(self) -> Path:
        return self.root / "reproductions"

    def imported_path(self, migration: str) -> Path:
        first = self.root / self.spec.migrations[migration].corpus[0]
        return (first if first.is_dir() else first.parent) / f"{migration}.imported.jsonl"

    def changelog_path(self, migration: str, imported: bool = False) -> Path:
        """Cases from logs have a changelog of their own, since it quotes them."""
        name = f"CHANGELOG.{migration}{'.imported' * imported}.md"
        return self.imported_path(migration).with_name(name)


def find_spec() -> Path | None:
    for folder in (Path.cwd(), *Path.cwd().parents):
        for name in SPEC_NAMES:
            if (folder / name).is_file():
                return Path(os.path.relpath(folder / name))
    return None


def load_workspace(path: Path | None = None) -> Workspace:
    path = path or find_spec()
    if path is None:
        raise InputError(
            "There is no migrations.yaml in this folder or above it.",
            "Run `noworse init`, or name the file with --spec.",
        )
    tree = read_yaml(path, MAX_SPEC_BYTES)
    try:
        spec = Spec.model_validate(tree, context=path)
    except ValidationError as error:
        raise _explain(error, path, tree) from None
    for name in spec.migrations:
        # The name becomes part of file names and URLs.
        if not re.fullmatch(r"\w[\w .-]*", name):
            where = _locate(path, tree, ("migrations", name))
            raise InputError(
                f"`{name}` cannot name a migration.", "Use letters, digits, - and _.", where
            )
    return Workspace(path, spec, tree, environment(path.parent), Catalog(spec.models, path.name))


def _locate(path: Path, tree: Any, keys: Iterable[str | int]) -> Where:
    line = 1
    for key in keys:
        if isinstance(tree, Mapping):
            found = key if key in tree else next((k for k in tree if k.lower() == key), None)
            if isinstance(found, str):
                line, tree = tree.lines[found], tree[found]
        elif isinstance(tree, Sequence) and isinstance(key, int):
            line, tree = tree.lines[key], tree[key]
    return Where(str(path), line)


def _explain(error: ValidationError, path: Path, tree: Any) -> InputError:
    first = error.errors()[0]
    keys = first["loc"]
    where = _locate(path, tree, keys)
    if not keys:
        return InputError("This is not a spec.", "Start it with `migrations:`.", where)
    name = ".".join(map(str, keys))
    if first["type"] == "missing":
        hint = " (`budget: {accuracy_drop: 0.05}` allows five points)" if "budget" in keys else ""
        return InputError(f"`{name}` is missing.", f"Add it{hint}.", where)
    remedy = _REMEDIES.get(first["type"], first["msg"].removeprefix("Value error, "))
    # A key pasted in place of its variable's name must not be echoed.
    shown = isinstance(first["input"], str) and first["type"] != "string_pattern_mismatch"
    problem = f"`{name}` cannot be `{first['input']}`:" if shown else f"`{name}` is not valid:"
    if first["input"] == "":
        problem = f"`{name}` is empty:"
    return InputError(problem, f"{remedy[0].lower()}{remedy[1:]}.", where)
