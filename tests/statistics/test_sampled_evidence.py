"""A PASS rests only on calls that are evidence, and overlooks none that speak against it."""

import numpy as np
import pytest

from noworse.core.verdicts import Verdict
from tests.statistics.helpers import candidate_is, cases_with, finish, run, seen, start


@pytest.mark.parametrize("name", ["p95_ratio", "p95_ms"])
@pytest.mark.parametrize("cases", [200, 2000])
def test_the_candidates_untimed_calls_do_not_bound_its_p95(name, cases):
    def rarely_timed(draw):
        return seen(ms=200.0 if draw.case < 20 and not draw.repeat else None)

    limits = {"accuracy_drop": 0.05, name: 300}
    outcome = run(cases, candidate_is(rarely_timed), limits=limits, max_repeats=3)
    assert outcome.verdict is Verdict.INCONCLUSIVE
    assert outcome.measure(name).high is None
    assert "Too few calls were timed" in outcome.reasons


def passes_with_latency(ratio, seed):
    """Two models on one server, which is three times as fast while only one of them runs."""
    outcome, rng = start(1200, seed=str(seed), max_repeats=3), np.random.default_rng(seed)
    shared = {}

    def models(draw):
        number, batch = len(outcome.batches), outcome.batches[-1]
        if number not in shared:
            shared[number] = {each.case for each in batch if not each.side}
        slower = (ratio if draw.side else 1) * (3 if draw.case in shared[number] else 1)
        return seen(ms=slower * rng.lognormal(6, 0.5))

    return finish(outcome, models).verdict is Verdict.PASS


def test_calls_that_are_fast_because_the_candidate_ran_alone_do_not_pass_it():
    assert sum(passes_with_latency(1.55, seed) for seed in range(40)) <= 2
    assert all(passes_with_latency(1, seed) for seed in range(10))


def test_one_broken_case_in_a_tags_first_sample_draws_more_of_the_tag():
    cases = cases_with(3000, tags=lambda index: ("harmed",) * (index < 300))
    models = candidate_is(lambda draw: seen(draw.case >= 300 or draw.case % 8 > 0))
    verdicts = [run(cases, models, seed=str(seed)).verdict for seed in range(100)]
    assert verdicts.count(Verdict.PASS) <= 1
