"""promptfoo's tests, from its configuration, lists and tables, with their assertions."""

import re
from collections.abc import Iterator
from glob import glob
from itertools import chain, product
from math import prod
from pathlib import Path
from typing import Any

from noworse.core.shapes import ListOf, Signature
from noworse.files.spreadsheets import Recognise
from noworse.files.yaml_tree import Unquoted, untyped
from noworse.logs import settings
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.promptfoo_code import LANGUAGES
from noworse.logs.promptfoo_output import stringified
from noworse.logs.promptfoo_prompts import FILE, VARIABLE, Prompt, is_named, prompts_of, rendered
from noworse.logs.promptfoo_values import (
    TEXT_FILES,
    filled,
    loaded,
    matching_files,
    resolved,
    with_images,
)
from noworse.logs.requests import SYSTEM_KEYS
from noworse.logs.sources import Entries, TableRow, read_entries
from noworse.testgen.corpus.scalars import Cell

MAX_EXPANSION = 1000
_TEST_FILES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".xlsx")
_DEEPEST_REFERENCE = 3
_UNSUPPORTED_OPTIONS = ("transformVars", "storeOutputAs", "config", "rubricPrompt")
_UNSUPPORTED_KEYS = (
    "threshold",
    "assertScoringFunction",
    "providerOutput",
    "provider",
    "providers",
)
_OF_THE_REQUEST = settings.KEYS | {*SYSTEM_KEYS, "reasoning"}
"""As a test's options, these replace the provider's settings for that test."""
_AROUND = ("prefix", "suffix")
_PROMPTS = "prompts of the configuration"
_SPELLINGS = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_OWN_COLUMN = re.compile(
    r"__(expected|prefix|suffix|description|providerOutput|metric|threshold|metadata|config)"
)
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


def tests(
    config: dict[str, Any], path: Path, recognise: Recognise, only: Prompt | None = None
) -> Entries:
    """Each test of a configuration, or of one of its prompts, with what `defaultTest` adds."""
    default = _referred(config.get("defaultTest") or {}, config)
    prompts = prompts_of(config, path.parent)
    own = _listed(config.get("tests"), f"{path}, test", path.parent, recognise)
    for place, test in chain(own, _of_scenarios(config, path, recognise)):
        if not isinstance(default, dict):
            yield place, Skip("`defaultTest` is in another file; write it out")
        elif isinstance(test, dict):
            whole = _with_default(_referred(_as_test(test), config), default)
            yield from ((place, each) for each in _with_prompts(whole, prompts, only))
        else:
            yield place, test


def _with_prompts(
    test: dict[str, Any], prompts: list[Prompt], only: Prompt | None
) -> Iterator[Any]:
    if (wanted := test.get("prompts")) is None:
        yield test | {_PROMPTS: [] if only else prompts}
    elif not isinstance(wanted, list):
        yield Skip("its `prompts` are not a list")
    elif not (wanted and all(any(is_named(p.names, [each]) for p in prompts) for each in wanted)):
        yield Skip("its `prompts` are not among those of the configuration")
    elif not only:
        yield test | {_PROMPTS: [each for each in prompts if is_named(each.names, wanted)]}
    elif is_named(only.names, wanted):
        yield test


def _listed(items: Any, name: str, folder: Path, recognise: Recognise) -> Entries:
    for number, item in enumerate(_list(items), 1):
        place = f"{name} {number}"
        yield from [(place, item)] if _is_test(item) else _linked(item, place, folder, recognise)


def _of_scenarios(config: dict[str, Any], path: Path, recognise: Recognise) -> Entries:
    """Each of a scenario's tests, with each entry of its `config`."""
    for number, scenario in enumerate(_list(config.get("scenarios")), 1):
        name, entries = f"{path}, scenario {number}", _list(_object(scenario).get("config"))
        if not (entries and all(isinstance(entry, dict) for entry in entries)):
            yield name, Skip("a scenario or its `config` is in another file; write it out")
            continue
        listed = list(_listed(scenario.get("tests") or [{}], "test", path.parent, recognise))
        for (at, entry), (place, test) in product(enumerate(entries, 1), listed):
            merged = _with_default(_as_test(test), entry) if isinstance(test, dict) else test
            yield f"{name}, config {at}, {place}", merged


