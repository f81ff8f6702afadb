"""The audit of free text, simulated from recorded labels by people and by GPT-4.

    python -m benchmarks.free_text DATA [RUNS]

DATA holds xstest/labels.csv and nq301/labels.csv, with the columns case, model, answer_id, human
and gpt4; docs/benchmarks.md names their sources. It exits with 1 if a target is missed.
"""

import sys
from collections.abc import Iterator, Sequence
from math import sqrt
from pathlib import Path
from statistics import fmean, median

import numpy as np

from noworse.core.verdicts import Verdict
from noworse.harness.statistics.pair_stream import PairStream
from testkit import audits
from testkit.audits import RISK, Played, World

AUDITED = 0.25
MOST_LABELS = 700
"""For means, so that people alone, who are never short of pairs, stop where the others must."""

Worlds = dict[str, list[World]]


def streams(worlds: Sequence[World], drop: float, chance: float, runs: int) -> Iterator[PairStream]:
    for run in range(runs):
        yield audits.drawn(worlds[run % len(worlds)], drop, chance, np.random.default_rng(run))


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def errors(real: Worlds, runs: int) -> Iterator[str]:
    base = real["XSTest"]
    judges = {
        **{f"{name}, GPT-4": (worlds, AUDITED) for name, worlds in real.items()},
        "XSTest, no judge": (base, 1.0),
        "XSTest, blind": (list(map(audits.blind, base)), AUDITED),
        "XSTest, inverted": (list(map(audits.inverted, base)), AUDITED),
        "XSTest, favours the candidate": (list(map(audits.favouring, base)), AUDITED),
        "rare faults, all missed": ([audits.RARE_FAULTS], AUDITED),
    }
    allowed = RISK + 2 * sqrt(RISK * (1 - RISK) / runs)
    show("on the margin, 5 / 10 points", "wrong PASS", "wrong FAIL")
    for name, (worlds, chance) in judges.items():
        played = [
            [audits.play_to_the_end(each, margin) for each in streams(worlds, margin, chance, runs)]
            for margin in (0.05, 0.1)
        ]
        rates = [[own.count(v) / runs for own in played] for v in (Verdict.PASS, Verdict.FAIL)]
        show(name, *(" / ".join(f"{rate:.1%}" for rate in own) for own in rates))
        if max(map(max, rates)) > allowed:
            yield f"{name}: over two standard errors above 5% on the margin"


def effort(real: Worlds, runs: int) -> Iterator[str]:
    def played(worlds: list[World], drop: float, margin: float, chance: float) -> list[Played]:
        return [audits.play(s, margin, MOST_LABELS) for s in streams(worlds, drop, chance, runs)]

    show(
        "labels", "judge", "equal, 10 points: pass, median, mean", "20 worse, 5 / 10 points: median"
    )
    for name, worlds in real.items():
        blind = list(map(audits.blind, worlds))
        kinds = {"none": (worlds, 1.0), "GPT-4": (worlds, AUDITED), "blind": (blind, AUDITED)}
        means = {}
        for kind, (own, chance) in kinds.items():
            equal = played(own, 0.0, 0.1, chance)
            passed = fmean(each.verdict is Verdict.PASS for each in equal)
            usual, means[kind] = _median(equal, Verdict.PASS), fmean(e.labels for e in equal)
            worse = [_median(played(own, 0.2, m, chance), Verdict.FAIL) for m in (0.05, 0.1)]
            figures = f"{passed:.0%}, {usual:.0f}, {means[kind]:.0f}"
            show(name, kind, figures, " / ".join(f"{each:.0f}" for each in worse))
            if kind == "GPT-4" and (passed < 0.9 or usual > 100 or worse[0] > 80):
                yield f"{name}: too many labels with GPT-4"
        saved, added = 1 - means["GPT-4"] / means["none"], means["blind"] / means["none"] - 1
        show(name, f"GPT-4 saves {saved:.0%}", f"a blind judge adds {added:.0%}", "")
        if saved < 0.15 or added > 0.25:
            yield f"{name}: GPT-4 saves under 15%, or a blind judge adds over 25%"


def _median(played: Sequence[Played], right: Verdict) -> float:
    return median(each.labels if each.verdict is right else float("inf") for each in played)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, runs = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 2000
    real = {
        name: audits.read_worlds(folder / name.lower() / "labels.csv", "gpt4")
        for name in ("XSTest", "NQ301")
    }
    missed = [*effort(real, runs // 4), *errors(real, runs)]
    sys.exit("\n".join(f"Missed: {each}." for each in missed) or None)


if __name__ == "__main__":
    main()
