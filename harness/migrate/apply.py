"""Writes a passing model, and its repaired prompt, into the user's source."""

import json
import os
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from pathlib import Path

from msgspec import structs

from noworse.baml.clients import DEFAULT_KEYS, Client
from noworse.baml.project import Project
from noworse.core.errors import InputError
from noworse.files.spec_text import with_key
from noworse.files.text import encode_like, read_text, write_atomically
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.plan.proof import Proof, find_proof
from noworse.harness.providers.addresses import address_of
from noworse.harness.runner.store import Store
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace, load_workspace
from noworse.harness.tasks.baml.task import BamlTask
from noworse.harness.tasks.interface import SHORTEST_SECRET


class SourceChanges:
    """The edits of one `apply`. Nothing is written until all of them are known."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.applied: list[Proof] = []
        self.in_use: list[Proof] = []
        """Those whose winner is what the source already has."""
        self.skipped: dict[str, InputError] = {}
        self.notes: list[str] = []
        self._before: dict[Path, str] = {}
        self._after: dict[Path, str] = {}
        self._project: Project | None = None
        self._claims: dict[str, str] = {}

    def add(self, proof: Proof) -> None:
        if isinstance(task := proof.plan.task, BamlTask):
            self._add_function(proof, task)
        else:
            self._add_chat(proof)
        self.applied.append(proof)

    @property
    def files(self) -> list[Path]:
        return [path for path, text in self._after.items() if text != self._before[path]]

    def diff(self) -> str:
        text = "".join(f"{line}\n" for path in self.files for line in self._diff(path))
        models = (each for p in self.applied for each in (p.plan.incumbent, p.model()))
        for secret in {secret for model in models for secret in model.secrets}:
            text = text.replace(secret, "[key]") if len(secret) >= SHORTEST_SECRET else text
        return text

    def write(self) -> None:
        """All of the files or none: a model without its repaired prompt was never judged."""
        originals = {path: path.read_bytes() if path.exists() else None for path in self.files}
        written = []
        try:
            for path in originals:
                text = self._after[path].removeprefix("\ufeff")
                write_atomically(path, encode_like(text, originals[path] or b""))
                written.append(path)
            self._confirm_chats()
        except BaseException:
            for path in written:
                _restore(path, originals[path])
            raise

    def _confirm_chats(self) -> None:
        """A candidate inherits from the incumbent, so its entry may mean less as the incumbent."""
        for proof in (each for each in self.applied if each.plan.spec.chat):
            name, judged = proof.plan.name, proof.winner.side.bundle
            (plan,) = make_plans(load_workspace(self.workspace.path), Selection([name]))
            if parts := plan.incumbent.bundle.differences(judged):
                raise InputError(
                    f"As the incumbent, `{judged.name}` would not have the {' and '.join(parts)} "
                    "that passed, so nothing was written.",
                    "Give it its own `base_url` under `models:`, and run `noworse migrate` again.",
                    self.workspace.where("migrations", name, "incumbent"),
                )

    def _diff(self, path: Path) -> Iterator[str]:
        name = os.path.relpath(path, self.workspace.root)
        old, new = (_lines(texts[path]) for texts in (self._before, self._after))
        return unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")

    def _add_function(self, proof: Proof, task: BamlTask) -> None:
        function = task.function.name
        self._claim(f"`{function}`", proof)
        project, client = _declaring(self._project or task.project, task.client(proof.choice))
        project = project.with_function_client(function, client)
        self._project = project.with_prompt(function, proof.winner.side.bundle.prompt)
        for name, text in self._project.files.items():
            self._before[project.folder / name] = task.project.files[name]
            self._after[project.folder / name] = text
        self.notes += _function_notes(proof, task, client)

    def _add_chat(self, proof: Proof) -> None:
        spec, bundle, old = proof.plan.spec, proof.winner.side.bundle, proof.result.incumbent.bundle
        assert spec.chat
        assert spec.incumbent
        self._set(proof, ["incumbent"], _as_incumbent(proof, spec.incumbent))
        if bundle.prompt != old.prompt:
            file = spec.incumbent.prompt or spec.chat.system
            self._put(proof, "system", file, "md", bundle.prompt)
        if bundle.demonstrations != old.demonstrations:
            messages = json.dumps(bundle.demonstrations, indent=2, ensure_ascii=False)
            file = self._put(proof, "demonstrations", spec.chat.demonstrations, "json", messages)
            self.notes.append(f"Your app must send the messages of {file} after its system prompt.")
        self.notes.append(f"Your app's own code must now call `{bundle.model}`: it is not edited.")

    def _put(self, proof: Proof, key: str, file: str | None, suffix: str, content: str) -> str:
        """Fill the file that `chat.<key>` names, or a new one that it is made to name."""
        if file is None:
            file = f"prompts/{proof.plan.name}.{key}.{suffix}"
            if (self.workspace.root / file).exists():
                raise InputError(f"{file} exists, and the spec does not name it.", "Move it away.")
            self._set(proof, ["chat", key], file)
        self._claim(file, proof)
        before = self._text(path := self.workspace.root / file)
        text = content.replace("\r\n", "\n")
        self._after[path] = text.replace("\n", "\r\n") if "\r\n" in before else text
        return file

    def _set(self, proof: Proof, keys: list[str], value: object) -> None:
        path, keys = self.workspace.path, ["migrations", proof.plan.name, *keys]
        self._after[path] = with_key(self._text(path), keys, value, self.workspace.where(*keys))

    def _text(self, path: Path) -> str:
        if path not in self._before:
            self._before[path] = self._after[path] = read_text(path) if path.exists() else ""
        return self._after[path]

    def _claim(self, subject: str, proof: Proof) -> None:
        if (owner := self._claims.setdefault(subject, proof.plan.name)) != proof.plan.name:
            problem = f"`{owner}` and `{proof.plan.name}` would both change {subject}."
            raise InputError(problem, f"Name one, as in `noworse apply {owner}`.")


def prepare(workspace: Workspace, names: Sequence[str], candidate: str | None) -> SourceChanges:
    """Each named migration must have a PASS that holds. With no name, at least one must."""
    changes = SourceChanges(workspace)
    with Store(workspace.state) as store:
        for name in dict.fromkeys(names or workspace.spec.migrations):
            try:
                proof = find_proof(workspace, store, name, candidate)
                if _is_in_use(proof):
                    changes.in_use.append(proof)
                    continue
                proof.verify()
            except InputError as error:
                if names:
                    raise
                changes.skipped[name] = error
            else:
                changes.add(proof)
    if not changes.applied and not changes.in_use:
        raise InputError("\n".join(["Nothing was applied.", *map(str, changes.skipped.values())]))
    return changes


def _is_in_use(proof: Proof) -> bool:
    task, bundle = proof.plan.task, proof.winner.side.bundle
    if not isinstance(task, BamlTask):
        return proof.plan.incumbent.bundle.digest == bundle.digest
    own, wanted = task.project.client(task.function.client), task.client(proof.choice)
    same_client = (own.provider, own.options) == (wanted.provider, wanted.options)
    return same_client and task.function.prompt == bundle.prompt


def _as_incumbent(proof: Proof, old: CandidateSpec) -> object:
    """The winner's entry in the spec, with what it inherited from the old incumbent."""
    workspace, model = proof.plan.workspace, proof.choice.model
    if not address_of(workspace, model, workspace.where()).provider:
        model = f"{proof.winner.side.bundle.provider}/{model}"
    settings = {"params": old.params | proof.choice.params, "prompt": old.prompt}
    given = {key: value for key, value in settings.items() if value}
    return {"model": model, **given} if given else model


