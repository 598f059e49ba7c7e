"""A refund desk as a FastAPI service, which streams its answer and keeps each session in memory."""

import json

import shop
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI
from pydantic import BaseModel

SYSTEM = "You are a refund desk. Look the order up. Refund it only if it arrived damaged."
FUNCTIONS = {"find_order": shop.find_order, "refund": shop.refund}
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": "find_order", "description": "Look up an order.", "parameters": ORDER}},
    {"type": "function", "function": {"name": "refund", "description": "Pay an order back.", "parameters": ORDER}},
]

app, client, sessions = FastAPI(), AsyncOpenAI(), {}


class Question(BaseModel):
    session_id: str
    message: str


async def events(messages):
    while True:
        text, calls = "", {}
        stream = await client.chat.completions.create(model="gpt-6-luna", messages=messages, tools=TOOLS, stream=True)
        async for chunk in stream:
            delta = chunk.choices[0].delta
            if delta.content:
                text += delta.content
                yield {"type": "token", "text": delta.content}
            for piece in delta.tool_calls or ():
                function = {"name": piece.function.name, "arguments": ""}
                call = calls.setdefault(piece.index, {"id": piece.id, "type": "function", "function": function})
                call["function"]["arguments"] += piece.function.arguments or ""
        if not calls:
            messages.append({"role": "assistant", "content": text})
            return
        messages.append({"role": "assistant", "content": text, "tool_calls": list(calls.values())})
        for call in calls.values():
            yield {"type": "status", "text": f"Running {call['function']['name']}."}
            try:
                result = FUNCTIONS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except Exception as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


@app.post("/chat")
async def chat(question: Question):
    messages = sessions.setdefault(question.session_id, [{"role": "system", "content": SYSTEM}])
    messages.append({"role": "user", "content": question.message})
    lines = (f"data: {json.dumps(event)}\n\n" async for event in events(messages))
    return StreamingResponse(lines, media_type="text/event-stream")
