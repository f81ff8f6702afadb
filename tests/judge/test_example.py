import json
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from testkit.project import noworse

EXAMPLE = Path(__file__).parents[2] / "examples/replies"


def test_the_prose_example_passes_the_check_with_no_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "replies"))
    ran = noworse("check", "--json")
    assert (ran.code, ran.migration["findings"]) == (0, [])


def test_its_model_labels_fill_in_an_export_and_decide_the_verdict(tmp_path, server, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "replies"))
    labels = list(map(json.loads, Path("model_labels.jsonl").read_text().splitlines()))
    good, bad = (
        {row["question"]: row["answer"] for row in labels if row["acceptable"] is wanted}
        for wanted in (True, False)
    )
    server.models["smol-360m"] = lambda asked: (bad | good).get(asked.last, "Ask us.")
    server.models["smol-135m"] = lambda asked: (good | bad).get(asked.last, "Ask us.")
    spec = yaml.safe_load(Path("migrations.yaml").read_text())
    for model in spec["models"].values():
        model |= {"local": None, "base_url": server.url}
    spec["migrations"]["replies"]["budget"]["p95_ratio"] = 1000
    Path("migrations.yaml").write_text(yaml.safe_dump(spec))
    assert noworse("migrate", "--no-optimize").code == 3
    assert noworse("review", "--export", "pairs.jsonl").code == 0
    subprocess.run([sys.executable, "fill_labels.py", "pairs.jsonl"], check=True)
    assert noworse("review", "--import", "pairs.jsonl").code == 0
    assert noworse("migrate", "--no-optimize").code == 1
