"""The gate's guards as the search steers by them: point estimates on the training cases."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from math import sqrt

from noworse.core.cases import Case
from noworse.core.guards import REQUIREMENT_DROP, TAG_DROP, Guard, harms
from noworse.core.verdicts import Budget
from noworse.optimizer.problem import ScoredTrial

_CLEARLY = 2.0
"""Standard errors over the margin. Of many small groups, chance puts some just over it."""

Answers = tuple[Case, ScoredTrial, ScoredTrial | None]
"""A case, with the prompt's answer and the incumbent's."""


class Harm:
    """`watched` are the guards that failed the first gate. They get no benefit of the doubt."""

    def __init__(
        self,
        answers: Sequence[Answers],
        unrun: Sequence[Case],
        budget: Budget,
        watched: Collection[Guard],
    ) -> None:
        self._by_guard = _by_guard(answers, budget)
        cases = [case for case, _, _ in answers]
        sizes = Counter(Guard(TAG_DROP, tag) for case in (*cases, *unrun) for tag in set(case.tags))
        sizes.update(
            Guard(REQUIREMENT_DROP, None, name)
            for _, own, _ in answers
            for name in own.observation.profile.required
        )
        self._excess: dict[Guard, float] = {}
        for guard, changes in self._by_guard.items():
            doubt = 0.0 if guard in watched else _CLEARLY * sqrt(len(changes))
            allowed = budget.limits["accuracy_drop"] * (sizes[guard] or len(cases))
            self._excess[guard] = sum(changes.values()) - allowed - doubt
        self.failing = [guard for guard, excess in self._excess.items() if excess > 0]

    def on(self, guards: Collection[Guard]) -> Counter[str]:
        """By case id, how many of these guards it harms, less those that it helps."""
        total: Counter[str] = Counter()
        for guard in guards:
            total.update(self._by_guard.get(guard, {}))
        return total

    def within(self, slack: float) -> bool:
        return all(excess <= slack for excess in self._excess.values())


def _by_guard(answers: Sequence[Answers], budget: Budget) -> dict[Guard, dict[str, int]]:
    paired = [(c, own, old) for c, own, old in answers if old and not old.observation.gap]
    profiles = [(old.observation.profile, own.observation.profile) for _, own, old in paired]
    found: dict[Guard, dict[str, int]] = defaultdict(dict)
    for guard, changes in harms(profiles, [1] * len(paired)).items():
        found[guard] = {paired[place][0].id: harm for place, harm in changes.items() if harm}
    for case, own, old in paired:
        for tag in case.tags if old.right != own.right else ():
            if "accuracy_drop" not in budget.tags.get(tag, {}):
                found[Guard(TAG_DROP, tag)][case.id] = old.right - own.right
    return found
