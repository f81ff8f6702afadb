"""How fast `noworse import` is, and whether its memory stays flat.

    python -m benchmarks.import_logs [LINES ...]

The log is synthetic: OpenAI requests and responses of about 1 KB, all distinct, one in five with
an e-mail address, phone or card number. Each size runs the whole command in a process of its own,
start-up included, with the default redaction.
"""

import json
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.workload import NOWORSE, measure, print_table, write_lines

SPEC = """\
migrations:
  expense: {TASK, corpus: corpus, budget: {accuracy_drop: 0.05}}
"""
CHAT = "incumbent: openai/gpt-4o, chat: {{system: system.md{}}}"
_CLAIM = {"type": "object", "properties": {"claim": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "get_claim", "parameters": _CLAIM}}]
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


def as_span(logged: dict[str, Any]) -> dict[str, object]:
    messages = json.dumps(logged["request"]["messages"])
    attributes = {"gen_ai.request.model": "gpt-4o", "gen_ai.input.messages": messages}
    return {"name": "chat", "attributes": attributes | {"response": json.dumps(logged["response"])}}


def with_passage(logged: dict[str, Any]) -> dict[str, object]:
    logged["request"]["messages"][0]["content"] += f"\nPolicy: {logged['response']['id']} applies."
    return logged


def with_tool(logged: dict[str, Any]) -> dict[str, object]:
    logged["request"] |= {"tools": TOOLS, "temperature": 0}
    return logged


KINDS: dict[str, tuple[str, Callable[[dict[str, Any]], dict[str, object]]]] = {
    "a BAML function": ("function: Extract", dict),
    "a chat": (CHAT.format(""), dict),
    "a chat, with passages": (CHAT.format(""), with_passage),
    "a chat, with a tool": (CHAT.format(", tools: tools.json"), with_tool),
    "a chat, from spans": (CHAT.format(""), as_span),
}


def write_project(root: Path, kind: str, lines: int) -> None:
    task, logged = KINDS[kind]
    rng = random.Random(0)
    (root / "baml_src").mkdir()
    (root / "baml_src/main.baml").write_text(BAML)
    (root / "system.md").write_text(RULES)
    (root / "tools.json").write_text(json.dumps(TOOLS))
    (root / "migrations.yaml").write_text(SPEC.replace("TASK", task))
    write_lines(root / "log.jsonl", (logged(entry(number, rng)) for number in range(lines)))


def row(kind: str, lines: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_project(root := Path(folder), kind, lines)
        ran = measure(NOWORSE, "import", "log.jsonl", cwd=root)
        with (root / "corpus/expense.imported.jsonl").open() as cases:
            if sum(1 for _ in cases) != lines:
                raise SystemExit("The import did not give one case for each line.")
    return [kind, f"{lines:,}", f"{ran.cpu:.1f}", f"{lines / ran.cpu:,.0f}", f"{ran.megabytes:.0f}"]


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or [50_000, 200_000]
    header = ["into", "lines", "CPU s", "lines per CPU second", "peak MB"]
    print_table(header, (row(kind, lines) for kind in KINDS for lines in sizes))


if __name__ == "__main__":
    main()
