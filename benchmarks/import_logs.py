"""How fast `noworse import` is, and whether its memory stays flat.

    python -m benchmarks.import_logs [LINES ...]

The log is synthetic: OpenAI requests and responses of about 1 KB, all distinct, one in five with
an e-mail address, phone or card number. Each size runs the whole command in a process of its own,
start-up included, with the default redaction.
"""

import random
import sys
import tempfile
from pathlib import Path

from benchmarks.workload import NOWORSE, measure, print_table, write_lines

SPEC = """\
migrations:
  expense: {function: Extract, corpus: corpus, budget: {accuracy_drop: 0.05}}
"""
RULES = "Extract the merchant and the total from the note. Leave out tips. " * 4
BAML = f"""\
function Extract(note: string) -> string {{
  client "openai/gpt-4o"
  prompt #"{{{{ _.role("system") }}}} {RULES} {{{{ _.role("user") }}}} Note: {{{{ note }}}}"#
}}
"""
WORDS = "lunch with the team taxi to airport hotel two nights paid by card receipt attached".split()  # noqa: SIM905
PERSONAL = ("mail user{0}@example.org", "call +1 415 867 {1:04}", "card 4111 1111 1111 1111")


def entry(number: int, rng: random.Random) -> dict[str, object]:
    note = f"{' '.join(rng.choices(WORDS, k=40))}, {rng.uniform(1, 900):.2f} EUR, claim {number}"
    if number % 5 == 0:
        note += ", " + rng.choice(PERSONAL).format(number, number % 10_000)
    messages = [{"role": "system", "content": RULES}, {"role": "user", "content": f"Note: {note}"}]
    reply = {"role": "assistant", "content": '{"merchant": "City Cab", "total": 12.5}'}
    response = {
        "id": f"chatcmpl-{number}",
        "choices": [{"index": 0, "message": reply, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 120, "completion_tokens": 14},
    }
    return {"request": {"model": "gpt-4o", "messages": messages}, "response": response}


def row(lines: int) -> list[str]:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "baml_src").mkdir()
        (root / "baml_src/main.baml").write_text(BAML)
        (root / "migrations.yaml").write_text(SPEC)
        write_lines(root / "log.jsonl", (entry(number, rng) for number in range(lines)))
        ran = measure(NOWORSE, "import", "log.jsonl", cwd=root)
        with (root / "corpus/expense.imported.jsonl").open() as cases:
            if sum(1 for _ in cases) != lines:
                raise SystemExit("The import did not give one case for each line.")
    return [f"{lines:,}", f"{ran.cpu:.1f}", f"{lines / ran.cpu:,.0f}", f"{ran.megabytes:.0f}"]


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or [10_000, 100_000, 400_000]
    print_table(["lines", "CPU s", "lines per CPU second", "peak MB"], map(row, sizes))


if __name__ == "__main__":
    main()