def call(
    test: dict[str, Any],
    folder: Path,
    signature: Signature,
    prompt: Prompt | None = None,
    inline_images: bool = False,
) -> LoggedCall:
    """`prompt` is one that the spec's own template was made from, if it has one.

    With `inline_images`, a line of the prompt that holds only an image is sent as that image.
    """
    test = _as_test(test)
    if not isinstance(test["vars"], dict):
        raise Skip("`vars` is in another file; write it out")
    options = _object(test.get("options"))
    if prompt is None and _lacks_template(signature):
        prompt = next(iter(_prompts(test)), None)
    _require_support(test, options, prompt)
    before, after = (str(options.get(key) or "") for key in _AROUND)
    if prompt and (before or after):
        prompt = prompt._replace(body=f"{before}{prompt.body}{after}")
    variables = resolved(test["vars"], folder, prompt.body if prompt else "", inline_images)
    arguments = {name: variables[name] for name in signature.parameters if name in variables}
    only = next(iter(variables.values())) if len(variables) == 1 else None
    unused = _unused(variables, prompt, test) if prompt else ()
    checks = [
        _with_prompt(
            _filled_check(_with_options(check, options), variables, folder), prompt, variables
        )
        for check in _flat(_list(test.get("assert")))
    ]
    if prompt:
        messages = rendered(prompt, variables)
        messages = with_images(messages, variables) if inline_images else messages
        if before or after or not _fills_template(prompt, arguments, messages):
            return LoggedCall(test, "promptfoo", messages, checks=checks, unused=unused)
    return LoggedCall(
        test, "promptfoo", None, arguments or only or variables, checks=checks, unused=unused
    )


def _require_support(test: dict[str, Any], options: dict[str, Any], prompt: Prompt | None) -> None:
    keys = (*_UNSUPPORTED_KEYS, *["prompts"] * (prompt is None))
    is_text = prompt and isinstance(prompt.body, str)
    own = (*_UNSUPPORTED_OPTIONS, *(() if is_text else _AROUND))
    found = (*filter(test.get, keys), *filter(options.get, own))
    if unsupported := found or sorted(options.keys() & _OF_THE_REQUEST):
        raise Skip("has an option with no equivalent", f"`{unsupported[0]}`")


def _unused(variables: dict[str, Any], prompt: Prompt, test: dict[str, Any]) -> tuple[str, ...]:
    """promptfoo prints a missing variable as nothing, so a misspelt one would go unseen."""
    body = str(prompt.body)
    if VARIABLE.search(body) and variables.keys().isdisjoint(re.findall(r"\w+", body)):
        raise Skip("has none of its prompt's variables")
    readers = [test.get("assert"), VARIABLE.findall(str(test["vars"]))]
    words = set(re.findall(r"\w+", body + str(readers)))
    return tuple(name for name in variables if name not in words)


def _lacks_template(signature: Signature) -> bool:
    return signature.takes_messages and len(signature.parameters) == 1


def _prompts(test: Any) -> list[Prompt]:
    return [each for each in _list(_object(test).get(_PROMPTS)) if isinstance(each, Prompt)]


def _fills_template(prompt: Prompt, arguments: dict[str, Any], messages: list[Any]) -> bool:
    """Whether `chat.prompt` gives the very message that promptfoo sends."""
    if not (isinstance(text := prompt.body, str) and arguments) or "messages" in arguments:
        return False
    if not all(isinstance(arguments.get(name), str) for name in VARIABLE.findall(text)):
        return False
    message = {"role": "user", "content": VARIABLE.sub(lambda found: arguments[found[1]], text)}
    return messages == [message]


