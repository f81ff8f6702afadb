"""A proved conflict, in words."""

from noworse.core.cases import Expression
from noworse.core.shapes import Constraint, Signature
from noworse.testgen.audit.ledger import Fault
from noworse.testgen.audit.wording import shown
from noworse.testgen.rules.demands import Conflict, Demand, Expectation
from noworse.testgen.rules.parser import parse
from noworse.testgen.rules.syntax import COMPARISONS, Call, Literal, Node, Op

_BOOLEAN_OPS = frozenset({*COMPARISONS, "in", "not", "and", "or", "if"})


def explained(conflict: Conflict, signature: Signature) -> Fault:
    parts = [*map(_named, conflict.demands), *map(_named, conflict.constraints)]
    if len(parts) > 1:
        why = f"No answer can meet {', '.join(parts[:-1])} and {parts[-1]} together."
        return Fault(why, "Correct or remove one of them.")
    if not parts:
        return Fault(f"The type that {signature.name} returns has no value.", "Correct the type.")
    why = f"No value of the type that {signature.name} returns can meet {parts[0]}."
    only = next(iter(conflict.demands), None)
    if isinstance(only, Expression) and not _is_condition(parse(only.source)):
        fix = f"An assertion must give true or false: compare, or write `({only.source})|bool`."
        return Fault(why, fix)
    return Fault(why, "Correct it, or the type.")


def listed(conflict: Conflict) -> str:
    """The requirements in the conflict, one to a line."""
    return "\n".join(map(_text, (*conflict.demands, *conflict.constraints)))


def _named(part: Demand | Constraint) -> str:
    if isinstance(part, Constraint):
        return f"the type's `@assert` at {part.where}" if part.where else "the type's `@assert`"
    if isinstance(part, Expectation):
        return f"the expected `{part.name}`" if len(part.outcomes) == 1 else "an accepted outcome"
    return f"the assertion `{part.name}`"


def _text(part: Demand | Constraint) -> str:
    if isinstance(part, Constraint):
        return f"@assert: {part.expression}"
    if isinstance(part, Expectation):
        return "expect: " + " or ".join(
            shown(outcome.get("", outcome)) for outcome in part.outcomes
        )
    return part.source if isinstance(part, Expression) else f"schema: {shown(part.schema)}"


def _is_condition(node: Node) -> bool:
    if isinstance(node, Call):
        return node.kind != "filter" or node.name in ("regex_match", "bool")
    return isinstance(node, Literal) or (isinstance(node, Op) and node.op in _BOOLEAN_OPS)
