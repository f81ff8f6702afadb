"""Made-up results to report on. Their verdicts come from the real gate."""

import random
from datetime import date

from msgspec.structs import replace

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.errors import Where
from noworse.core.evidence import Branch, Estimate, Figures, Measure, Observation, Sampling
from noworse.core.models import ModelFacts, Price, Rates
from noworse.core.results import (
    CandidateResult,
    CaseAnswer,
    Change,
    MigrationResult,
    RunResult,
    Search,
    Side,
    Step,
    Timing,
)
from noworse.core.trials import Outcome, ToolCall
from noworse.core.verdicts import Budget, Decision, Finding, Verdict
from noworse.harness.gate import best, judge, recommend
from noworse.harness.statistics.sequential import SequentialTest
from testkit.worlds import drive

STARTED = 1_798_877_700.0
BUDGET = Budget({"accuracy_drop": 0.05, "cost_ratio": 1.2, "p95_ratio": 1.5})
PROMPT = "Extract the expense from this receipt.\n\n{{ receipt }}\n\n{{ ctx.output_format }}"
REPAIRED = PROMPT.replace("receipt.", "receipt.\nA comma before two digits is a decimal point.")


def figures(accuracy=0.95, cost=0.0027, p95=2800.0, calls=200):
    return Figures(
        calls=calls,
        accuracy=accuracy,
        cost_per_call=cost and cost * accuracy,
        cost_per_completed=cost,
        p50_ms=p95 / 2,
        p95_ms=p95,
    )


def side(name, totals, prompt=PROMPT, tags=("eu", "us"), **more):
    def timing(scale):
        return Timing(tuple(totals.p95_ms * scale * (0.2 + (n / 20) ** 3) for n in range(21)))

    return Side(
        bundle=Bundle(name=name, provider="openai", model=name.split("+")[0], prompt=prompt),
        facts=ModelFacts(Price(Rates(0.25, 2.0), "litellm 1.115.1")),
        figures=totals,
        requirements={"total": (round(totals.accuracy * 200), 200), "merchant": (200, 200)},
        timing={tag: timing(1 - index / 7) for index, tag in enumerate(("", *tags))},
        **more,
    )


INCUMBENT = replace(
    side("gpt-4o", figures(), reused=112, oldest_at=STARTED - 3 * 3600),
    facts=ModelFacts(Price(Rates(2.5, 10.0), "migrations.yaml"), shutdown=date(2027, 3, 1)),
)


def change(case="eu-7", kind="broke", text="Café Luna\nTotal 12,50 EUR", **more):
    right = CaseAnswer(
        passes=3, runs=3, outcome=Outcome.ANSWERED, value={"merchant": "Café Luna", "total": 12.5}
    )
    wrong = CaseAnswer(
        passes=int(kind == "flaky"),
        runs=3,
        outcome=Outcome.ANSWERED,
        value={"merchant": "Café Luna", "total": 1250},
        misses=(Miss("total", 12.5, 1250),),
    )
    old, new = (wrong, right) if kind == "fixed" else (right, wrong)
    fields = {"input": {"receipt": text}, "tags": ("eu",), "incumbent": old, "candidate": new}
    return Change(case=case, kind=kind, **fields | more)


def traced(case="r-17"):
    def answer(amount, *misses):
        arguments = f'{{"order_id": "A17", "amount_cents": {amount}}}'
        calls = (ToolCall("1", "issue_refund", arguments, {"status": "queued"}),)
        return CaseAnswer(
            passes=int(not misses), runs=1, outcome=Outcome.ANSWERED, calls=calls, misses=misses
        )

    missed = Miss("issue_refund.amount_cents", 1250, 12.5)
    return change(case, incumbent=answer(1250), candidate=answer(12.5, missed))


def candidate(name="mini", drop=0.01, cost=0.4, p95=0.8, *, budget=BUDGET, **more):
    """`drop` is the loss of accuracy; `cost` and `p95` are ratios to the incumbent's."""
    old = INCUMBENT.figures
    new = figures(old.accuracy - drop, cost and old.cost_per_completed * cost, old.p95_ms * p95)
    accuracy = Measure("accuracy_drop", drop, drop - 0.02, drop + 0.02)
    changes = more.get("changes", ())
    estimate = Estimate(
        incumbent=old,
        candidate=new,
        measures=(
            accuracy,
            Measure("cost_ratio", cost, cost and cost * 0.9, cost and cost * 1.1),
            Measure("p95_ratio", p95, p95 * 0.8, p95 * 1.25),
            Measure("p95_ms", new.p95_ms, new.p95_ms * 0.9, new.p95_ms * 1.2),
            Measure("unauthorized", 0, 0, 0),
            Measure("malformed_rise", 0, -0.01, 0.01),
            Measure("accuracy_drop", drop * 2, drop * 2 - 0.05, drop * 2 + 0.05, tag="eu"),
        ),
        claims={
            "corpus": accuracy,
            "traffic": replace(accuracy, low=drop - 0.06, high=drop + 0.06),
        },
        cases=100,
        tags={
            "us": Branch(50, old, replace(new, accuracy=old.accuracy)),
            "eu": Branch(50, old, replace(new, accuracy=old.accuracy - 2 * drop)),
        },
        **{
            kind: tuple(each.case for each in changes if each.kind == kind)
            for kind in ("broke", "fixed", "flaky")
        },
    )
    estimate = replace(estimate, **more.pop("evidence", {}))
    return CandidateResult(
        side=side(name, new, more.pop("prompt", PROMPT)),
        decision=judge(estimate, budget, more.get("halted")),
        estimate=estimate,
        **more,
    )


