"""What `init` makes of a BAML project: a migration for each function, and what to know of it."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from noworse.baml.clients import Client
from noworse.baml.declarations import Function, TestBlock
from noworse.baml.project import Project
from noworse.baml.value_types import with_files
from noworse.baml.values import EnvRef, Jinja, TemplateCall
from noworse.core.errors import InputError, Where
from noworse.core.formatting import some
from noworse.core.shapes import Signature
from noworse.core.verdicts import Finding
from noworse.harness.init.prose import RUBRIC, prose_fields, snake_case
from noworse.harness.scan.alternatives import proposals, remark
from noworse.harness.spec.catalog import Catalog
from noworse.testgen.blocks.block import Names
from noworse.testgen.corpus.read import CorpusReader

_STRATEGIES = {
    "fallback": "Only its first member is judged, so that no other model's answer counts for it.",
    "round-robin": "Calls go to its members in turn, each at its own price.",
}


@dataclass(frozen=True)
class Draft:
    """One migration of the new spec."""

    name: str
    function: str
    corpus: str
    has_cases: bool
    incumbent: str
    candidates: dict[str, str]
    prose: tuple[str, ...] | None = None
    """The fields to judge, as `prose_fields` gives them."""
    rubric: str = RUBRIC
    manual: bool = False

    @property
    def ready(self) -> bool:
        return self.has_cases and bool(self.candidates)


class BamlSurvey:
    def __init__(self, project: Project, root: Path, env: Mapping[str, str]) -> None:
        if not project.functions:
            problem = "No function here calls a model, so there is nothing to migrate."
            raise InputError(problem, "Declare one first.", Where(str(project.folder)))
        self._project, self._root, self._env = project, root, env
        self._names = Names()
        self._notes: dict[str, Finding] = {}
        self.corpora: dict[str, str] = {}
        self.unpriced: dict[str, None] = {}
        drafts = [self._draft(function) for function in project.functions.values()]
        # One that cannot run yet must not stop those that can.
        any_ready = any(draft.ready for draft in drafts)
        self.drafts = [replace(draft, manual=any_ready and not draft.ready) for draft in drafts]
        self._note_the_rest()

    @property
    def findings(self) -> list[Finding]:
        return list(self._notes.values())

    def _draft(self, function: Function) -> Draft:
        name = self._names.claim(snake_case(function.name))
        corpus = f"corpus/{name}.jsonl"
        self._note_client(self._project.client(function.client))
        self._note_types(function)
        incumbent, candidates = self._models(function)
        has_cases, prose = self._fill(corpus, function), self._prose(function)
        return Draft(name, function.name, corpus, has_cases, incumbent, candidates, prose)

    def _prose(self, function: Function) -> tuple[str, ...] | None:
        """Text that a test expects word for word is a value."""
        tests = (test for test in self._project.tests if function.name in test.functions)
        rules = " ".join(rule.source for test in tests for rule in test.assertions)
        if (fields := prose_fields(function.signature)) is None:
            return None
        paths = [f"this.{field}" for field in fields] or ["this"]
        exact = (
            re.search(rf"\b{re.escape(path)}(\s*\|\s*\w+)*\s*==\s*[\"']", rules) for path in paths
        )
        return None if all(exact) else fields

    def _fill(self, corpus: str, function: Function) -> bool:
        if (path := self._root / corpus).exists():
            self._note("corpus_kept", f"{corpus} exists, and is used as it is.", Where(str(path)))
            return path.stat().st_size > 0
        lines = [
            json.dumps(each, ensure_ascii=False) for each in self._cases(function, path.parent)
        ]
        self.corpora[corpus] = "".join(f"{line}\n" for line in lines)
        return bool(lines)

    def _cases(self, function: Function, folder: Path) -> list[dict[str, Any]]:
        records = []
        for test in (each for each in self._project.tests if function.name in each.functions):
            try:
                records.append(case_record(test, function.signature, folder))
            except InputError as error:
                message = f"Test `{test.name}` was not made a case. {error.problem}"
                self._note("test_skipped", message, test.where)
        return records

    def _models(self, function: Function) -> tuple[str, dict[str, str]]:
        """A remark on the incumbent, and the candidates."""
        leaves = self._project.leaves(function.client)
        remarks = [self._remark(leaf) for leaf in leaves]
        model = leaves[0].model(self._env)
        candidates = proposals(leaves[0].provider, model) if model else {}
        if not candidates:
            message = f"No priced successor or cheaper model is known for `{function.client}`."
            self._note("no_candidates", message, leaves[0].where, "List your own in the spec.")
        return remarks[0], candidates

    def _remark(self, client: Client) -> str:
        if (model := client.model(self._env)) is None:
            message = f"The model of `{client.name}` is not set here."
            self._note("model_unknown", message, client.where, "Put its variable in .env.")
            return "its model is not set here"
        facts = Catalog().facts(client.provider, model, client.base_url(self._env) or "")
        if facts.price is None:
            self.unpriced[model] = None
            fix = "Fill in `models:` at the top of the spec."
            self._note("unpriced", f"No price is known for `{model}`.", client.where, fix)
        return f"{model}, {remark(facts)}"

    def _note_client(self, client: Client) -> None:
        if client.members:
            message = f"`{client.name}` is a {client.provider} client."
            self._note(client.provider, f"{message} {_STRATEGIES[client.provider]}", client.where)
        if client.retry_policy:
            message = (
                f"The retry policy `{client.retry_policy}` is not used in a migration. noworse "
                "retries by itself, so that an outage counts against no model."
            )
            self._note("retry_policy", message, client.where)
        for member in client.members:
            self._note_client(self._project.client(member))

    def _note_types(self, function: Function) -> None:
        definitions = function.signature.definitions.values()
        if dynamic := [f"`{d.name}`" for d in definitions if getattr(d, "dynamic", False)]:
            message = (
                f"`{function.name}` is judged on its @@dynamic types as declared: {some(dynamic)}. "
                "What your app adds with a TypeBuilder is not in the prompt."
            )
            self._note("dynamic_type", message, function.where, "Declare the usual additions.")

    def _note_the_rest(self) -> None:
        ours = version("baml-py")
        for generator in self._project.generators:
            if generator.version not in (None, ours):
                message = (
                    f"Generator `{generator.name}` is for BAML {generator.version}, and noworse "
                    f"runs {ours}, which may render a prompt or parse a reply differently."
                )
                self._note("baml_version", message, generator.where, f"Upgrade to {ours}.")
        for each in self._project.declarations:
            if each.content is None and each.keyword in ("function", "test"):
                why = "calls no model itself" if each.keyword == "function" else "cannot be read"
                message = f"The {each.keyword} `{each.name}` was left out: it {why}."
                self._note(f"{each.keyword}_skipped", message, each.where)
        if empty := [f"`{draft.name}`" for draft in self.drafts if not draft.has_cases]:
            message = f"With no test block to start from, the corpus is empty for {some(empty)}."
            self._note("no_cases", message)

    def _note(
        self, code: str, text: str, where: Where | None = None, fix: str | None = None
    ) -> None:
        finding = Finding(
            code=code.replace("-", "_"), severity="note", message=text, fix=fix, where=where
        )
        self._notes.setdefault(text, finding)


def case_record(test: TestBlock, signature: Signature, corpus: Path) -> dict[str, Any]:
    """The JSON form, for a file in the folder `corpus`. Raises InputError if there is none."""
    if test.type_builder:
        raise InputError("It has a `type_builder`, and a case cannot add to dynamic types.")
    given = {name: value for name, value in test.args.items() if name in signature.parameters}
    _refuse_expressions(given)
    record = {"id": test.name, "input": given}
    if assertions := _assertions(test):
        record["assert"] = assertions
    source = Path(test.where.file).parent
    CorpusReader(signature).maker(source).make(record, Where(test.where.file))
    return record | {"input": with_files(signature, given, partial(_moved, source, corpus))}


def _refuse_expressions(value: Any) -> None:
    if isinstance(value, EnvRef | Jinja | TemplateCall):
        raise InputError("An argument is a variable or a template string, not a plain value.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_expressions(item)


def _assertions(test: TestBlock) -> dict[str, str]:
    """A case has no `_.checks`, so each use of an earlier check is spelled out."""
    names, checks, assertions = Names(), dict[str, str](), {}
    for rule in test.assertions:
        source = re.sub(r"\b_\.checks\.(\w+)", lambda use: checks.get(use[1], use[0]), rule.source)
        assertions[names.claim(rule.name)] = source
        if rule.name in test.checks:
            checks[rule.name] = f"({source})"
    return assertions


def _moved(source: Path, corpus: Path, media: dict[str, str]) -> dict[str, str]:
    """A test block gives a file's path from its own folder, and a case from the corpus's."""
    return media | {"file": Path(os.path.relpath(source / media["file"], corpus)).as_posix()}
