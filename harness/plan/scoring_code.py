"""The user's Python that scores a migration, with all that it imports and reads."""

from collections.abc import Iterator

from noworse.core.cases import Assertion, PythonRule, placeless
from noworse.core.digest import digest
from noworse.core.results import MigrationResult
from noworse.harness.plan.plans import Plan
from noworse.testgen.assertions.code_inputs import code_inputs, file_hash, module_files
from noworse.testgen.corpus.assert_field import read_assertions


def scoring_files(plan: Plan) -> dict[str, str]:
    """Hashes by path. Ask after the run, when the rules have read what they read."""
    return code_inputs(_refs(plan), plan.workspace.root)


def changed_file(plan: Plan, result: MigrationResult) -> str | None:
    """One that scored the run, and is not known to be as it was."""
    root = plan.workspace.root.resolve()
    if result.scoring_files is None:
        # Release 0.1 hashed only a validator's own module, as a part of the source.
        modules = (module_files(ref.partition(":")[0], root)[-1:] for ref in _validators(plan))
        hashed = {file for files in modules for file in files}
        asserting = code_inputs(_assertions(plan), root)
        unknown = (n for n in scoring_files(plan) if n in asserting or root / n not in hashed)
        return next(unknown, None)
    then = result.scoring_files
    edited = (name for name, hashed in then.items() if file_hash(root / name) != hashed)
    # A new file can take the place of a module that was found elsewhere.
    named = (file for ref in _refs(plan) for file in module_files(ref.partition(":")[0], root))
    known = {root / name for name in then}
    return next(edited, None) or next((file.name for file in named if file not in known), None)


def tool_rules(plan: Plan) -> str:
    """Their hash, which is empty if there are none."""
    rules = {
        name: (tool.model_dump(exclude={"assertions"}), placeless(_rules_of(plan, name)))
        for name, tool in plan.spec.tools.items()
    }
    return digest(rules) if rules else ""


def _refs(plan: Plan) -> set[str]:
    return {*_assertions(plan), *_validators(plan)}


def _assertions(plan: Plan) -> Iterator[str]:
    rules = [
        *plan.shared_rules.assertions,
        *(rule for case in plan.corpus for rule in case.assertions),
    ]
    rules += (rule for name in plan.spec.tools for rule in _rules_of(plan, name))
    return (rule.ref for rule in rules if isinstance(rule, PythonRule))


def _rules_of(plan: Plan, tool: str) -> tuple[Assertion, ...]:
    where = plan.workspace.where("migrations", plan.name, "tools", tool, "assert")
    return read_assertions(plan.spec.tools[tool].assertions, where, plan.workspace.root)


def _validators(plan: Plan) -> Iterator[str]:
    return (tool.validator for tool in plan.spec.tools.values() if tool.validator)
