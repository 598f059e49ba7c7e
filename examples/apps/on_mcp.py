"""A refund desk whose tools come from an MCP server. SHOP_MCP is that server's command, or its URL."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from openai import AsyncOpenAI

SYSTEM = "Look the order up. Refund it only if it arrived damaged."


async def main(task):
    program, *words = os.environ.get("SHOP_MCP", "python shop_mcp.py").split()
    server = program if program.startswith("http") else StdioServerParameters(command=program, args=words)
    async with Client(server) as shop, AsyncOpenAI() as client:
        listed = (await shop.list_tools()).tools
        functions = [
            {"name": each.name, "description": each.description, "parameters": each.input_schema} for each in listed
        ]
        tools = [{"type": "function", "function": function} for function in functions]
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
        while True:
            response = await client.chat.completions.create(model="gpt-6-luna", messages=messages, tools=tools)
            message = response.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = await shop.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


print(asyncio.run(main(sys.argv[1])))
