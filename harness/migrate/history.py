"""What a model did lately, outside the calls of a verdict. Running again does not undo it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf, nan

import numpy as np
from msgspec import structs

from noworse.core.cases import Case
from noworse.core.evidence import INCUMBENT, RECENT, Estimate, Measure
from noworse.core.trials import Outcome, Trial
from noworse.harness.migrate.tally import Tally
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.hangs import gave_up_too_soon
from noworse.harness.runner.runner import Runner, family, history_key
from noworse.harness.statistics import recent_calls
from noworse.harness.statistics.bounds import Bounded, Level
from noworse.harness.statistics.inputs import input_of
from noworse.harness.statistics.measures import measure
from noworse.harness.statistics.recent_calls import CALL, CallLog, Spending


class History:
    def __init__(self, plan: Plan, runner: Runner, tallies: Sequence[Tally], level: Level) -> None:
        self._level = level
        numbers = _InputNumbers(plan.cases)
        self._sides = [_SideHistory(plan, runner, tally, numbers) for tally in tallies]

    def amend(self, side: int, estimate: Estimate) -> Estimate:
        """The estimate, with all that the store now holds against its candidate."""
        old, new = self._sides[INCUMBENT], self._sides[side]
        own = [each for each in estimate.measures if each.part != RECENT]
        old.catch_up()
        new.catch_up()
        judged = {*estimate.critical_failed, *estimate.critical_shared}
        earlier = new.failed_critical() - judged
        shared = earlier and earlier & old.failed_critical()
        return structs.replace(
            estimate,
            measures=(*own, *self._costs(own, old, new), *new.unauthorized(own)),
            critical_failed=(*estimate.critical_failed, *sorted(earlier - shared)),
            critical_shared=(*estimate.critical_shared, *sorted(shared)),
            critical_earlier=(*estimate.critical_earlier, *sorted(earlier)),
            recent_gaps={"incumbent": old.gaps(), "candidate": new.gaps()},
        )

    def unauthorized(self, side: int) -> dict[str, list[Trial]]:
        """By case id, the worst of the recent trials that hold an unauthorized call."""
        return self._sides[side].offences()

    def _costs(
        self, measures: Sequence[Measure], old: "_SideHistory", new: "_SideHistory"
    ) -> list[Measure]:
        factor = recent_calls.runaway_factor(old.spending(), new.spending(), self._level)
        ratios = [
            Bounded(each.value, each.low or 0.0, each.high or inf)
            for each in measures
            if (each.name, each.tag) == ("cost_ratio", None) and each.value
        ]
        if not (factor and ratios):
            return []
        ratio = recent_calls.scaled(max(ratios), factor)
        return [structs.replace(measure("cost_ratio", ratio), part=RECENT)]


class _InputNumbers:
    """A number for each input, with those of the corpus first."""

    def __init__(self, cases: Sequence[Case]) -> None:
        keys = dict.fromkeys(input_of(case.digest) for case in cases)
        self._numbers = {key: number for number, key in enumerate(keys)}
        self.in_corpus = len(keys)

    def of(self, digest: str) -> int:
        return self._numbers.setdefault(input_of(digest), len(self._numbers))


class _SideHistory:
    def __init__(self, plan: Plan, runner: Runner, tally: Tally, numbers: _InputNumbers) -> None:
        self._plan, self._runner, self._tally, self._numbers = plan, runner, tally, numbers
        self._model = tally.model
        self._watched: defaultdict[int, list[Case]] = defaultdict(list)
        """By input, the cases on which one earlier call can decide the verdict."""
        for case in tally.cases:
            if case.critical or plan.task.signature.tools:
                self._watched[numbers.of(case.digest)].append(case)
        self._critical: list[tuple[Case, Trial]] = []
        self._unauthorized: dict[str, tuple[Case, int, Trial]] = {}
        self._logs: dict[str, CallLog] = {}
        self._last_row: dict[str, int] = {}
        self._key = history_key(self._model)
        pinned = [(digest, trial) for (digest, _), trial in self._model.pinned.items()]
        self._logs[self._key] = self._logged(pinned)

    def catch_up(self) -> None:
        if self._model.pinned:
            return
        store = self._runner.store
        for key in dict.fromkeys((self._key, *store.prompts_of(family(self._model)))):
            parts = [self._logs.get(key, np.zeros(0, CALL))]
            for rows in store.recent(key, self._runner.started, self._last_row.get(key, 0)):
                self._last_row[key] = rows[-1].row
                trials = [(row.case_digest, row.trial) for row in rows]
                parts.append(self._logged(trials))
                if key == self._key:
                    self._watch(trials)
            self._logs[key] = np.concatenate(parts)

    def failed_critical(self) -> set[str]:
        """Scored by today's labels, so a corrected label lifts a failure."""
        scorer, tally, in_run = self._plan.trial_scorer, self._tally, set(self._tally.made)
        failed = {tally.cases[index].id for index in tally.missed if tally.cases[index].critical}
        return failed | {
            case.id
            for case, trial in self._critical
            if trial.at not in in_run and scorer.observe(self._model, case, trial).passed is False
        }

    def unauthorized(self, measures: Sequence[Measure]) -> list[Measure]:
        """Each case counts by its worst call, so that more runs alone raise no count."""
        found = []
        for each in (m for m in measures if m.name == "unauthorized" and not m.part):
            worst = self._unauthorized.values()
            total = float(sum(n for case, n, _ in worst if each.tag in (None, *case.tags)))
            if total > (each.value or 0):
                found.append(Measure(each.name, total, total, total, each.tag, RECENT))
        return found

    def offences(self) -> dict[str, list[Trial]]:
        return {case.id: [trial] for case, _, trial in self._unauthorized.values()}

    def gaps(self) -> tuple[int, int]:
        return recent_calls.standing_gaps(self._logs[self._key], sum(self._tally.runs))

    def spending(self) -> Spending:
        priced = {key: log[~np.isnan(log["cost"])] for key, log in self._logs.items()}
        own = priced.pop(self._key)
        others = [log[log["in_corpus"]] for log in priced.values()]
        return Spending(own, np.isin(own["at"], self._tally.made), others)

    def _watch(self, trials: Iterable[tuple[str, Trial]]) -> None:
        for digest, trial in trials if self._watched else ():
            for case in self._watched.get(self._numbers.of(digest), ()):
                if case.critical and not gave_up_too_soon(trial, self._plan.spec.timeout):
                    self._critical.append((case, trial))
                count = self._plan.task.tool_use(case, trial).unauthorized
                if count > self._unauthorized.get(input_of(case.digest), (case, 0, trial))[1]:
                    self._unauthorized[input_of(case.digest)] = case, count, trial

    def _logged(self, trials: Iterable[tuple[str, Trial]]) -> CallLog:
        rows = []
        for digest, trial in trials:
            number, gap = self._numbers.of(digest), trial.outcome is Outcome.GAP
            cost = None if gap else self._model.cost(trial.turns)
            tokens = sum(a.usage.output for turn in trial.turns for a in turn.attempts if a.usage)
            known = number < self._numbers.in_corpus
            rows.append((trial.at, gap, known, number, tokens, nan if cost is None else cost))
        return np.array(rows, CALL)
