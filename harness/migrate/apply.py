"""Writes a passing model, and its repaired prompt, into the user's source."""

from collections.abc import Sequence

from noworse.core.errors import InputError
from noworse.harness.plan.proof import Proof, find_proof
from noworse.harness.plan.repair_preview import preview
from noworse.harness.runner.store import Store
from noworse.harness.spec.workspace import Workspace, load_workspace
from noworse.harness.tasks.interface import SHORTEST_SECRET, Task
from noworse.harness.tasks.kinds import load_tasks
from noworse.harness.tasks.source_edits import ManualEditNeeded, SourceEdits


class SourceChanges:
    """What one `apply` does. Nothing is written until all of its edits are known."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.edits = SourceEdits(workspace)
        self.applied: list[Proof] = []
        self.in_use: list[Proof] = []
        """Those whose winner is what the source already has."""
        self.skipped: dict[str, InputError] = {}
        self.previews: list[str] = []
        """Of the repaired prompts, to show before they are written."""

    def add(self, proof: Proof) -> None:
        """Raises `ManualEditNeeded`."""
        notes = _made_by_the_proxy(proof)
        try:
            proof.plan.task.edit_source(self.edits, proof.choice, proof.winner.side.bundle)
        except ManualEditNeeded as error:
            raise ManualEditNeeded("\n".join([error.problem, *notes])) from None
        self.edits.notes += notes
        self.applied.append(proof)

    def diff(self) -> str:
        text = self.edits.diff()
        models = (each for p in self.applied for each in (p.plan.incumbent, p.model()))
        for secret in {secret for model in models for secret in model.secrets}:
            text = text.replace(secret, "[key]") if len(secret) >= SHORTEST_SECRET else text
        return text

    def write(self) -> None:
        """All of the files or none: a model without its repaired prompt was never judged."""
        with self.edits.written():
            workspace = load_workspace(self.workspace.path)
            tasks = load_tasks(workspace, (proof.plan.name for proof in self.applied))
            for proof in self.applied:
                _confirm(tasks[proof.plan.name], proof)


def _made_by_the_proxy(proof: Proof) -> list[str]:
    """A program's requests are known only from its run."""
    names = (proof.winner.name, proof.winner.repaired_from or proof.winner.name)
    found = (f for f in proof.result.findings if f.code == "adapted" and f.candidate in names)
    changes = dict.fromkeys(line for each in found for line in each.message.split("\n")[1:])
    if not (changes and proof.model().program):
        return []
    opening = "The PASS rests on changes that the app does not make. Make them before you ship:"
    return ["\n".join([opening, *(f"- {change}" for change in changes)])]


def _confirm(task: Task, proof: Proof) -> None:
    """A candidate inherits from the incumbent, so its entry may mean less as the incumbent."""
    judged = proof.winner.side.bundle
    if parts := task.unapplied(proof.choice, judged):
        raise InputError(
            f"As the incumbent, `{judged.name}` would not have the {' and '.join(parts)} "
            "that passed, so nothing was written.",
            "Give it its own `base_url` under `models:`, and run `noworse migrate` again.",
            task.workspace.where("migrations", task.migration, "incumbent"),
        )


def prepare(workspace: Workspace, names: Sequence[str], candidate: str | None) -> SourceChanges:
    """Each named migration must have a PASS that holds. With no name, at least one must."""
    changes = SourceChanges(workspace)
    with Store(workspace.state) as store:
        for name in dict.fromkeys(names or workspace.spec.migrations):
            try:
                proof = find_proof(workspace, store, name, candidate)
                if not proof.plan.task.unapplied(proof.choice, proof.winner.side.bundle):
                    changes.in_use.append(proof)
                    continue
                proof.verify()
                changes.previews += preview(name, proof.plan.spec, proof.winner)
            except InputError as error:
                if names:
                    raise
                changes.skipped[name] = error
                continue
            try:
                changes.add(proof)
            except ManualEditNeeded as error:
                if names:
                    raise
                changes.skipped[name] = error
    if not changes.applied and not changes.in_use:
        raise InputError("\n".join(["Nothing was applied.", *map(str, changes.skipped.values())]))
    return changes
