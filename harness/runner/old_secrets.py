"""Release 0.1 stored a BAML client's parameters in clear, even those from the environment."""

from collections.abc import Collection, Iterable

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.results import MigrationResult, RunResult, Side
from noworse.core.secret_settings import texts_in, without_likely_secrets

_UNMISTAKABLE = 16
"""A shorter text may occur in an answer by chance, and an answer must stay as it was."""


class OldSecrets:
    """Hides them in records, and remembers them, since a provider's error may repeat one."""

    def __init__(self, env: Collection[str]) -> None:
        self._env = env
        self._found: set[str] = set()

    @property
    def texts(self) -> Iterable[bytes]:
        return [text.encode() for text in self._found if len(text) >= _UNMISTAKABLE]

    def bundle(self, old: Bundle, current: Bundle | None = None) -> Bundle:
        """`current` knows exactly which are secrets, if it still has the same parameters."""
        if current and "params" not in old.differences(current):
            params = current.params
        else:
            params = without_likely_secrets(old.params, self._env)
        self._found |= {text for _, text in set(texts_in(old.params)) - set(texts_in(params))}
        return old.showing(params)

    def run(self, run: RunResult) -> RunResult:
        return structs.replace(run, migrations=tuple(map(self._migration, run.migrations)))

    def removed_from(self, encoded: bytes) -> bytes:
        for text in self.texts:
            encoded = encoded.replace(text, b"[key]")
        return encoded

    def _migration(self, old: MigrationResult) -> MigrationResult:
        candidates = tuple(structs.replace(c, side=self._side(c.side)) for c in old.candidates)
        return structs.replace(old, incumbent=self._side(old.incumbent), candidates=candidates)

    def _side(self, side: Side) -> Side:
        return structs.replace(side, bundle=self.bundle(side.bundle))
