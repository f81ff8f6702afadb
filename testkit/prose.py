"""A project whose models write prose, a scripted judge, and a scripted reviewer."""

import json
import re
from itertools import count

from testkit.project import UserProject, noworse

RUBRIC = "The reply invents no policy."
INVENTED = "We refund twice the price"


def number_in(asked):
    return int(re.search(r"order (\d+)", asked.text)[1])


def writer(opening, wrong=lambda _: False, *, varies=False):
    """A model that invents a policy on the cases for which `wrong` holds."""
    calls = count()

    def reply(asked):
        number = number_in(asked)
        policy = INVENTED if wrong(number) else "We will look into it"
        ticket = f" as ticket {next(calls)}" * varies
        return f"{opening} about order {number}. {policy} today{ticket}."

    return reply


def is_acceptable(answer):
    return INVENTED not in json.dumps(answer)


def grade(acceptable):
    reason = "It keeps to the policy." if acceptable else "It invents a refund."
    return {"reason": reason, "verdict": "acceptable" if acceptable else "unacceptable"}


def fair_judge(asked):
    return grade(is_acceptable(json.loads(asked.last)["answer"]))


def choice_for(left, right):
    accepted = is_acceptable(left), is_acceptable(right)
    return {(1, 1): "both", (1, 0): "left", (0, 1): "right", (0, 0): "neither"}[accepted]


class ProseProject(UserProject):
    """By default: a chat with 40 cases, two models that word things differently, and no judge."""

    def __init__(self, root, server):
        super().__init__(root, server)
        self.add_model("old", writer("Thank you for writing"))
        self.add_model("new", writer("Sorry to hear"))
        self.add_model("grader", fair_judge)
        self.cases = [{"id": f"c{n}", "input": f"Where is order {n}?"} for n in range(40)]
        self.judge = {"rubric": RUBRIC}
        del self.migration["function"]
        self.migration |= {
            "chat": {"system": "prompt.md"},
            "incumbent": "old",
            "candidates": ["new"],
            "judge": self.judge,
        }
        self.migration["budget"] |= {"accuracy_drop": 0.2, "cost_ratio": 5}
        self.file("prompt.md", "Answer the customer.")

    def waiting(self):
        path = self.root / "pairs.jsonl"
        path.unlink(missing_ok=True)
        ran = noworse("review", "--export", path)
        assert ran.code == 0, ran.text
        return [json.loads(line) for line in path.read_text().splitlines()]

    def label(self, most=None, choose=choice_for):
        """Reviews the first pairs through a file, and returns them."""
        rows = self.waiting()[:most]
        labelled = (row | {"acceptable": choose(row["left"], row["right"])} for row in rows)
        path = self.file("labels.jsonl", "".join(json.dumps(row) + "\n" for row in labelled))
        ran = noworse("review", "--import", path)
        assert ran.code == 0, ran.text
        return rows

    def audit(self, *arguments):
        """One `migrate`, one sitting of `review`, one more `migrate`."""
        first = self.migrate(*arguments)
        assert first.code == 3, first.text
        self.label()
        return self.migrate(*arguments)
