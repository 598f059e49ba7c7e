"""A refund desk on LangChain."""

import sys
from datetime import date

import shop
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def find_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


def refund(order_id: str) -> str:
    """Pay an order back."""
    return shop.refund(order_id)


agent = create_agent(
    ChatOpenAI(model="gpt-6-luna"),
    [find_order, refund],
    system_prompt=f"Today is {date.today()}. Look the order up. Refund it only if it arrived damaged.",
)
print(agent.invoke({"messages": [{"role": "user", "content": sys.argv[1]}]})["messages"][-1].text)
