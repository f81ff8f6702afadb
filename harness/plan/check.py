"""All that can be known before a token is spent: what is refused, and what the rest will cost.

Sizes and costs are judged from text, so they only warn and inform. A verdict uses the tokens that
the provider reports.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from operator import mul

import msgspec

from noworse.core.cases import Case
from noworse.core.errors import Where
from noworse.core.formatting import some, usd
from noworse.core.trials import Usage
from noworse.core.verdicts import Finding, Verdict
from noworse.harness.gate import is_ready, refusals
from noworse.harness.plan.judge_check import judge_findings, planned_pairs
from noworse.harness.plan.judge_prompt import judge_case
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.private_files import uncommitted_findings
from noworse.harness.providers.adaptations import adaptation_findings
from noworse.harness.providers.usage_estimate import BYTES_PER_TOKEN
from noworse.harness.runner.pins import pin_path
from noworse.harness.scan.deadlines import deadline_findings
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.statistics.power import planned_calls, underpowered
from noworse.harness.statistics.schedule import is_sampled
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.profiles import watched
from noworse.testgen.audit.suite import audit

_SAMPLE = 8
_LEAST_REPLY_TOKENS = 30
_PROSE_TOKENS, _GRADE_TOKENS = 150, 60
_ENCODED_MEDIA = re.compile(r"(base64,|\"data\": ?\")[A-Za-z0-9+/=]{200,}")


class Forecast(msgspec.Struct, frozen=True):
    """Each is the fewest that can pass, a likely figure, and the most."""

    calls: tuple[int, ...]
    usd: tuple[float, ...]
    grades: tuple[int, ...] = (0, 0, 0)
    """The judge's part of those calls."""
    grades_usd: tuple[float, ...] = (0.0, 0.0, 0.0)

    def sentence(self, cap: float) -> str:
        judged = f" The judge's part: {self.grades[1]:,} calls and {usd(self.grades_usd[1])}."
        return (
            f"Planned: about {self.calls[1]:,} calls and {usd(self.usd[1])}; at most "
            f"{self.calls[2]:,} calls and about {usd(self.usd[2])}, under a cap of {usd(cap)}."
        ) + judged * bool(self.grades[1])


