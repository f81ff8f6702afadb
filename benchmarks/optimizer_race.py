"""One failed candidate, repaired by our search and by stock GEPA, and judged by the same gate."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import gepa
from gepa.core.adapter import EvaluationBatch
from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.messages import Message
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge
from noworse.optimizer import feedback
from noworse.optimizer.gepa_adapter import evolve
from noworse.optimizer.problem import PromptForm, ScoredTrial, SearchProblem
from noworse.optimizer.score import Pair
from noworse.optimizer.search import AIM, PromptSearch
from noworse.optimizer.split import split
from testkit.repair_gates import Gates, Model, Reuse


class World(Protocol):
    """A task with its models."""

    cases: Sequence[Case]
    incumbent: Bundle
    candidate: Bundle
    form: PromptForm
    budget: Budget

    def answer(self, bundle: Bundle, case: Case, repeat: int) -> ScoredTrial: ...

    def reflect(self, messages: Sequence[Message]) -> str: ...


class Repair(NamedTuple):
    bundle: Bundle | None
    calls: int
    scorable: Sequence[Case]
    searched: Sequence[set[str]] = ()
    """The cases whose answers the gate may reuse: the incumbent's, and the repair's."""


class Result(NamedTuple):
    passed: bool
    search_calls: int
    gate_calls: int
    held_out: tuple[float | None, float | None] | None
    """The incumbent's accuracy and the repair's."""


class Stock(NamedTuple):
    """The settings of `gepa.optimize` that matter to its cost."""

    minibatch: int
    validation: int
    selection: str


Repairer = Callable[[SearchProblem], Repair]


class Race:
    def __init__(self, world: World, max_calls: int) -> None:
        self._world, parts = world, split(world.cases)
        sides = world.incumbent, world.candidate
        old, new = map(self._model, sides)
        self._gates = Gates(world.cases, parts, world.budget, old, new)
        self.first = self._gates.first
        self.failed = self._gates.decision.verdict is Verdict.FAIL
        self.problem = SearchProblem(
            incumbent=world.incumbent,
            candidate=world.candidate,
            form=world.form,
            evaluate=lambda bundle, cases, n: [world.answer(bundle, case, n) for case in cases],
            reflect=world.reflect,
            cases=parts.training,
            budget=world.budget,
            max_calls=max_calls,
            family=parts.family,
            known={
                (side.digest, case.id): world.answer(side, case, 0)
                for side, ran in zip(sides, self._gates.ran, strict=True)
                for case in parts.training
                if case.id in ran
            },
        )

    def run(self, repairer: Repairer, how: Reuse = "ours") -> Result:
        repair, self._gates.calls = repairer(self.problem), 0
        if repair.bundle is None:
            return Result(False, repair.calls, 0, None)
        model = self._model(repair.bundle)
        estimate = self._gates.again(model, repair.scorable, repair.searched, how)
        passed = judge(estimate, self._world.budget).verdict is Verdict.PASS
        accuracies = estimate.incumbent.accuracy, estimate.candidate.accuracy
        return Result(passed, repair.calls, self._gates.calls, accuracies)

    def _model(self, bundle: Bundle) -> Model:
        return lambda case, repeat: self._world.answer(bundle, case, repeat).observation


def ours(problem: SearchProblem, when_stalled: Callable[[PromptSearch], None] = evolve) -> Repair:
    (search := PromptSearch(problem)).run(when_stalled)
    board = search.board
    if (best := search.best()) is None:
        return Repair(None, board.calls, ())
    unseen = board.scorable(best, problem.cases)
    return Repair(board.bundle(best), board.calls, unseen, search.reusable(best))


def stock(settings: Stock, problem: SearchProblem) -> Repair:
    return _StockGepa(settings, problem).repair()


class _StockGepa:
    """GEPA's own sampler, validation, selection and reflection prompt, given every advantage.

    It has our feedback, pays for no answer twice (the first gate's included), and stops at our aim.
    The second gate reuses all of its answers.
    """

    propose_new_texts = None

    def __init__(self, settings: Stock, problem: SearchProblem) -> None:
        self._settings, self._problem = settings, problem
        self._paid = dict(problem.known)
        self._calls = 0

    def repair(self) -> Repair:
        problem, settings = self._problem, self._settings
        paid_first = sorted(problem.cases, key=lambda case: self._is_new(problem.candidate, case))
        validation = paid_first[: settings.validation]
        aim = (
            self._mean(problem.incumbent, validation) - AIM * problem.budget.limits["accuracy_drop"]
        )
        result = gepa.optimize(
            seed_candidate={"prompt": problem.candidate.prompt},
            trainset=list(problem.cases),
            valset=validation,
            adapter=self,
            reflection_lm=self._reflect,
            reflection_minibatch_size=settings.minibatch,
            candidate_selection_strategy=settings.selection,
            stop_callbacks=lambda state: self._done(state, aim),
            logger=self,
        )
        best = self._bundle(result.best_candidate)
        paid = [
            {case.id for case in problem.cases if not self._is_new(side, case)}
            for side in (problem.incumbent, best)
        ]
        return Repair(None if best == problem.candidate else best, self._calls, problem.cases, paid)

    def evaluate(self, batch: list[Case], candidate: dict[str, str], capture_traces: bool) -> Any:
        readings = self._read(self._bundle(candidate), batch)
        scores = [float(bool(reading.observation.passed)) for reading in readings]
        pairs = [
            Pair(case, reading, self._paid.get((self._problem.incumbent.digest, case.id)))
            for case, reading in zip(batch, readings, strict=True)
        ]
        return EvaluationBatch(outputs=scores, scores=scores, trajectories=pairs)

    def make_reflective_dataset(self, candidate: Any, batch: Any, parts: Any) -> Any:
        return {"prompt": [feedback.example(pair) for pair in batch.trajectories]}

    def log(self, message: str) -> None:
        pass

    def _done(self, state: Any, aim: float) -> bool:
        # Iterations that skip a perfect, cached minibatch cost nothing, so they need a limit too.
        spent = max(self._calls, state.i) >= self._problem.max_calls
        return spent or max(state.program_full_scores_val_set[1:], default=-1) >= aim

    def _reflect(self, prompt: str) -> str:
        self._calls += 1
        return self._problem.reflect([{"role": "user", "content": prompt}])

    def _bundle(self, candidate: dict[str, str]) -> Bundle:
        return structs.replace(self._problem.candidate, prompt=candidate["prompt"])

    def _is_new(self, bundle: Bundle, case: Case) -> bool:
        return (bundle.digest, case.id) not in self._paid

    def _mean(self, bundle: Bundle, cases: Sequence[Case]) -> float:
        return sum(bool(r.observation.passed) for r in self._read(bundle, cases)) / len(cases)

    def _read(self, bundle: Bundle, cases: Sequence[Case]) -> list[ScoredTrial]:
        for case in cases:
            if self._is_new(bundle, case):
                self._calls += 1
                self._paid[bundle.digest, case.id] = self._problem.evaluate(bundle, [case], 0)[0]
        return [self._paid[bundle.digest, case.id] for case in cases]
