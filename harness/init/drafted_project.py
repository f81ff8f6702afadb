"""Writes drafted chat migrations, and fills their corpora. What cannot run is left out by name."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from noworse.core.errors import InputError
from noworse.core.formatting import count, some
from noworse.core.verdicts import Finding
from noworse.files.git import keep_out_of_git
from noworse.harness.init.scaffold import Scaffold, create, render, write
from noworse.harness.init.site_drafts import ChatDraft
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.review.import_logs import Imported, add_to_corpus
from noworse.harness.spec.catalog import Catalog
from noworse.harness.spec.workspace import SPEC_NAMES, load_workspace
from noworse.logs.importer import Choices, Importer
from noworse.logs.pool import Pool

_READ_FIRST = (
    "Read what came from the logs: names and addresses are not redacted. Git ignores it until "
    "you run `git add -f {}`."
)


def note(code: str, message: str, fix: str | None = None) -> Finding:
    return Finding(code=code, severity="note", message=message, fix=fix)


@dataclass
class DraftedProject:
    kind: str
    feed: Callable[[dict[str, Importer]], None]
    """Gives each migration's importer its entries."""
    drafts: list[ChatDraft] = field(default_factory=list)
    call_sites: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    from_logs: bool = True
    """Otherwise people wrote the cases, which are neither redacted nor kept out of git."""

    def leave_out(self, name: str, why: str, fix: str | None = None) -> None:
        about = self.call_sites.get(name, "")
        why = why.removesuffix(".")
        self.call_sites[name] = f"{about}; {why}" if about else why
        message = f"No migration covers `{name}`{f' ({about})' * bool(about)}: {why}."
        self.findings.append(
            Finding(code="uncovered_call_site", severity="warning", message=message, fix=fix)
        )
        self.drafts = [draft for draft in self.drafts if draft.name != name]

    def write(self, root: Path, sample: int | None) -> Scaffold:
        """All is tried in a folder of its own first, so that a failure leaves nothing behind."""
        with TemporaryDirectory() as folder:
            corpora = self._corpora(Path(folder), sample)
        if not self.drafts:
            reasons = " ".join(each.message for each in self.findings if each.severity != "note")
            raise InputError(f"No case could be made, so nothing was written. {reasons}")
        # One that cannot run yet must not stop those that can.
        if any(map(_is_ready, self.drafts)):
            for draft in self.drafts:
                draft.manual = not _is_ready(draft)
        self.findings += [found for draft in self.drafts for found in _of_models(draft)]
        # What all requests share may be personal too: a log can be of one person's session.
        logged = [*corpora, *(path for draft in self.drafts for path in draft.files)]
        folders = dict.fromkeys(path.partition("/")[0] for path in logged[len(corpora) :])
        patterns = ["corpus/*.imported.jsonl", *(f"{each}/*" for each in folders)]
        steps = [
            *[_READ_FIRST.format(" ".join(patterns))] * self.from_logs,
            "See whether the suite can pass, and what it will cost: noworse check",
            "With your API keys in .env, test the candidates: noworse migrate",
        ]
        files = self.files | corpora | self._files(self.drafts) | corpora
        written = write(root, Scaffold(self.kind, files, steps, self.findings))
        for name in logged if self.from_logs else ():
            keep_out_of_git(root / name)
        return written

    def _files(self, drafts: list[ChatDraft]) -> dict[str, str]:
        files = {path: text for draft in drafts for path, text in draft.files.items()}
        files |= {f"corpus/{draft.name}.jsonl": "" for draft in drafts}
        unpriced = dict.fromkeys(d.incumbent.partition("/")[2] for d in drafts if _is_unpriced(d))
        spec = render("drafted", drafts=drafts, call_sites=self.call_sites, unpriced=unpriced)
        return files | {SPEC_NAMES[0]: spec}

    def _corpora(self, folder: Path, sample: int | None) -> dict[str, str]:
        corpora: dict[str, str] = {}
        with ExitStack() as stack:
            plans, importers = {}, {}
            for draft in self.drafts:
                try:
                    plans[draft.name] = plan = self._plan(draft, folder / draft.name)
                    redactor = plan.spec.redact.redactor(folder) if self.from_logs else None
                    target = plan.task.log_target(redactor)
                except InputError as error:
                    self.leave_out(draft.name, error.problem)
                else:
                    importers[draft.name] = Importer(target, Choices(), stack.enter_context(Pool()))
            self.feed(importers)
            for name, importer in importers.items():
                result = add_to_corpus(plans[name], importer, sample)
                self.findings += _of_import(result)
                if result.added:
                    corpora |= self._corpus(name, Path(result.file))
                    self._name_the_skipped(result)
                else:
                    self.leave_out(name, "none of its entries could become a case")
        return corpora

    def _name_the_skipped(self, result: Imported) -> None:
        """So that every verdict says that it does not cover them."""
        if self.from_logs and result.skipped:
            skipped = count(sum(each.count for each in result.skipped), "request")
            about = f"{skipped} of `{result.migration}`: {result.skipped[0].reason}"
            self.call_sites[f"{result.migration}_skipped_requests"] = about

    def _corpus(self, name: str, file: Path) -> dict[str, str]:
        if self.from_logs:
            return {f"corpus/{file.name}": file.read_bytes().decode()}
        records = map(json.loads, file.read_bytes().splitlines())
        own = (
            {k: v for k, v in each.items() if k not in ("imported", "count")} for each in records
        )
        lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in own)
        return {f"corpus/{name}.jsonl": "".join(lines)}

    def _plan(self, draft: ChatDraft, folder: Path) -> Plan:
        create(folder, self._files([draft]))
        (plan,) = make_plans(load_workspace(folder / SPEC_NAMES[0]), Selection([draft.name]))
        return plan


def _is_unpriced(draft: ChatDraft) -> bool:
    return Catalog().facts(*draft.incumbent.partition("/")[::2]).price is None


def _is_ready(draft: ChatDraft) -> bool:
    return bool(draft.candidates) and not _is_unpriced(draft)


def _of_models(draft: ChatDraft) -> Iterator[Finding]:
    if _is_unpriced(draft):
        fix = "Fill in `models:` at the top of the spec."
        yield note("unpriced", f"No price is known for `{draft.incumbent}`.", fix)
    if not draft.candidates:
        message = f"No priced model is known to follow `{draft.incumbent}` in `{draft.name}`."
        yield note("no_candidates", message, "List your own in the spec.")


def _of_import(result: Imported) -> Iterator[Finding]:
    name = f"`{result.migration}`"
    if result.added:
        yield note("cases", f"{name} has {count(result.added, 'case')}, of {result.read:,} read.")
    for each in result.skipped:
        message = f"{name} skipped {each.count:,}: {each.reason}. At {some(each.examples, 5)}."
        yield Finding(code="skipped", severity="warning", message=message)
    for each in result.notes:
        yield note(
            "import", f"{name}: {each.reason} ({each.count:,}, first at {each.examples[0]})."
        )
    if result.unused_fields:
        unused = some([f"`{each[:60]}`" for each in result.unused_fields], 20)
        yield note("unused_fields", f"{name} does not use the fields {unused}.")
