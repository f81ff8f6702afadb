"""A pin cannot be made again once its model is gone, so a bundle's hash must stay as it is.

Commit 21de303 computed `bundles_1.json`, for the projects in `function_1/` and `chat_1/` with the
clients of `bundles_1.baml`. Those files never change. No model is called.
"""

import json
import shutil
import sys
from datetime import date
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from noworse.core.models import ModelFacts
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.runner.pins import Pin, PinHeader
from noworse.harness.spec.workspace import load_workspace

HERE = Path(__file__).parent
TABLE = json.loads((HERE / "bundles_1.json").read_text(encoding="utf-8"))


def bundle_of(setting, written):
    """`written` is a key of the table's `choices`, or else the model as the spec names it."""
    spec = yaml.safe_load((HERE / setting["project"] / "project/migrations.yaml").read_bytes())
    spec["models"] |= TABLE["models"]
    [migration] = spec["migrations"].values()
    choice = TABLE["choices"].get(str(written), written)
    if setting["as"] == "incumbent":
        migration["incumbent"] = choice
    else:
        migration |= {"incumbent": setting["incumbent"], "candidates": [choice]}
    Path("migrations.yaml").write_text(json.dumps(spec))
    [plan] = make_plans(load_workspace(Path("migrations.yaml")), Selection())
    return (plan.incumbent if setting["as"] == "incumbent" else plan.candidates[0]).bundle


@pytest.fixture(params=TABLE["settings"])
def setting(request, tmp_path, monkeypatch):
    setting = TABLE["settings"][request.param]
    monkeypatch.chdir(shutil.copytree(HERE / setting["project"] / "project", tmp_path / "project"))
    if Path("baml_src").exists():
        shutil.copy(HERE / "bundles_1.baml", "baml_src")
    for name, value in (TABLE["env"] | setting["env"]).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield setting
    sys.modules.pop("frozen_shop", None)


def test_each_way_to_name_a_model_keeps_its_hash(setting):
    hashes = {written: bundle_of(setting, written).digest for written in setting["hashes"]}
    if setting["project"] == "function_1" and "GEMINI_API_BASE" in setting["env"]:
        # The release ignored the variable under this one spelling. The pin of that still holds.
        for written in (name for name in hashes if name.startswith("google/")):
            now = bundle_of(setting, written)
            then = replace(now, endpoint="")
            pin = Pin(PinHeader(1, date.min, then, ModelFacts(), 1), {})
            assert not pin.differences(now, load_workspace(Path("migrations.yaml")))
            hashes[written] = then.digest
    if setting.get("incumbent") == "FromEnv":
        # gpt-4o rejects the `reasoning_effort` that it inherited here, so that bundle never got an
        # answer, and the parameter is now dropped. A user who writes it still gets the old hash.
        assert "reasoning_effort" not in bundle_of(setting, "openai/gpt-4o").params
        written = {"model": "openai/gpt-4o", "params": {"reasoning_effort": "low"}}
        hashes["openai/gpt-4o"] = bundle_of(setting, written).digest
    assert hashes == setting["hashes"]
