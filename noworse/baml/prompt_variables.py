"""The names that a prompt uses. BAML compiles a misspelt one, and renders it as nothing."""

from collections.abc import Iterator, Mapping

from noworse.baml.project import Project
from noworse.baml.prompts import BUILT_IN, variables
from noworse.core.errors import suggest
from noworse.core.shapes import ClassDef, Scalar, Shape, Signature
from noworse.core.verdicts import Finding

_BUILT_IN_MEMBERS = {"ctx": ("output_format", "client", "tags"), "_": ("role", "chat")}
_MAP_METHODS = ("get", "items", "keys", "values")


def used_names(project: Project, prompt: str) -> set[str]:
    """The dotted paths that a prompt takes from its function, through its template strings too."""
    paths = variables(prompt, nested=True)
    for template in project.templates_in(prompt):
        own = variables(template.text, nested=True)
        paths |= {path for path in own if _root(path) not in template.parameters}
    return {path for path in paths if _root(path) not in project.templates}


def undefined_names(project: Project, function: str, prompt: str) -> dict[str, str]:
    """Each path that stands for nothing, with a sentence on what may have been meant."""
    signature = project.function(function).signature
    scopes = [(prompt, signature.parameters)]
    scopes += [(t.text, signature.parameters | t.parameters) for t in project.templates_in(prompt)]
    types = Signature(function, {}, signature.result, project.definitions)
    return {
        path: hint
        for text, scope in scopes
        for path in sorted(variables(text, nested=True))
        if _root(path) not in project.templates
        for hint in _faults(types, scope, path.split("."))
    }


def prompt_findings(
    project: Project, function: str, prompt: str, candidate: str | None = None
) -> list[Finding]:
    """For `check`. Warnings, since production sends this prompt as it is."""
    return [
        Finding(
            code="undefined_name",
            severity="warning",
            message=f"The prompt of `{function}` uses `{path}`, which does not exist.",
            fix=hint or None,
            candidate=candidate,
            where=project.function(function).where,
        )
        for path, hint in undefined_names(project, function, prompt).items()
    ]


def _faults(types: Signature, scope: Mapping[str, Shape], path: list[str]) -> Iterator[str]:
    root, *rest = path
    if root in scope:
        yield from _field_faults(types, [scope[root]], rest)
    elif root in _BUILT_IN_MEMBERS and rest and rest[0] not in _BUILT_IN_MEMBERS[root]:
        yield suggest(rest[0], _BUILT_IN_MEMBERS[root])
    elif root not in BUILT_IN and root not in types.definitions:
        yield suggest(root, scope)


def _field_faults(types: Signature, shapes: list[Shape], path: list[str]) -> Iterator[str]:
    forms = [form for shape in shapes for form in types.options(shape) if form != Scalar("null")]
    classes = [form for form in forms if isinstance(form, ClassDef) and not form.dynamic]
    if not path or not classes or len(classes) < len(forms):
        return
    fields = [field for each in classes for field in each.fields]
    if named := [field.shape for field in fields if field.name == path[0]]:
        yield from _field_faults(types, named, path[1:])
    elif path[0] not in _MAP_METHODS:
        yield suggest(path[0], (field.name for field in fields))


def _root(path: str) -> str:
    return path.partition(".")[0]
