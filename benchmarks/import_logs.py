"""How fast `noworse import` is, and whether its memory stays flat.

    python -m benchmarks.import_logs [LINES ...]

The log is synthetic: OpenAI requests and responses of about 1 KB, all distinct, one in five with
an e-mail address, phone or card number. Each size runs the whole command in a process of its own,
start-up included, with the default redaction.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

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


def measure(lines: int, root: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    (root / "baml_src").mkdir()
    (root / "baml_src/main.baml").write_text(BAML)
    (root / "migrations.yaml").write_text(SPEC)
    rng = random.Random(0)
    with (root / "log.jsonl").open("w") as log:
        log.writelines(json.dumps(entry(number, rng)) + "\n" for number in range(lines))
    program = str(Path(sys.executable).with_name("noworse"))
    arguments = [
        program,
        "import",
        str(root / "log.jsonl"),
        "--spec",
        str(root / "migrations.yaml"),
    ]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(
        os.posix_spawn(program, arguments, os.environ, file_actions=quiet), 0
    )
    with (root / "corpus/expense.imported.jsonl").open() as cases:
        if status or sum(1 for _ in cases) != lines:
            raise SystemExit("The import did not give one case for each line.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print("| lines | CPU s | lines per CPU second | peak MB |\n|---|---|---|---|")
    for lines in [int(size) for size in sys.argv[1:]] or [10_000, 100_000, 400_000]:
        with tempfile.TemporaryDirectory() as folder:
            seconds, megabytes = measure(lines, Path(folder))
        print(f"| {lines:,} | {seconds:.1f} | {lines / seconds:,.0f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
