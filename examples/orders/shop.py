"""The shop's own systems, with made-up data."""

from pathlib import Path

STATUSES = ("shipped", "delivered", "delayed", "packed")
ORDERS = {f"A{number}": STATUSES[number % 4] for number in range(1000, 2000)}
STOCK = {
    "kettle": 14,
    "toaster": 37,
    "blender": 22,
    "umbrella": 58,
    "backpack": 41,
    "desk lamp": 19,
    "frying pan": 26,
    "yoga mat": 63,
}


def get_order(order_id):
    return {"status": ORDERS[order_id]} if order_id in ORDERS else {"error": "No such order."}


def cancel_order(order_id):
    with Path("cancellations.log").open("a") as warehouse:
        print(order_id, file=warehouse)
    return {"status": "cancelled"}


def check_stock(product):
    found = [count for name, count in STOCK.items() if name in product.lower()]
    return {"in_stock": found[0]} if found else {"error": "No such product."}
