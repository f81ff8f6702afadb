"""The other harnesses: their installation under .tools/, and how promptfoo is run."""

import json
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

ROOT = Path(__file__).parent.parent
RIVALS, NODE = ROOT / ".tools/rivals", ROOT / ".tools/node"
PROMPTFOO = NODE / "node_modules/.bin/promptfoo"
PACKAGES = ("pydantic-evals==2.85.*", "dspy==3.5.1", "inspect-ai==0.3.299", "openai", "aiohttp")
ENV = {
    "PYTHONPATH": str(ROOT),
    "PATH": f"{NODE / 'bin'}:{os.environ['PATH']}",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENBLAS_NUM_THREADS": "1",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "DO_NOT_TRACK": "1",
    "BAML_LOG": "off",
}

_call = partial(subprocess.run, check=True, env=os.environ | ENV)


def install_python_tools() -> None:
    _call(["uv", "venv", "-q", "--allow-existing", RIVALS])
    _call(
        ["uv", "pip", "install", "-q", "--no-config", "--compile-bytecode", "-p", RIVALS, *PACKAGES]
    )


def install_promptfoo() -> None:
    if not PROMPTFOO.exists():
        _call(["micromamba", "create", "-qy", "-p", NODE, "-c", "conda-forge", "nodejs=22"])
        _call(
            ["npm", "install", "--silent", "--ignore-scripts", "--prefix", NODE, "promptfoo@0.126"]
        )


def promptfoo_eval(
    measure: Callable[..., T], folder: Path, config: dict[str, Any], cases: list[dict], at_once: int
) -> tuple[T, list[dict]]:
    """Checks the two fields of each case. Gives the measurement, and a row for each result."""
    checks = [
        f"JSON.parse(output).{name} === context.vars.{name}" for name in ("merchant", "total")
    ]
    tests = {
        "defaultTest": {"assert": [{"type": "javascript", "value": check} for check in checks]},
        "tests": [{"vars": each["input"] | each["expect"]} for each in cases],
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(config | tests))
    flags = ("--no-cache", "--no-table", "--no-progress-bar", "-j", at_once)
    env = ENV | {"PROMPTFOO_CONFIG_DIR": str(folder / "state")}
    ran = measure(PROMPTFOO, "eval", *flags, "-o", "out.jsonl", cwd=folder, env=env)
    return ran, [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]
