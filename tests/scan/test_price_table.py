"""Users install a newer litellm than this checkout does. No row of its table may stop a run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from noworse.harness.scan.listings import known_facts, listings
from noworse.harness.spec.catalog import Catalog

PRICED = {"mode": "chat", "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}


@pytest.mark.parametrize(
    "rows",
    [
        {"acme/acme": {"litellm_provider": "acme", **PRICED}},
        {"acme": {"litellm_provider": "acme", **PRICED}},
        {"acme/acme": {"alias_of": "acme/one"}, "acme/one": {"litellm_provider": "acme", **PRICED}},
        {"acme-latest": {"alias_of": "acme/gone"}},
        {"acme/bare": {"litellm_provider": "acme"}, "notes": {}},
    ],
    ids=["named as its provider", "without a prefix", "an alias", "a lost alias", "no facts"],
)
def test_a_row_about_another_model_changes_no_check(project, rows):
    table = "site/litellm/model_prices_and_context_window_backup.json"
    project.file("site/litellm/__init__.py", "")
    project.file(table, json.dumps(rows))
    done = subprocess.run(
        [Path(sys.executable).with_name("noworse"), "check", "--spec", project.write()],
        env=os.environ | {"PYTHONPATH": str(project.root / "site")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "READY" in done.stdout


def test_every_listed_model_can_be_looked_up_at_its_provider():
    catalog = Catalog(both_tables=False)
    pairs = [(provider, model) for model, rows in listings().items() for provider in rows]
    assert len(pairs) > 5000
    assert [pair for pair in pairs if known_facts(*pair, catalog) is None] == []
