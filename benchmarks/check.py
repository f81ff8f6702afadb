"""How fast `noworse check` is, and whether it ever refuses a suite that can pass.

python -m benchmarks.check speed [--cases 10000]
python -m benchmarks.check refusals [--suites 10000]
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.workload import NOWORSE, measure
from noworse.core.cases import Case, SharedRules
from noworse.testgen.assertions.requirements import Conflict, expectations
from noworse.testgen.audit.suite import audit
from noworse.testgen.satisfiability.solver import SolverQuery
from noworse.testgen.scoring import Scorer
from testkit import random_suites
from testkit.receipts import RECEIPT, TYPES, case, rules, signature

FUNCTION = """
client<llm> Old { provider openai-generic
  options { base_url "http://127.0.0.1:9/v1"
    model "old" } }
client<llm> New { provider openai-generic
  options { base_url "http://127.0.0.1:9/v1"
    model "new" } }
function Read(text: string) -> Receipt { client Old
  prompt #"{{ ctx.output_format }} {{ text }}"# }
"""
PROOF_EVERY = 10
SHARED = {"positive": "this.total > 0", "taxed": "this.tax is none or this.tax < this.total"}
OWN_ASSERTIONS: dict[str, Callable[[int], dict[str, str]]] = {
    "expected values": lambda number: {},
    "and one of 5 assertions": lambda number: {"items": f"this.items|length > {number % 5}"},
    "and an assertion of its own": lambda number: {"order": f'"A{number}" in this.summary'},
}


def write_project(root: Path, cases: int, own: Callable[[int], dict[str, str]]) -> None:
    model = {"price": {"input": 1, "output": 2}, "context": 128_000}
    migration = {"function": "Read", "corpus": "cases.jsonl", "candidates": ["New"]}
    migration_spec = {**migration, "assert": SHARED, "budget": {"accuracy_drop": 0.05}}
    spec = {"models": {"old": model, "new": model}, "migrations": {"receipts": migration_spec}}
    (root / "baml_src").mkdir()
    (root / "baml_src/main.baml").write_text(TYPES + FUNCTION)
    (root / "migrations.yaml").write_text(json.dumps(spec))
    with (root / "cases.jsonl").open("w") as file:
        for number in range(cases):
            expect = {"vendor": f"Shop {number}", "total": number + 1.5, "kind": "Bill"}
            record = {"input": {"text": f"Order A{number} at Shop {number}"}, "expect": expect}
            print(json.dumps(record | {"assert": own(number)}), file=file)


def cpu_of_check(root: Path) -> float:
    ran = measure(NOWORSE, "check", "--json", cwd=root)
    codes = {finding["code"] for finding in json.loads(ran.output)["migrations"][0]["findings"]}
    assert "satisfiability_unknown" not in codes, "a case was left undecided"
    return ran.cpu


def speed(cases: int) -> None:
    print(f"CPU seconds of `noworse check`, best of 3\n{'':30}{100:>9,}{cases:>9,}")
    for name, own in OWN_ASSERTIONS.items():
        row = f"{name:30}"
        for size in (100, cases):
            with tempfile.TemporaryDirectory() as folder:
                write_project(Path(folder), size, own)
                row += f"{min(cpu_of_check(Path(folder)) for _ in range(3)):9.2f}"
        print(row)
    expect = {"vendor": "Acme", "total": 12.5}
    for name, shared in (("two expected fields", ()), ("and two assertions", SHARED.values())):
        scorer, one = (
            Scorer(signature(), SharedRules(assertions=rules(*shared))),
            case(expect=expect),
        )
        started = time.process_time()
        for _ in range(20_000):
            scorer.score(one, RECEIPT, 1)
        print(f"scoring {name}: {(time.process_time() - started) * 50:.1f} µs")


def refusals(suites: int) -> None:
    """Each suite is written around a known answer, so any error is a false refusal."""
    counts: Counter[str] = Counter()
    for seed in range(suites):
        chance = random.Random(seed)
        answer = random_suites.receipt(chance)
        one = random_suites.passing_case(chance, answer)
        shared_rules = SharedRules(
            random_suites.match(chance), rules(random_suites.true_assertion(chance, answer))
        )
        findings = audit(signature(), [one], shared_rules)
        errors = [finding for finding in findings if finding.severity == "error"]
        counts["refused"] += bool(errors)
        counts["unknown"] += any(each.code == "satisfiability_unknown" for each in findings)
        # A guess often finds an answer first, which would leave the proofs untried.
        refuted = seed % PROOF_EVERY == 0 and is_refuted(one, shared_rules)
        counts["refuted by z3 alone"] += refuted
        if errors or refuted:
            print(f"seed {seed}: {errors}")
        if (done := seed + 1) % 500 == 0 or done == suites:
            print(f"{done:,} suites, {time.process_time():.0f} s: {dict(counts)}", flush=True)


def is_refuted(one: Case, shared_rules: SharedRules) -> bool:
    matching = Scorer(signature(), shared_rules).matching
    demands = [*expectations(one), *one.assertions, *shared_rules.assertions]
    problem = SolverQuery(matching, demands, one.input, broken=False, seconds=2)
    return isinstance(problem.solve(), Conflict)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "refusals"])
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--suites", type=int, default=10_000)
    options = parser.parse_args()
    speed(options.cases) if options.what == "speed" else refusals(options.suites)
