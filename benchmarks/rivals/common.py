"""What every rival's script shares. It runs in the rivals' environment."""

import json
import sys
from pathlib import Path

INSTRUCTION = "Extract the expense from the note. Answer in JSON with merchant and total."
URL, CONCURRENCY = sys.argv[1], int(sys.argv[3])
CASES = [json.loads(line) for line in Path(sys.argv[2]).read_text().splitlines()]


def messages(note):
    return [{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": note}]


def finish(passed, seconds=()):
    p95 = sorted(seconds)[int(0.95 * len(seconds))] * 1000 if seconds else None
    print(json.dumps({"passed": passed, "p95_ms": p95}))
