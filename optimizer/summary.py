"""Says how a search ended, and why it stalled."""

from collections import Counter

from noworse.core.formatting import count
from noworse.optimizer.search import PATIENCE, Ending, PromptSearch


def summarize(search: PromptSearch, ending: Ending) -> str:
    if best := search.best():
        score, shown = search.board.score(best), len(best.demonstrations)
        changes = (
            ["new instructions"] if best.instructions != search.board.original.instructions else []
        )
        changes += [count(shown, "demonstration")] if shown else []
        return (
            f"With {' and '.join(changes)}, the prompt passed {score.passed} of "
            f"{len(score.pairs)} training cases, inside every budget."
        )
    openings = {
        Ending.FLAT: f"The search stopped after {PATIENCE} proposals in a row gained nothing.",
        Ending.OUT_OF_CALLS: (
            f"The search reached `optimize.max_calls` ({search.board.problem.max_calls:,})."
        ),
    }
    opening = openings.get(ending, "The search has nothing more to try.")
    return " ".join(filter(None, [opening, _obstacle(search), _rejections(search)]))


def _obstacle(search: PromptSearch) -> str:
    score = search.score
    if not score.pairs:
        return ""
    if score.cost_load > 1 or (score.load > 1 and not score.trouble):
        budget = "cost" if score.cost_load > 1 else "cost or latency"
        return f"The best prompt takes {score.load:.2f} times what the {budget} budget leaves."
    if not score.trouble:
        return (
            "No training case is behind the incumbent, so nothing shows what to fix: "
            "add more cases like those that broke."
        )
    if all(pair.case.id in search.board.problem.private for pair in score.trouble):
        return (
            "The cases that fail were imported from logs, so they may not be shown: "
            "set `optimize.use_imported: true` to allow it."
        )
    missed = Counter(name for pair in score.trouble for name in pair.own.observation.failed)
    often = "".join(f", most often on `{name or 'result'}`" for name, _ in missed.most_common(1))
    cause = (
        "More demonstrations would go over the cost budget."
        if search.moves.held_back_by_cost
        else "The model may lack the ability, or the labels may follow a rule that no input shows."
    )
    return (
        f"The best prompt still fails {len(score.trouble)} of the {len(score.pairs)} "
        f"training cases that it ran where the incumbent does not{often}. {cause}"
    )


def _rejections(search: PromptSearch) -> str:
    reasons = Counter(step.rejected for step in search.history.steps() if step.rejected)
    if reasons.total() < 2:
        return ""
    return (
        f"{reasons.total()} rewrites were rejected, most because {reasons.most_common(1)[0][0]}: "
        "name a stronger model in `optimize.reflection`."
    )
