"""One failed candidate, repaired by our search and by stock GEPA, and judged by the same gate."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import gepa
from gepa.core.adapter import EvaluationBatch
from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.evidence import INCUMBENT, Estimate, Sampling
from noworse.core.messages import Message
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge, with_training
from noworse.harness.migrate import second_gate
from noworse.harness.migrate.second_gate import CaseSet
from noworse.harness.statistics.sequential import SequentialTest
from noworse.optimizer import feedback
from noworse.optimizer.problem import PromptForm, ScoredTrial, SearchProblem
from noworse.optimizer.score import Pair
from noworse.optimizer.search import AIM, PromptSearch
from noworse.optimizer.split import split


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
_FRESH = 100


class Race:
    def __init__(self, world: World, max_calls: int) -> None:
        self._world = world
        self._parts = split(world.cases)
        self._gate_calls = 0
        self._known: dict[tuple[str, str], ScoredTrial] = {}
        self.first = self._gate(world.candidate, CaseSet(world.cases, Sampling(), world.budget), 0)
        self.failed = judge(self.first, world.budget).verdict is Verdict.FAIL
        self._problem = SearchProblem(
            incumbent=world.incumbent,
            candidate=world.candidate,
            form=world.form,
            evaluate=lambda bundle, cases, n: [world.answer(bundle, case, n) for case in cases],
            reflect=world.reflect,
            cases=self._parts.training,
            budget=world.budget,
            max_calls=max_calls,
            family=self._parts.family,
            known=self._known,
        )

    def run(self, repairer: Repairer) -> Result:
        repair, self._gate_calls = repairer(self._problem), 0
        if repair.bundle is None:
            return Result(False, repair.calls, 0, None)
        estimate = self._gate_again(repair.bundle, repair.scorable)
        passed = judge(estimate, self._world.budget).verdict is Verdict.PASS
        accuracies = estimate.incumbent.accuracy, estimate.candidate.accuracy
        return Result(passed, repair.calls, self._gate_calls, accuracies)

    def _gate_again(self, bundle: Bundle, training: Sequence[Case]) -> Estimate:
        budget = self._world.budget
        held_out = CaseSet(self._parts.held_out, second_gate.at_attempt(Sampling(), 1, 1), budget)
        estimate = self._gate(bundle, held_out, _FRESH)
        if judge(estimate, budget).verdict is not Verdict.PASS:
            return estimate
        seen = self._gate(bundle, second_gate.training_part(training, held_out), _FRESH)
        return with_training(estimate, seen)

    def _gate(self, bundle: Bundle, part: CaseSet, offset: int) -> Estimate:
        sequential = SequentialTest(
            part.cases, [True] * len(part.cases), 1, part.sampling, part.budget, ""
        )
        while draws := sequential.next_draws():
            self._gate_calls += len(draws)
            for draw in draws:
                side = self._world.incumbent if draw.side == INCUMBENT else bundle
                case = part.cases[draw.case]
                reading = self._world.answer(side, case, offset + draw.repeat)
                sequential.record(draw, reading.observation)
                if offset + draw.repeat == 0 and case.id in self._parts.family:
                    self._known[side.digest, case.id] = reading
        return sequential.estimate(1)


def ours(problem: SearchProblem) -> Repair:
    (prompt_search := PromptSearch(problem)).run()
    if (best := prompt_search.best()) is None:
        return Repair(None, prompt_search.board.calls, ())
    unseen = prompt_search.board.scorable(best, problem.cases)
    return Repair(prompt_search.board.bundle(best), prompt_search.board.calls, unseen)


def stock(settings: Stock, problem: SearchProblem) -> Repair:
    return _StockGepa(settings, problem).repair()


class _StockGepa:
    """GEPA's own sampler, validation, selection and reflection prompt, given every advantage.

    It has our feedback, pays for no answer twice (the first gate's included), and stops at our aim.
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
        return Repair(None if best == problem.candidate else best, self._calls, problem.cases)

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
