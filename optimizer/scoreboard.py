"""Every answer that a search has seen, each prompt's score, and the only place that spends a call.

The scores are point estimates that steer the search. Only the gate gives a verdict.
"""

from collections.abc import Collection, Sequence
from functools import cache
from math import ceil, sqrt
from statistics import fmean
from typing import NamedTuple, TypeVar

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.guards import Guard
from noworse.core.messages import Message
from noworse.core.trials import Trial
from noworse.core.verdicts import Budget
from noworse.optimizer.harm import Harm
from noworse.optimizer.problem import Prompt, ScoredTrial, SearchProblem

_RESOLUTION_MS = 100.0
"""Below this, two sides measured at different moments differ by the machine, not by the prompt."""

_PRIOR_FLIPS = 1.4
"""Leaves room for doubt in a run without a flip: at a margin of 5 points, it takes 24 cases."""

_HEADROOM = 0.95
"""The gate judges the upper end of an interval, so a cost right on the limit would not pass."""

_FATAL = 3
"""A case that can fail the gate alone weighs as much as this many others."""

_FEWEST_CASES = 16
_FEWEST_COSTS = 2

_T = TypeVar("_T")

_CASES_PER_CALL = 0.2
"""With a fifth as many cases as calls, a search can afford to check several prompts in full."""

_SMALLEST_WORKING_SET = 80
_FEWEST_PAIRS = 4
_SELDOM = 0.1


class Pair(NamedTuple):
    case: Case
    own: ScoredTrial
    incumbent: ScoredTrial | None

    @property
    def passed(self) -> bool:
        return self.own.right

    @property
    def lost(self) -> bool:
        return not self.passed and bool(self.incumbent and self.incumbent.right)

    @property
    def won(self) -> bool:
        return self.passed and bool(self.incumbent and self.incumbent.wrong)

    @property
    def fatal(self) -> bool:
        """Whether this answer alone would fail the gate."""
        return (self.lost and self.case.critical) or self.own.observation.unauthorized > 0


