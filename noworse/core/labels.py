"""What tells one version of a case from the next."""

from noworse.core.cases import Case, placeless
from noworse.core.digest import digest


def label_digest(case: Case) -> str:
    """Of its input and all that it requires. It is short, since each run stores one a case."""
    required = (case.expect, case.also_accept, placeless(case.assertions), case.calls, case.forbid)
    return digest(case.digest, required)[:8]
