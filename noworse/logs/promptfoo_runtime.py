"""Runs the promptfoo assertions that need code. Modules that `init --from` wrote import these."""

import ast
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from noworse.files.environment import environment
from noworse.logs.promptfoo_builtins import text_test
from noworse.logs.promptfoo_embeddings import Embedder, cosine_by
from noworse.logs.promptfoo_output import Form, output_of, output_text

Check = Callable[[Any, Any], bool]
Function = Callable[[Any, dict[str, Any]], Any]
"""Of an output and a context."""

_ROUNDING = 1e-12
_SECONDS = 60
_DECLARATION = re.compile(r"\s*(const|let|var)\s.*\s*")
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
_RUBY = """
require "json"
Encoding.default_external = "UTF-8"
given = JSON.parse($stdin.read.force_encoding("UTF-8"))
ending = begin
  if given["file"]
    $LOAD_PATH.unshift(File.dirname(given["file"]))
    load given["file"]
  else
    eval("def get_assert(output, context)\\n#{given["code"]}\\nend")
  end
  { result: send(given["name"], given["output"], given["context"]) }
rescue StandardError, ScriptError => error
  { error: error.message }
end
print "\\n", JSON.generate(ending)
"""
_SQL_PARSER = """
const { folder, database, allowed } = context;
const parser = new (require(require.resolve("node-sql-parser", { paths: [folder] })).Parser)();
"""
_SQL_SETTINGS = """
parser.astify("SELECT a FROM t", { database });
for (const names of Object.values(allowed)) (names ?? []).forEach((name) => new RegExp(name));
"""
_SQL_VERDICT = """
try {
  parser.astify(output, { database });
  for (const [type, names] of Object.entries(allowed)) {
    if (names) parser.whiteListCheck(output, names, { database, type });
  }
} catch {
  return false;
}
return true;
"""
_MISSING_COMMA = re.compile(r"(?ai)select(?!\s+distinct\s)(\s+[a-z_]\w*){2}\s+from")
"""promptfoo also refuses `SELECT DISTINCT a FROM t`, so a right answer would equal a wrong one."""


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
    body = textwrap.indent(_python_body(code), "    ")
    exec(f"import json, math\ndef main(output, context):\n{body}", names)
    return _check(names["main"], **given)


def ruby(code: str = "", *, file: Path | None = None, name: str = "", **given: Any) -> Check:
    return _check(_in_a_process("ruby", _RUBY, code, file, name or "get_assert"), **given)


def builtin(kind: str, value: Any = None, **given: Any) -> Check:
    holds, negated = text_test(kind.removeprefix("not-"), value), kind.startswith("not-")
    return _check(lambda output, _: holds(output_text(output)) != negated, **given)


def similar(
    texts: list[str],
    least: float,
    model: str,
    root: Path,
    *,
    negated: bool = False,
    region: str = "",
    **given: Any,
) -> Check:
    """One text that is near enough will do. `root` is the folder of `.env`."""
    cosine = cosine_by(Embedder(model, region), environment(root))

    def run(output: Any, _context: dict[str, Any]) -> bool:
        scores = (cosine(text, output_text(output)) for text in texts)
        return any((least - score if negated else score - least) >= -_ROUNDING for score in scores)

    return _check(run, **given)


def sql(kind: str, rules: dict[str, Any], root: Path, **given: Any) -> Check:
    """By promptfoo's own parser, since no other takes the same statements."""
    dialect, columns = rules.get("databaseType") or "MySQL", rules.get("allowedColumns")
    # The parser names a column's table only where the statement does.
    bare = [re.sub("::.*::", "::null::", str(column)) for column in columns or ()]
    allowed = {"table": rules.get("allowedTables"), "column": columns and [*columns, *bare]}
    context = {"folder": str(root.resolve()), "database": dialect, "allowed": allowed}
    _require_sql_parser(json.dumps(context))
    parses = javascript_function(_SQL_PARSER + _SQL_VERDICT)

    def run(output: Any, _context: dict[str, Any]) -> bool:
        text = output_text(output)
        if "contains" in kind and (fenced := re.search("```(?:sql)?([^`]+)```", text)):
            text = fenced[1].strip()
        # promptfoo refuses these three, though its parser takes them.
        is_odd = text.count("`") % 2 or _MISSING_COMMA.search(text)
        is_odd = is_odd or (dialect == "MySQL" and re.search(r"(?i)\bgenerate_series\s*\(", text))
        return (not is_odd and parses(text, context)) != kind.startswith("not-")

    return _check(run, **given)


@cache
def _require_sql_parser(context: str) -> None:
    """If it is missing or refuses its settings, every answer of every model is equally wrong."""
    probe = javascript_function(_SQL_PARSER + _SQL_SETTINGS)
    try:
        probe("", json.loads(context))
    except RuntimeError as error:
        if "Cannot find module" in str(error):
            raise RuntimeError("promptfoo's SQL needs `npm install node-sql-parser`") from None
        raise RuntimeError(
            f"node-sql-parser refuses this `databaseType` or list of allowed names ({error})"
        ) from None


def javascript_function(code: str = "", *, file: Path | None = None, name: str = "") -> Function:
    # One line that starts with declarations gives the value of its last expression.
    code = f"eval({json.dumps(code)})" if _DECLARATION.fullmatch(code) else code
    return _in_a_process("node", _NODE, _body(code), file, name)


def _in_a_process(program: str, script: str, code: str, file: Path | None, name: str) -> Function:
    if not (found := shutil.which(program)):
        raise RuntimeError(f"promptfoo's code needs `{program}`, which is not on PATH")
    if file:
        # Reading it here also makes a later change to it end a PASS.
        file.read_bytes()

    def run(output: Any, context: dict[str, Any]) -> Any:
        given = {"code": code, "file": file and str(file), "name": name}
        ended = subprocess.run(
            [found, "-e", script],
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


def _python_body(code: str) -> str:
    """A YAML block of one line ends in a newline, so in promptfoo it has its own `return`."""
    try:
        ast.parse(_body(code))
    except SyntaxError:
        return code
    return _body(code)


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
