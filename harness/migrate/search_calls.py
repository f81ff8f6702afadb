"""Gives the search, which blocks in a thread of its own, its calls through the one runner."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from typing import TypeVar

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import NoworseError, ProviderError, SpendCapReached, Where
from noworse.core.free_text import RUBRIC, Grade
from noworse.core.messages import Message
from noworse.core.trials import Outcome, Trial
from noworse.harness.judge.grader import answer_of, graded, rubric_miss
from noworse.harness.judge.records import Answer
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.text_labels import Labels, LabelStore
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.tasks.interface import CallableModel
from noworse.optimizer.problem import ScoredTrial

_Result = TypeVar("_Result")


class SearchCalls:
    def __init__(
        self, plan: Plan, runner: Runner, candidate: CallableModel, start: Bundle | None = None
    ) -> None:
        self._plan, self._runner = plan, runner
        self._prompt = (start or candidate.bundle).prompt
        self._choice = plan.choices[plan.candidates.index(candidate)]
        self._revisions = {candidate.bundle.digest: candidate}
        self._loop = asyncio.get_running_loop()
        self._abandoned = False
        self.spent = 0.0

    async def during(self, work: Callable[[], _Result]) -> _Result:
        """Run `work`, which may call `evaluate` and `reflect`."""
        before = self._runner.spend_cap.spent
        try:
            return await asyncio.to_thread(work)
        except asyncio.CancelledError:
            # A thread cannot be cancelled; it ends at its next call.
            self._abandoned = True
            raise
        finally:
            self.spent += self._runner.spend_cap.spent - before

    def revised(self, bundle: Bundle, name: str) -> CallableModel:
        return self._plan.task.revised(self._choice, structs.replace(bundle, name=name))

    def evaluate(self, bundle: Bundle, cases: Sequence[Case], repeat: int) -> list[ScoredTrial]:
        model = self.model(bundle)
        trials = self._run(model, cases, repeat)
        scored = [score_trial(self._plan, model, *each) for each in zip(cases, trials, strict=True)]
        if not (judge := self._plan.judge_model):
            return scored
        grading = with_grades(self._plan, self._runner, model, cases, scored)
        scored = asyncio.run_coroutine_threadsafe(grading, self._loop).result()
        if any(each.observation.gap for each in scored) and (halt := self._runner.halted(judge)):
            raise halt
        return scored

    def reflect(self, messages: Sequence[Message]) -> str:
        asked = {"messages": list(messages)}
        case = Case(id="reflection", input=asked, digest=digest(asked), where=Where("reflection"))
        try:
            [trial] = self._run(self._reflector, [case])
            if trial.outcome is Outcome.GAP:
                raise ProviderError(f"{self._reflector.name} gave no answer: {trial.error}.")
        except SpendCapReached:
            raise
        except NoworseError as error:
            remedy = "Fix that, or name another model in `optimize.reflection`."
            raise ProviderError(f"The reflection call failed. {error}", remedy) from None
        # Half a prompt would still parse.
        return trial.turns[-1].text if trial.outcome is Outcome.ANSWERED else ""

    def model(self, bundle: Bundle) -> CallableModel:
        if bundle is self._plan.incumbent.bundle:
            return self._plan.incumbent
        if bundle.digest not in self._revisions:
            self._revisions[bundle.digest] = self.revised(bundle, bundle.name)
        return self._revisions[bundle.digest]

    @cached_property
    def _reflector(self) -> CallableModel:
        plan, named = self._plan, self._plan.spec.optimize.reflection
        choice = CandidateSpec(model=named) if named else None
        model = plan.task.freeform(choice)
        if not model.bundle.endpoint.startswith("local:"):
            return model
        # A small model that starts to repeat itself would go on for minutes.
        cap = {"max_tokens": 200 + len(self._prompt) // 2}
        choice = choice or plan.spec.incumbent or CandidateSpec(model=plan.incumbent.name)
        return plan.task.freeform(choice.model_copy(update={"params": choice.params | cap}))

    def _run(self, model: CallableModel, cases: Sequence[Case], repeat: int = 0) -> list[Trial]:
        if self._abandoned:
            raise CancelledError
        calls = self._runner.run([Job(model, case, repeat) for case in cases])
        trials = asyncio.run_coroutine_threadsafe(calls, self._loop).result()
        made = [trial for trial in trials if trial is not None]
        lost = len(made) < len(cases) or any(trial.outcome is Outcome.GAP for trial in made)
        if lost and (halt := self._runner.halted(model)):
            raise halt
        return made


def score_trial(plan: Plan, model: CallableModel, case: Case, trial: Trial) -> ScoredTrial:
    observation = plan.trial_scorer.observe(model, case, trial)
    misses = plan.trial_scorer.misses(case, trial, observation.cost) if observation.failed else ()
    return ScoredTrial(trial, observation, misses)


async def with_grades(
    plan: Plan,
    runner: Runner,
    model: CallableModel,
    cases: Sequence[Case],
    scored: Sequence[ScoredTrial],
) -> list[ScoredTrial]:
    """A search goes by grades and earlier labels. People then audit its result on other cases."""
    if not plan.judge_model:
        return list(scored)
    answers = [
        (
            case,
            answer_of(
                plan, model.bundle.model, case, s.trial.value, sound=bool(s.observation.passed)
            ),
        )
        for case, s in zip(cases, scored, strict=True)
    ]
    with LabelStore(plan.workspace.state) as store:
        labels = store.labels()
    grades = (_last_word(answer, labels) for answer in await graded(plan, runner, answers))
    return [_graded(plan, *each) for each in zip(cases, scored, grades, strict=True)]


def _last_word(answer: Answer, labels: Labels) -> Grade | None:
    label = labels.get(answer.key)
    if label is None or answer.grade is None or answer.grade.acceptable == label:
        return answer.grade
    return Grade(label, f"A person {'accepted' if label else 'rejected'} it.")


def _graded(plan: Plan, case: Case, scored: ScoredTrial, grade: Grade | None) -> ScoredTrial:
    if grade is None or grade.acceptable:
        return scored
    if grade.acceptable is None:
        return ScoredTrial(scored.trial, structs.replace(scored.observation, passed=None, gap=True))
    missed = structs.replace(scored.observation, passed=False, failed=(RUBRIC,))
    return ScoredTrial(scored.trial, missed, (rubric_miss(plan, case, grade.reason),))
