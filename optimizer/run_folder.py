"""Writes a search as a folder that `baml-cli optimize --view --run-dir` opens."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from noworse.core.results import Search, Step
from noworse.files.text import private_folder, write_atomically
from noworse.optimizer.problem import ScoredTrial

FOLDER = ".baml_optimize"
FORMAT = 1
"""The version of the keys that we add to BAML's, which its viewer ignores."""

Document = dict[str, Any]


def new_folder(root: Path) -> Path:
    """Named for this second, or for the next free one."""
    runs, moment = private_folder(root / FOLDER), datetime.now()
    while True:
        try:
            (folder := runs / f"run_{moment:%Y%m%d_%H%M%S}").mkdir()
        except FileExistsError:
            moment += timedelta(seconds=1)
        else:
            return folder


def write_run(
    folder: Path, function: str, search: Search, trials: Mapping[int, Sequence[ScoredTrial]]
) -> None:
    """`trials` holds the training answers of each step that was run."""
    scores = {step.id: _scores(step, trials.get(step.id, ())) for step in search.steps}
    _write(folder / "config.json", _config(function, search))
    for step in search.steps:
        document = _candidate(function, step, scores[step.id])
        _write(folder / "candidates" / f"{step.id:02}_candidate.json", document)
    _write(folder / "final_results.json", _results(function, search, scores))


def _write(path: Path, document: Document) -> None:
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def _config(function: str, search: Search) -> Document:
    objectives = {"accuracy": "maximize", "tokens": "minimize", "latency": "minimize"}
    return {
        "noworse_format": FORMAT,
        "function_name": function,
        "trials": len(search.steps) - 1,
        "max_evals": search.calls,
        "parallel": 1,
        "test_filter": [],
        "objectives": [
            {"name": name, "weight": 1.0, "direction": direction}
            for name, direction in objectives.items()
        ],
    }


def _candidate(function: str, step: Step, scores: Document) -> Document:
    rejected = f"Rejected before any call: {step.rejected}."
    scored = f"It passed {step.passed} of the {step.tried} training cases that it ran."
    return {
        "id": step.id,
        "iteration": step.id,
        "parent_ids": [] if step.parent is None else [step.parent],
        # The viewer knows no other names for a move.
        "method": "Initial" if step.parent is None else "Reflection",
        "rationale": f"Move: {step.move}. {rejected if step.rejected else scored}",
        "function": {
            "function_name": function,
            "prompt_text": step.prompt,
            "classes": [],
            "enums": [],
        },
        "scores": scores if step.tried else None,
    }


def _scores(step: Step, trials: Sequence[ScoredTrial]) -> Document:
    usages = [scored.usages for scored in trials]
    return {
        "test_pass_rate": step.passed / max(step.tried, 1),
        "tests_passed": step.passed,
        "tests_total": step.tried,
        "avg_prompt_tokens": _mean([sum(usage.prompt for usage in own) for own in usages]),
        "avg_completion_tokens": _mean([sum(usage.output for usage in own) for own in usages]),
        "avg_latency_ms": _mean([scored.trial.ms for scored in trials]),
        "check_scores": {},
        "cost_per_call": step.cost_per_call,
    }


def _mean(values: Sequence[float]) -> float:
    return round(fmean(values), 1) if values else 0.0


def _results(function: str, search: Search, scores: Mapping[int, Document]) -> Document:
    best = search.best or 0
    return {
        "function_name": function,
        "summary": search.summary,
        "iterations_completed": len(search.steps) - 1,
        "total_evaluations": search.calls,
        "best_candidate_id": best,
        "best_test_pass_rate": scores[best]["test_pass_rate"],
        "improvement_over_initial": scores[best]["test_pass_rate"] - scores[0]["test_pass_rate"],
        "pareto_frontier": [_point(s.id, scores[s.id]) for s in search.steps if s.frontier],
    }


def _point(number: int, scores: Document) -> Document:
    return {
        "id": number,
        "test_pass_rate": scores["test_pass_rate"],
        "avg_tokens": scores["avg_prompt_tokens"] + scores["avg_completion_tokens"],
        "avg_latency_ms": scores["avg_latency_ms"],
    }
