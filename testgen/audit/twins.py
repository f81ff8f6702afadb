"""Cases that share an input. One answer has to do for all of them."""

from noworse.core.cases import Case
from noworse.core.verdicts import Finding
from noworse.testgen.audit.conflicts import listed
from noworse.testgen.audit.ledger import Fault, Ledger
from noworse.testgen.rules.demands import Conflict, Demand
from noworse.testgen.rules.search import Search

MAX_RIVALS = 8
"""How many earlier cases with its input a case is compared with."""


class Twins:
    def __init__(self, search: Search, ledger: Ledger) -> None:
        self._search, self._ledger = search, ledger
        self._seen: dict[str, list[tuple[Case, list[Demand]]]] = {}

    def add(self, case: Case, demands: list[Demand]) -> None:
        """`demands` are the case's own, and do not conflict with each other."""
        rivals = self._seen.setdefault(case.digest, [])
        clashes = (self._clash(case, rival, [*theirs, *demands]) for rival, theirs in rivals)
        if clash := next(filter(None, clashes), None):
            self._ledger.add(clash)
        elif rivals:
            first = rivals[0][0]
            why = f"`{first.id}` ({first.where}) has the same input, which so counts twice."
            finding = Fault(why, "Merge the two cases.").finding(
                "duplicate", "warning", case.id, case.where
            )
            self._ledger.add(finding, "input")
        if len(rivals) < MAX_RIVALS:
            rivals.append((case, demands))

    def _clash(self, case: Case, rival: Case, demands: list[Demand]) -> Finding | None:
        found = self._search.answer(demands, case.input) if demands else None
        evidence = listed(found) if isinstance(found, Conflict) else None
        if not (evidence or _calls_clash(case, rival) or _calls_clash(rival, case)):
            return None
        why = f"`{rival.id}` ({rival.where}) has the same input, and no answer can pass both."
        fault = Fault(why, "Keep the right label. If both are right, list one under `also_accept`.")
        return fault.finding("contradictory_labels", "error", case.id, case.where, evidence)


def _calls_clash(case: Case, other: Case) -> bool:
    return any(other.calls == () or call.name in other.forbid for call in case.calls or ())
