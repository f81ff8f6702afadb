"""Gives the search, which blocks in a thread of its own, its calls through the one runner."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from typing import TypeVar

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import NoworseError, ProviderError, SpendCapReached, Where
from noworse.core.messages import Message
from noworse.core.trials import Outcome, Trial
from noworse.harness.running.runner import Job, Runner
from noworse.harness.spec.model import CandidateSpec
from noworse.harness.tasks.baml.task import BamlTask
from noworse.harness.tasks.base import Entrant
from noworse.harness.workflows.plan import Plan
from noworse.optimizer.baml_form import BamlForm
from noworse.optimizer.chat_form import ChatForm
from noworse.optimizer.problem import Form, Reading

_Result = TypeVar("_Result")


class SearchCalls:
    def __init__(self, plan: Plan, runner: Runner, candidate: Entrant) -> None:
        self._plan, self._runner = plan, runner
        self._candidate = candidate
        self._choice = plan.choices[plan.candidates.index(candidate)]
        self._revisions = {candidate.bundle.digest: candidate}
        self._loop = asyncio.get_running_loop()
        self._abandoned = False
        self.spent = 0.0

    async def during(self, work: Callable[[], _Result]) -> _Result:
        """Run `work`, which may call `evaluate` and `reflect`."""
        before = self._runner.purse.spent
        try:
            return await asyncio.to_thread(work)
        except asyncio.CancelledError:
            # A thread cannot be cancelled; it ends at its next call.
            self._abandoned = True
            raise
        finally:
            self.spent += self._runner.purse.spent - before

    def revised(self, bundle: Bundle, name: str) -> Entrant:
        return self._plan.task.revised(self._choice, name, bundle.prompt, bundle.demonstrations)

    def evaluate(self, bundle: Bundle, cases: Sequence[Case]) -> list[Reading]:
        entrant = self.entrant(bundle)
        trials = self._run(entrant, cases)
        return [read(self._plan, entrant, *each) for each in zip(cases, trials, strict=True)]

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
            remedy = "Mend that, or name another model in `optimize.reflection`."
            raise ProviderError(f"The reflection call failed. {error}", remedy) from None
        # Half a prompt would still parse.
        return trial.turns[-1].text if trial.outcome is Outcome.ANSWERED else ""

    def entrant(self, bundle: Bundle) -> Entrant:
        if bundle is self._plan.incumbent.bundle:
            return self._plan.incumbent
        if bundle.digest not in self._revisions:
            self._revisions[bundle.digest] = self.revised(bundle, bundle.name)
        return self._revisions[bundle.digest]

    @cached_property
    def _reflector(self) -> Entrant:
        plan, named = self._plan, self._plan.spec.optimize.reflection
        choice = CandidateSpec(model=named) if named else None
        entrant = plan.task.freeform(choice)
        if not entrant.bundle.endpoint.startswith("local:"):
            return entrant
        # A small model that starts to repeat itself would go on for minutes.
        cap = {"max_tokens": 200 + len(self._candidate.bundle.prompt) // 2}
        choice = choice or plan.spec.incumbent or CandidateSpec(model=plan.incumbent.name)
        return plan.task.freeform(choice.model_copy(update={"params": choice.params | cap}))

    def _run(self, entrant: Entrant, cases: Sequence[Case]) -> list[Trial]:
        if self._abandoned:
            raise CancelledError
        calls = self._runner.run([Job(entrant, case) for case in cases])
        trials = asyncio.run_coroutine_threadsafe(calls, self._loop).result()
        made = [trial for trial in trials if trial is not None]
        lost = len(made) < len(cases) or any(trial.outcome is Outcome.GAP for trial in made)
        if lost and (halt := self._runner.halted(entrant)):
            raise halt
        return made


def form_for(plan: Plan, candidate: Bundle) -> Form:
    if isinstance(plan.task, BamlTask):
        return BamlForm(plan.task.project, plan.task.function.name, candidate)
    return ChatForm(candidate)


def read(plan: Plan, entrant: Entrant, case: Case, trial: Trial) -> Reading:
    observation = plan.examiner.observe(entrant, case, trial)
    misses = plan.examiner.misses(case, trial) if observation.failed else ()
    return Reading(trial, observation, misses)
