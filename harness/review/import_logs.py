"""Production logs, added to a migration's corpus as redacted, distinct cases."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from noworse.core.errors import InputError, Where
from noworse.files.git import keep_out_of_git
from noworse.files.json_text import parse_json
from noworse.files.text import MAX_FILE_BYTES, replacing
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.spec.workspace import Workspace
from noworse.logs.entries import Remark
from noworse.logs.importer import ID_PREFIX, Choices, Importer
from noworse.logs.pool import Pool, normalised_key
from noworse.logs.promptfoo_assertions import AssertionSupport
from noworse.testgen.corpus.edit import locked
from noworse.testgen.corpus.formats import SUFFIXES, holds_record
from noworse.testgen.corpus.read import read_corpus


class Imported(Struct, frozen=True, kw_only=True):
    """`--json` prints it as it is."""

    migration: str
    file: str
    read: int
    layouts: dict[str, int]
    added: int
    duplicates: int
    """Merged into another case of these logs, whose `count` they raise."""
    already_present: int
    not_sampled: int
    skipped: list[Remark]
    notes: list[Remark]
    unused_fields: dict[str, int]
    """In how many plain entries and rows each field was not read."""
    redacted: dict[str, int] | None
    """None if redaction is off."""
    names_redacted: bool


def import_logs(
    workspace: Workspace,
    migration: str,
    logs: Sequence[Path],
    choices: Choices,
    sample: int | None = None,
    dry_run: bool = False,
) -> Imported:
    (plan,) = make_plans(workspace, Selection([migration]))
    target = plan.task.log_target(plan.spec.redact.redactor(workspace.root))
    target = replace(target, support=AssertionSupport(judged=plan.spec.judge is not None))
    with Pool() as pool:
        importer = Importer(target, choices, pool)
        for log in logs:
            importer.read(log)
        _check_strata(importer)
        importer.reader.field_map.check()
        return add_to_corpus(plan, importer, sample, dry_run)


def add_to_corpus(
    plan: Plan, importer: Importer, sample: int | None, dry_run: bool = False
) -> Imported:
    workspace, migration = plan.workspace, plan.name
    pool, redactor = importer.pool, importer.target.redactor
    # Taken now, since the corpus passes through the redactor too.
    redacted = dict(redactor.replaced) if redactor else None
    duplicates = importer.cases - len(pool)
    # The sample is drawn first, so that a second import draws the same one and adds nothing.
    not_sampled = pool.sample(sample) if sample else 0
    if len(pool) and not dry_run:
        _start_corpus(plan)
    with locked(path := workspace.imported_path(migration)):
        present = pool.drop(_known_keys(plan, importer, path))
        if len(pool) and not dry_run:
            _append(path, pool)
    return Imported(
        migration=migration,
        file=str(path),
        read=importer.entries,
        layouts=dict(importer.layouts),
        added=len(pool),
        duplicates=duplicates,
        already_present=present,
        not_sampled=not_sampled,
        skipped=list(importer.skipped),
        notes=list(importer.notes),
        unused_fields={importer.redacted(name): n for name, n in importer.unused.items()},
        redacted=redacted,
        names_redacted=bool(redactor and redactor.names),
    )


def _check_strata(importer: Importer) -> None:
    if (key := importer.choices.stratify) and importer.cases and not importer.has_strata:
        remedy = "Name a field of the log, such as `model` or `metadata.plan`."
        raise InputError(f"No entry has the field `{key}`, so nothing was imported.", remedy)


def _start_corpus(plan: Plan) -> None:
    """A team may start with logs alone, before the corpus that its spec names exists."""
    first = plan.workspace.root / plan.spec.corpus[0]
    if first.exists():
        return
    first.parent.mkdir(parents=True, exist_ok=True)
    if first.suffix.lower() in SUFFIXES:
        first.touch()
    else:
        first.mkdir()


def _known_keys(plan: Plan, importer: Importer, imported: Path) -> Iterator[str]:
    workspace = plan.workspace
    written = read_corpus(
        [path for path in workspace.corpus_paths(plan.name) if path.exists()],
        plan.task.signature,
        trust=plan.trust,
        root=workspace.root,
        without=imported,
    )
    for case in written:
        yield case.id.removeprefix(ID_PREFIX)
        yield normalised_key(importer.redacted(case.input))
    if imported.exists():
        yield from _imported_keys(imported)


def _imported_keys(path: Path) -> Iterator[str]:
    """From the ids, which outlast a review's edits. Line by line, since the file may be large."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, text in enumerate(file, 1):
            if holds_record(line := text.encode()):
                record = parse_json(line.rstrip(), Where(str(path), number))
                if isinstance(record, dict):
                    yield str(record.get("id")).removeprefix(ID_PREFIX)


def _append(path: Path, pool: Pool) -> None:
    keep_out_of_git(path)
    with replacing(path) as file:
        if path.exists() and path.stat().st_size:
            with path.open("rb") as old:
                shutil.copyfileobj(old, file)
                old.seek(-1, 2)
                file.write(b"" if old.read() == b"\n" else b"\n")
        for line, count in pool.lines():
            file.write(line[:-1] + b',"count":%d}\n' % count)
        if file.tell() > MAX_FILE_BYTES:
            problem = f"The cases would fill over {MAX_FILE_BYTES >> 20} MB, so none was added."
            raise InputError(problem, "Take fewer with --sample.", Where(str(path)))
