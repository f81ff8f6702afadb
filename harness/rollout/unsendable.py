"""How many of the requests that were meant for a candidate never reached it."""

from collections.abc import Mapping

from noworse.core.formatting import count

OF_A_CANARY = "canary:"
"""How the names of these counts start."""

_MOST = 0.05
"""Over this share, the canary has not tried the traffic that a promotion stands for."""


def chosen_count(epoch: int) -> str:
    return f"{OF_A_CANARY}{epoch}:chosen"


def unsendable_count(epoch: int) -> str:
    return f"{OF_A_CANARY}{epoch}:unsendable"


def passed_over(totals: Mapping[str, float], epoch: int) -> str | None:
    """Since the canary began, and not in the window, which a quiet hour would empty."""
    missed, chosen = (int(totals.get(name(epoch), 0)) for name in (unsendable_count, chosen_count))
    if missed <= _MOST * chosen:
        return None
    return (
        f"The incumbent answered {missed:,} of the {count(chosen, 'request')} that were meant for "
        f"the candidate, as they were `unsendable`. A promotion allows {_MOST:.0%}."
    )
