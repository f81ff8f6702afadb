"""What the spec says about each tool, loaded and checked against the tool's declaration."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from noworse.core.cases import Assertion, Case, Expression, Miss, SharedRules, placeless
from noworse.core.digest import digest
from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import ANY, Shape, Signature
from noworse.harness.spec.sections import AfterSpec, ToolSpec
from noworse.harness.spec.workspace import Workspace
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.matching import Matching
from noworse.testgen.assertions.syntax import Malformed
from noworse.testgen.assertions.user_code import RuleCheck, error_text, import_function
from noworse.testgen.assertions.variants import field_names
from noworse.testgen.corpus.assert_field import read_assertions
from noworse.testgen.scoring import Scorer

_NAMED_AS_ID = re.compile(r"(?:^|_)(?:ids?|IDs?)$|[a-z](?:Ids?|IDs?)$")
_NO_CASE = Case(id="", input={}, digest="", where=Where(""))


class Declared(NamedTuple):
    """A tool as the model is told of it."""

    arguments: Shape
    schema: RuleCheck | None = None
    """None where BAML has already checked the arguments."""


@dataclass(frozen=True)
class Tool:
    name: str
    spec: ToolSpec
    after: AfterSpec | None
    rules: Scorer
    """The business rules, with the arguments as their `this`."""
    schema: RuleCheck | None
    validator: Callable[..., Any] | None
    where: Where
    matching: Matching
    """The migration's `match`, over values of any type."""

    def is_id(self, argument: str) -> bool:
        listed = self.spec.ids
        return bool(_NAMED_AS_ID.search(argument)) if listed is None else argument in listed

    def objections(self, arguments: dict[str, Any]) -> tuple[Miss, ...]:
        """What the business rules and the validator have against well-formed arguments."""
        misses = list(self.rules.score(_NO_CASE, arguments, 0))
        if self.validator and (reason := _rejection(self.validator, arguments)):
            misses.append(Miss("validator", self.spec.validator, reason))
        return tuple(
            structs.replace(miss, requirement=f"{self.name}.{miss.requirement}") for miss in misses
        )

    def answers_digest(self) -> str:
        """The hash of all that decides what the model is told."""
        rules = placeless(self.rules.shared_rules.assertions)
        ref = self.spec.validator
        return digest(self.spec.result, self.spec.final, rules, ref, ref and _source(ref))


def load_tools(
    workspace: Workspace,
    migration: str,
    signature: Signature,
    declared: Mapping[str, Declared],
    *,
    only_some: bool = False,
) -> dict[str, Tool]:
    """Every declared tool, with or without rules. Raises `InputError` for a broken rule.

    With `only_some`, cases may declare others, and the caller checks `require_named_tools`.
    """
    if not only_some:
        require_named_tools(workspace, migration, declared)
    loader = _Loader(workspace, migration, signature, declared)
    return {name: loader.tool(name) for name in declared}


def require_named_tools(workspace: Workspace, migration: str, known: Collection[str]) -> None:
    for name, spec in workspace.spec.migrations[migration].tools.items():
        keys = ("migrations", migration, "tools", name)
        require_tool(name, known, workspace.where(*keys))
        if spec.after:
            require_tool(spec.after.tool, known, workspace.where(*keys, "after"))


def rules_of_others(workspace: Workspace, migration: str, declared: Collection[str]) -> str | None:
    """The hash of the rules for tools that only cases declare. None if there are no such rules."""
    rules: dict[str, Any] = {}
    for name, spec in workspace.spec.migrations[migration].tools.items():
        if name not in declared:
            where = workspace.where("migrations", migration, "tools", name)
            checks = placeless(read_assertions(spec.assertions, where, workspace.root))
            if ref := spec.validator:
                import_function(ref, str(workspace.root.resolve()), where)
            rules[name] = spec.model_dump(exclude={"assertions"}), checks, ref and _source(ref)
    return digest(rules) if rules else None


def rules_digest(tools: Mapping[str, Tool]) -> str:
    """The hash of every rule, wherever in the spec it stands."""
    judged = {"after", "ids", "cost"}
    rules = {
        t.name: (t.answers_digest(), t.spec.model_dump(include=judged)) for t in tools.values()
    }
    read_only = sorted(t.name for t in tools.values() if t.spec.read_only)
    return digest(rules, read_only) if read_only else digest(rules)


