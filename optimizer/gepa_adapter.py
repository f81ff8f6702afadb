"""GEPA's Pareto search and merges, for when one step at a time no longer gains anything.

A rewrite that mends one fault and brings in another is no better than its parent. GEPA keeps it
for the cases that only it passes, builds on it, and merges it with prompts that pass the others.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.eval_policy import FullEvaluationPolicy
from gepa.strategies.proposal_sampling import ProposalTask

from noworse.core.cases import Case
from noworse.optimizer.components import Candidate, Components
from noworse.optimizer.feedback import varied
from noworse.optimizer.problem import Prompt
from noworse.optimizer.search import PromptSearch

_MINIBATCH = 4
_VALIDATION_CASES = 8

_PASSED, _FAILED, _REJECTED = 2.0, 1.0, 0.0
"""GEPA weighs a merge's ancestors by their scores, which must not all be zero."""


def evolve(search: PromptSearch, merge: bool = True) -> None:
    """Go on until another prompt leads. `merge` is for the benchmark's ablation."""
    _Hooks(search).optimize(merge)


def _telling_cases(search: PromptSearch) -> list[Case]:
    """Those that set prompts apart: the leader's failures, then those that others fail most."""
    score, failures = search.score, search.failures()
    failing = [pair.case for pair in varied(score.trouble)]
    ids = {case.id for case in failing}
    others = [pair.case for pair in score.pairs if pair.case.id not in ids]
    others.sort(key=lambda case: -failures[case.id])
    return [*failing[: _VALIDATION_CASES * 2 // 3], *others][:_VALIDATION_CASES]


def _runner_up(search: PromptSearch) -> Prompt | None:
    """The prompt that passes the most cases that the leader fails."""
    failing = {pair.case.id for pair in search.score.trouble}
    gains = Counter(
        prompt
        for prompt in reversed(search.history.numbers)
        if (score := search.board.score(prompt)).cost_load <= 1 and prompt != search.board.original
        for pair in score.pairs
        if pair.passed and pair.case.id in failing
    )
    return max(gains, key=gains.__getitem__, default=None)


class _Hooks(FullEvaluationPolicy):  # type: ignore[misc]
    """GEPA picks the parents, what to keep and what to merge. The moves write the prompts.

    It knows a case by its position among the scoreboard's.
    """

    def __init__(self, search: PromptSearch) -> None:
        self._search, self._board = search, search.board
        self._positions = {case.id: place for place, case in enumerate(self._board.cases)}
        self._components = Components(self._board.original.instructions)
        self._prompts: dict[tuple[str, ...], Prompt | None] = {}
        """None for a merge that was rejected."""
        self._error: Exception | None = None
        self._proposed = False
        self._leader = search.current
        known = [search.current, _runner_up(search)]
        self._waiting = [prompt for prompt in known if prompt and prompt != self._board.original]
        """GEPA starts from one prompt, so those that are paid for join as its first proposals."""
        # A front means something only among prompts that ran the same cases.
        self._validation = self._places(_telling_cases(search))

    def optimize(self, merge: bool) -> None:
        gepa.optimize(
            seed_candidate=self._candidate(self._board.original),
            trainset=list(range(len(self._board.cases))),
            adapter=self,
            candidate_selection_strategy="pareto",
            use_merge=merge,
            max_merge_invocations=self._board.problem.max_calls,
            merge_val_overlap_floor=1,
            sampling_strategy=self,
            val_evaluation_policy=self,
            logger=self,
            stop_callbacks=self._is_over,
            module_selector="all",
            skip_perfect_score=False,
            track_best_outputs=False,
        )
        if self._error:
            raise self._error

    def get_seed_eval_batch(self, loader: Any) -> list[int]:
        return self._validation

    def get_eval_batch(self, loader: Any, state: Any, target: Any = None) -> list[int]:
        return self._validation

    def sample_tasks(self, state: Any, selector: Any, sampler: Any, loader: Any) -> list[Any]:
        """GEPA's choice of parent, on cases that it fails: a random few would mostly pass.

        Each prompt is booked as a child of the user's own, so that a merge keeps the edits of both.
        """
        if self._waiting:
            return [ProposalTask(0, state.program_candidates[0], *[self._validation] * 2)]
        parent = state.program_candidates[selector.select_candidate_idx(state)]
        prompt = self._prompt(parent)
        if not prompt or not self._search.minibatch(prompt):
            prompt, parent = self._leader, self._candidate(self._leader)
        batch = self._places(self._search.minibatch(prompt)[:_MINIBATCH])
        if not batch:
            self._search.skip()
        return [ProposalTask(0, parent, batch, batch)] if batch else []

    def evaluate(self, batch: Sequence[int], candidate: Candidate, capture_traces: bool) -> Any:
        cases = [self._board.cases[place] for place in batch]
        scores = [_REJECTED] * len(cases)
        if prompt := self._prompt(candidate):
            # The original has failed the gate, so no more is spent on it.
            if prompt != self._board.original:
                once = {case.id: case for case in cases}.values()
                self._board.measure(prompt, self._board.scorable(prompt, list(once)))
            score = self._board.score(prompt)
            sound = {p.case.id for p in score.pairs} - {p.case.id for p in score.trouble}
            scores = [_PASSED if case.id in sound else _FAILED for case in cases]
        return EvaluationBatch(outputs=scores, scores=scores, trajectories=cases)

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, parts: Any) -> Any:
        """Each move reads what it needs from the scoreboard."""
        return {}

    def propose_new_texts(self, candidate: Candidate, dataset: Any, parts: Any) -> Candidate:
        if self._waiting:
            return self._candidate(self._waiting.pop(0))
        self._proposed = True
        try:
            parent = self._prompt(candidate)
            proposed = parent and self._search.propose(parent)
        except Exception as error:
            # GEPA would log this and go on, so that a bad key read as "no improvement".
            self._error = error
            return {}
        return self._candidate(proposed) if proposed else {}

    def log(self, message: str) -> None:
        """GEPA would print to standard output, which belongs to `--json`."""

    def _is_over(self, state: Any) -> bool:
        if self._error:
            return True
        self._search.settle()
        # Once a new prompt passes every validation case, those no longer set any apart.
        if self._proposed and max(state.program_full_scores_val_set) == _PASSED:
            return True
        search = self._search
        return bool(search.ending()) or search.current != self._leader or not search.stalled

    def _candidate(self, prompt: Prompt) -> Candidate:
        candidate = self._components.of(prompt)
        self._prompts[tuple(candidate.values())] = prompt
        return candidate

    def _prompt(self, candidate: Candidate) -> Prompt | None:
        """A candidate that no move wrote is one of GEPA's merges."""
        if (key := tuple(candidate.values())) not in self._prompts:
            self._prompts[key] = self._search.propose_merged(self._components.prompt(candidate))
        return self._prompts[key]

    def _places(self, cases: Sequence[Case]) -> list[int]:
        return [self._positions[case.id] for case in cases]
