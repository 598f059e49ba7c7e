"""An agent built with pydantic-ai, run by the harness in place of its own loop."""

from pydantic_ai import Agent, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def as_pydantic_tool(tool):
    async def call(**args):  # async, so that calls run in order and not in threads
        return tool(**args)

    return Tool.from_schema(call, name=tool.name, description=tool.description, json_schema=tool.parameters)


async def run(prompt, task, tools, client, model):
    agent = Agent(
        OpenAIChatModel(model, provider=OpenAIProvider(openai_client=client)),
        instructions=prompt,
        tools=[as_pydantic_tool(tool) for tool in tools],
    )
    return (await agent.run(task)).output
