"""Models that a better prompt repairs, and one that writes such a prompt."""

import re

from testkit.project import number_in, right, wrong

RULE = "Name the shop exactly."


def rewriting(change):
    def reflect(asked):
        old = re.search(r"current_instruction ## \]\]\n(.*?)\n\n\[\[", asked.last, re.DOTALL)[1]
        return {"new_instruction": change(old)}

    return reflect


TWO_RULES = ("Name the shop exactly.", "Copy the digits of the sum.")


def forgetful(write):
    """Each rewrite has one of the two rules, and never the other."""
    return lambda asked: {
        "new_instruction": write(TWO_RULES[int(re.search(r"attempt (\d+)", asked.text)[1]) % 2])
    }


def needs_both_rules(asked):
    return (right if TWO_RULES[number_in(asked) % 2] in asked.text else wrong)(asked)


def has_turns(asked):
    return any(role == "assistant" for role, _ in asked.messages)


def has_rule(asked):
    return RULE in asked.text


def fixed_by(condition):
    return lambda asked: right(asked) if condition(asked) or number_in(asked) % 2 else wrong(asked)


def needs_examples(asked):
    helped = any(role == "assistant" for role, _ in asked.messages)
    return right(asked) if helped or number_in(asked) % 2 else wrong(asked)
