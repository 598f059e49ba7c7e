"""A refund desk on pydantic-ai, whose answer is an object."""

import sys

import shop
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext


class Decision(BaseModel):
    refunded: bool
    reply: str


agent = Agent(
    "openai:gpt-6-luna", output_type=Decision, instructions="Look the order up. Refund it only if it arrived damaged."
)


@agent.tool_plain
def find_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


@agent.tool
async def refund(context: RunContext[None], order_id: str) -> str:
    """Pay an order back."""
    return shop.refund(order_id)


print(agent.run_sync(sys.argv[1]).output.model_dump_json())
