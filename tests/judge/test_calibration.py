"""Simulated audits through the real gate. benchmarks/free_text.py runs more, on real labels."""

from collections import Counter
from itertools import islice
from statistics import median

import numpy as np
import pytest

from noworse.core.verdicts import Verdict
from noworse.harness.judge.draws import draws
from testkit import audits
from testkit.audits import USUAL
from testkit.worlds import plain_cases

JUDGES = {
    "good": USUAL,
    "blind": audits.blind(USUAL),
    "inverted": audits.inverted(USUAL),
    "fond of the candidate": audits.favouring(USUAL),
    "missing every fault": audits.RARE_FAULTS,
}


def streams(world, drop, runs, chance=0.25):
    return (audits.drawn(world, drop, chance, np.random.default_rng(run)) for run in range(runs))


@pytest.mark.parametrize("judge", JUDGES)
def test_no_judge_raises_the_risk_of_a_wrong_verdict_on_the_margin(judge):
    verdicts = Counter(audits.play_to_the_end(s, 0.1) for s in streams(JUDGES[judge], 0.1, 200))
    # 5% is 10 runs, and 16 is two standard errors more.
    assert max(verdicts[Verdict.PASS], verdicts[Verdict.FAIL]) <= 16


@pytest.mark.parametrize(
    ("drop", "margin", "verdict", "most"),
    [(0, 0.1, Verdict.PASS, 100), (0.2, 0.05, Verdict.FAIL, 80)],
)
def test_a_clear_case_takes_one_sitting(drop, margin, verdict, most):
    played = [audits.play(stream, margin) for stream in streams(USUAL, drop, 40)]
    assert sum(each.verdict is verdict for each in played) >= 36
    assert median(each.labels for each in played) <= most


def test_skipping_the_pairs_that_the_candidate_lost_buys_no_pass():
    for stream in streams(USUAL, 0.2, 20):
        skipped = np.where(stream.labels[0] > stream.labels[1], np.nan, stream.labels)
        assert audits.verdict_after(stream._replace(labels=skipped), 0.1) is not Verdict.PASS


def test_a_new_case_leaves_the_draws_of_the_others_as_they_were():
    def order(cases):
        return [(d.case.id, d.repeat, d.coin) for d in islice(draws(cases, "s", replace=True), 400)]

    others = [draw for draw in order(plain_cases(51)) if draw[0] != "c50"]
    assert others == order(plain_cases(50))[: len(others)]
    assert len(others) < 400


def test_every_case_is_as_likely_as_any_other_and_the_coin_is_fair():
    drawn = list(islice(draws(plain_cases(10), "s", replace=True), 10_000))
    assert all(900 < times < 1100 for times in Counter(d.case.id for d in drawn).values())
    assert 2350 < sum(d.coin < 0.25 for d in drawn) < 2650
