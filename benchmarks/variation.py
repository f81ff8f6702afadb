"""A simulation of fields that no label names: `python -m benchmarks.variation [RUNS]`."""

import sys
from statistics import fmean

from testkit.variation import HABITS, play

CASES = 100


def main(runs: int) -> None:
    plain = play("never varies", CASES, 0)[1]
    print("| both models | equal passes | its extra calls | 10% of cases off | 20% of calls |")
    print("|---|--:|--:|--:|--:|")
    for habit in HABITS:
        equal = [play(habit, CASES, seed) for seed in range(runs)]
        shares = [
            fmean(passed for passed, _ in equal),
            fmean(calls for _, calls in equal) / plain - 1,
            fmean(play(habit, CASES, seed, broken=0.1)[0] for seed in range(runs)),
            fmean(play(habit, CASES, seed, calls=0.2)[0] for seed in range(runs)),
        ]
        print(f"| {habit} | {' | '.join(f'{share:.0%}' for share in shares)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
