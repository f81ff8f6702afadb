"""Says how a search ended, and why it stalled."""

from collections import Counter

from noworse.core.wording import count
from noworse.optimizer.climb import PATIENCE, Climb, Ending


def summarize(climb: Climb, ending: Ending) -> str:
    if best := climb.best():
        standing, shown = climb.board.standing(best), len(best.demonstrations)
        changes = (
            ["new instructions"] if best.instructions != climb.board.original.instructions else []
        )
        changes += [count(shown, "demonstration")] if shown else []
        return (
            f"With {' and '.join(changes)}, the prompt passed {standing.passed} of "
            f"{len(standing.pairs)} training cases, inside every budget."
        )
    openings = {
        Ending.FLAT: f"The search stopped after {PATIENCE} proposals in a row gained nothing.",
        Ending.OUT_OF_CALLS: (
            f"The search reached `optimize.max_calls` ({climb.board.problem.max_calls:,})."
        ),
    }
    opening = openings.get(ending, "The search has nothing more to try.")
    return " ".join(filter(None, [opening, _obstacle(climb), _rejections(climb)]))


def _obstacle(climb: Climb) -> str:
    standing = climb.standing
    if not standing.pairs:
        return ""
    if standing.cost_load > 1 or (standing.load > 1 and not standing.trouble):
        budget = "cost" if standing.cost_load > 1 else "cost or latency"
        return f"The best prompt takes {standing.load:.2f} times what the {budget} budget leaves."
    if not standing.trouble:
        return (
            "No training case is behind the incumbent, so nothing shows what to mend: "
            "add more cases like those that broke."
        )
    if all(pair.case.id in climb.board.problem.private for pair in standing.trouble):
        return (
            "The cases that fail were imported from logs, so they may not be shown: "
            "set `optimize.use_imported: true` to allow it."
        )
    missed = Counter(name for pair in standing.trouble for name in pair.own.observation.failed)
    often = "".join(f", most often on `{name or 'result'}`" for name, _ in missed.most_common(1))
    cause = (
        "More demonstrations would go over the cost budget."
        if climb.moves.held_back_by_cost
        else "The model may lack the ability, or the labels may follow a rule that no input shows."
    )
    return (
        f"The best prompt still fails {len(standing.trouble)} of the {len(standing.pairs)} "
        f"training cases that it ran where the incumbent does not{often}. {cause}"
    )


def _rejections(climb: Climb) -> str:
    reasons = Counter(step.rejected for step in climb.history.steps() if step.rejected)
    if reasons.total() < 2:
        return ""
    return (
        f"{reasons.total()} rewrites were rejected, most because {reasons.most_common(1)[0][0]}: "
        "name a stronger model in `optimize.reflection`."
    )