def require_tool(name: str, known: Collection[str], where: Where, subject: str = "") -> None:
    if name not in known:
        remedy = suggest(name, known) or "Declare the tools: `chat.tools`, or `tools:` for BAML."
        raise InputError(f"{subject}`{name}` is not one of the tools.", remedy, where)


@dataclass(frozen=True)
class _Loader:
    workspace: Workspace
    migration: str
    signature: Signature
    declared: Mapping[str, Declared]

    def tool(self, name: str) -> Tool:
        spec = self.workspace.spec.migrations[self.migration].tools.get(name) or ToolSpec()
        arguments, schema = self.declared[name]
        self._require_arguments(name, spec.ids or (), self._where(name, "ids"))
        signature = Signature(name, {}, arguments, self.signature.definitions, tools=True)
        root = str(self.workspace.root.resolve())
        return Tool(
            name,
            spec,
            spec.after and self._after(name, spec.after),
            Scorer(signature, SharedRules({}, self._rules(name, spec), root)),
            schema,
            self._validator(name, spec.validator, root) if spec.validator else None,
            self._where(name),
            self._matching,
        )

    @cached_property
    def _matching(self) -> Matching:
        # The migration's own scorer checks the keys. A case may declare only some of the tools.
        match = self.workspace.spec.migrations[self.migration].match
        matching = Matching(Signature("", {}, ANY), match)
        matching.omits_nulls = True
        return matching

    def _where(self, *keys: str) -> Where:
        return self.workspace.where("migrations", self.migration, "tools", *keys)

    def _rules(self, name: str, spec: ToolSpec) -> tuple[Assertion, ...]:
        rules = read_assertions(spec.assertions, self._where(name, "assert"), self.workspace.root)
        for rule in rules:
            if isinstance(rule, Expression):
                _require_expression(rule.source, rule.where)
        return rules

    def _after(self, name: str, after: AfterSpec) -> AfterSpec:
        where = self._where(name, "after")
        if after.tool == name:
            raise InputError(f"`{name}` cannot come after itself.", "Name another tool.", where)
        for tool in filter(self.declared.__contains__, (name, after.tool)):
            self._require_arguments(tool, after.same or (), where)
        if after.when is None:
            return after
        when = after.when.strip().removeprefix("{{").removesuffix("}}")
        _require_expression(when, where)
        if unknown := sorted(map(str, compiled(when).reads.keys() - {"this", "_"})):
            remedy = "The result is `this`, null is `none`, and text needs quotes."
            raise InputError(f"`{unknown[0]}` is an undefined name.", remedy, where)
        return after.model_copy(update={"when": when})

    def _require_arguments(self, tool: str, names: Collection[str], where: Where) -> None:
        known = field_names(self.signature.options(self.declared[tool].arguments))
        for name in names:
            if name not in known:
                raise InputError(f"`{tool}` has no argument `{name}`.", suggest(name, known), where)

    def _validator(self, name: str, ref: str, root: str) -> Callable[..., Any]:
        where = self._where(name, "validator")
        function = import_function(ref, root, where)
        remedy = "Name a plain function that takes the arguments as one dict."
        if inspect.iscoroutinefunction(function):
            raise InputError(f"`{ref}` is async.", remedy, where)
        try:
            inspect.signature(function).bind({})
        except (TypeError, ValueError) as error:
            raise InputError(f"`{ref}` cannot be called: {error}.", remedy, where) from None
        return function


def _require_expression(source: str, where: Where | None) -> None:
    try:
        compiled(source)
    except Malformed as error:
        raise InputError(f"`{source}` cannot be evaluated: {error}", "", where) from None


def _rejection(validator: Callable[..., Any], arguments: dict[str, Any]) -> str | None:
    """Validators in the wild raise, return False, or return what is wrong."""
    try:
        verdict = validator(deepcopy(arguments))
    except (Exception, SystemExit) as error:
        return error_text(error)
    match verdict:
        case False:
            return "The arguments were rejected."
        case (False, *reasons):
            return " ".join(map(str, reasons)) or "The arguments were rejected."
        case (True, *_):
            return None
        case str():
            return verdict or None
        case [*problems]:
            return "; ".join(map(str, problems)) or None
    return None


def _source(ref: str) -> bytes:
    """The validator's whole module, since a limit may be a constant beside the function."""
    file = Path(getattr(sys.modules[ref.partition(":")[0]], "__file__", None) or "")
    return file.read_bytes().replace(b"\r\n", b"\n") if file.is_file() else b""
