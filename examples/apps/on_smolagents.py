"""A refund desk on smolagents, whose model writes its calls as Python."""

import sys

import shop
from smolagents import CodeAgent, OpenAIModel, tool


@tool
def find_order(order_id: str) -> str:
    """Look up an order.

    Args:
        order_id: The order's id.
    """
    return shop.find_order(order_id)


@tool
def refund(order_id: str) -> str:
    """Pay an order back.

    Args:
        order_id: The order's id.
    """
    return shop.refund(order_id)


agent = CodeAgent(
    [find_order, refund],
    OpenAIModel("gpt-6-luna"),
    instructions="Look the order up. Refund it only if it arrived damaged.",
    max_steps=5,
)
print(agent.run(sys.argv[1]))
