"""`init --from` a promptfoo configuration: a migration for each prompt, with its providers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError, Where
from noworse.core.formatting import count, one_line, some
from noworse.core.shapes import Signature
from noworse.harness.init.drafted_project import DraftedProject, note
from noworse.harness.init.promptfoo_providers import Provider, loaded, provider_name, read_provider
from noworse.harness.init.prose import RUBRIC
from noworse.harness.init.site_drafts import ChatDraft, model_id, short_name, successors
from noworse.harness.plan.judge_check import bare_id
from noworse.logs import promptfoo
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.importer import Importer
from noworse.logs.promptfoo_assertions import AssertionSupport
from noworse.logs.promptfoo_code import MODULE, CheckModule
from noworse.logs.promptfoo_prompts import VARIABLE, Prompt, is_named, is_plain, prompts_of
from noworse.logs.requests import SYSTEM_KEYS, with_system
from noworse.logs.settings import settings_of
from noworse.testgen.blocks.block import Names
from noworse.testgen.corpus.system_prompt import PARTS

SKIPPED = "promptfoo_skipped.txt"
_NOT_RUN = ("extensions", "nunjucksFilters", "derivedMetrics", "redteam", "env")
"""The keys of a configuration that change what promptfoo sends or reports."""


class PromptfooSurvey:
    """`model` is the incumbent. Without it, the first provider is."""

    def __init__(self, config: dict[str, Any], path: Path, root: Path, model: str | None) -> None:
        self._config, self._path, self._root = config, path, root
        self._module, self._names = CheckModule(root), Names()
        self._prompts: dict[str, tuple[ChatDraft, Prompt]] = {}
        self.project = DraftedProject("promptfoo", self._feed, from_logs=False)
        self._incumbent, *self._candidates = self._providers(model)
        if unused := [f"`{key}`" for key in _NOT_RUN if config.get(key)]:
            self._note("unused_fields", f"Not taken from {path.name}: {some(unused, 20)}.")
        for prompt in prompts_of(config, path.parent) or [Prompt("{{prompt}}")]:
            text = prompt.body if isinstance(prompt.body, str) else ""
            name = self._names.claim(short_name(prompt.label or text or _system(prompt)))
            self.project.call_sites[name] = f"a prompt of {path.name}"
            try:
                self._prompts[name] = self._draft(name, prompt), prompt
            except Skip as skip:
                self.project.leave_out(name, skip.reason)
            else:
                self.project.drafts.append(self._prompts[name][0])

    def _providers(self, model: str | None) -> list[Provider]:
        listed = self._config.get("providers") or self._config.get("targets") or []
        found = []
        for written in listed if isinstance(listed, list) else [listed]:
            name = one_line(provider_name(written), 80)
            try:
                found.append(provider := read_provider(written, self._path.parent))
            except Skip as skip:
                self._note("provider_skipped", f"`{name}` was left out: {skip.reason}.")
            else:
                if provider.unused:
                    self._note("provider", f"Not taken from `{name}`: {some(provider.unused, 20)}.")
        if model:
            wanted = model_id("", model)
            unlisted = Provider(wanted, {})
            chosen = next((each for each in found if each.model == wanted), unlisted)
            return [chosen, *(each for each in found if each is not chosen)]
        if not found:
            reasons = " ".join(each.message for each in self.project.findings[:3])
            problem = f"No provider here can be the incumbent, so nothing was written. {reasons}"
            remedy = "Add --model PROVIDER/MODEL. To test a whole app, see `app:` in the manual."
            raise InputError(problem.strip(), remedy, Where(str(self._path)))
        return found

    def _draft(self, name: str, prompt: Prompt) -> ChatDraft:
        if isinstance(prompt.body, Skip):
            raise prompt.body
        own = loaded(prompt.config, self._path.parent)
        settings = settings_of(self._incumbent.config | own)
        draft = ChatDraft(name, self._incumbent.model, [])
        if (system := self._instructions or _system(prompt)).strip() and is_plain(system):
            draft.attach("system", f"prompts/{name}.md", system)
        if isinstance(text := prompt.body, str) and self._is_template(text):
            # Jinja drops one newline at the end.
            draft.attach("prompt", f"prompts/{name}.jinja", text + "\n")
        draft.take(settings)
        if settings.tools:
            # promptfoo asks once, and judges the calls.
            draft.more["tools"] = {
                t["function"].get("name"): {"final": True} for t in settings.tools
            }
        if self._incumbent.responses:
            draft.chat["api"] = "responses"
        draft.candidates = list(self._listed(own, draft)) or successors(draft.incumbent)
        return draft

    @property
    def _instructions(self) -> str:
        given = (self._incumbent.config.get(key) for key in SYSTEM_KEYS)
        return next((text for text in given if isinstance(text, str)), "")

    def _is_template(self, text: str) -> bool:
        names = VARIABLE.findall(text)
        has_system = any(key in self._incumbent.config for key in SYSTEM_KEYS)
        usable = all(name.isidentifier() and name not in PARTS for name in names)
        return bool(names) and usable and is_plain(text) and not has_system

    def _listed(self, own: dict[str, Any], draft: ChatDraft) -> Iterator[tuple[Any, str]]:
        old, seen = settings_of(self._incumbent.config | own), [draft.incumbent]
        for each in self._candidates:
            try:
                new = settings_of(each.config | own)
            except Skip as skip:
                self._note("provider_skipped", f"`{each.model}` was left out: {skip.reason}.")
                continue
            if (new.tools, new.response_format) != (old.tools, old.response_format):
                self._note("provider", f"`{each.model}` is sent the incumbent's tools and schema.")
            if any(each.config.get(key) != self._incumbent.config.get(key) for key in SYSTEM_KEYS):
                self._note("provider", f"`{each.model}` is sent the incumbent's system prompt.")
            params = dict.fromkeys(old.params) | new.params if new.params != old.params else {}
            seen.append(each.model)
            copy = seen.count(each.model)
            more = {"name": copy > 1 and f"{each.model} ({copy})", "params": params}
            more["api"] = each.responses and "responses"
            given = {key: value for key, value in more.items() if value}
            yield {"model": each.model, **given} if given else each.model, "from promptfoo"

    def _feed(self, importers: dict[str, Importer]) -> None:
        skipped = []
        for name, importer in importers.items():
            draft, prompt = self._prompts[name]
            form = self._incumbent.output_form(loaded(prompt.config, self._path.parent))
            support = AssertionSupport(judged=True, module=self._module, form=form)
            importer.target = replace(importer.target, support=support)
            for place, call in self._calls(prompt, importer):
                if skip := importer.add(place, call):
                    detail = f" ({skip.detail})" * bool(skip.detail)
                    skipped.append(one_line(f"{place}, for {name}: {skip.reason}{detail}"))
            if support.rubrics:
                draft.more["judge"] = {"rubric": RUBRIC, **self._judge(draft)}
        self._add_module()
        if skipped:
            self.project.files[SKIPPED] = "".join(f"{line}\n" for line in skipped)
            about = f"{count(len(skipped), 'test')} that {SKIPPED} lists"
            self.project.call_sites[self._names.claim("skipped_tests")] = about

    def _calls(self, prompt: Prompt, importer: Importer) -> Iterator[tuple[str, LoggedCall | Skip]]:
        signature, recognise = importer.target.signature, partial(_columns, prompt)
        for place, test in promptfoo.tests(self._config, self._path, recognise, prompt):
            for each in promptfoo.expanded(test, self._path.parent, signature):
                try:
                    yield place, self._call(each, prompt, signature)
                except Skip as skip:
                    yield place, skip

    def _call(self, test: Any, prompt: Prompt, signature: Signature) -> LoggedCall:
        if not isinstance(test, dict):
            raise test if isinstance(test, Skip) else Skip("not a test")
        incumbent = self._incumbent
        if isinstance(wanted := test.get("providers"), list):
            if not is_named(incumbent.names, wanted):
                raise Skip("is only for other providers than the incumbent")
            # What the incumbent must do, so must whatever replaces it.
            test = test | {"providers": None}
        call = promptfoo.call(test, self._path.parent, signature, prompt, incumbent.inlines_images)
        if call.messages:
            call.messages = with_system(call.messages, incumbent.config)
        return call

    def _judge(self, draft: ChatDraft) -> dict[str, str]:
        """promptfoo's grader, unless it would grade its own answers."""
        match self._config:
            case {"defaultTest": {"options": {"provider": written}}}:
                with suppress(Skip):
                    model = read_provider(written, self._path.parent).model
                    if bare_id(model) not in map(bare_id, draft.models):
                        return {"model": model}
        return {}

    def _add_module(self) -> None:
        if not self._module:
            return
        if (package := self._root / MODULE).is_dir():
            problem = f"Python would run this folder in place of {MODULE}.py. Nothing was written."
            raise InputError(problem, "Rename it, or start in another folder.", Where(str(package)))
        self.project.files[f"{MODULE}.py"] = self._module.text
        if self._module.has_users_code:
            fix = f"Read it and the files that it names, then add `trust: [{MODULE}]` to the spec."
            message = f"Some assertions are code. It is in {MODULE}.py, and does not run yet."
            self.project.findings.append(note("untrusted", message, fix))
        else:
            for draft in self.project.drafts:
                draft.more["trust"] = [MODULE]

    def _note(self, code: str, message: str) -> None:
        if (finding := note(code, message)) not in self.project.findings:
            self.project.findings.append(finding)


def _columns(prompt: Prompt, names: list[str]) -> int:
    """How many of a row's cells name a variable of the prompt, or a column of promptfoo's."""
    words = set(re.findall(r"\w+", " ".join(re.findall(r"\{[{%].*?[%}]\}", str(prompt.body)))))
    return sum(name.strip() in words or name.startswith("__") for name in names)


def _system(prompt: Prompt) -> str:
    match prompt.body:
        case [{"role": "system" | "developer", "content": str(text)}, *_]:
            return text
    return ""
