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
from noworse.core.messages import Message
from noworse.core.trials import Outcome, Trial
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.tasks.interface import CallableModel
from noworse.optimizer.problem import ScoredTrial

_Result = TypeVar("_Result")


class SearchCalls:
    def __init__(self, plan: Plan, runner: Runner, candidate: CallableModel) -> None:
        self._plan, self._runner = plan, runner
        self._candidate = candidate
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

    def evaluate(self, bundle: Bundle, cases: Sequence[Case]) -> list[ScoredTrial]:
        model = self.model(bundle)
        trials = self._run(model, cases)
        return [score_trial(self._plan, model, *each) for each in zip(cases, trials, strict=True)]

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
        cap = {"max_tokens": 200 + len(self._candidate.bundle.prompt) // 2}
        choice = choice or plan.spec.incumbent or CandidateSpec(model=plan.incumbent.name)
        return plan.task.freeform(choice.model_copy(update={"params": choice.params | cap}))

    def _run(self, model: CallableModel, cases: Sequence[Case]) -> list[Trial]:
        if self._abandoned:
            raise CancelledError
        calls = self._runner.run([Job(model, case) for case in cases])
        trials = asyncio.run_coroutine_threadsafe(calls, self._loop).result()
        made = [trial for trial in trials if trial is not None]
        lost = len(made) < len(cases) or any(trial.outcome is Outcome.GAP for trial in made)
        if lost and (halt := self._runner.halted(model)):
            raise halt
        return made


def score_trial(plan: Plan, model: CallableModel, case: Case, trial: Trial) -> ScoredTrial:
    observation = plan.trial_scorer.observe(model, case, trial)
    misses = plan.trial_scorer.misses(case, trial) if observation.failed else ()
    return ScoredTrial(trial, observation, misses)
