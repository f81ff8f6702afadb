"""The project's SQLite store: each call as it lands, each run's result, and dated scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from noworse.core.evidence import RECENT_DAYS
from noworse.core.results import RunResult
from noworse.core.trials import Outcome, Trial
from noworse.files.environment import environment
from noworse.files.sqlite import SqliteFile
from noworse.files.text import is_writable
from noworse.harness.runner.old_secrets import OldSecrets

# The JSON columns hold the records of `noworse.core`.
_UPGRADES = (
    """
    CREATE TABLE trials (
        entrant TEXT NOT NULL, series TEXT NOT NULL, repeat INTEGER NOT NULL,
        case_digest TEXT NOT NULL, at REAL NOT NULL, trial BLOB NOT NULL,
        UNIQUE (entrant, series, repeat, case_digest));
    CREATE TABLE runs (id TEXT PRIMARY KEY, started REAL NOT NULL, result BLOB NOT NULL);
    CREATE TABLE scores (migration TEXT NOT NULL, scores BLOB NOT NULL);
    CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    """,
)

_SECRETS_HIDDEN = "secrets hidden"

RECENT_SECONDS = RECENT_DAYS * 24 * 3600

_ASIDE = "@"
"""In the series of a call that no job is served from, and that is kept while it is recent."""
_STARTS_WITH = "entrant >= ?1 AND entrant < ?1 || '~'"
_BATCH = 256

_encode = msgspec.json.encode
_decode_trial = msgspec.json.Decoder(Trial).decode


class TrialKey(NamedTuple):
    model_key: str
    series: str
    repeat: int
    case_digest: str


class StoredTrial(NamedTuple):
    row: int
    case_digest: str
    trial: Trial


class Scores(msgspec.Struct, frozen=True):
    """Which cases one model passed in one run. A case that failed any repeat is `failed`."""

    at: float
    model: str
    passed: list[str]
    failed: list[str]
    labels: dict[str, str] = {}
    """The `label_digest` of each. Release 0.1 stored none."""


def page_in(folder: Path, run_id: str) -> Path:
    return folder / "reports" / f"{run_id}.html"


class Store(SqliteFile):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "store.sqlite", _UPGRADES)

    def _prepare(self) -> None:
        """Once, take out the secrets that release 0.1 stored."""
        if self.note(_SECRETS_HIDDEN):
            return
        secrets = OldSecrets(set(environment(self.path.parent.parent).values()))
        changed = [new for old in self.runs() if (new := secrets.run(old)) != old]
        for text in secrets.texts:
            replaced = "CAST(replace(CAST(trial AS TEXT), ?1, '[key]') AS BLOB)"
            self._execute(f"UPDATE trials SET trial = {replaced} WHERE instr(trial, ?1)", text)
        for run in changed:
            # Its page shows them too, and `noworse report --html` writes a new one.
            if is_writable(page := page_in(self.path.parent, run.run)):
                page.unlink(missing_ok=True)
            encoded = secrets.removed_from(_encode(run))
            self._execute("UPDATE runs SET result = ? WHERE id = ?", encoded, run.run)
        if changed:
            # SQLite keeps what was overwritten in its free pages and its log.
            self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        self.put_note(_SECRETS_HIDDEN, True)

    def put_trial(self, key: TrialKey, trial: Trial) -> None:
        """A gap, and a call that a new one replaces, are set aside: they are still evidence."""
        if trial.outcome is Outcome.GAP:
            key = key._replace(series=f"{key.series}{_ASIDE}{trial.at}")
        row, changes = (*key, trial.at, _encode(trial)), self._db.total_changes
        self._execute("INSERT OR IGNORE INTO trials VALUES (?, ?, ?, ?, ?, ?)", *row)
        if self._db.total_changes == changes:
            self._execute(
                "UPDATE trials SET series = series || ? || rowid "
                "WHERE entrant = ? AND series = ? AND repeat = ? AND case_digest = ?",
                _ASIDE,
                *key,
            )
            self._execute("REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?)", *row)

    def recent(self, key: str, now: float, after: int) -> Iterator[list[StoredTrial]]:
        """In batches, the recent calls after a row, of each model whose key starts with `key`."""
        rows = self._execute(
            f"SELECT rowid FROM trials WHERE {_STARTS_WITH} AND rowid > ?2 ORDER BY rowid",
            key,
            after,
        )
        for start in range(0, len(rows), _BATCH):
            with self._guard():
                found = self._db.execute(
                    "SELECT rowid, case_digest, trial FROM trials "
                    "WHERE rowid IN (SELECT value FROM json_each(?)) AND at >= ? ORDER BY rowid",
                    (
                        _encode([row for (row,) in rows[start : start + _BATCH]]).decode(),
                        now - RECENT_SECONDS,
                    ),
                ).fetchall()
            if found:
                yield [StoredTrial(row, case, _decode_trial(trial)) for row, case, trial in found]

    def begin_calls(self, key: str, family: str, now: float) -> None:
        """List a model under its family, and drop what was set aside for it long ago."""
        self.put_note(f"prompts/1/{family}/{key}", key)
        self._execute(
            f"DELETE FROM trials WHERE {_STARTS_WITH} AND instr(series, ?2) AND at < ?3",
            key,
            _ASIDE,
            now - RECENT_SECONDS,
        )

    def prompts_of(self, family: str) -> list[str]:
        """The keys of the models that differ in their prompt alone."""
        rows = self._execute(
            "SELECT value FROM notes WHERE key >= ?1 AND key < ?1 || '~'", f"prompts/1/{family}/"
        )
        return [msgspec.json.decode(key, type=str) for (key,) in rows]

    def trial(self, key: TrialKey, since: float = 0.0) -> Trial | None:
        rows = self._execute(
            "SELECT trial FROM trials "
            "WHERE entrant = ? AND series = ? AND repeat = ? AND case_digest = ? AND at >= ?",
            *key,
            since,
        )
        return _decode_trial(rows[0][0]) if rows else None

    def put_run(self, run: RunResult) -> None:
        self._execute("INSERT INTO runs VALUES (?, ?, ?)", run.run, run.started, _encode(run))

    def run(self, run_id: str) -> RunResult | None:
        rows = self._execute("SELECT result FROM runs WHERE id = ?", run_id)
        return msgspec.json.decode(rows[0][0], type=RunResult) if rows else None

    def runs(self) -> Iterator[RunResult]:
        """Newest first, each read only when it is reached."""
        for (run_id,) in self._execute("SELECT id FROM runs ORDER BY started DESC"):
            if run := self.run(str(run_id)):
                yield run

    def put_scores(self, migration: str, scores: Scores) -> None:
        self._execute("INSERT INTO scores VALUES (?, ?)", migration, _encode(scores))

    def scores(self, migration: str) -> list[Scores]:
        """Oldest first."""
        rows = self._execute(
            "SELECT scores FROM scores WHERE migration = ? ORDER BY rowid", migration
        )
        return [msgspec.json.decode(row, type=Scores) for (row,) in rows]

    def put_note(self, key: str, value: object) -> None:
        """Keep a small piece of plain data from one run to the next."""
        self._execute("REPLACE INTO notes VALUES (?, ?)", key, _encode(value))

    def note(self, key: str) -> object:
        rows = self._execute("SELECT value FROM notes WHERE key = ?", key)
        return msgspec.json.decode(rows[0][0]) if rows else None
