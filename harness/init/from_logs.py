"""`init --from`: a migration for each call site in some logs, with its cases."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from noworse.core.errors import InputError, Where
from noworse.core.formatting import count, one_line, some
from noworse.harness.init.drafted_project import DraftedProject, note
from noworse.harness.init.site_drafts import ChatDraft, model_id, short_name, site_draft, site_title
from noworse.harness.tasks.json_schema import chat_signature
from noworse.logs import vercel
from noworse.logs.call_sites import CallSite, CallSites, SiteRequest, site_request
from noworse.logs.entries import NO_MODEL_CALL, LoggedCall, RemarkCounts, Skip
from noworse.logs.importer import TOO_DEEP, Importer
from noworse.logs.layouts import LogReader
from noworse.redaction.redactor import Redactor
from noworse.testgen.blocks.block import Names

_MOST_MIGRATIONS = 50
_RECORD = "`noworse record -- COMMAND` writes a whole log of any app."
_WITH_TOOLS = f"Write a migration with `chat.tools`, and `noworse import` the log. Or: {_RECORD}"
_NO_MODEL = "the log does not name its model"


class LogSurvey:
    """`model` stands in where a log names none."""

    def __init__(self, logs: Sequence[Path], model: str | None) -> None:
        self._logs, self._model = logs, model
        self._reader = LogReader(chat_signature("", (), [(False, None)]))
        self._redactor, self._names = Redactor(), Names()
        self._sites, self._skipped = CallSites(), RemarkCounts()
        self._drafts: dict[CallSite, ChatDraft] = {}
        self._objects = 0
        self.project = DraftedProject("logs", self._feed)
        self._show(self._sites.learn)
        self._sites.settle()
        self._show(self._sites.count_model)
        self._count()
        for site in self._sites.found:
            self._draft(site)
        self._name_the_skipped()
        if not self._drafts:
            raise self._nothing()

    def _calls(self, skipped: RemarkCounts | None = None) -> Iterator[tuple[str, LoggedCall]]:
        for log in self._logs:
            for place, call in self._reader.calls(log):
                if isinstance(call, LoggedCall):
                    yield place, call
                elif skipped is not None and call.reason != NO_MODEL_CALL:
                    skipped.add(call.reason, place)

    def _show(self, look: Callable[[SiteRequest], None]) -> None:
        for _, call in self._calls():
            with suppress(Skip, RecursionError):
                look(site_request(call))

    def _count(self) -> None:
        for place, call in self._calls(self._skipped):
            try:
                request = site_request(call)
            except Skip as skip:
                self._skipped.add(skip.reason, place)
            except RecursionError:
                self._skipped.add(TOO_DEEP, place)
            else:
                self._sites.site_of(request).count(call, request)
                self._objects += call.layout == vercel.LAYOUT and "response_format" in call.fields

    def _draft(self, site: CallSite) -> None:
        title = site_title(site, self._redactor)
        name = self._names.claim(short_name(title))
        about = count(site.requests, "request") + f": {one_line(title, 60)}" * bool(title)
        self.project.call_sites[name] = about
        models: Counter[str] = Counter()
        for logged, times in site.models.items():
            models[model_id(*logged)] += times
        ranked = [each for each, _ in models.most_common()]
        if site.lacks_tools:
            # Its first requests would look whole, and be sent with no tool on offer.
            self.project.leave_out(name, "the log does not hold its tools", _WITH_TOOLS)
        elif not (ranked or self._model):
            self.project.leave_out(name, _NO_MODEL, "Start again with --model PROVIDER/MODEL.")
        elif len(self._drafts) == _MOST_MIGRATIONS:
            self.project.leave_out(name, f"only the {_MOST_MIGRATIONS} busiest are written")
        else:
            incumbent, *others = ranked or [model_id("", str(self._model))]
            self._drafts[site] = draft = site_draft(site, name, incumbent, self._redactor)
            self.project.drafts.append(draft)
            if site.unread:
                told = f"The requests of `{name}` also set {some(sorted(site.unread))}."
                fix = "Put what matters under `chat.params`, in OpenAI's form."
                self.project.findings.append(note("unread_settings", told, fix))
            if others:
                told = f"`{name}` mostly calls {incumbent}, its incumbent, but also {some(others)}."
                self.project.findings.append(note("several_models", told))

    def _name_the_skipped(self) -> None:
        for remark in self._skipped:
            if remark.reason == vercel.WITHIN_AN_OBJECT and remark.count <= self._objects:
                # The spans around them stand for the same calls.
                continue
            name = self._names.claim("unread")
            entries = f"{remark.count:,} {'entry' if remark.count == 1 else 'entries'}"
            self.project.call_sites[name] = f"{entries}, first at {Path(remark.examples[0]).name}"
            self.project.leave_out(name, remark.reason)

    def _nothing(self) -> InputError:
        if self._sites.found:
            first = self.project.findings[0]
            problem = f"Nothing was written. {first.message}"
            return InputError(problem, first.fix or "", Where(str(self._logs[0])))
        reasons = (f" {each.examples[0]}: {each.reason}." for each in list(self._skipped)[:3])
        problem = f"No request to a model was found, so nothing was written.{''.join(reasons)}"
        return InputError(problem, _RECORD)

    def _feed(self, importers: dict[str, Importer]) -> None:
        for place, call in self._calls():
            with suppress(Skip, RecursionError):
                draft = self._drafts.get(self._sites.site_of(site_request(call)))
                if draft and draft.name in importers:
                    importers[draft.name].add(place, call)
