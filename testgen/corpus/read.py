"""A corpus: the cases in some files and folders."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from noworse.core.cases import Case, PythonRule
from noworse.core.errors import InputError, Where
from noworse.core.shapes import Signature
from noworse.core.verdicts import Finding
from noworse.testgen.corpus.formats import JSON, SUFFIXES, YAML, NotCases, read_records
from noworse.testgen.corpus.records import CaseMaker, derived_id
from noworse.testgen.corpus.references import References
from noworse.testgen.corpus.scalars import Marks

_UNSEEN = (".", "~$", "__")
"""Hidden files, Excel's lock files, and folders such as `__pycache__` and `__MACOSX`."""


def read_corpus(
    paths: Sequence[Path],
    signature: Signature,
    *,
    trust: Collection[str] = (),
    root: Path | None = None,
    report: Callable[[Finding], None] | None = None,
    without: Path | None = None,
) -> list[Case]:
    """The cases, in order. `report` hears of the files in a folder that were not read.

    A file that a case names is looked for beside the case's file, and then in `root`.
    """
    reader = CorpusReader(signature, root)
    files = {path: named for path, named in corpus_files(paths).items() if path != without}
    readable = [path for path, named in files.items() if named or path.suffix.lower() in SUFFIXES]
    cases = _read_all(readable, reader)
    if report and (unread := _unread(files.keys() - readable, reader.used())):
        report(unread)
    _check_trust(cases, trust)
    return with_unique_ids(cases)


def make_case(record: dict[str, Any], signature: Signature, where: Where) -> Case:
    """One case from its JSON form. For many, `CorpusReader.maker` compiles the types once."""
    return CorpusReader(signature).maker(Path(where.file).parent).make(record, where)


class CorpusReader:
    def __init__(self, signature: Signature, root: Path | None = None) -> None:
        self.signature = signature
        self.root = root
        self._makers: dict[tuple[Path, Marks], CaseMaker] = {}

    def maker(self, folder: Path, marks: Marks | None = None) -> CaseMaker:
        key = folder, marks or Marks()
        if key not in self._makers:
            self._makers[key] = CaseMaker(self.signature, References(folder, self.root), key[1])
        return self._makers[key]

    def cases(self, path: Path, content: bytes | None = None) -> list[Case]:
        """The cases in one file. Those with equal inputs and no id still share a derived one."""
        entries, marks = read_records(path, self.signature, content)
        make = self.maker(path.parent, marks).make
        return [make(record, where) for record, where in entries]

    def used(self) -> set[Path]:
        """The files that the cases read so far refer to."""
        return {path for maker in self._makers.values() for path in maker.references.used()}


def corpus_files(paths: Sequence[Path]) -> dict[Path, bool]:
    """Each file once, and whether it was named itself or only its folder."""
    first_spelling: dict[Path, Path] = {}
    files: dict[Path, bool] = {}
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [path]:
            spelling = first_spelling.setdefault(file.resolve(), file)
            files[spelling] = files.get(spelling, False) or file is path
    return files


def _files_in(folder: Path) -> list[Path]:
    # Directory order differs between machines, and seeded draws depend on the order of cases.
    return sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith(_UNSEEN) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def _read_all(files: list[Path], reader: CorpusReader) -> list[Case]:
    """Whether a document holds cases is known only once every case has named what it refers to."""
    cases: dict[Path, list[Case]] = {}
    errors: dict[Path, InputError] = {}
    for path in files:
        try:
            cases[path] = reader.cases(path)
        except InputError as error:
            if path.suffix.lower() not in JSON + YAML:
                raise
            errors[path] = error
    used = reader.used()
    if real := [error for path, error in errors.items() if path.resolve() not in used]:
        raise min(real, key=lambda error: isinstance(error, NotCases))
    return [case for path in cases if path.resolve() not in used for case in cases[path]]


def _unread(others: Collection[Path], used: set[Path]) -> Finding | None:
    unread = sorted(path for path in others if path.resolve() not in used)
    if not unread:
        return None
    names = ", ".join(path.name for path in unread[:5]) + ", ..." * (len(unread) > 5)
    return Finding(
        code="unread_files",
        severity="note",
        message=f"These files have an unknown format, and were not read: {names}.",
        fix=f"If they hold cases, save them as one of {', '.join(SUFFIXES)}.",
        where=Where(str(unread[0].parent)),
    )


def _check_trust(cases: list[Case], trust: Collection[str]) -> None:
    for case in cases:
        for rule in case.assertions:
            if isinstance(rule, PythonRule) and (module := rule.ref.split(":")[0]) not in trust:
                raise InputError(
                    f"Case `{case.id}` would run code from `{module}`, which is not trusted.",
                    f"If you have read that code, add `trust: [{module}]` to the spec.",
                    rule.where,
                )


def with_unique_ids(cases: list[Case]) -> list[Case]:
    """An id that is written twice is an error. A derived one is numbered from its second use."""
    first: dict[str, Case] = {}
    repeats: Counter[str] = Counter()
    for index, case in enumerate(cases):
        if (earlier := first.setdefault(case.id, case)) is case:
            continue
        if case.id != derived_id(case.digest):
            problem = f"The id `{case.id}` is also used at {earlier.where}."
            raise InputError(problem, "Give each case its own id, or none.", case.where)
        repeats[case.id] += 1
        cases[index] = renamed = replace(case, id=f"{case.id}-{repeats[case.id] + 1}")
        first[renamed.id] = renamed
    return cases
