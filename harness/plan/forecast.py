"""How large the requests are and what a run may cost, judged from text before any call.

These figures only warn and inform. A verdict uses the tokens that the provider reports.
"""

import re
from collections.abc import Sequence

import msgspec

from noworse.core.cases import Case
from noworse.core.formatting import usd
from noworse.core.trials import Usage
from noworse.core.verdicts import Finding
from noworse.harness.plan.plans import Plan
from noworse.harness.statistics.power import planned_calls
from noworse.harness.tasks.interface import CallableModel

_BYTES_PER_TOKEN = 4
_SAMPLE = 8
_LEAST_REPLY_TOKENS = 30
_ENCODED_MEDIA = re.compile(r"(base64,|\"data\": ?\")[A-Za-z0-9+/=]{200,}")


class Forecast(msgspec.Struct, frozen=True):
    """Each is the fewest that can pass, a likely figure, and the most."""

    calls: tuple[int, ...]
    usd: tuple[float, ...]

    def sentence(self, cap: float) -> str:
        return (
            f"Planned: about {self.calls[1]:,} calls and {usd(self.usd[1])}; at most "
            f"{self.calls[2]:,} calls and about {usd(self.usd[2])}, under a cap of {usd(cap)}."
        )


def forecast(plan: Plan, candidates: Sequence[CallableModel], labelled: Sequence[bool]) -> Forecast:
    cases = plan.cases
    each = planned_calls(cases, labelled, plan.sampling, plan.budget, len(candidates))
    sample = cases[:: max(1, len(cases) // _SAMPLE)]
    reply = max(_LEAST_REPLY_TOKENS, *(_size(case.expect) // _BYTES_PER_TOKEN for case in sample))
    # Each round trip sends the whole prompt again.
    turns = sum(map(plan.task.round_trips, sample)) / len(sample)
    sides = plan.called_with(candidates)
    one_call_each = turns * sum(
        side.facts.price.cost(Usage(sum(_tokens(side, c) for c in sample) // len(sample), reply))
        for side in sides
        if side.facts.price
    )
    return Forecast(tuple(n * len(sides) for n in each), tuple(n * one_call_each for n in each))


def context_findings(plan: Plan) -> list[Finding]:
    longest = max(plan.cases, key=lambda case: _size(case.input))
    return [
        Finding(
            code="context_overflow",
            severity="warning",
            message=f"The longest request has about {tokens:,} tokens, and {side.name} "
            f"takes {side.facts.context:,}. A request that is too long counts as a failure.",
            fix="Shorten the input or the prompt, or choose a model with a longer context.",
            case=longest.id,
            candidate=None if side is plan.incumbent else side.name,
            where=longest.where,
        )
        for side in (plan.incumbent, *plan.candidates)
        if side.facts.context and (tokens := _tokens(side, longest)) > side.facts.context
    ]


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _tokens(model: CallableModel, case: Case) -> int:
    text = _ENCODED_MEDIA.sub("", model.caller.request_text(case))
    return len(text.encode()) // _BYTES_PER_TOKEN
