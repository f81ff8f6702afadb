"""A small, seeded slice of benchmarks/gate.py: the real gate on simulated models."""

from collections import Counter

import numpy as np
import pytest

from noworse.core.evidence import Sampling
from noworse.core.verdicts import Verdict
from testkit import worlds


def verdicts(play, runs):
    rng = np.random.default_rng(7)
    return Counter(play(rng).verdict for _ in range(runs))


@pytest.mark.parametrize(
    ("mix", "sides"),
    [("coin flips", [0, 1]), ("rare slips", [0, 1]), ("rare slips", [0, 1, 1, 1])],
)
def test_on_the_margin_a_wrong_pass_and_a_wrong_fail_are_each_rare(mix, sides):
    chances = worlds.mix(mix, 100)[sides]
    assert (chances[0] - chances[1]).mean() == pytest.approx(worlds.MARGIN)
    counts = verdicts(lambda rng: worlds.play_accuracy(chances, rng, Sampling()), 300)
    # A gate that errs in 5% of runs exceeds 21 of 300 on one seed in twenty.
    assert max(counts[Verdict.PASS], counts[Verdict.FAIL]) <= 21


def test_mostly_steady_equal_models_pass_for_about_half_the_calls_of_three_repeats():
    chances = np.array([[1.0] * 150 + [0.0] * 120 + [0.5] * 30] * 2)
    rng = np.random.default_rng(7)
    played = [worlds.play_accuracy(chances, rng, Sampling()) for _ in range(60)]
    assert {run.verdict for run in played} == {Verdict.PASS}
    assert np.mean([run.calls for run in played]) < 2 * 3 * 300 / 2


@pytest.mark.parametrize(
    ("world", "wrong"),
    [
        ("equal, noisy latency", Verdict.FAIL),
        ("10% of calls twice as slow", Verdict.PASS),
        ("cost on the limit, noisy", Verdict.PASS),
    ],
)
def test_noise_in_latency_or_cost_seldom_misleads(world, wrong):
    counts = verdicts(lambda rng: worlds.play_amounts(worlds.AMOUNTS[world], 100, rng), 60)
    assert counts[wrong] <= 3