def _declaring(project: Project, client: Client) -> tuple[Project, str]:
    """The project with this client in it, and what a function calls the client."""
    bare = client.options.keys() == {"model"} and not client.retry_policy
    if client.name not in project.clients and bare and client.provider in DEFAULT_KEYS:
        return project, f"{client.provider}/{client.options['model']}"
    # Another migration of the same `apply` may have taken the name.
    while (namesake := project.clients.get(client.name)) and namesake.source() != client.source():
        client = structs.replace(client, name=f"{client.name}Next")
    return project if namesake else project.with_client(client), client.name


def _function_notes(proof: Proof, task: BamlTask, client: str) -> Iterator[str]:
    old, new = task.project.client(task.function.client), task.client(proof.choice)
    if old.members and not new.members:
        yield f"`{old.name}` was a {old.provider} client, and `{client}` has no other to turn to."
    if needed := [name for name in new.variables if name not in old.variables]:
        yield f"Production must have {' and '.join(needed)} set."
    if proof.winner.side.bundle.endpoint.startswith("local:"):
        yield f"`{client}` needs its model served at {new.base_url(task.workspace.env)}."
    if task.project.generators:
        yield "Run `baml-cli generate`, so that your app's client has the change."
    if incumbent := proof.plan.spec.incumbent:
        yield f"Before the next move, remove `incumbent: {incumbent.label}` from the spec."


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _restore(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
    else:
        write_atomically(path, content)
