"""The SDK and the model of the app in a folder, read from its files. None of it runs."""

import re
from collections import Counter
from datetime import date
from pathlib import Path
from typing import NamedTuple

from noworse.core.providers import BY_NAME
from noworse.files.text import read_bytes
from noworse.files.walk import Source, sources
from noworse.harness.scan.listings import listings
from noworse.harness.scan.survey import Use, survey
from noworse.harness.spec.catalog import Catalog

_PYTHON = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+([\w., ]+)")
_NODE = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["']([@\w./-]+)["']""")
_SCRIPT = re.compile(r"\.[mc]?[jt]sx?$")
_SETS_VARIABLE = r"""(?m)^\s*(?:export\s+)?([A-Za-z_]\w*)\s*=\s*["']?(?:[\w-]+[:/])?"""
_READS_VARIABLE = (
    r"""(?:getenv\(|environ\.get\(|process\.env\.)\s*["']?([A-Za-z_]\w*)["']?"""
    r"""\s*(?:,|\)\s*or\b|\|\||\?\?)\s*"""
)
_SDKS = {
    "the OpenAI Agents SDK": r"agents\.(Agent|Runner)|@openai/agents",
    "Pydantic AI": r"pydantic_ai\b",
    "LangChain": r"@?lang(chain|graph)",
    "LlamaIndex": r"llama_?index",
    "the Vercel AI SDK": r"@ai-sdk/",
    "LiteLLM": r"litellm\b",
    "OpenAI's SDK": r"openai\b",
    "Anthropic's SDK": r"anthropic\b|@anthropic-ai/",
    "Google's SDK": r"google\.(genai|generativeai)\b|@google/gen",
}
"""A framework comes before the SDKs that it is built on."""
_NOT_THE_APP = (".*/", "tests/", "test/", "__tests__/", "test_*.py", "*.test.*", "*.spec.*")
_NOT_CODE = ("*.md", "*.mdx", "*.rst", "*.txt", "*.ipynb", ".env.*", "package-lock.json")


class FoundApp(NamedTuple):
    sdk: str
    file: str
    """One that imports it."""
    models: list[Use]
    """One use of each, the likeliest first."""
    variable: str | None
    """From which it reads the first. A framework then shapes each request for the real model."""

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")


def find_app(root: Path) -> FoundApp | None:
    walked = sources(root, _NOT_THE_APP) if root.is_dir() else ()
    imports = {each.file: _imports(each) for each in walked if isinstance(each, Source)}
    for sdk, pattern in _SDKS.items():
        if files := [f for f, names in imports.items() if any(re.match(pattern, n) for n in names)]:
            file, models = min(files, key=lambda f: (f.count("/"), f)), _models(root)
            return FoundApp(sdk, file, models, _variable(root, models[0]) if models else None)
    return None


def _variable(root: Path, use: Use) -> str | None:
    """The one that `.env` sets to the model, or whose default in the code it is."""
    text, model = read_bytes(root / use.file).decode(errors="replace"), re.escape(use.model)
    if use.file == ".env":
        pattern = rf"{_SETS_VARIABLE}{model}(?![\w.-])"
    else:
        pattern = rf"""{_READS_VARIABLE}["'`]{model}["'`]"""
    names = set(re.findall(pattern, text))
    return names.pop() if len(names) == 1 else None


def _imports(source: Source) -> list[str]:
    if not source.file.endswith(".py"):
        return _NODE.findall(source.text) if _SCRIPT.search(source.file) else []
    found = _PYTHON.findall(source.text.replace("import (\n", "import "))
    return [f"{of}.{name.strip()}".removeprefix(".") for of, ns in found for name in ns.split(",")]


def _models(root: Path) -> list[Use]:
    """`.env` outranks a default in the code."""
    left_out = [*_NOT_THE_APP, *_NOT_CODE]
    uses = list(filter(_is_callable, survey(root, Catalog(), date.today(), 0, left_out).uses))
    times = Counter(use.model for use in uses)
    firsts: dict[str, Use] = {}
    for use in sorted(uses, key=lambda use: (use.file != ".env", -times[use.model])):
        firsts.setdefault(use.model, use)
    return list(firsts.values())


def _is_callable(use: Use) -> bool:
    mode = listings().get(use.model, {}).get(use.provider or "", {}).get("mode", "chat")
    return use.provider in BY_NAME and mode in ("chat", "responses")
