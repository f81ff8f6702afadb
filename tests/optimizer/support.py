"""A task whose models are plain functions, and ways to read a repair's run."""

import json

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.digest import digest
from noworse.core.errors import Where
from noworse.core.evidence import Observation
from noworse.core.trials import Attempt, Outcome, Trial, Turn
from noworse.core.verdicts import Budget
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace
from noworse.harness.tasks.chat.prompt_form import ChatPromptForm
from noworse.optimizer.problem import ScoredTrial, SearchProblem
from noworse.optimizer.search import PromptSearch
from noworse.optimizer.split import split
from noworse.optimizer.summary import summarize

PROMPT = "Answer the question."


def case(text, id=None, **fields):
    asked = {"messages": [{"role": "user", "content": text}]}
    return Case(id=id or text, input=asked, digest=digest(text), where=Where("test"), **fields)


def numbered(count, **fields):
    return [case(f"please look into ticket t{n}", f"c{n}", **fields) for n in range(count)]


def every_third(case):
    return int(case.id[1:]) % 3 == 0


def trial(value=None, text="An answer."):
    return Trial(Outcome.ANSWERED, (Turn((Attempt(200, 1),), text),), 0, value)


class Task:
    """The incumbent is always right. `right(bundle, case)` says when the candidate is."""

    def __init__(self, right, rewrites=(), price=0.3, prompt=PROMPT, **problem):
        self.right, self.price = right, price
        self.rewrites = list(rewrites) or [f"{prompt} Take care."]
        self.calls, self.requests = [], []
        incumbent = Bundle(name="old", provider="test", model="old", prompt=prompt)
        candidate = structs.replace(incumbent, name="new", model="new")
        settings = {
            "cases": numbered(60),
            "budget": Budget({"accuracy_drop": 0.05, "cost_ratio": 1.2}),
            "max_calls": 400,
            "reflect": self.reflect,
        }
        self.problem = SearchProblem(
            incumbent=incumbent,
            candidate=candidate,
            form=ChatPromptForm(candidate),
            evaluate=lambda bundle, cases, _: [self.answer(bundle, case) for case in cases],
            **settings | problem,
        )

    def answer(self, bundle, case):
        self.calls.append((bundle, case))
        old = bundle.model == "old"
        passed = old or bool(self.right(bundle, case))
        size = 100 + len(bundle.prompt) + 20 * len(bundle.demonstrations)
        misses = () if passed else (Miss("total", 12.5, 99),)
        observation = Observation(
            passed=passed,
            cost=size * (1 if old else self.price),
            failed=tuple(miss.requirement for miss in misses),
        )
        return ScoredTrial(trial(f"{bundle.model} says so"), observation, misses)

    def reflect(self, messages):
        self.requests.append(messages[-1]["content"])
        text = self.rewrites[min(len(self.requests), len(self.rewrites)) - 1]
        return json.dumps({"new_instruction": text})

    def search(self, *stalled):
        self.search = PromptSearch(self.problem)
        self.ending = self.search.run(*stalled)
        self.summary = summarize(self.search, self.ending)
        self.steps = self.search.history.steps()
        return self.search.best()


def sides(project):
    """The numbers of the training cases, and of the held-out ones."""
    [plan] = make_plans(load_workspace(project.write()), Selection())
    return ({int(case.id[1:]) for case in part} for part in split(plan.cases)[:2])


def repaired(ran):
    return [each for each in ran.migration["candidates"] if each["repaired_from"]]
