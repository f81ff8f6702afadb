"""promptfoo's tests, from its configuration, lists and tables, with their assertions."""

import re
from collections.abc import Iterator
from glob import glob
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError
from noworse.core.shapes import ListOf, Signature
from noworse.files.spreadsheets import Recognise
from noworse.files.text import MAX_CASE_BYTES, read_text
from noworse.files.yaml_tree import untyped
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.normalize import as_text
from noworse.logs.promptfoo_assertions import is_trim
from noworse.logs.promptfoo_code import LANGUAGES
from noworse.logs.promptfoo_prompts import FILE, VARIABLE, Prompt, prompts_of, rendered
from noworse.logs.sources import Entries, TableRow, read_entries
from noworse.testgen.corpus.chat_fields import takes_messages

MAX_EXPANSION = 1000
_TEST_FILES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".xlsx")
_TEXT_FILES = (".txt", ".md", ".html", ".xml", ".eml", ".csv", ".json")
_UNSUPPORTED_OPTIONS = (
    "transform",
    "transformVars",
    "prefix",
    "suffix",
    "storeOutputAs",
    "config",
    "postprocess",
    "rubricPrompt",
)
_UNSUPPORTED_KEYS = ("threshold", "assertScoringFunction", "providerOutput", "provider", "prompts")
_PROMPTS = "prompts of the configuration"
_SPELLINGS = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:i?contains[\w-]*|is-[\w-]+|equals|regex|starts-with|latency|cost|similar"
    r"|levenshtein|javascript|fn|eval|python|grade|llm-rubric|factuality|model-graded-[\w-]+"
    r"|answer-relevance|context-\w+|classifier|perplexity[\w-]*|rouge-\w|bleu|webhook|moderation"
    r"|g-eval|gleu|meteor|ruby|pi(?=[:(])|guardrails|finish-reason|conversation-relevance|word-count"
    r"|tool-call-f1|skill-used|trace-[\w-]+|trajectory(?=:)|search-rubric|select-best|max-score))"
    r"(?:\(([\d.]+)\))?(?::(.*))?",
    re.DOTALL,
)


def is_row(entry: dict[str, Any]) -> bool:
    return isinstance(entry, TableRow) and any(name.startswith("__") for name in entry)


def tests(config: dict[str, Any], path: Path, recognise: Recognise) -> Entries:
    """Each test of a configuration, with what `defaultTest` adds to it."""
    default = config.get("defaultTest") or {}
    listed = config["tests"] if isinstance(config["tests"], list) else [config["tests"]]
    prompts = {_PROMPTS: prompts_of(config, path.parent)}
    if config.get("scenarios"):
        yield str(path), Skip("`scenarios` are not read; write them out as tests")
    for number, item in enumerate(listed, 1):
        place = f"{path}, test {number}"
        found = [(place, item)] if _is_test(item) else _linked(item, place, path.parent, recognise)
        for place, test in found:
            if not isinstance(default, dict):
                yield place, Skip("`defaultTest` is in another file; write it out")
            elif isinstance(test, dict):
                yield place, _with_default(_as_test(test), default) | prompts
            else:
                yield place, test


def call(
    test: dict[str, Any], folder: Path, signature: Signature, prompt: Prompt | None = None
) -> LoggedCall:
    """`prompt` is one that the spec's own template was made from, if it has one."""
    test = _as_test(test)
    variables, checks = test["vars"], _list(test.get("assert"))
    if not isinstance(variables, dict):
        raise Skip("`vars` is in another file; write it out")
    options = {**_object(test.get("options")), **{k: test.get(k) for k in _UNSUPPORTED_KEYS}}
    if is_trim(options.get("transform")):
        checks = [{"transform": options["transform"]} | _object(check) for check in _flat(checks)]
        del options["transform"]
    if name := next(
        (key for key in (*_UNSUPPORTED_KEYS, *_UNSUPPORTED_OPTIONS) if options.get(key)), None
    ):
        raise Skip("has an option with no equivalent", f"`{name}`")
    if any(name in variables for name in VARIABLE.findall(str(variables))):
        raise Skip("has a variable that is a template of others")
    variables = {name: _loaded(value, folder) for name, value in variables.items()}
    arguments = {name: variables[name] for name in signature.parameters if name in variables}
    only = next(iter(variables.values())) if len(variables) == 1 else None
    filled = [_filled_check(check, variables, folder) for check in _flat(checks)]
    if prompt is None and _lacks_template(signature):
        prompt = next(iter(_prompts(test)), None)
    unused = _unused(variables, prompt, checks) if prompt else ()
    if prompt and not _fills_template(prompt, arguments, variables):
        return LoggedCall(
            test, "promptfoo", rendered(prompt, variables), checks=filled, unused=unused
        )
    return LoggedCall(
        test, "promptfoo", None, arguments or only or variables, checks=filled, unused=unused
    )


def _unused(variables: dict[str, Any], prompt: Prompt, checks: list[Any]) -> tuple[str, ...]:
    """promptfoo prints a missing variable as nothing, so a misspelt one would go unseen."""
    body = str(prompt.body)
    if VARIABLE.search(body) and variables.keys().isdisjoint(re.findall(r"\w+", body)):
        raise Skip("has none of its prompt's variables")
    words = set(re.findall(r"\w+", body + str(checks)))
    return tuple(name for name in variables if name not in words)


def _lacks_template(signature: Signature) -> bool:
    return takes_messages(signature) and len(signature.parameters) == 1


def _prompts(test: Any) -> list[Prompt]:
    return [each for each in _list(_object(test).get(_PROMPTS)) if isinstance(each, Prompt)]