def expanded(test: Any, folder: Path, signature: Signature) -> Iterator[Any]:
    """A chat with no template of its own is sent each of the configuration's prompts."""
    prompts = _prompts(test) if _lacks_template(signature) else []
    for each in [test | {_PROMPTS: [prompt]} for prompt in prompts] or [test]:
        yield from _by_values(each, folder, signature)


def _by_values(test: Any, folder: Path, signature: Signature) -> Iterator[Any]:
    """A list of texts for a parameter that is no list stands for one test with each."""
    written = _object(_object(test).get("vars"))
    variables = {name: matching_files(value, folder) for name, value in written.items()}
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
    shared = _object(default.get("options"))
    options = shared | _object(test.get("options"))
    # promptfoo takes an empty prefix or suffix for none, so the default's applies.
    options |= {key: shared[key] for key in _AROUND if key in shared and not options[key]}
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
    expected = (cell for name, cell in row.items() if name.startswith("__expected"))
    return {
        "vars": {name: cell for name, cell in row.items() if not _OWN_COLUMN.match(name)},
        "assert": [_from_cell(type(cell)(cell.strip())) for cell in expected if cell.strip()],
        "providerOutput": row.get("__providerOutput"),
        "threshold": row.get("__threshold"),
        "options": {n[2:].partition(":")[0]: c for n, c in row.items() if n[:2] == "__" and c},
        "metadata": {n.removeprefix(metadata): c for n, c in row.items() if n.startswith(metadata)},
    }


def _from_cell(cell: str) -> dict[str, Any]:
    if cell.startswith(FILE):
        language = "python" if ".py" in cell else "ruby" if ".rb" in cell else "javascript"
        return {"type": language, "value": cell}
    if not (typed := _TYPED_CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, threshold, value = typed[1], typed[2], (typed[3] or "").strip()
    return {"type": _SPELLINGS.get(kind, kind), "value": type(cell)(value), "threshold": threshold}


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
    if not (is_code or isinstance(value, Cell)) and isinstance(number := untyped(value), float):
        # Outside a table, promptfoo has read `3.50` as a number, and compares with "3.5".
        value = Unquoted(stringified(number))
    if not (is_code and str(value).startswith(FILE)) or str(value).lower().endswith(TEXT_FILES):
        value = filled(loaded(value, folder), variables)
    runs_code = is_code or check["transforms"]
    return (
        check | {"value": value} | ({"vars": variables, "folder": str(folder)} if runs_code else {})
    )


def _with_options(check: Any, options: dict[str, Any]) -> Any:
    """The test's transform comes before the assertion's own."""
    if not isinstance(check, dict):
        return check
    transforms = options.get("transform") or options.get("postprocess"), check.get("transform")
    grader = check.get("provider") or options.get("provider")
    own = {key: item for key, item in check.items() if key != "provider"}
    if str(check.get("type")).endswith("similar"):
        own["provider"] = grader
    return own | {"transforms": list(filter(None, transforms))}


def _with_prompt(check: Any, prompt: Prompt | None, variables: dict[str, Any]) -> Any:
    """Code may read the prompt that was sent, if that was one text."""
    if prompt and isinstance(prompt.body, str) and _object(check).get("type") in LANGUAGES:
        match rendered(prompt, variables):
            case [{"role": "user", "content": str(text)}]:
                return check | {"prompt": text}
    return check


def _referred(value: Any, config: dict[str, Any], depth: int = 0) -> Any:
    """With what each `$ref` to a place in the configuration stands for. A schema keeps its own."""
    if isinstance(value, list):
        return [_referred(item, config, depth) for item in value]
    if not isinstance(value, dict) or depth > _DEEPEST_REFERENCE:
        return value
    if str(reference := value.get("$ref")).startswith("#/"):
        found: Any = config
        for key in str(reference).split("/")[1:]:
            found = _object(found).get(key)
        return _referred(found, config, depth + 1) if found else value
    return value | {k: _referred(value[k], config, depth) for k in ("assert", "vars") if k in value}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
