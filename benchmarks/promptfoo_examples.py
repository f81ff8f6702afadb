"""How many of the tests in promptfoo's own examples arrive with all their assertions.

    python -m benchmarks.promptfoo_examples PROMPTFOO/examples [--list]

Each configuration goes through `init --from`, with `--model` if none of its providers is a chat
model. A test counts once, whatever its number of prompts, and arrives only if it does so for all
of them. No model is called, and none of the examples' code is run.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks.workload import print_table
from noworse.core.errors import InputError
from noworse.harness.init.from_files import init_from, promptfoo_config
from noworse.logs import promptfoo
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.importer import Importer
from noworse.logs.promptfoo_assertions import SCORE

WHOLE = "arrives with all its assertions"


class Outcome(NamedTuple):
    place: str
    result: str
    detail: str = ""


def outcomes(path: Path) -> Iterator[Outcome]:
    config = promptfoo_config(path)
    if not (config and (config.get("tests") or config.get("scenarios"))):
        return
    tests = promptfoo.tests(config, path, len)
    places = dict.fromkeys(
        at for at, test in tests if isinstance(test, dict) and test.get("assert")
    )
    lost: dict[str, Outcome] = {}
    seen: set[str] = set()
    add, take = Importer.add, Importer.take
    inexact: set[str] = set()

    def noting(self: Importer, call: LoggedCall, notes: set[str]) -> None:
        take(self, call, notes)
        inexact.update(notes & {SCORE})

    def adding(self: Importer, place: str, call: Any) -> Skip | None:
        seen.add(place)
        inexact.clear()
        if skip := add(self, place, call):
            lost[place] = Outcome(place, f"left out: {skip.reason}", skip.detail)
        elif inexact:
            lost.setdefault(place, Outcome(place, f"arrives changed: {min(inexact)}"))
        return skip

    with patch.object(Importer, "add", adding), patch.object(Importer, "take", noting):
        problem = _start(path) if places else ""
    for place in places:
        if place in seen and (place in lost or not problem):
            yield lost.get(place, Outcome(place, WHOLE))
        else:
            yield Outcome(place, "left out: no migration could be written", problem)


def _start(path: Path, model: str | None = None) -> str:
    """Why no project was written, if none was."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            init_from(Path(folder), [path], model, None)
    except InputError as error:
        needs_model = not model and "--model" in (error.remedy or "")
        return _start(path, "openai/gpt-4o") if needs_model else error.problem
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--list", action="store_true", help="name each test that is not whole")
    options = parser.parse_args()
    found: list[Outcome] = []
    for path in sorted(options.examples.rglob("promptfooconfig*.y*ml")):
        try:
            found += outcomes(path)
        except InputError as error:
            print(f"Not counted: {path}: {error.problem}")
    for each in found if options.list else ():
        if each.result != WHOLE:
            print(*each, sep="\t")
    # A few linked data sets hold most of the tests, and would hide all the rest.
    written = [each for each in found if "promptfooconfig" in each.place]
    for what, tests in (("in configurations", written), ("with linked files", found)):
        counts = Counter(each.result for each in tests).most_common()
        rows = ([result, n, f"{n / len(tests):.1%}"] for result, n in counts)
        print_table([f"{len(tests):,} tests with assertions, {what}", "tests", "share"], rows)


if __name__ == "__main__":
    main()
