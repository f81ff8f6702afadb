"""promptfoo's `prompts:`, and the messages that one gives for a test's variables."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from glob import glob
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from noworse.core.errors import InputError
from noworse.files.text import MAX_CASE_BYTES, read_text
from noworse.files.yaml_tree import read_yaml, untyped
from noworse.logs.entries import Skip
from noworse.logs.normalize import as_spaced_text, unpacked
from noworse.logs.promptfoo_output import stringified
from noworse.logs.requests import lists_objects

if TYPE_CHECKING:
    from jinja2 import Template

FILE = "file://"
VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")

_PATH = re.compile(r"[^\s{]+\.(txt|md|j2|json|jsonl|ya?ml|csv|[cm]?[jt]s|py|sh)(:[\w.]+)?")
_ELSEWHERE = re.compile(r"(exec:|(portkey|langfuse|helicone)://)")
_DELIMITER = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)
_FROM_THE_RUN = ("env", "_conversation")


class Prompt(NamedTuple):
    body: str | list[Any] | Skip
    """A template, a list of messages with templates in them, or why it cannot be read."""
    label: str = ""
    config: dict[str, Any] = {}  # noqa: RUF012
    names: tuple[str, ...] = ()
    """What a test may call it."""


def is_named(names: Iterable[str], references: Iterable[Any]) -> bool:
    """A reference is a whole name, a group before `:`, or a start before `*`."""
    return any(
        f"{name}:".startswith(wanted[:-1] if wanted.endswith("*") else f"{wanted}:")
        for name, wanted in product(names, map(str, references))
    )


def prompts_of(config: dict[str, Any], folder: Path) -> list[Prompt]:
    listed = config.get("prompts") or []
    if isinstance(listed, dict):
        listed = [{"id": name, "label": label} for name, label in listed.items()]
    found = []
    for item in listed if isinstance(listed, list) else [listed]:
        given = item if isinstance(item, dict) else {"raw": item}
        written = given.get("raw") or given.get("id")
        own = untyped(given["config"]) if isinstance(given.get("config"), dict) else {}
        try:
            if not isinstance(written, str) or given.keys() - {"id", "raw", "label", "config"}:
                raise Skip("its prompt is written in a form that is not known")
            bodies: list[Any] = list(_bodies(str(written), folder))
        except Skip as skip:
            bodies = [skip]
        except (InputError, ValueError):
            bodies = [Skip("its prompt's file cannot be read", str(written)[:80])]
        label = str(given.get("label", ""))
        names = (
            label or str(written).removeprefix(FILE),
            *map(str, filter(None, [given.get("id")])),
        )
        found += [Prompt(body, label, own, names) for body in bodies]
    return found


def _bodies(written: str, folder: Path) -> Iterator[str | list[Any]]:
    if _ELSEWHERE.match(written):
        raise Skip("its prompt is made by code or fetched, which is never done")
    if not (written.startswith(FILE) or _PATH.fullmatch(written)):
        yield _as_messages(written) or written
        return
    pattern = written.removeprefix(FILE)
    if not pattern.lower().endswith((".txt", ".md", ".j2", ".json", ".yaml", ".yml", "*")):
        raise Skip("its prompt is made by code or fetched, which is never done")
    for name in sorted(glob(pattern, root_dir=folder, recursive=True)) or [pattern]:  # noqa: PTH207
        path = folder / name
        text = read_text(path, MAX_CASE_BYTES).replace("\r\n", "\n")
        match path.suffix.lower():
            case ".txt":
                parts = filter(None, map(str.strip, _DELIMITER.split(text)))
                yield from (_as_messages(part) or part for part in parts)
            case ".yaml" | ".yml" if lists_objects(listed := untyped(read_yaml(path))):
                yield listed
            case ".md" | ".j2" | ".json":
                yield _as_messages(text) or text
            case _:
                raise Skip("its prompt is written in a form that is not known")


def _as_messages(text: str) -> list[Any] | None:
    found = unpacked(text)
    return found if lists_objects(found) and found[0].keys() & {"role", "parts"} else None


def rendered(prompt: Prompt, variables: dict[str, Any]) -> list[Any]:
    if isinstance(prompt.body, Skip):
        raise Skip(prompt.body.reason, prompt.body.detail)
    filled = _filled(prompt.body, untyped(variables))
    if isinstance(filled, list):
        return filled
    if not (listed := _as_messages(filled)) and re.match(r'\s*(\[\s*\{\s*"role"|- role:)', filled):
        raise Skip("its prompt gives messages that are not valid JSON")
    return listed or [{"role": "user", "content": filled}]


def is_plain(template: str) -> bool:
    """Whether it holds no more than `{{name}}`, which Nunjucks and Jinja fill alike."""
    return not re.search(r"\{[{%#]", VARIABLE.sub("", template))


def _filled(body: Any, variables: dict[str, Any]) -> Any:
    if isinstance(body, dict):
        return {key: _filled(item, variables) for key, item in body.items()}
    if isinstance(body, list):
        return [_filled(item, variables) for item in body]
    if not isinstance(body, str):
        return body
    try:
        return _template(body).render(variables)
    except Skip:
        raise
    except Exception as error:
        raise Skip("its prompt cannot be filled", str(error)[:80]) from None


@lru_cache(maxsize=256)
def _template(source: str) -> "Template":
    from jinja2 import ChainableUndefined, meta, nodes
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(
        undefined=ChainableUndefined, finalize=_printed, keep_trailing_newline=True
    )
    jinja.filters |= {"dump": stringified, "load": json.loads, "_pairs": _pairs}
    tree = jinja.parse(source)
    if meta.find_undeclared_variables(tree).intersection(_FROM_THE_RUN):
        raise Skip("its prompt reads the environment or earlier replies")
    for loop in list(tree.find_all(nodes.For)):
        if isinstance(loop.target, nodes.Tuple):
            loop.iter = nodes.Filter(loop.iter, "_pairs", [], [], None, None, environment=jinja)
    return jinja.from_string(tree)


def _pairs(value: Any) -> Any:
    """Nunjucks reads `for key, item in object` as a loop over its entries."""
    return value.items() if isinstance(value, dict) else value


def _printed(value: Any) -> Any:
    """As JavaScript prints it, but an object is JSON."""
    if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
        return ",".join(str(_printed(item)) for item in value)
    if isinstance(value, dict | list):
        return stringified(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return "" if value is None else as_spaced_text(value) if isinstance(value, bool) else value
