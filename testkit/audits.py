"""Simulated audits of free text whose true drop is known, played through the real gate.

A world counts pairs of answers by what the judge said and by what people said. Only the split of
the differing pairs into worse and better is moved, to set the true drop. Every pair is new, as
when answers vary from call to call, so no label is ever reused.
"""

import csv
from bisect import bisect_left
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from noworse.core.evidence import Estimate, Figures
from noworse.core.free_text import FreeTextAudit
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge
from noworse.harness.statistics.betting import BETTER, SETTLED, TIE, UNSURE, WORSE
from noworse.harness.statistics.pair_stream import MOST_PAIRS, PairStream, Terms, assess

World = NDArray[np.float64]
"""By stratum, and by whether people found the candidate better, equal or worse."""

RISK = 0.05
NEAR = 0.13
"""Real pairs of models that are further apart than this say little of a close call."""

USUAL = np.array([[60, 20, 2], [35, 690, 35], [2, 20, 60], [3, 20, 3], [0, 50, 0]], np.float64)
"""Made up: a fifth of the pairs differ, and the judge sees most of them."""
RARE_FAULTS = np.array([[0, 0, 0], [0, 1000, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]], np.float64)
"""The candidate is never better, and the judge misses every fault."""

_GRADES = np.array([[0, 1], [1, 1], [1, 0], [np.nan, np.nan], [1, 1]]).T
_LABELS = np.array([[0.0, 1], [1, 1], [1, 0]]).T


class Played(NamedTuple):
    verdict: Verdict
    labels: int


def read_worlds(path: Path, column: str) -> list[World]:
    """One for each ordered pair of models, from rows of case, model, answer_id, human and judge."""
    by_model: defaultdict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["human"]:
                by_model[row["model"]][row["case"]] = row
    worlds = []
    for old, new in permutations(by_model.values(), 2):
        world = np.zeros((5, 3))
        for a, b in ((old[case], new[case]) for case in old.keys() & new.keys()):
            said = TIE + int(a[column]) - int(b[column]) if a[column] and b[column] else UNSURE
            same = a["answer_id"] == b["answer_id"]
            world[(SETTLED, 1) if same else (said, 1 + int(a["human"]) - int(b["human"]))] += 1
        if abs(world[:, 2].sum() - world[:, 0].sum()) <= NEAR * world.sum():
            worlds.append(world)
    return worlds


def blind(world: World) -> World:
    spoilt = np.zeros_like(world)
    spoilt[TIE], spoilt[SETTLED] = world[:SETTLED].sum(0), world[SETTLED]
    return spoilt


def inverted(world: World) -> World:
    return world[[WORSE, TIE, BETTER, UNSURE, SETTLED]]


def favouring(world: World) -> World:
    """The judge forgives the candidate half of its losses."""
    spoilt = world.copy()
    spoilt[WORSE] /= 2
    spoilt[TIE] += spoilt[WORSE]
    return spoilt


def drawn(world: World, drop: float, chance: float, rng: Generator) -> PairStream:
    """With a chance of 1 there is no judge, and people see every pair."""
    world = blind(world) if chance == 1 else world
    totals = world.sum(0)
    differing = max(1 - totals[1] / totals.sum(), abs(drop))
    shares = [(differing - drop) / 2, 1 - differing, (differing + drop) / 2]
    chances = (world / np.maximum(totals, 1e-9) * shares).ravel()
    strata, truths = np.divmod(rng.choice(15, MOST_PAIRS, p=chances / chances.sum()), 3)
    picked = rng.random(MOST_PAIRS) < chance
    coins = np.full(MOST_PAIRS, chance)
    return PairStream(_LABELS[:, truths], _GRADES[:, strata], strata == SETTLED, coins, picked)


def verdict_after(stream: PairStream, margin: float, labels: int = MOST_PAIRS) -> Verdict:
    """The gate's, once people have labelled so many of the waiting pairs, in their order."""
    asked = stream.picked & ~stream.same
    read = asked & (asked.cumsum() <= labels)
    terms = Terms(Budget({"accuracy_drop": margin}), RISK)
    known = stream._replace(labels=np.where(read, stream.labels, np.nan))
    estimate = Estimate(
        incumbent=Figures(calls=MOST_PAIRS),
        candidate=Figures(calls=MOST_PAIRS),
        measures=assess(known, terms).measures,
        cases=300,
        audit=FreeTextAudit(pairs=MOST_PAIRS, labelled=int(read.sum())),
    )
    return judge(estimate, terms.budget).verdict


def play(stream: PairStream, margin: float, most: int = MOST_PAIRS) -> Played:
    """People stop at the first verdict, or after `most` labels. A settled audit stays settled."""

    def settled(labels: int) -> bool:
        return verdict_after(stream, margin, labels) is not Verdict.INCONCLUSIVE

    most = min(most, int((stream.picked & ~stream.same).sum()))
    labels = bisect_left(range(most), True, key=settled)
    return Played(verdict_after(stream, margin, labels), labels)


def play_to_the_end(stream: PairStream, margin: float) -> Verdict:
    """The first verdict that the gate gives. Only a FAIL can have been another before."""
    last = verdict_after(stream, margin)
    return play(stream, margin).verdict if last is Verdict.FAIL else last
