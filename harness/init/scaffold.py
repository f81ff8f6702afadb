"""Starts a project from what is in a folder. It never overwrites a file."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from noworse.baml.project import Project
from noworse.core.errors import InputError, Where
from noworse.core.formatting import one_line
from noworse.core.verdicts import Finding
from noworse.files.environment import environment
from noworse.files.yaml_editor import inline
from noworse.harness.init.from_app import FoundApp, find_app
from noworse.harness.init.from_baml import BamlSurvey
from noworse.harness.scan.alternatives import proposals
from noworse.harness.spec.migration import Spec
from noworse.harness.spec.workspace import SPEC_NAMES

SCHEMA = "migrations.schema.json"

_ASSETS = Path(__file__).parent / "assets"
_EXAMPLE_MODEL = ("openai", "gpt-4o")
_NOT_THE_USERS = ("node_modules", "site-packages", "venv", "baml_client")


@dataclass(frozen=True)
class Scaffold:
    kind: str
    files: dict[str, str]
    """Text by path inside the project, with the spec last, so that it marks a finished start."""
    steps: list[str]
    findings: list[Finding] = field(default_factory=list)


def init(root: Path, demo: bool) -> Scaffold:
    refuse_project(root)
    scaffold = _demo(root) if demo else _from_baml(root) if _has_baml(root) else _no_baml(root)
    return write(root, scaffold)


def refuse_project(root: Path) -> None:
    _refuse_existing(root, SPEC_NAMES, "This is already a project: run `noworse check`.")


def write(root: Path, scaffold: Scaffold) -> Scaffold:
    schema = {SCHEMA: json.dumps(Spec.model_json_schema(), indent=2) + "\n"}
    files = ({} if (root / SCHEMA).exists() else schema) | scaffold.files
    _refuse_existing(root, list(files), "Start in another folder: `noworse init FOLDER`.")
    create(root, files)
    return Scaffold(scaffold.kind, files, scaffold.steps, scaffold.findings)


def _from_baml(root: Path) -> Scaffold:
    survey = BamlSurvey(Project.load(root / "baml_src"), root, environment(root))
    spec = render("baml", drafts=survey.drafts, unpriced=survey.unpriced)
    steps = [
        "Add cases under corpus/, or from production: noworse import LOG --into MIGRATION",
        "See whether the suite can pass, and what it will cost: noworse check",
        "Test the candidates: noworse migrate",
    ]
    return Scaffold("baml", survey.corpora | {SPEC_NAMES[0]: spec}, steps, survey.findings)


def _no_baml(root: Path) -> Scaffold:
    _refuse_nearby_baml(root)
    return _from_app(found) if (found := find_app(root)) else _chat()


def _from_app(app: FoundApp) -> Scaffold:
    way = "the function that answers" if app.is_python else "the command that runs it"
    steps = [f"{app.file} uses {app.sdk}. Under `app` in {SPEC_NAMES[0]}, name {way}."]
    incumbent, origin, candidates = "PROVIDER/MODEL", "fill in: what the app calls", {}
    if app.models:
        use, *others = app.models
        incumbent, origin = f"{use.provider}/{use.model}", f"from {use.file}:{use.line}"
        candidates = proposals(str(use.provider), use.model)
        if named := ", ".join(f"{each.model} ({each.file}:{each.line})" for each in others[:5]):
            steps.append(f"Only calls to {use.model} move. The app also names {named}.")
    else:
        steps.append("Its files name no model that noworse knows. Fill in `incumbent`.")
    steps += [
        *["List the models to try under `candidates`."] * (not candidates),
        'Write cases in corpus/app.jsonl, one a line: {"input": {...}, "expect": ...}. '
        "Or name a CSV file under `corpus`.",
        "See whether the suite can pass, and what it will cost: noworse check",
        "Test the candidates. The app's tools really run, so use test data: noworse migrate",
    ]
    spec = render(
        "app",
        python=app.is_python,
        incumbent=incumbent,
        origin=origin,
        candidates=[*candidates],
        variable=app.variable,
    )
    return Scaffold("app", {"corpus/app.jsonl": "", SPEC_NAMES[0]: spec}, steps)


def _chat() -> Scaffold:
    places = ("prompts/support.md", "tools/support.json", "corpus/support.jsonl")
    spec = render("chat", incumbent="/".join(_EXAMPLE_MODEL), candidates=proposals(*_EXAMPLE_MODEL))
    steps = [
        "With no baml_src/ or app here, this is an example of a chat workflow. Put in your own "
        "system prompt, tools, model and cases.",
        "See whether the suite can pass, and what it will cost: noworse check",
        "With your API keys in .env, test the candidates: noworse migrate",
    ]
    return Scaffold("chat", _copies("init", places) | {SPEC_NAMES[0]: spec}, steps)


def _demo(root: Path) -> Scaffold:
    """The files under assets/demo/ are copies of the example at the top of the repository."""
    if _has_baml(root):
        problem = "The demo would add to this BAML project's own source."
        raise InputError(problem, "Give it a folder: `noworse init --demo demo`.", Where(str(root)))
    example = yaml.safe_load((_ASSETS / "demo" / SPEC_NAMES[0]).read_bytes())
    sections = {
        "models": {name: model for name, model in example["models"].items() if "local" in model},
        "migrations": {"expense": example["migrations"]["expense"]},
    }
    dumped = {
        key: yaml.safe_dump({key: section}, sort_keys=False, default_flow_style=None)
        for key, section in sections.items()
    }
    files = _copies("demo", ("baml_src/expense.baml", "corpus/expense.jsonl"))
    steps = [
        "Fetch two small models and compare them (it needs the `local` extra): noworse migrate",
        "See what would change in the source: noworse apply --dry-run",
    ]
    return Scaffold("demo", files | {SPEC_NAMES[0]: render("demo", **dumped)}, steps)


def _has_baml(root: Path) -> bool:
    return any((root / "baml_src").rglob("*.baml"))


def _refuse_nearby_baml(root: Path) -> None:
    """A BAML user who is in the wrong folder has no use for a chat example."""
    above = (each for each in (root.resolve(), *root.resolve().parents) if each.name == "baml_src")
    below = (
        folder
        for depth in (1, 2, 3)
        for folder in sorted(root.glob(f"{'[!.]*/' * depth}baml_src"))
        if not set(folder.relative_to(root).parts) & set(_NOT_THE_USERS)
    )
    if found := next((each for each in (*above, *below) if _has_baml(each.parent)), None):
        raise InputError(
            f"The BAML source is in {found}, and the spec belongs beside it.",
            f"Run `noworse init {found.parent}`, or name a new folder for a chat workflow.",
        )


def _refuse_existing(root: Path, names: tuple[str, ...] | list[str], remedy: str) -> None:
    for path in (root / name for name in names):
        if path.exists() or path.is_symlink():
            raise InputError("This file exists, so nothing was written.", remedy, Where(str(path)))


def _copies(folder: str, places: tuple[str, ...]) -> dict[str, str]:
    return {place: (_ASSETS / folder / Path(place).name).read_text("utf-8") for place in places}


def render(name: str, **values: object) -> str:
    jinja = Environment(
        loader=FileSystemLoader(_ASSETS / "init"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters |= {"flow": inline, "one_line": one_line}
    return jinja.get_template(f"{name}.yaml.jinja").render(schema=SCHEMA, **values)


def create(root: Path, files: dict[str, str]) -> None:
    """All of them or none, so that a second try is not refused."""
    created = []
    try:
        for name, text in files.items():
            (path := root / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                created.append(path)
                file.write(text.encode())
    except OSError as error:
        for each in created:
            each.unlink()
        problem = f"The file cannot be written: {error.strerror}."
        raise InputError(problem, "Nothing was kept.", Where(str(path))) from None
