"""The page looks verdicts up in a table. For any evidence, the table says what the gate says."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from noworse.core.evidence import Measure
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge
from noworse.harness.reports.page import render_page
from noworse.harness.reports.sliders import Controls
from noworse.harness.spec.sections import Limits
from testkit import runs

LIMITS = {
    "accuracy_drop": st.floats(0, 0.999),
    "cost_ratio": st.floats(0, 1000),
    "p95_ms": st.floats(0.01, 1e6),
    "malformed_rise": st.floats(0, 0.1),
}


@st.composite
def migrations(draw):
    budget = Budget(draw(st.fixed_dictionaries(LIMITS)))
    measures = []
    for name, limit in budget.limits.items():
        near = st.floats(-1, 2).map(lambda times, limit=limit: round(times * limit, 3))
        low, value, high = sorted(draw(st.tuples(near, near, near)))
        measures.append(Measure(name, value, low, draw(st.sampled_from([high, high, high, None]))))
    evidence = {"measures": tuple(measures), "disagreements": ("a",) * draw(st.integers(0, 9))}
    return runs.migration(runs.candidate(budget=budget, evidence=evidence), budget=budget)


def reachable(slider):
    """By dragging, or by typing any number of steps."""
    most = 999 if slider["scale"] == 100 else 1_000_000
    typed = st.integers(1, most).map(lambda steps: round(steps * slider["step"], 6))
    return st.sampled_from(slider["notches"]) | typed


@given(migrations(), st.data())
@settings(max_examples=100)
def test_the_worst_verdict_of_the_sliders_is_the_gates_under_all_their_limits(migration, data):
    lookup = Controls(migration).lookup(runs.STARTED)
    chosen = [data.draw(reachable(slider)) for slider in lookup["sliders"]]
    limits = Limits.model_validate(dict(zip(migration.budget.limits, chosen, strict=True))).limits()
    looked_up = [
        [verdict for least, verdict in steps if least <= limit][-1]
        for steps, limit in zip(lookup["candidates"][0]["steps"], chosen, strict=True)
    ]
    judged = judge(migration.candidates[0].estimate, Budget(limits))
    assert max(looked_up, key=list(Verdict).index) is judged.verdict


def test_models_that_cost_nothing_and_take_no_time_are_still_drawn():
    free = runs.side("free", runs.figures(accuracy=1.0, cost=0.0, p95=0.0))
    migration = runs.migration(replace(runs.candidate(), side=free))
    assert render_page(runs.run(replace(migration, incumbent=free))).count('class="plot"') == 2
