"""The CPU that the proxy adds to a call, and the start-up time of the example apps. See docs/performance.md.

python benchmarks/proxy.py
"""

import sys
import time

from job import HERE, job, measure

import harness

CALLS = 500
APP = """\
import http.client, json, os, sys

connection = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
for number in range(int(sys.argv[1])):
    messages = [{"role": "system", "content": "Help. " * 300}, {"role": "user", "content": str(number)}]
    body, key = json.dumps({"model": "m", "messages": messages}).encode(), os.environ["OPENAI_API_KEY"]
    connection.request("POST", "/v1/chat/completions", body, {"x-api-key": key})
    connection.getresponse().read()
"""
STARTS = {
    "OpenAI Agents SDK": [sys.executable, "-c", "import agents"],
    "LangChain": [sys.executable, "-c", "import langchain.agents, langchain_openai"],
    "Anthropic's SDK": [sys.executable, "-c", "import anthropic"],
    "Node with openai": ["node", "-e", "import('openai')"],
}


def own_cpu(folder, calls, **options):
    """Of this process, which leaves out the app and the server."""
    (folder / "scenarios/calls.yaml").write_text(f"task: '{calls}'")
    start = time.process_time()
    harness.Project(folder).run("app", report=False, **options)
    return time.process_time() - start


def main():
    with job() as (folder, url):
        (folder / "app.py").write_text(APP)
        (folder / "prompt_variants/browser/variants.yaml").write_text(
            'agent: {command: [python, app.py, "{{ task }}"]}'
        )
        (folder / "harness.yaml").write_text(
            "experiments: {app: {prompt: browser, scenarios: [calls], repeat: 1, limits: {turns: 9999}}}"
        )
        live = {"record": True, "fresh": True, "base_url": url}
        own_cpu(folder, 1, **live)  # imports
        one, many = (own_cpu(folder, calls, **live) for calls in (1, CALLS + 1))
        print(
            f"live: {(many - one) / CALLS * 1000:.2f} ms of CPU a call, with the call upstream, recording and scoring"
        )
        print(f"replay: {own_cpu(folder, CALLS + 1) / CALLS * 1000:.2f} ms")
    for name, command in STARTS.items():
        print(
            f"{name} starts in "
            f"{min(measure(command, HERE.parent / 'examples/apps').cpu for _ in range(3)):.1f} s of CPU"
        )


if __name__ == "__main__":
    main()
