"""What a search found, or why it stalled."""

from collections import Counter

from noworse.core.formatting import count
from noworse.optimizer.moves import MERGE
from noworse.optimizer.search import PATIENCE, Ending, PromptSearch

_KEPT_WHOLE = (
    " No instruction was deleted: to allow that, set `optimize.delete_instructions: true`."
)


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
        return (
            f"The best prompt takes {score.load:.2f} times what the {budget} budget leaves."
            + _KEPT_WHOLE * (not search.board.problem.may_delete)
        )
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
    if all(search.board.is_personal(*pair) for pair in score.trouble):
        return (
            "The cases that fail hold personal data, so they may not be shown. "
            "If it is made up, set `optimize.use_personal_data: true`."
        )
    missed = Counter(name for pair in score.trouble for name in pair.own.observation.failed)
    missed.update(guard.requirement for guard in score.harm.failing if guard.requirement)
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
    steps = (step for step in search.history.steps() if step.move != MERGE)
    reasons = Counter(step.rejected for step in steps if step.rejected)
    if reasons.total() < 2:
        return ""
    return (
        f"{reasons.total()} rewrites were rejected, most because {reasons.most_common(1)[0][0]}: "
        "name a stronger model in `optimize.reflection`."
    )
