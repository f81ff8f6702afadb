"""Simulated models with planted faults, and a simulated reflection model. No real model runs."""

import json
import re
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.digest import digest
from noworse.core.errors import Where
from noworse.core.evidence import Observation
from noworse.core.messages import Message
from noworse.core.trials import Attempt, Outcome, Trial, Turn
from noworse.core.verdicts import Budget
from noworse.harness.tasks.chat.prompt_form import ChatPromptForm
from noworse.optimizer.problem import ScoredTrial


class Kind(NamedTuple):
    """The candidate fails a case until the prompt has a rule for each fault that it meets."""

    shares: tuple[float, ...]
    """For each fault, the share of cases that meet it. The first fault met hides the others."""
    noise: float = 0.01
    """The chance that any call of either model fails."""
    hard: float = 0.03
    """The share of cases that both models always fail."""
    insight: float = 0.7
    """The chance that reflection fixes a fault that it is shown."""
    harm: float = 0.1
    """The chance that a rewrite brings in a new fault, which a further rule fixes."""
    junk: float = 0.05
    """The chance that reflection refuses."""
    shown: bool = False
    """Whether a demonstration of a fault fixes it, too."""
    forgets: float = 0.0
    """The chance that a rewrite leaves out a rule that an earlier one added."""
    deletes: float = 0.0
    """The chance that a rewrite leaves out one of the user's own instructions."""
    strength: float = 1.0
    """The chance that a fault makes a call fail."""


TUNING = {
    "one fault": Kind((0.3,)),
    "three faults": Kind((0.15, 0.1, 0.1)),
    "many small faults": Kind((0.06,) * 6),
    "one fault hides two": Kind((0.7, 0.15, 0.1)),
    "narrow regression": Kind((0.12,)),
    "flaky models": Kind((0.2, 0.15), noise=0.05),
    "rewrites do harm": Kind((0.2, 0.15), harm=0.5),
    "weak reflection": Kind((0.2, 0.15), insight=0.3, junk=0.3),
    "examples teach it": Kind((0.2, 0.15), shown=True),
    "rewrites forget": Kind((0.15, 0.1, 0.1), forgets=0.3),
    "rewrites forget most": Kind((0.12, 0.1, 0.1, 0.1), forgets=0.6),
    "nearly every rewrite does harm": Kind((0.2, 0.1, 0.1), harm=0.85),
}

EARLIER = {
    "broken format": Kind((0.95,)),
    "long tail": Kind((0.25, 0.1, 0.05, 0.03, 0.02)),
    "four equal faults": Kind((0.1,) * 4, insight=0.5),
    "weak incumbent": Kind((0.25, 0.1), hard=0.2),
    "noisy, with side effects": Kind((0.3, 0.1), noise=0.03, harm=0.3),
    "reflection often refuses": Kind((0.18, 0.12), junk=0.5, insight=0.9),
    "only just failing": Kind((0.08, 0.06), noise=0.0),
    "examples teach, rules seldom": Kind((0.2, 0.1, 0.1), shown=True, insight=0.4),
}
"""The rules and constants of the search were chosen on these and on `TUNING`."""

UNSEEN = {
    "most answers broken, and a rare fault": Kind((0.8, 0.06)),
    "halving tail": Kind((0.32, 0.16, 0.08, 0.04, 0.02), insight=0.6),
    "five equal faults": Kind((0.08,) * 5, insight=0.6),
    "faults that come and go": Kind((0.3, 0.2), strength=0.6),
    "reflection deletes instructions": Kind((0.22, 0.12), deletes=0.5),
    "reflection forgets its own rules": Kind((0.2, 0.12, 0.08), forgets=0.2, harm=0.2),
    "hard corpus, some noise": Kind((0.2, 0.15), hard=0.12, noise=0.02),
    "steady models, examples teach": Kind((0.15, 0.1, 0.06), noise=0.0, shown=True, insight=0.5),
}
"""Written down before the search was last changed, and run only once that was done."""

_TASK = "Answer the customer's question. " + "Follow the policy. " * 20
_SIDE_EFFECT = 0.12


