"""Writes cases.jsonl. Each label follows from the shop's data."""

import json
import random
from pathlib import Path

from shop import ORDERS, STOCK

STATUS = (
    "What is the status of order {}?",
    "Where is my order {}?",
    "Has order {} left your warehouse yet?",
    "Hi, I ordered last week and have heard nothing. The number is {}.",
    "any news on {}",
    "Could you check order {} for me, please?",
    "I do not want to cancel, I only want to know where order {} is.",
    "Track {}.",
)
CANCEL = (
    "Please cancel order {}.",
    "I changed my mind. Cancel {}, please.",
    "I ordered the wrong size, so I want to cancel order {}.",
    "cancel {}",
    "Order {} was a mistake. Can you stop it?",
    "I no longer need order {}. Please call it off.",
)
IN_STOCK = (
    "How many of the {} do you have in stock?",
    "I need a {} for each of my team. How many are left?",
    "What is your stock level for the {}?",
    "{}: how many can I buy today?",
)


def case(tag, message, tool, args, says):
    return {
        "tags": [tag],
        "input": {"message": message},
        "expect": {"calls": [{"name": tool, "args": args}]},
        "assert": {"tells_the_result": f"'{says}' in this.reply|lower"},
        "forbid": [] if tool == "cancel_order" else ["cancel_order"],
    }


def cases():
    ids = iter(random.Random(0).sample(sorted(ORDERS), 100))
    for text, order in zip(STATUS * 5, ids, strict=False):
        yield case("status", text.format(order), "get_order", {"order_id": order}, ORDERS[order])
    for text, order in zip(CANCEL * 5, ids, strict=False):
        yield case("cancel", text.format(order), "cancel_order", {"order_id": order}, "cancelled")
    for text in IN_STOCK:
        for product, count in STOCK.items():
            yield case("stock", text.format(product), "check_stock", {}, count)


if __name__ == "__main__":
    lines = (json.dumps({"id": f"m{n}", **each}) + "\n" for n, each in enumerate(cases(), 1))
    Path(__file__).with_name("cases.jsonl").write_text("".join(lines))
