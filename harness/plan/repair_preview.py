"""What a person sees of a repaired prompt before it is written anywhere."""

from noworse.core.errors import InputError
from noworse.core.formatting import plain
from noworse.core.results import CandidateResult
from noworse.harness.spec.migration import MigrationSpec


def preview(migration: str, spec: MigrationSpec, winner: CandidateResult) -> list[str]:
    """Empty if nothing was repaired. Raises `InputError` for a repair that may not be written."""
    require_safe_repair(migration, spec, winner)
    if (edits := winner.edits) is None:
        return []
    lines = (f"{label}: {text}" for label, text in (*edits.sentences(), *edits.shown()))
    return list(map(plain, [f"{migration}: {winner.name} changes the prompt.", *lines]))


def require_safe_repair(migration: str, spec: MigrationSpec, winner: CandidateResult) -> None:
    """Before a repaired prompt is written, or answers a user."""
    if winner.repaired_from and winner.edits is None:
        raise unchecked_repair(migration)
    if winner.edits and winner.edits.removed and not spec.optimize.delete_instructions:
        problem = "This repair deletes instructions, and `optimize.delete_instructions` is off."
        raise InputError(problem, f"Run `noworse migrate {migration}` again.")


def unchecked_repair(migration: str) -> InputError:
    problem = "An older noworse made this repair, which may drop rules or hold personal data."
    return InputError(problem, f"Run `noworse migrate {migration}` again.")
