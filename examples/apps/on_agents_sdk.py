"""A front desk that hands refunds over, on the OpenAI Agents SDK: the Responses API, streamed."""

import asyncio
import sys
from datetime import date

import shop
from agents import Agent, Runner, function_tool


@function_tool
def find_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


@function_tool
def refund(order_id: str) -> str:
    """Pay an order back."""
    return shop.refund(order_id)


refunds = Agent(
    name="refunds",
    instructions=f"Today is {date.today()}. Look the order up. Refund it only if it arrived damaged.",
    tools=[find_order, refund],
    model="gpt-6-luna",
)
desk = Agent(
    name="desk", instructions="Hand any question about an order to refunds.", handoffs=[refunds], model="gpt-6-luna"
)


async def main():
    result = Runner.run_streamed(desk, sys.argv[1])
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main())
