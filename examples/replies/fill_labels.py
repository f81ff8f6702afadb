"""Fills in an exported file of pairs from model_labels.jsonl: `python fill_labels.py FILE`."""

import json
import sys
from pathlib import Path

CHOICES = {
    (True, True): "both",
    (True, False): "left",
    (False, True): "right",
    (False, False): "neither",
}


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


labels = {
    (row["question"], row["answer"]): row["acceptable"]
    for row in rows(Path(__file__).with_name("model_labels.jsonl"))
}
exported = Path(sys.argv[1])
pairs = rows(exported)
for pair in pairs:
    question = pair["input"]["messages"][-1]["content"]
    sides = tuple(labels.get((question, pair[side])) for side in ("left", "right"))
    pair["acceptable"] = CHOICES.get(sides, "")
exported.write_text("".join(json.dumps(pair) + "\n" for pair in pairs), encoding="utf-8")
print(f"{sum(not pair['acceptable'] for pair in pairs)} of {len(pairs)} pairs are left for you.")
