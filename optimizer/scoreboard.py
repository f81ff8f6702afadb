"""Every answer that a search has seen, and the only place that spends a call."""

from collections.abc import Sequence
from functools import cache

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.messages import Message
from noworse.core.trials import Trial
from noworse.optimizer.problem import Prompt, ScoredTrial, SearchProblem
from noworse.optimizer.score import Pair, PromptScore

_CASES_PER_CALL = 0.2
"""With a fifth as many cases as calls, a search can afford to check several prompts in full."""

_SMALLEST_WORKING_SET = 80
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
        self._trials: dict[str, dict[str, ScoredTrial]] = {}
        for (bundle, case), scored in problem.known.items():
            self._trials.setdefault(bundle, {})[case] = scored
        self._incumbent = self._trials.setdefault(problem.incumbent.digest, {})
        wrong = [scored.wrong for scored in self._incumbent.values()]
        self.incumbent_error = sum(wrong) / (len(wrong) + 4)
        """The share of cases that it fails, by the first gate; shrunk, as those may be few."""
        self.incumbent_seldom_fails = self.incumbent_error < _SELDOM
        self._repeats: dict[Prompt, dict[str, ScoredTrial]] = {}
        self.bundle = cache(self._bundle)
        self.trials = cache(self._trials_of)
        self.cases = self._working_set()
        self._by_id = {case.id: case for case in self.cases}
        self._critical_families = {self._family(c.id) for c in problem.cases if c.critical}

    def charge(self, calls: int) -> None:
        if self.calls + calls > self.problem.max_calls:
            raise OutOfCalls
        self.calls += calls

    def measure(self, prompt: Prompt, cases: Sequence[Case]) -> None:
        """An incumbent that seldom fails is asked only where it could be ahead of the prompt."""
        own = self.trials(prompt)
        self._fill(self.bundle(prompt), own, cases)
        # Cost and latency are ratios, so some cases need both answers in any event.
        paired = len(own.keys() & self._incumbent.keys()) >= _FEWEST_PAIRS
        if paired and self.incumbent_seldom_fails:
            cases = [case for case in cases if own[case.id].wrong or self._odd(own[case.id])]
        self.measure_incumbent(cases)

    def repeat(self, prompt: Prompt, case: Case) -> ScoredTrial:
        """A second answer tells a slip from a fault. The first one stays in the score."""
        self._fill(self.bundle(prompt), again := self._repeats.setdefault(prompt, {}), [case], 1)
        return again[case.id]

    def measure_incumbent(self, cases: Sequence[Case]) -> None:
        self._fill(self.problem.incumbent, self._incumbent, cases)

    def scorable(self, prompt: Prompt, cases: Sequence[Case]) -> list[Case]:
        """The cases that the prompt does not give away."""
        shown = set(map(self._family, prompt.demonstrations))
        return [case for case in cases if self._family(case.id) not in shown]

    def score(self, prompt: Prompt) -> PromptScore:
        own, cases = self.trials(prompt), self.scorable(prompt, self.cases)
        pairs = [
            Pair(case, own[case.id], self._incumbent.get(case.id))
            for case in cases
            if case.id in own and not own[case.id].observation.gap
        ]
        unrun = [case for case in cases if case.id not in own]
        slips = {case for case, again in self._repeats.get(prompt, {}).items() if again.right}
        return PromptScore(pairs, unrun, self.problem.budget, self.problem.watched, slips)

    def may_show(self, case: Case) -> bool:
        # A critical case must be seen to pass, and a demonstration's family is not scored.
        critical = self._family(case.id) in self._critical_families
        return not critical and case.id not in self.problem.private and not self.is_personal(case)

    def is_personal(self, case: Case, *answers: ScoredTrial | None) -> bool:
        """The whole case is left out: beside an e-mail address stands a name that nothing finds."""
        said = [(_said(each.trial), each.misses) for each in answers if each]
        return self.problem.is_personal([case.input, case.expect, said])

    def right_answer(self, case: Case) -> Trial | None:
        """A model's answer that met every requirement. A label may list only some fields."""
        if (old := self._incumbent.get(case.id)) and old.right:
            return old.trial
        own = self.trials(self.original).get(case.id)
        return own.trial if own and own.right and not self._odd(own) else None

    def turns(self, instructions: str, case: Case) -> tuple[Message, ...]:
        answer = self.right_answer(case)
        if answer is None:
            return ()
        turns = self.problem.form.messages(instructions, case, answer)
        personal = turns and self.problem.is_personal([case.input, _said(answer), turns])
        return () if personal else turns

    def demonstrations(self, prompt: Prompt) -> tuple[tuple[Message, ...], ...]:
        return tuple(self.turns(prompt.instructions, self._by_id[c]) for c in prompt.demonstrations)

    def _odd(self, scored: ScoredTrial) -> bool:
        """Whether a text field is in a state or script in which the incumbent's seldom is."""
        usual = [each.observation.profile.texts for each in self._incumbent.values()]
        return any(
            2 * sum(text[:2] == theirs[:2] for texts in usual for theirs in texts) < len(usual)
            for text in scored.observation.profile.texts
        )

    def _family(self, case: str) -> str:
        return self.problem.family.get(case, case)

    def _bundle(self, prompt: Prompt) -> Bundle:
        if prompt == self.original:
            return self.problem.candidate
        turns = [turn for shown in self.demonstrations(prompt) for turn in shown]
        return self.problem.form.bundle(prompt.instructions, turns)

    def _trials_of(self, prompt: Prompt) -> dict[str, ScoredTrial]:
        return self._trials.setdefault(self.bundle(prompt).digest, {})

    def _fill(
        self, bundle: Bundle, trials: dict[str, ScoredTrial], cases: Sequence[Case], repeat: int = 0
    ) -> None:
        if missing := [case for case in cases if case.id not in trials]:
            self.charge(len(missing))
            answers = self.problem.evaluate(bundle, missing, repeat)
            trials.update(zip((case.id for case in missing), answers, strict=True))

    def _working_set(self) -> list[Case]:
        """In a large corpus: the known failures, then the other cases that are paid for."""
        own = self.trials(self.original)
        size = max(_SMALLEST_WORKING_SET, int(self.problem.max_calls * _CASES_PER_CALL))
        cases = sorted(self.problem.cases, key=lambda case: (not case.critical, case.id not in own))
        lost = [
            case
            for case in cases
            if case.id in own and Pair(case, own[case.id], self._incumbent.get(case.id)).lost
        ][: size // 4]
        taken = {case.id for case in lost}
        return (lost + [case for case in cases if case.id not in taken])[:size]


def _said(trial: Trial) -> object:
    return trial.value, [(turn.text, turn.calls) for turn in trial.turns]
