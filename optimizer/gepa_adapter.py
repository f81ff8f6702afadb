"""Runs a search on GEPA's loop, in place of its random minibatches and full validations."""

import json
from collections.abc import Sequence
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.eval_policy import FullEvaluationPolicy
from gepa.strategies.proposal_sampling import ProposalTask

from noworse.optimizer.problem import Prompt
from noworse.optimizer.scoreboard import OutOfCalls
from noworse.optimizer.search import Ending, PromptSearch

Candidate = dict[str, str]


def search(search: PromptSearch) -> Ending:
    """Go on until a prompt is inside the budget. Errors of `evaluate` and `reflect` escape."""
    try:
        search.begin()
        ending = search.ending() or _Hooks(search).optimize()
        if ending is not Ending.REACHED:
            search.finish_if_close()
    except OutOfCalls:
        return Ending.OUT_OF_CALLS
    return ending


class _Hooks(FullEvaluationPolicy):  # type: ignore[misc]
    """GEPA's adapter and strategies, in the order in which it calls them.

    GEPA knows a case by its position among the scoreboard's.
    """

    def __init__(self, search: PromptSearch) -> None:
        self._search = search
        self._cases = search.board.cases
        self._positions = {case.id: position for position, case in enumerate(self._cases)}
        self._error: Exception | None = None

    def optimize(self) -> Ending:
        gepa.optimize(
            seed_candidate=_candidate(self._search.current),
            trainset=list(range(len(self._cases))),
            adapter=self,
            sampling_strategy=self,
            acceptance_criterion=self,
            val_evaluation_policy=self,
            logger=self,
            stop_callbacks=lambda _: bool(self._error or self._search.ending()),
            module_selector="all",
            skip_perfect_score=False,
            track_best_outputs=False,
        )
        if self._error:
            raise self._error
        return self._search.ending() or Ending.FLAT

    def get_seed_eval_batch(self, loader: Any) -> list[int]:
        return [self._positions[pair.case.id] for pair in self._search.score.pairs]

    def sample_tasks(self, state: Any, selector: Any, sampler: Any, loader: Any) -> list[Any]:
        batch = [self._positions[case.id] for case in self._search.minibatch()]
        latest = len(state.program_candidates) - 1
        return [ProposalTask(latest, state.program_candidates[latest], batch, batch)]

    def evaluate(self, batch: Sequence[int], candidate: Candidate, capture_traces: bool) -> Any:
        prompt, cases = _prompt(candidate), [self._cases[position] for position in batch]
        self._search.screen(prompt, cases)
        passed = {pair.case.id for pair in self._search.board.score(prompt).pairs if pair.passed}
        scores = [float(case.id in passed) for case in cases]
        return EvaluationBatch(outputs=scores, scores=scores, trajectories=cases)

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, parts: Any) -> Any:
        """Each move reads what it needs from the scoreboard."""
        return {}

    def propose_new_texts(self, candidate: Candidate, dataset: Any, parts: Any) -> Candidate:
        try:
            proposed = self._search.propose()
        except Exception as error:
            # GEPA would log this and go on, so that a bad key read as "no improvement".
            self._error = error
            return {}
        return _candidate(proposed) if proposed else {}

    def should_accept(self, proposal: Any, state: Any) -> bool:
        return self._search.accept()

    def get_eval_batch(self, loader: Any, state: Any, target: Any = None) -> list[int]:
        """An accepted prompt has already run all the cases that it deserves."""
        return self.get_seed_eval_batch(loader)

    def log(self, message: str) -> None:
        """GEPA would print to standard output, which belongs to `--json`."""


def _candidate(prompt: Prompt) -> Candidate:
    return {"instructions": prompt.instructions, "shown": json.dumps(prompt.demonstrations)}


def _prompt(candidate: Candidate) -> Prompt:
    return Prompt(candidate["instructions"], tuple(json.loads(candidate["shown"])))
