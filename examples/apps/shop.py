"""The real tools of the Python apps. Under the harness they never run."""

from pathlib import Path


def find_order(order_id):
    return f"Order {order_id} was delivered."


def refund(order_id):
    with Path("refunds.log").open("a") as log:
        log.write(f"{order_id}\n")
    return "Refunded."
