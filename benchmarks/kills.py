"""Kill `noworse migrate` at random moments, and count what the next run pays for again."""

import argparse
import random
import signal
import tempfile
from collections import Counter
from pathlib import Path

from testkit import crashes
from testkit.project import UserProject
from testkit.server import ModelServer


def moment(chance: random.Random) -> tuple[int, float]:
    """Calls to wait for, and seconds after that: start-up, the calls, and the final writes."""
    return chance.choices(
        [
            (0, chance.uniform(0.1, 0.8)),
            (chance.randint(1, crashes.CALLS), chance.uniform(0, 0.01)),
            (crashes.CALLS, chance.uniform(0, 0.1)),
        ],
        weights=[2, 6, 2],
    )[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        project = UserProject(Path(folder), server)
        crashes.prepare(project)
        results = [
            crashes.stop_and_resume(project, signal.SIGKILL, *moment(chance))
            for _ in range(parser.parse_args().kills)
        ]
    print("exit codes of the killed runs:", dict(Counter(r.stopped_code for r in results)))
    print("exit codes of the next runs:", dict(Counter(r.next_code for r in results)))
    print("most calls paid twice:", max(r.paid_twice for r in results))
    print("calls that can be in flight:", 2 * crashes.CONCURRENCY)
    print(
        "verdicts from part of a run:", sum(bool(r.runs_stored and r.paid_twice) for r in results)
    )


if __name__ == "__main__":
    main()