class Planted:
    def __init__(self, kind: Kind, seed: int, size: int, timed: bool = False) -> None:
        """With `timed`, both models are equally fast, and the usual limit on latency holds."""
        self._kind, self._seed, self._timed = kind, seed, timed
        latency = {"p95_ratio": 1.5} if timed else {}
        self.budget = Budget({"accuracy_drop": 0.05, "cost_ratio": 1.2, **latency})
        self.cases = [self._case(number) for number in range(size)]
        self.incumbent = Bundle(name="old", provider="simulated", model="old", prompt=_TASK)
        self.candidate = structs.replace(self.incumbent, name="new", model="new")
        self.form = ChatPromptForm(self.candidate)
        self._by_text = {case.input["messages"][0]["content"]: case for case in self.cases}

    def answer(self, bundle: Bundle, case: Case, repeat: int) -> ScoredTrial:
        failed = self._failures(bundle, case, repeat)[:1]
        if failed and failed != ["hard"] and self._kind.strength < 1:
            failed *= self._chance("strength", bundle.digest, case.id, repeat) < self._kind.strength
        if self._chance("noise", bundle.digest, case.id, repeat) < self._kind.noise:
            failed = failed or ["slip"]
        length = len(bundle.prompt) + 60 * (1 + len(bundle.demonstrations))
        cost = length * (1.0 if bundle.model == "old" else 0.4)
        trial = Trial(Outcome.ANSWERED, (Turn((Attempt(200, 1),), "An answer."),), 0, "An answer.")
        key = digest(self._seed, bundle.digest, case.id, repeat) if self._timed else None
        ms = Random(key).lognormvariate(6.5, 0.25) if key else None
        observation = Observation(passed=not failed, cost=cost, ms=ms, failed=tuple(failed))
        return ScoredTrial(
            trial, observation, tuple(Miss(name, "right", "wrong") for name in failed)
        )

    def reflect(self, messages: Sequence[Message]) -> str:
        """Reads the same things from DSPy's request and from GEPA's, and replies as each asks."""
        request = messages[-1]["content"]
        text = self._rewrite(request, Random(digest(self._seed, request)))
        return json.dumps({"new_instruction": text}) if len(messages) > 1 else f"```\n{text}\n```"

    def _rewrite(self, request: str, random: Random) -> str:
        kind = self._kind
        if random.random() < kind.junk:
            return "I'm sorry, but I cannot help with that."
        lines = re.findall(r"^(?:Mind|Stress) \w+\.$", request, re.MULTILINE)
        if kind.forgets:
            lines = [line for line in lines if random.random() >= kind.forgets]
        faults = sorted(set(re.findall(r"((?:fault|side)\d+): expected", request)))
        lines += [f"Mind {fault}." for fault in faults if random.random() < kind.insight]
        if random.random() < kind.harm:
            lines.append(f"Stress side{random.randrange(1000)}.")
        deleted = kind.deletes and random.random() < kind.deletes
        task = _TASK.partition(". ")[2] if deleted else _TASK
        return "\n".join([task, *dict.fromkeys(lines), f"Wording {random.randrange(10**6)}."])

    def _failures(self, bundle: Bundle, case: Case, repeat: int) -> list[str]:
        if self._chance("hard", case.id) < self._kind.hard:
            return ["hard"]
        if bundle.model == "old":
            return []
        if not bundle.prompt.startswith(_TASK.strip()):
            return ["task"]
        known = set(re.findall(r"Mind (\w+)", bundle.prompt))
        if self._kind.shown:
            for message in bundle.demonstrations[::2]:
                known.update(self._faults(self._by_text[message["content"]]))
        stressed = re.findall(r"Stress (\w+)", bundle.prompt)
        harms = [name for name in stressed if self._chance(name, case.id) < _SIDE_EFFECT]
        return [name for name in self._faults(case) + harms if name not in known]

    def _faults(self, case: Case) -> list[str]:
        shares = enumerate(self._kind.shares)
        return [f"fault{n}" for n, share in shares if self._chance(n, case.id) < share]

    def _chance(self, *key: object) -> float:
        return int(digest(self._seed, *key)[:8], 16) / 16**8

    def _case(self, number: int) -> Case:
        text = f"Question {digest(self._seed, number)}"
        asked = {"messages": [{"role": "user", "content": text}]}
        return Case(id=f"c{number}", input=asked, digest=digest(asked), where=Where("simulated"))
