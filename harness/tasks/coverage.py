"""What a case's requirements leave open in an answer: other fields, arguments and tool calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from noworse.core.cases import Assertion, Case, ExpectedCall, Expression, Miss
from noworse.core.uncovered import Subject, Uncovered
from noworse.harness.tasks.interface import MadeCall, ToolUse
from noworse.harness.tasks.tools.expected_calls import attempts, listed_calls
from noworse.testgen.assertions.leaves import Leaf, joined, leaves, parts_of
from noworse.testgen.assertions.matching import as_tree, lookup
from noworse.testgen.assertions.requirements import outcomes
from noworse.testgen.assertions.stated_values import ANY_TEXT, read_by, stated_by
from noworse.testgen.scoring import Scorer

_ByTool = dict[str, list[Leaf]]
"""The leaves of each tool's calls, with those of the fields under the empty name."""

_ALL_COVERED = Uncovered()
_WORDING = ("sentence", "reply")


class Coverage:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._matching = scorer, scorer.matching
        self._shared = _stated(scorer.shared_rules.assertions)

    def uncovered(
        self, case: Case, value: Any, tool_use: ToolUse, misses: Sequence[Miss]
    ) -> Uncovered:
        value, accepted = self._scorer.plain(value), outcomes(case)
        several = len(accepted) > 1
        # The usual case, which should cost next to nothing: the label is the whole answer.
        if not several and tool_use.fields is None and value in accepted:
            return _ALL_COVERED
        met = (each for each in accepted if not self._matching.differences(each, value))
        outcome = next(met, accepted[0]) if several else next(iter(accepted), {})
        found = self._leaves(case, outcome, value, tool_use)
        if not (several or any(found.values())):
            return _ALL_COVERED
        # The other model may have given another outcome, which covers other fields.
        compared = self._leaves(case, {}, value, tool_use) if several else found
        subjects = (Subject(leaf.path, tool) for tool, own in found.items() for leaf in own)
        return Uncovered(
            {s: part for tool, own in compared.items() for s, part in parts_of(own, tool).items()},
            self._free_text(found),
            _failed(case, found, misses),
            frozenset(subjects) if several else None,
            several and listed_calls(outcome) is not None,
            _is_comparable(compared, tool_use),
        )

    def _leaves(self, case: Case, outcome: dict[str, Any], value: Any, use: ToolUse) -> _ByTool:
        expected = [as_tree(*each) for each in outcome.items()] + _stated(case.assertions)
        if use.fields is None:
            return {"": leaves(self._matching.root, "", value, expected)}
        fields = leaves(self._matching.root, "", use.fields, expected)
        found = {"": [leaf for leaf in fields if (leaf.path, leaf.kind) != ("calls", "failed")]}
        if use.reply and not any(isinstance(e, dict) and "text" in e for e in expected):
            # Beside tool calls, even a short reply is only their wording.
            found[""] += [Leaf("text", "reply")] * (not self._matching.ignores(("text",)))
        listings = (case.calls or (), listed_calls(outcome) or ())
        return found | self._of_calls(use.calls, listings, expected)

    def _of_calls(
        self, made: Sequence[MadeCall], listings: Iterable[Sequence[ExpectedCall]], trees: list[Any]
    ) -> _ByTool:
        expected: defaultdict[int, list[Any]] = defaultdict(list)
        for listing in listings:
            for place, wanted in attempts(listing, made).items():
                expected[place].append(wanted.args)
        by_tool, extra = defaultdict(list), Counter[str]()
        for place, call in enumerate(made):
            ignored = self._matching.locate(call.path.removesuffix(".args"))[1].ignored
            if not ignored and (place in expected or not call.read_only):
                # A path such as `calls.0.args.limit` names a call by its place.
                named = (lookup(tree, ("calls", str(place), "args")) for tree in trees)
                known = [{}, *expected.get(place, ()), *(n for n in named if isinstance(n, dict))]
                arguments = self._matching.locate(call.path)[1]
                by_tool[call.name].append(leaves(arguments, call.path, call.args, known))
                extra[call.name] += place not in expected
        return {
            tool: [Leaf("", "choice", extra[tool])] * bool(extra[tool])
            + joined(own, unordered=True)
            for tool, own in by_tool.items()
        }

    def _free_text(self, found: _ByTool) -> tuple[str, ...]:
        wording = (leaf for own in found.values() for leaf in own if leaf.kind in _WORDING)
        paths = dict.fromkeys(leaf.path for leaf in wording)
        return tuple(path for path in paths if as_tree(path, ANY_TEXT) not in self._shared)


def _is_comparable(found: _ByTool, tool_use: ToolUse) -> bool:
    """An answer of nothing but empty fields says something too, unless wording stands beside it."""
    kinds = {leaf.kind for own in found.values() for leaf in own}
    if kinds & {"choice", "number", "words"}:
        return True
    return bool(kinds) and kinds.isdisjoint(_WORDING) and tool_use.fields is None


def _stated(rules: Iterable[Assertion]) -> list[Any]:
    """Nothing is known of what a schema or Python checks, so they cover nothing."""
    return [tree for r in rules if isinstance(r, Expression) for tree in stated_by(r.source)]


def _failed(case: Case, found: _ByTool, misses: Sequence[Miss]) -> tuple[str, ...]:
    if not misses:
        return ()
    missed = {miss.requirement for miss in misses}
    rules = (r for r in case.assertions if isinstance(r, Expression) and r.name in missed)
    paths = [path for rule in rules for path in read_by(rule.source)]
    return (*paths, *(leaf.path for leaf in found[""] if leaf.kind == "failed"))
