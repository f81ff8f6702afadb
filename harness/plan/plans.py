"""From the spec to plans: each migration's cases, rules and bundles, frozen before any call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from noworse.core.cases import Case, SharedRules, placeless
from noworse.core.digest import digest
from noworse.core.errors import InputError, suggest
from noworse.core.evidence import ALL_UP_TO, Coverage, Sampling
from noworse.core.verdicts import Budget, Finding
from noworse.harness.runner.pins import Pin, pin_path, read_pin
from noworse.harness.spec.migration import CandidateSpec, MigrationSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import CallableModel, Task
from noworse.harness.tasks.judged_text import JudgedText
from noworse.harness.tasks.kinds import load_tasks
from noworse.harness.tasks.trial_scorer import TrialScorer
from noworse.testgen.corpus.assert_field import read_assertions
from noworse.testgen.corpus.read import read_corpus
from noworse.testgen.scoring import Scorer


@dataclass(frozen=True)
class Selection:
    names: Sequence[str] = ()
    candidates: Sequence[str] = ()
    cost_down: bool = False
    exhaustive: bool = False


@dataclass(frozen=True)
class Plan:
    """Each part is made when it is first asked for, so a command pays only for what it uses."""

    workspace: Workspace
    name: str
    task: Task
    choices: tuple[CandidateSpec, ...]
    selection: Selection = Selection()

    @property
    def spec(self) -> MigrationSpec:
        return self.workspace.spec.migrations[self.name]

    @property
    def trust(self) -> tuple[str, ...]:
        """The Python modules that its corpus may name."""
        return (*self.workspace.spec.trust, *self.spec.trust)

    def with_candidates(self) -> "Plan":
        """Itself, for a command that compares models."""
        if not self.choices:
            raise InputError(
                f"`{self.name}` has no candidate.",
                "List one under `candidates`, or name one with --candidate.",
                self.workspace.where("migrations", self.name),
            )
        return self

    @cached_property
    def reading(self) -> tuple[list[Case], list[Finding]]:
        """The cases as they were read, and what the reader passed over."""
        notes: list[Finding] = []
        paths = self.workspace.corpus_paths(self.name)
        cases = read_corpus(
            paths,
            self.task.signature,
            trust=self.trust,
            root=self.workspace.root,
            report=notes.append,
        )
        if not cases:
            where = self.workspace.where("migrations", self.name, "corpus")
            raise InputError(
                "The corpus holds no case.", "Add some, or `noworse import` logs.", where
            )
        return cases, notes

    @property
    def corpus(self) -> list[Case]:
        return self.reading[0]

    @cached_property
    def cases(self) -> list[Case]:
        """The cases to run. Those that share an input still get calls of their own."""
        seen: dict[str, int] = {}
        cases = []
        for case in self.corpus:
            seen[case.digest] = copy = seen.get(case.digest, 0) + 1
            cases.append(
                case if copy == 1 else structs.replace(case, digest=f"{case.digest}:{copy}")
            )
        return cases

    @cached_property
    def shared_rules(self) -> SharedRules:
        root, written = self.workspace.root, self.spec.assertions
        where = self.workspace.where("migrations", self.name, "assert")
        assertions = read_assertions(written, where, root) if written else ()
        return SharedRules(self.spec.match, assertions, str(root.resolve()))

    @cached_property
    def suite_digest(self) -> str:
        """The hash of the cases and all that is required of them, wherever they are written."""
        cases = [
            (
                c.digest,
                c.expect,
                c.also_accept,
                placeless(c.assertions),
                c.critical,
                # A tag's budget is judged on the cases that bear it.
                c.tags,
                c.calls,
                c.forbid,
            )
            for c in self.corpus
        ]
        suite = digest(self.shared_rules.match, placeless(self.shared_rules.assertions), cases)
        if (judge := self.spec.judge) is None:
            return suite
        # Where people decide, another judge would have come to the same verdict.
        decides = judge.model.model_dump() if judge.model and judge.standard == "judge" else None
        return digest(suite, judge.fields, list(map(self.rubric_of, self.corpus)), decides)

    @property
    def incidents(self) -> tuple[str, ...]:
        return tuple(case.digest for case in self.cases if case.incident)

    @property
    def harvested_digest(self) -> str:
        """The hash of which cases a review labelled. Hand-picked ones have a check of their own."""
        return digest([case.digest for case in self.cases if case.harvested])

    def rubric_of(self, case: Case) -> str:
        """What makes its free text acceptable."""
        return case.rubric or (self.spec.judge.rubric if self.spec.judge else "")

    @cached_property
    def judged_text(self) -> JudgedText | None:
        scorer = self.scorer
        try:
            return JudgedText(scorer, self.spec.judge.fields) if self.spec.judge else None
        except InputError as error:
            error.where = self.workspace.where("migrations", self.name, "judge", "fields")
            raise

    @cached_property
    def judge_model(self) -> CallableModel | None:
        choice = self.spec.judge.model if self.spec.judge else None
        return replace(self.task.freeform(choice), role="judge") if choice else None

    @cached_property
    def scorer(self) -> Scorer:
        shared_rules = self.shared_rules
        try:
            return Scorer(self.task.signature, shared_rules)
        except InputError as error:
            error.where = error.where or self.workspace.where("migrations", self.name, "match")
            raise

    @cached_property
    def trial_scorer(self) -> TrialScorer:
        return TrialScorer(self.task, self.scorer, self.judged_text)

    @cached_property
    def incumbent(self) -> CallableModel:
        model, pin = replace(self.task.incumbent(), role="incumbent"), self.pin
        if pin is None or pin.differences(model.bundle, self.workspace):
            return model
        # A retired model drops out of the price table.
        facts = model.facts if model.facts.price else pin.header.facts
        return replace(model, facts=facts, pinned=pin.trials)

    @cached_property
    def pin(self) -> Pin | None:
        return read_pin(pin_path(self.workspace, self.name))

    @property
    def fully_pinned(self) -> bool:
        return all((case.digest, 0) in self.incumbent.pinned for case in self.cases)

    def called_with(self, candidates: Sequence[CallableModel]) -> list[CallableModel]:
        """The sides that a comparison calls. A pinned incumbent is not among them."""
        return [*candidates] if self.fully_pinned else [self.incumbent, *candidates]

    @cached_property
    def candidates(self) -> tuple[CallableModel, ...]:
        """In the order of `choices`."""
        copies: Counter[str] = Counter()
        models = []
        for model in map(self.task.candidate, self.choices):
            copies[model.key] += 1
            copy = copies[model.key]
            models.append(model if copy == 1 else replace(model, role=f"candidate {copy}"))
        return tuple(models)

    @property
    def written_limits(self) -> dict[str, float]:
        cost_down = self.spec.cost_down.limits() if self.selection.cost_down else {}
        return self.spec.budget.limits() | cost_down

    @cached_property
    def budget(self) -> Budget:
        spec = self.spec
        limits = self.written_limits
        if self.task.signature.tools:
            limits = {"unauthorized": 0.0, "malformed_rise": limits["accuracy_drop"]} | limits
        return Budget(limits, {tag: self._tag_limits(tag) for tag in spec.budget.tags})

    def _tag_limits(self, tag: str) -> dict[str, float]:
        tags = {tag for case in self.corpus for tag in case.tags}
        if tag not in tags:
            where = self.workspace.where("migrations", self.name, "budget", "tags", tag)
            raise InputError(f"No case has the tag `{tag}`.", suggest(tag, sorted(tags)), where)
        return self.spec.budget.tags[tag].limits()

    @cached_property
    def sampling(self) -> Sampling:
        return self.sampling_up_to(
            self.pin.header.repeats if self.pin and self.incumbent.pinned else None
        )

    def sampling_up_to(self, pinned: int | None) -> Sampling:
        """The gate can use no more repeats than were pinned."""
        spec = self.spec
        most = max(spec.max_repeats, spec.repeats if "repeats" in spec.model_fields_set else 0)
        most = min(most, pinned or most)
        repeats = min(spec.repeats, most)
        exhaustive = self.selection.exhaustive
        return Sampling(repeats, most, spec.confidence, spec.claim, exhaustive, self._coverage())

    def _coverage(self) -> Coverage:
        """One unauthorized call fails a candidate, and no sample can rule one out."""
        if self.spec.coverage == "all" or len(self.cases) <= ALL_UP_TO:
            return self.spec.coverage
        bounded = any(tool.after for tool in self.spec.tools.values())
        return "candidate" if bounded or any(case.forbid for case in self.cases) else "sample"


def make_plans(workspace: Workspace, selection: Selection) -> list[Plan]:
    chosen = _select(workspace, selection)
    tasks = load_tasks(workspace, chosen)
    return [Plan(workspace, name, tasks[name], own, selection) for name, own in chosen.items()]


def upkeep_plans(
    workspace: Workspace, names: Sequence[str], candidates: Sequence[str] = ()
) -> list[Plan]:
    """For upkeep, which calls no model: with no name, the `manual` migrations count too."""
    return make_plans(workspace, Selection(names or list(workspace.spec.migrations), candidates))


def _select(workspace: Workspace, selection: Selection) -> dict[str, tuple[CandidateSpec, ...]]:
    migrations = workspace.spec.migrations
    for name in selection.names:
        workspace.require_migration(name)
    automatic = [name for name, spec in migrations.items() if not spec.manual]
    chosen: dict[str, tuple[CandidateSpec, ...]] = {}
    for wanted in dict.fromkeys(selection.candidates):
        listing = {
            name: listed
            for name in selection.names or migrations
            if (listed := _listed(migrations[name], wanted))
        }
        unlisted = dict.fromkeys(selection.names or automatic, (CandidateSpec(model=wanted),))
        for name, choices in (listing or unlisted).items():
            earlier = chosen.get(name, ())
            chosen[name] = earlier + tuple(each for each in choices if each not in earlier)
    if not selection.candidates:
        chosen = {name: migrations[name].candidates for name in selection.names or automatic}
    if not chosen:
        remedy = f"Name one: {', '.join(migrations)}."
        raise InputError("Every migration is `manual`.", remedy, workspace.where("migrations"))
    return chosen


def _listed(spec: MigrationSpec, wanted: str) -> tuple[CandidateSpec, ...]:
    by_name = tuple(choice for choice in spec.candidates if choice.label == wanted)
    return by_name or tuple(choice for choice in spec.candidates if choice.model == wanted)