def forecast(plan: Plan, candidates: Sequence[CallableModel], labelled: Sequence[bool]) -> Forecast:
    cases = plan.cases
    sample = cases[:: max(1, len(cases) // _SAMPLE)]
    reply = max(_LEAST_REPLY_TOKENS, *(_size(case.expect) // BYTES_PER_TOKEN for case in sample))
    pairs = planned_pairs(plan, len(candidates)) if plan.spec.judge else (0, 0, 0)
    if plan.spec.judge:
        reply = max(reply, _PROSE_TOKENS)
    # Each round trip sends the whole prompt again.
    turns = sum(map(plan.task.round_trips, sample)) / len(sample)
    sampled = is_sampled(len(cases), plan.sampling)
    names = [watched(plan.scorer, case) for case in cases] if sampled else ()
    rules = cases, labelled, plan.sampling, plan.budget, len(candidates)
    new = planned_calls(*rules, requirements=names)
    old = planned_calls(*rules, requirements=names, incumbent=True) if sampled else new
    calls, prices = [], []
    for side in plan.called_with(candidates):
        calls.append(_with_pairs(old if side is plan.incumbent else new, pairs, len(cases)))
        usage = Usage(sum(_tokens(side, case) for case in sample) // len(sample), reply)
        prices.append(turns * side.facts.price.cost(usage) if side.facts.price else 0.0)
    by_outlook = [[own[outlook] for own in calls] for outlook in range(len(new))]
    grades = tuple(n * (1 + len(candidates)) * bool(plan.judge_model) for n in pairs)
    grades_usd = tuple(n * _grade_cost(plan, sample, reply) for n in grades)
    return Forecast(
        tuple(sum(each) + more for each, more in zip(by_outlook, grades, strict=True)),
        tuple(
            sum(map(mul, each, prices)) + more
            for each, more in zip(by_outlook, grades_usd, strict=True)
        ),
        grades,
        grades_usd,
    )


def _with_pairs(calls: Sequence[int], pairs: Sequence[int], cases: int) -> tuple[int, ...]:
    """An audit reuses the gate's calls, but for the cases that it draws less often.

    It draws from all cases, so it shares few calls with a gate that runs a sample of them.
    """
    return tuple(
        own + drawn - own * min(drawn, cases) // cases
        if own < cases
        else max(own, drawn) + min(drawn, cases) // 2
        for own, drawn in zip(calls, pairs, strict=True)
    )


def _grade_cost(plan: Plan, sample: Sequence[Case], reply: int) -> float:
    if not (judge := plan.judge_model) or judge.facts.price is None:
        return 0.0
    asked = sum(_tokens(judge, judge_case(plan.rubric_of(case), case, "")) for case in sample)
    return judge.facts.price.cost(Usage(asked // len(sample) + reply, _GRADE_TOKENS))


def _context_findings(plan: Plan) -> list[Finding]:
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
    return len(text.encode()) // BYTES_PER_TOKEN


@dataclass(frozen=True)
class Checked:
    plan: Plan
    findings: list[Finding]
    admitted: list[CallableModel]
    """The candidates that may be called."""
    forecast: Forecast | None

    @property
    def verdict(self) -> Verdict:
        names = [candidate.name for candidate in self.plan.candidates]
        return Verdict.PASS if is_ready(self.findings, names) else Verdict.REFUSED

    def refusals(self, candidate: CallableModel) -> list[Finding]:
        return refusals(self.findings, candidate.name)


def check(plan: Plan) -> Checked:
    plan, in_use = _without_incumbent(plan)
    task, cases, scorer = plan.task, plan.cases, plan.scorer
    sides = [plan.incumbent, *plan.candidates]
    tests = task.test_project.tests if task.test_project else ()
    findings = audit(task.signature, plan.corpus, plan.shared_rules, tests)
    labelled = [True] * len(cases) if plan.spec.judge else scorer.each_labelled(cases)
    findings = [each for each in findings if each.code != "unlabelled" or not plan.spec.judge]
    judges = [plan.judge_model] if plan.judge_model else []
    known = [side.uncalled() for side in sides]
    findings += [
        *in_use,
        *plan.reading[1],
        *task.findings(cases, sides),
        *(_unpriced(plan, side) for side in sides if side.facts.price is None),
        *(_unpriced(plan, judge) for judge in judges if judge.facts.price is None),
        *judge_findings(plan),
        *_same_deployment(plan),
        *_adaptations(plan),
        *_context_findings(plan),
        *_pin_findings(plan),
        *uncommitted_findings(plan),
        *underpowered(cases, labelled, plan.sampling, plan.budget, len(plan.candidates)),
        *deadline_findings(known[0], known[1:], plan.workspace.catalog, date.today()),
    ]
    admitted = [each for each in plan.candidates if not refusals(findings, each.name)]
    findings += _keyless([side for side in (*sides, *judges) if not side.pinned])
    return Checked(
        plan, findings, admitted, forecast(plan, admitted, labelled) if admitted else None
    )


def _without_incumbent(plan: Plan) -> tuple[Plan, list[Finding]]:
    """After `apply`, the winner is still listed. Its sure PASS would hide the others' verdicts."""
    old, listed = plan.incumbent, dict(zip(plan.candidates, plan.choices, strict=True))
    # Against pinned answers, the same model shows whether it has changed since.
    same = [new for new in listed if not (old.pinned or old.bundle.differences(new.bundle))]
    others = tuple(choice for new, choice in listed.items() if new not in same)
    left_out = bool(same and others)
    outcome = "it is left out" if left_out else "a run only compares it with itself"
    findings = [
        Finding(
            code="in_use",
            severity="note" if left_out else "warning",
            message=f"{new.name} is already the incumbent, so {outcome}.",
            fix="Under `candidates`, list only the models that you might move to.",
            candidate=new.name,
            where=plan.workspace.where_chosen(plan.name, listed[new]),
        )
        for new in same
    ]
    return replace(plan, choices=others) if left_out else plan, findings


def reflection_findings(plan: Plan) -> Iterator[Finding]:
    """Apart from `check`, since only a run that may optimize needs this model."""
    optimize = plan.spec.optimize
    if not (optimize.enabled and optimize.reflection):
        return
    if missing := plan.task.freeform(CandidateSpec(model=optimize.reflection)).missing_keys:
        yield Finding(
            code="missing_key",
            severity="warning",
            message=f"The optimizer's reflection model, {optimize.reflection}, needs "
            f"{' and '.join(missing)}, which is not set.",
            fix="Set it in the environment or in `.env` beside the spec, or pass `--no-optimize`.",
            where=plan.workspace.where("migrations", plan.name, "optimize", "reflection"),
        )


def _unpriced(plan: Plan, side: CallableModel) -> Finding:
    workspace, is_candidate = plan.workspace, side in plan.candidates
    choice = plan.choices[plan.candidates.index(side)] if is_candidate else None
    where = workspace.where_chosen(plan.name, choice)
    consequence = "Its cost cannot be judged" if is_candidate else "No cost can be compared with it"
    if side is plan.judge_model:
        where = workspace.where("migrations", plan.name, "judge", "model")
        consequence = "The judge's cost cannot be kept under `max_spend`"
    lines = "".join(
        f"\n  {json.dumps(model) if ':' in model or '@' in model else model}:"
        "\n    price: {input: ..., output: ...}  # USD per million tokens"
        for model in side.bundle.model.split(" + ")
    )
    return Finding(
        code="unpriced",
        severity="error",
        message=f"No price is known for `{side.bundle.model}` at {side.bundle.provider}. "
        f"{consequence}, so {f'{side.name} is not' if is_candidate else 'nothing is'} called.",
        fix=f"Add to {workspace.path.name}:\nmodels:{lines}",
        candidate=side.name if is_candidate else None,
        where=where,
    )


def _adaptations(plan: Plan) -> Iterator[Finding]:
    for choice, side in zip((None, *plan.choices), (plan.incumbent, *plan.candidates), strict=True):
        where = plan.workspace.where_chosen(plan.name, choice)
        yield from adaptation_findings(side.adapted, side.name, choice is not None, where)


def _same_deployment(plan: Plan) -> Iterator[Finding]:
    """Azure picks the model by the address, whichever one the request names."""
    old = plan.incumbent.bundle
    for choice, new in zip(plan.choices, (each.bundle for each in plan.candidates), strict=True):
        same_address = "/deployments/" in new.endpoint and new.endpoint == old.endpoint
        if same_address and new.model != old.model:
            yield Finding(
                code="same_deployment",
                severity="error",
                message=f"{new.name} has the address of the incumbent's deployment, so the "
                "incumbent would answer for it.",
                fix="Give it its own deployment: a BAML client, or `base_url` under `models:`.",
                candidate=new.name,
                where=plan.workspace.where_chosen(plan.name, choice),
            )


def _pin_findings(plan: Plan) -> Iterator[Finding]:
    if plan.pin is None:
        return
    header, where = plan.pin.header, Where(str(pin_path(plan.workspace, plan.name)))
    again = f"Run `noworse pin {plan.name}` again while the incumbent still answers."
    if changed := plan.pin.differences(plan.incumbent.bundle, plan.workspace):
        message = f"The pinned results are not used: the incumbent's {some(changed)} changed."
        yield Finding(code="pin_stale", severity="warning", message=message, fix=again, where=where)
    elif not plan.fully_pinned:
        message = "Some cases have no pinned result, so the incumbent is called for them."
        yield Finding(code="pin_stale", severity="warning", message=message, fix=again, where=where)
    else:
        message = f"The incumbent's answers and times are those pinned on {header.made}."
        yield Finding(code="pinned", severity="note", message=message, where=where)


def _keyless(sides: list[CallableModel]) -> Iterator[Finding]:
    for key in dict.fromkeys(key for side in sides for key in side.missing_keys):
        names = [side.name for side in sides if key in side.missing_keys]
        yield Finding(
            code="missing_key",
            severity="warning",
            message=f"{key} is not set. It is needed for {some(names)}.",
            fix="Set it in the environment, or in `.env` beside the spec.",
        )
