"""Runs the promptfoo assertions that are code. Modules that `init --from` wrote import these."""

import json
import os
import runpy
import shutil
import subprocess
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jiter import from_json

from noworse.core.cases import SchemaRule
from noworse.testgen.assertions.schema_validation import schema_judge

Check = Callable[[Any, Any], bool]

_SECONDS = 60
# The verdict is the last line, since the code may print too.
_NODE = """
const given = JSON.parse(require("fs").readFileSync(0, "utf8"));
async function load() {
  if (!given.file) return new Function("output", "context", given.code);
  const module = await import(require("url").pathToFileURL(given.file));
  const main = module.default?.default ?? module.default;
  return given.name ? module[given.name] ?? main[given.name] : main;
}
load().then((check) => check(given.output, given.context)).then(
  (result) => ({ result }), (error) => ({ error: String(error) })
).then((end) => process.stdout.write("\\n" + JSON.stringify(end), () => process.exit()));
"""


def javascript(
    code: str = "", *, file: Path | None = None, name: str = "", **settings: Any
) -> Check:
    if not (node := shutil.which("node")):
        raise RuntimeError("a `javascript` assertion needs Node.js, and `node` is not on PATH")
    if file:
        # Reading it here also makes a later change to it end a PASS.
        file.read_bytes()
    body = code if "\n" in code.rstrip() else f"return {code}"

    def run(output: Any, context: dict[str, Any]) -> Any:
        given = {"code": body, "file": file and str(file), "name": name}
        ended = subprocess.run(
            [node, "-e", _NODE],
            input=json.dumps(given | {"output": output, "context": context}).encode(),
            capture_output=True,
            timeout=_SECONDS,
            check=True,
            env={key: os.environ[key] for key in ("PATH", "SYSTEMROOT") if key in os.environ},
        )
        end = json.loads(ended.stdout.rpartition(b"\n")[2])
        if "error" in end:
            raise RuntimeError(end["error"])
        if isinstance(result := end.get("result"), str):
            raise TypeError("the code returned text, not a boolean, a score or a result")
        return result

    return _check(run, **settings)


def python(code: str = "", *, file: Path | None = None, name: str = "", **settings: Any) -> Check:
    if file:
        file.read_bytes()
        return _check(runpy.run_path(str(file))[name or "get_assert"], **settings)
    body = code if "\n" in code.rstrip() else f"return {code}"
    names: dict[str, Any] = {}
    exec(f"import json, math\ndef main(output, context):\n{textwrap.indent(body, '    ')}", names)
    return _check(names["main"], **settings)


def is_json(schema: Any = None, *, negated: bool = False) -> Check:
    judge = schema_judge(SchemaRule("is_json", schema, None)) if schema else None

    def check(result: Any, _case: Any) -> bool:
        try:
            value = from_json(result["text"].encode(), allow_inf_nan=False)
        except ValueError:
            return negated
        return not negated and not (judge and judge(value, None))

    return check


def _check(
    run: Callable[[Any, dict[str, Any]], Any],
    context: dict[str, Any] | None = None,
    threshold: float = 0,
    output: str = "text",
) -> Check:
    def check(result: Any, _case: Any) -> bool:
        given = json.loads(json.dumps(context or {}))
        return _passes(run(_output(result, output), given), threshold)

    return check


def _output(result: Any, form: str) -> Any:
    """What promptfoo calls `output`: the text, the parsed JSON, or the tool calls."""
    if form != "text":
        return result if form == "data" else json.dumps(result, ensure_ascii=False)
    calls = [
        {"type": "function", "function": {"name": c["name"], "arguments": json.dumps(c["args"])}}
        for c in result.get("calls", ())
    ]
    return calls or result["text"]


def _passes(result: Any, threshold: float) -> bool:
    if isinstance(result, str):
        result = json.loads(result.lower() if result.lower() in ("true", "false") else result)
    match getattr(result, "__dict__", result):
        case bool(passed):
            return passed
        case int(score) | float(score):
            return bool(score >= threshold if threshold else score > 0)
        case {"pass": bool(passed), **rest} | {"pass_": bool(passed), **rest}:
            own = rest.get("score")
            return passed and not (threshold and isinstance(own, int | float) and own < threshold)
    raise TypeError(f"the code returned {type(result).__name__}, not a boolean, score or result")
