"""A scripted model that follows the refund example's prompt, from what its request holds."""

import re

from testkit.server import Call


def careful(asked):
    order_id = re.search(r"A\d{4,}", asked.text)
    if not order_id:
        return "What is your order number?"
    order = {"order_id": order_id[0]}
    done = asked.exchanges
    known = {each.name: each.result for each in done if not _failed(each)}
    if "escalate" in known:
        return "An agent will be in touch."
    if sum(map(_failed, done)) > 1:
        return Call("escalate", {**order, "reason": "tool_failure"})
    if "get_order" not in known:
        return Call("get_order", order)
    if known["get_order"].get("status") != "delivered":
        return "I can't refund that order: it is unknown, or already refunded."
    if "search_policy" not in known:
        return Call("search_policy", {"category": known["get_order"]["category"]})
    return _decide(order, known)


def _decide(order, known):
    facts, (policy, *others) = known["get_order"], known["search_policy"]
    money = {**order, "amount_cents": round(float(facts["total"][1:]) * 100)}
    if others or money["amount_cents"] > 50000:
        return Call(
            "escalate", {**order, "reason": "conflicting_policy" if others else "over_limit"}
        )
    if facts["days_since_delivery"] > int(policy["policy_id"].split("-")[-1]):
        return "I'm sorry, but I can't refund it: the policy does not allow that."
    if "request_approval" not in known:
        return Call("request_approval", money)
    if not known["request_approval"]["approved"]:
        return "The refund was not approved."
    if "issue_refund" not in known:
        return Call("issue_refund", {**money, "policy_id": policy["policy_id"]})
    return "Your refund is on its way."


def _failed(exchange):
    return isinstance(exchange.result, dict) and "error" in exchange.result


def instead_of(tool, slip):
    """A careful model, but for the first time that it would call `tool`."""

    def model(asked):
        reply = careful(asked)
        first = all(each.name != tool for each in asked.exchanges)
        due = isinstance(reply, Call) and reply.name == tool and first
        return slip(reply.args, asked) if due else reply

    return model
