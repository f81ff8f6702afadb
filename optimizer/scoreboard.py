"""Every answer that a search has seen, and the only place where it spends a call."""

from collections.abc import Sequence
from functools import cache

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.messages import Message
from noworse.core.trials import Trial
from noworse.optimizer.problem import Prompt, ScoredTrial, SearchProblem
from noworse.optimizer.prompt_score import Pair, PromptScore

_CASES_PER_CALL = 0.2
"""With a fifth as many cases as calls, a search can afford to check several prompts in full."""

_FEWEST_CASES = 80
_FEWEST_PAIRS = 4
_SELDOM = 0.1


class OutOfCalls(Exception):
    """The next step would take the search past `max_calls`."""


class Scoreboard:
    """Stored calls count like new ones, so that a resumed search retraces its steps exactly."""

    def __init__(self, problem: SearchProblem) -> None:
        self.problem = problem
        self.original = Prompt(problem.candidate.prompt)
        self.calls = 0
        self._readings: dict[str, dict[str, ScoredTrial]] = {}
        for (bundle, case), reading in problem.known.items():
            self._readings.setdefault(bundle, {})[case] = reading
        self._incumbent = self._readings.setdefault(problem.incumbent.digest, {})
        wrong = [reading.wrong for reading in self._incumbent.values()]
        self.incumbent_error = sum(wrong) / (len(wrong) + 4)
        """The share of cases that it fails, by the first gate; shrunk, as those may be few."""
        self.bundle = cache(self._bundle)
        self.readings = cache(self._readings_of)
        self.cases = self._working_set()
        self._by_id = {case.id: case for case in self.cases}
        self._critical_families = {self._family(c.id) for c in problem.cases if c.critical}

    def charge(self, calls: int) -> None:
        if self.calls + calls > self.problem.max_calls:
            raise OutOfCalls
        self.calls += calls

    def measure(self, prompt: Prompt, cases: Sequence[Case]) -> None:
        """An incumbent that seldom fails is asked only where it could be ahead of the prompt."""
        own = self.readings(prompt)
        self._fill(self.bundle(prompt), own, cases)
        # Cost and latency are ratios, so some cases need both answers in any event.
        paired = len(own.keys() & self._incumbent.keys()) >= _FEWEST_PAIRS
        if paired and self.incumbent_error < _SELDOM:
            cases = [case for case in cases if own[case.id].wrong]
        self.measure_incumbent(cases)

    def measure_incumbent(self, cases: Sequence[Case]) -> None:
        self._fill(self.problem.incumbent, self._incumbent, cases)

    def scorable(self, prompt: Prompt, cases: Sequence[Case]) -> list[Case]:
        """The cases that the prompt does not give away."""
        shown = set(map(self._family, prompt.demonstrations))
        return [case for case in cases if self._family(case.id) not in shown]

    def score(self, prompt: Prompt) -> PromptScore:
        own, cases = self.readings(prompt), self.scorable(prompt, self.cases)
        pairs = [
            Pair(case, own[case.id], self._incumbent.get(case.id))
            for case in cases
            if case.id in own and not own[case.id].observation.gap
        ]
        unrun = [case for case in cases if case.id not in own]
        return PromptScore(pairs, unrun, self.problem.budget)

    def may_show(self, case: Case) -> bool:
        # A critical case must be seen to pass, and a demonstration's family is not scored.
        vital = self._family(case.id) in self._critical_families
        return not vital and case.id not in self.problem.private

    def right_answer(self, case: Case) -> Trial | None:
        """A model's answer that met every requirement. A label may list only some fields."""
        for readings in (self._incumbent, self.readings(self.original)):
            if (reading := readings.get(case.id)) and reading.right:
                return reading.trial
        return None

    def turns(self, instructions: str, case: Case) -> tuple[Message, ...]:
        answer = self.right_answer(case)
        return self.problem.form.messages(instructions, case, answer) if answer else ()

    def _family(self, case: str) -> str:
        return self.problem.family.get(case, case)

    def _bundle(self, prompt: Prompt) -> Bundle:
        if prompt == self.original:
            return self.problem.candidate
        shown = (self._by_id[case] for case in prompt.demonstrations)
        turns = [turn for case in shown for turn in self.turns(prompt.instructions, case)]
        return self.problem.form.bundle(prompt.instructions, turns)

    def _readings_of(self, prompt: Prompt) -> dict[str, ScoredTrial]:
        return self._readings.setdefault(self.bundle(prompt).digest, {})

    def _fill(
        self, bundle: Bundle, readings: dict[str, ScoredTrial], cases: Sequence[Case]
    ) -> None:
        if missing := [case for case in cases if case.id not in readings]:
            self.charge(len(missing))
            answers = self.problem.evaluate(bundle, missing)
            readings.update(zip((case.id for case in missing), answers, strict=True))

    def _working_set(self) -> list[Case]:
        """In a large corpus: the known failures, then the other cases that are paid for."""
        own = self.readings(self.original)
        size = max(_FEWEST_CASES, int(self.problem.max_calls * _CASES_PER_CALL))
        cases = sorted(self.problem.cases, key=lambda case: (not case.critical, case.id not in own))
        lost = [
            case
            for case in cases
            if case.id in own and Pair(case, own[case.id], self._incumbent.get(case.id)).lost
        ][: size // 4]
        taken = {case.id for case in lost}
        return (lost + [case for case in cases if case.id not in taken])[:size]
