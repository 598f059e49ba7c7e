"""A refund desk on LangGraph, which stops for approval before a refund. A checkpointer keeps each conversation."""

import sys

import shop
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

SYSTEM = "Look the order up. Refund it only if it arrived damaged."
NEEDS_APPROVAL = {"refund"}


@tool
def find_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


@tool
def refund(order_id: str) -> str:
    """Pay an order back."""
    return shop.refund(order_id)


model = ChatOpenAI(model="gpt-6-luna").bind_tools([find_order, refund])


def think(state):
    return {"messages": [model.invoke([SystemMessage(SYSTEM), *state["messages"]])]}


def review(state):
    for call in state["messages"][-1].tool_calls:
        if call["name"] in NEEDS_APPROVAL and "yes" not in interrupt(f"Do you approve this {call['name']}?").lower():
            return Command(goto=END, update={"messages": [("assistant", "Nothing was done.")]})
    return Command(goto="tools")


graph = StateGraph(MessagesState)
graph.add_node(think).add_node(review).add_node("tools", ToolNode([find_order, refund], handle_tool_errors=True))
graph.add_edge(START, "think").add_edge("tools", "think")
graph.add_conditional_edges("think", tools_condition, {"tools": "review", END: END})

message, config = sys.argv[1], {"configurable": {"thread_id": sys.argv[2]}}
with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    agent = graph.compile(checkpointer=saver)
    is_paused = agent.get_state(config).interrupts
    result = agent.invoke(Command(resume=message) if is_paused else {"messages": [("user", message)]}, config)
print(result["__interrupt__"][0].value if "__interrupt__" in result else result["messages"][-1].text)