class PromptScore:
    def __init__(
        self,
        pairs: Sequence[Pair],
        unrun: Sequence[Case],
        budget: Budget,
        watched: Collection[Guard] = (),
    ) -> None:
        self.pairs = pairs
        self.unrun = unrun
        self._budget = budget
        self.passed = sum(pair.passed for pair in pairs)
        self.harm = Harm(pairs, unrun, budget, watched)
        self._vital_tags = {*budget.tags, *(guard.tag for guard in watched)}
        harmed = self.harm.on(self.harm.failing)
        self.trouble = [p for p in pairs if p.lost or p.fatal or harmed[p.case.id] > 0]
        self.deficit = _deficit(pairs)
        self._paired = [(pair.own, pair.incumbent) for pair in pairs if pair.incumbent]

    def accurate(self, share: float = 1.0, slack: float = 0.0) -> bool:
        """Whether the drop so far is within this share of the margin, plus `slack` cases."""
        allowed = share * self._budget.limits["accuracy_drop"] * len(self.pairs) + slack
        fatal = any(pair.fatal for pair in self.pairs)
        hidden = not (self._branches_hold() and self.harm.within(max(slack, 0.0)))
        return not (fatal or hidden) and self.deficit <= allowed

    @property
    def convincing(self) -> bool:
        """Whether the drop is a standard error inside the margin, with every vital case run."""
        vital = map(self.is_vital, self.unrun)
        error = sqrt(_PRIOR_FLIPS + sum(pair.lost or pair.won for pair in self.pairs))
        return len(self.pairs) >= _FEWEST_CASES and self.accurate(slack=-error) and not any(vital)

    def is_vital(self, case: Case) -> bool:
        return case.critical or not self._vital_tags.isdisjoint(case.tags)

    @property
    def cost_load(self) -> float:
        """The cost of a call as a share of what the budget allows; 0 where that is unknown."""
        costs = [
            (own.observation.cost, other.observation.cost)
            for own, other in self._paired
            if own.observation.cost is not None and other.observation.cost
        ]
        limit = self._budget.limits.get("cost_ratio")
        if len(costs) < _FEWEST_COSTS or not limit:
            return 0.0
        # The first call with a new prompt misses the provider's cache, which few later ones will.
        usual = _without_largest(sorted(costs))
        return sum(own for own, _ in usual) / sum(other for _, other in usual) / (_HEADROOM * limit)

    @property
    def load(self) -> float:
        """The largest share of a cost or latency budget that the prompt uses."""
        completed = self.passed / (self.passed + self.deficit) if self.passed else 1.0
        return max(self.cost_load / min(completed, 1.0), self._latency_load())

    @property
    def cost_per_call(self) -> float | None:
        costs = [pair.own.observation.cost for pair in self.pairs]
        known = [cost for cost in costs if cost is not None]
        return fmean(known) if known else None

    @property
    def p95_ms(self) -> float | None:
        return _p95([pair.own for pair in self.pairs])

    def lead_over(self, other: "PromptScore") -> int:
        """Cases gained less cases given up, among those that both prompts answered.

        Harm to a guard that either prompt fails counts too, or a gain elsewhere would hide it.
        """
        theirs = {pair.case.id: pair for pair in other.pairs}
        both = [(pair, theirs[pair.case.id]) for pair in self.pairs if pair.case.id in theirs]
        guards = {*self.harm.failing, *other.harm.failing}
        harm, their_harm = self.harm.on(guards), other.harm.on(guards)
        lead = sum((a.passed - b.passed) * (_FATAL if a.fatal or b.fatal else 1) for a, b in both)
        return lead + sum(their_harm[a.case.id] - harm[a.case.id] for a, _ in both)

    def _branches_hold(self) -> bool:
        for tag, limits in self._budget.tags.items():
            pairs = [pair for pair in self.pairs if tag in pair.case.tags]
            size = len(pairs) + sum(tag in case.tags for case in self.unrun)
            if _deficit(pairs) > limits.get("accuracy_drop", 1.0) * size:
                return False
        return True

    def _latency_load(self) -> float:
        limits, loads = self._budget.limits, [0.0]
        own = _p95([own for own, _ in self._paired])
        other = _p95([other for _, other in self._paired])
        if own and other and limits.get("p95_ratio"):
            loads.append(own / max(other, _RESOLUTION_MS) / limits["p95_ratio"])
        if self.p95_ms and limits.get("p95_ms"):
            loads.append(self.p95_ms / limits["p95_ms"])
        return max(loads)


def _said(trial: Trial) -> object:
    return trial.value, [(turn.text, turn.calls) for turn in trial.turns]


def _deficit(pairs: Sequence[Pair]) -> int:
    return sum(pair.lost - pair.won for pair in pairs)


def _p95(trials: Sequence[ScoredTrial]) -> float | None:
    """Without the slowest call, which in so small a sample is the cold start or an accident."""
    times = _without_largest(sorted(r.observation.ms for r in trials if r.observation.ms))
    return times[ceil(0.95 * len(times)) - 1] if times else None


def _without_largest(ordered: list[_T]) -> list[_T]:
    return ordered[:-1] or ordered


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
        if paired and self.incumbent_error < _SELDOM:
            cases = [case for case in cases if own[case.id].wrong or self._odd(own[case.id])]
        self.measure_incumbent(cases)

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
        return PromptScore(pairs, unrun, self.problem.budget, self.problem.watched)

    def may_show(self, case: Case) -> bool:
        # A critical case must be seen to pass, and a demonstration's family is not scored.
        vital = self._family(case.id) in self._critical_families
        return not vital and case.id not in self.problem.private and not self.is_personal(case)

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

    def _fill(self, bundle: Bundle, trials: dict[str, ScoredTrial], cases: Sequence[Case]) -> None:
        if missing := [case for case in cases if case.id not in trials]:
            self.charge(len(missing))
            answers = self.problem.evaluate(bundle, missing)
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