def ending(result):
    """The same candidate, a month from its shutdown."""
    facts = replace(result.side.facts, shutdown=date(2027, 2, 1))
    return replace(result, side=replace(result.side, facts=facts))


def unpriced(name="acme-ft-7"):
    bundle = Bundle(name=name, provider="openai-generic", model=name, prompt=PROMPT)
    decision = Decision(Verdict.REFUSED, (f"No price is known for {name}.",))
    return CandidateResult(side=Side(bundle=bundle, facts=ModelFacts()), decision=decision)


def migration(*candidates, name="expense", budget=BUDGET, **more):
    return MigrationResult(
        name=name,
        verdict=best([each.decision.verdict for each in candidates]),
        recommended=recommend(candidates, date.fromtimestamp(STARTED)),
        budget=budget,
        sampling=Sampling(),
        cases=100,
        incumbent=INCUMBENT,
        candidates=candidates,
        spend=0.84,
        suite="5d41402abc4b2a76b9719d91",
        source="7d793037a0760186574b0282",
        **more,
    )


def run(*migrations, id="20270102-081500-ab12"):
    return RunResult(run=id, started=STARTED, seconds=74, version="0.1.0", migrations=migrations)


def alone(*candidates, **more):
    return run(migration(*candidates, **more))


BRITTLE = Finding(
    code="brittle",
    severity="warning",
    message="This asks for the old model's exact wording.",
    fix='Ask for the fact: "refund" in this.note|lower',
    case="us-3",
    where=Where("corpus/expense.jsonl", 53),
    expression='this.note == "Refund issued."',
)


def full_story():
    """A failure, its repair, an expensive but faster model, and a refusal."""
    broke = (*(change(f"eu-{number}") for number in range(1, 13)), traced())
    others = (change("us-4", "fixed"), change("us-9", "flaky", "Diner\nTOTAL $12.50"))
    search = Search(
        summary="A prompt met every budget on the training cases.",
        steps=(
            Step(id=0, parent=None, move="original", prompt=PROMPT, passed=31, tried=40),
            Step(id=1, parent=0, move="shorten", prompt="Extract.", rejected="It drops `receipt`."),
            Step(
                id=2, parent=0, move="rewrite", prompt=REPAIRED, passed=38, tried=40, frontier=True
            ),
        ),
        best=2,
        calls=80,
        spend=0.09,
        training=40,
        held_out=60,
    )
    return alone(
        candidate("mini", drop=0.13, cost=0.35, changes=(*broke, *others), search=search),
        candidate("mini+repaired", prompt=REPAIRED, repaired_from="mini", changes=others),
        candidate("sonnet-5", drop=-0.02, cost=1.15, p95=0.6),
        unpriced(),
        findings=(BRITTLE,),
    )


def worded(text):
    """A run that has `text` wherever a user or a model can put some."""
    wrong = CaseAnswer(
        passes=0,
        runs=1,
        outcome=Outcome.UNPARSEABLE,
        value={text: text},
        text=text,
        misses=(Miss(text, text, text),),
        calls=(ToolCall("1", text, text, text),),
    )
    changed = change(text, text=text, tags=(text,), candidate=wrong)
    search = Search(summary=text, steps=(Step(id=0, parent=None, move=text, prompt=text),))
    tags = {text: Branch(1, figures(), figures())}
    failed = candidate(
        text,
        0.2,
        prompt=text,
        changes=(changed,),
        search=search,
        halted=text,
        evidence={"tags": tags},
    )
    found = Finding(
        code="brittle", severity="warning", message=text, fix=text, case=text, expression=text
    )
    return alone(failed, findings=(found,))


def gated(*failure_rates, cases=200):
    """A real sequential test, early stopping and all, between simulated models."""
    corpus = [Case(id=f"c{n}", input={}, digest=str(n), where=Where("c")) for n in range(cases)]
    sequential = SequentialTest(
        corpus, [True] * cases, len(failure_rates), Sampling(), BUDGET, "seed"
    )
    chance = random.Random(1)

    def observe(draw):
        passed = draw.case >= cases * (0, *failure_rates)[draw.side]
        return Observation(passed=passed, cost=0.002 / (1 + draw.side), ms=chance.uniform(500, 900))

    drive(sequential, lambda draws: list(map(observe, draws)))
    estimates = [sequential.estimate(number + 1) for number in range(len(failure_rates))]
    return [
        CandidateResult(
            side=side(f"model-{number}", estimate.candidate),
            decision=judge(estimate, BUDGET),
            estimate=estimate,
        )
        for number, estimate in enumerate(estimates)
    ]
