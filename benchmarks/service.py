"""The CPU of 100 two-turn episodes of one LangChain app, as a command and as a service. See docs/performance.md.

python benchmarks/service.py [--episodes 100]
"""

import argparse
import sys
import tempfile
import textwrap
from pathlib import Path

from job import HARNESS, measure

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.server import Server, by_turn
from tests.shop import native

FILES = {
    "app.py": """
        import json, sys
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        def refund(order_id: str) -> str:
            "Pay an order back."

        agent = create_agent(ChatOpenAI(model="m"), [refund], system_prompt="You are a refund desk.")

        def answer(task, history):
            return agent.invoke({"messages": [*history, {"role": "user", "content": task}]})["messages"][-1].text

        if __name__ == "__main__":
            print(answer(sys.argv[1], json.loads(sys.argv[2])))
        """,
    "service.py": """
        from app import answer
        from fastapi import FastAPI

        app = FastAPI()

        @app.post("/chat")
        def chat(body: dict):
            return {"reply": answer(body["task"], body["history"])}
        """,
    "harness.yaml": "experiments: {command: {prompt: command}, service: {prompt: service}}",
    "prompt_variants/command/variants.yaml": """
        agent:
          command: [python, app.py, "{{ task }}", "{{ history }}"]
          mock: {refund: "app.py:refund"}
          deadline: 600
        """,
    "prompt_variants/service/variants.yaml": """
        agent:
          command: [python, -m, uvicorn, "service:app", --port, "{{ port }}"]
          mock: {refund: "app.py:refund"}
          deadline: 600
          http:
            url: http://127.0.0.1:{{ port }}/chat
            body: {task: "{{ task }}", history: "{{ history }}"}
            answer: response.reply
        """,
    "scenarios/refund.yaml": """
        task: Refund my order.
        user: [{when: message is like("which"), say: A1.}]
        tools: {refund: {args: {order_id: string}, rules: [{say: Done.}]}}
        goal: calls is calling("refund")
        """,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100)
    episodes, seconds = parser.parse_args().episodes, {}
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        server.reply = by_turn("Which order?", native(("refund", {"order_id": "A1"})), "Refunded.")
        for name, text in FILES.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(textwrap.dedent(text))
        for kind in ("service", "command"):
            server.requests.clear()
            live = ["--record", "--base-url", server.url]
            seconds[kind] = measure(
                [*HARNESS, "run", kind, "--repeat", str(episodes), "--no-report", *live], folder
            ).cpu
            print(
                f"as a {kind}: {seconds[kind]:.0f} s of CPU in all processes, {len(server.requests)} calls", flush=True
            )
    print(f"service / command: {seconds['service'] / seconds['command']:.3f}")


if __name__ == "__main__":
    main()
