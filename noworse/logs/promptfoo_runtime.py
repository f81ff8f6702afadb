"""Runs the promptfoo assertions that need code. Modules that `init --from` wrote import these."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from noworse.files.environment import environment
from noworse.logs.promptfoo_builtins import cosine, text_test
from noworse.logs.promptfoo_output import Form, output_of, output_text

Check = Callable[[Any, Any], bool]
Function = Callable[[Any, dict[str, Any]], Any]
"""Of an output and a context."""

_ROUNDING = 1e-12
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


def javascript(code: str = "", *, file: Path | None = None, name: str = "", **given: Any) -> Check:
    function = javascript_function(code, file=file, name=name)

    def run(output: Any, context: dict[str, Any]) -> Any:
        if isinstance(result := function(output, context), str):
            raise TypeError("the code returned text, not a boolean, a score or a result")
        return result

    return _check(run, **given)


def python(code: str = "", *, file: Path | None = None, name: str = "", **given: Any) -> Check:
    if file:
        return _check(python_function(file=file, name=name or "get_assert"), **given)
    names: dict[str, Any] = {}
    body = textwrap.indent(_body(code), "    ")
    exec(f"import json, math\ndef main(output, context):\n{body}", names)
    return _check(names["main"], **given)


def builtin(kind: str, value: Any = None, **given: Any) -> Check:
    holds, negated = text_test(kind.removeprefix("not-"), value), kind.startswith("not-")
    return _check(lambda output, _: holds(output_text(output)) != negated, **given)


def similar(
    texts: list[str], least: float, model: str, root: Path, *, negated: bool = False, **given: Any
) -> Check:
    """One text that is near enough will do. `root` is the folder of `.env`."""
    env = environment(root)

    def run(output: Any, _context: dict[str, Any]) -> bool:
        scores = (cosine(text, output_text(output), model, env) for text in texts)
        return any((least - score if negated else score - least) >= -_ROUNDING for score in scores)

    return _check(run, **given)


def javascript_function(code: str = "", *, file: Path | None = None, name: str = "") -> Function:
    if not (node := shutil.which("node")):
        raise RuntimeError("promptfoo's JavaScript needs Node.js, and `node` is not on PATH")
    if file:
        # Reading it here also makes a later change to it end a PASS.
        file.read_bytes()

    def run(output: Any, context: dict[str, Any]) -> Any:
        given = {"code": _body(code), "file": file and str(file), "name": name}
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
        return end.get("result")

    return run


def python_function(*, file: Path, name: str = "") -> Function:
    file.read_bytes()
    if (folder := str(file.resolve().parent)) not in sys.path:
        # As in promptfoo, the code may import its neighbours.
        sys.path.append(folder)
    function: Function = runpy.run_path(str(file))[name or "get_transform"]
    return function


def _body(code: str) -> str:
    return code if "\n" in code.rstrip() else f"return {code}"


def _check(
    run: Function,
    context: dict[str, Any] | None = None,
    threshold: float = 0,
    output: Form = "text",
    transforms: Sequence[Function] = (),
) -> Check:
    def check(result: Any, _case: Any) -> bool:
        given, value = deepcopy(context or {}), output_of(result, output)
        for transform in transforms:
            if (value := transform(value, given)) is None:
                raise TypeError("the transform returned nothing")
        return _passes(run(value, given), threshold)

    return check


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
