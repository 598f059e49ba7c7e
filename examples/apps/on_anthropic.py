"""A refund desk on Anthropic's SDK."""

import sys
from datetime import date

import shop
from anthropic import Anthropic

SYSTEM = f"Today is {date.today()}. Look the order up. Refund it only if it arrived damaged."
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"name": "find_order", "description": "Look up an order.", "input_schema": ORDER},
    {"name": "refund", "description": "Pay an order back.", "input_schema": ORDER},
]

client, messages = Anthropic(), [{"role": "user", "content": sys.argv[1]}]
while True:
    reply = client.messages.create(
        model="claude-haiku-4-5", max_tokens=200, system=SYSTEM, tools=TOOLS, messages=messages
    )
    calls = [block for block in reply.content if block.type == "tool_use"]
    if not calls:
        break
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": getattr(shop, call.name)(**call.input)}
        for call in calls
    ]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print("".join(block.text for block in reply.content if block.type == "text"))