def _fills_template(prompt: Prompt, arguments: dict[str, Any], variables: dict[str, Any]) -> bool:
    """Whether `chat.prompt` gives the very message that promptfoo sends."""
    if not (isinstance(text := prompt.body, str) and arguments) or "messages" in arguments:
        return False
    if not all(isinstance(arguments.get(name), str) for name in VARIABLE.findall(text)):
        return False
    message = {"role": "user", "content": VARIABLE.sub(lambda found: arguments[found[1]], text)}
    return rendered(prompt, variables) == [message]


def expanded(test: Any, signature: Signature) -> Iterator[Any]:
    """A chat with no template of its own is sent each of the configuration's prompts."""
    prompts = _prompts(test) if _lacks_template(signature) else []
    for each in [test | {_PROMPTS: [prompt]} for prompt in prompts] or [test]:
        yield from _by_values(each, signature)


def _by_values(test: Any, signature: Signature) -> Iterator[Any]:
    """A list of texts for a parameter that is no list stands for one test with each."""
    variables = _object(_object(test).get("vars"))
    choices = {
        name: value if _is_choice(name, value, signature) else [value]
        for name, value in variables.items()
    }
    if untyped(_object(_object(test).get("options")).get("disableVarExpansion")):
        yield test
    elif prod(map(len, choices.values())) > MAX_EXPANSION:
        yield Skip(f"expands to over {MAX_EXPANSION:,} tests")
    elif not variables:
        yield test
    else:
        for values in product(*choices.values()):
            yield {**test, "vars": dict(zip(choices, values, strict=True))}


def _is_choice(name: str, value: Any, signature: Signature) -> bool:
    shape = signature.parameters.get(name)
    takes_list = shape and any(isinstance(each, ListOf) for each in signature.options(shape))
    return isinstance(value, list) and bool(value) and isinstance(value[0], str) and not takes_list


def _is_test(item: Any) -> bool:
    return isinstance(item, dict) and "path" not in item


def _linked(link: Any, place: str, folder: Path, recognise: Recognise) -> Entries:
    pattern = str(link).removeprefix(FILE)
    if not isinstance(link, str) or not pattern.lower().endswith(_TEST_FILES):
        yield place, Skip("made by code or fetched from elsewhere, which is never done")
        return
    names = sorted(glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    if not names:
        yield place, Skip("names a file of tests that does not exist", pattern)
    for name in names:
        yield from read_entries(folder / name, recognise)


def _with_default(test: dict[str, Any], default: dict[str, Any]) -> dict[str, Any]:
    own = test.get("vars", {})
    options = _object(default.get("options")) | _object(test.get("options"))
    inherits = not untyped(options.get("disableDefaultAsserts"))
    return {
        **default,
        **test,
        "vars": _object(default.get("vars")) | own if isinstance(own, dict) else own,
        "assert": _list(default.get("assert")) * inherits + _list(test.get("assert")),
        "options": options,
    }


def _as_test(row: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(row, TableRow):
        return row
    metadata = "__metadata:"
    return {
        "vars": {name: cell for name, cell in row.items() if not name.startswith("__")},
        "assert": [_from_cell(c) for name, c in row.items() if name.startswith("__expected") and c],
        "threshold": row.get("__threshold"),
        "options": {n[2:].partition(":")[0]: c for n, c in row.items() if n[:2] == "__" and c},
        "metadata": {n.removeprefix(metadata): c for n, c in row.items() if n.startswith(metadata)},
    }


def _from_cell(cell: str) -> dict[str, Any]:
    if cell.startswith(FILE):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if not (typed := _TYPED_CELL.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell}
    kind, threshold, value = typed[1], typed[2], (typed[3] or "").strip()
    return {"type": _SPELLINGS.get(kind, kind), "value": type(cell)(value), "threshold": threshold}


def _loaded(value: Any, folder: Path) -> Any:
    if not (isinstance(value, str) and value.startswith(FILE)):
        return value
    if not value.lower().endswith(_TEXT_FILES):
        raise Skip("takes a value from a file that is not plain text")
    try:
        return read_text(folder / value.removeprefix(FILE), MAX_CASE_BYTES).strip()
    except (InputError, ValueError):
        raise Skip("takes a value from a file that cannot be read") from None


def _flat(checks: list[Any]) -> Iterator[Any]:
    """A set with no threshold or weight passes if all of its assertions do."""
    for check in checks:
        fields = _object(check)
        if fields.get("type") == "assert-set" and fields.keys() <= {"type", "assert", "metric"}:
            yield from _flat(_list(check.get("assert")))
        else:
            yield check


def _filled_check(check: Any, variables: dict[str, Any], folder: Path) -> Any:
    if not isinstance(check, dict):
        return check
    value, is_code = check.get("value"), check.get("type") in LANGUAGES
    if not (isinstance(value, str) and value.startswith(FILE)):
        value = _filled(value, variables)
    elif value.lower().endswith(_TEXT_FILES) or not is_code:
        value = _filled(_loaded(value, folder), variables)
    return (
        check | {"value": value} | ({"vars": variables, "folder": str(folder)} if is_code else {})
    )


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    rest = VARIABLE.sub(lambda found: "" if found[1] in variables else found[0], value)
    if "{{" in rest or "{%" in rest or value.startswith(FILE):
        raise Skip("has an assertion whose value is a file or a template beyond `{{name}}`")
    return type(value)(VARIABLE.sub(lambda found: as_text(variables[found[1]]), value))


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
