"""Conversations on a large state with Python tools, against the stand-in server. See docs/performance.md.

python benchmarks/database.py
"""

import json
import re

from job import HARNESS, job, measure

EPISODES = {5: 200, 50: 20}  # by the state's megabytes
TOOLS = """\
def goto(state, url):
    return state["orders"]["7"]

def click(state, button):
    state["orders"]["7"]["history"].append(button)

def fill(state, field, value):
    state["orders"]["8"][field] = value
"""
SCENARIO = """\
state: db.json
task: Order a pizza.
tools:
  GOTO: {args: {url: string}, python: "tools.py:goto"}
  CLICK: {args: {button: string}, python: "tools.py:click"}
  FORM_FILL: {args: {field: string, value: string}, python: "tools.py:fill"}
user: [{say: And is that all?, times: 7}]
goal: {same_as: solution}
solution:
  - CLICK: {button: Cheese pizza}
  - FORM_FILL: {field: address, value: 4 Elm Street}
  - CLICK: {button: Place order}
"""


def database(megabytes):
    order = {"items": [{"name": "x" * 40, "price": number} for number in range(15)], "history": []}
    return json.dumps(
        {"orders": dict.fromkeys(map(str, range(megabytes * 1_000_000 // len(json.dumps(order)))), order)}
    )


def main():
    for megabytes, count in EPISODES.items():
        with job() as (folder, url):
            (folder / "tools.py").write_text(TOOLS)
            (folder / "scenarios/browser/db.json").write_text(database(megabytes))
            (folder / "scenarios/browser/pizza.yaml").write_text(SCENARIO)
            settings = (folder / "harness.yaml").read_text()
            (folder / "harness.yaml").write_text(re.sub(r"turns: \d+", "turns: 20", settings))
            command = [*HARNESS, "run", "stopping", "--no-report", "--record", "--fresh", "--base-url", url, "--repeat"]
            start, whole = (measure([*command, str(episodes // 2)], folder) for episodes in (2, count))
            summary = json.loads((folder / "reports/stopping/summary.json").read_text())
        each = (whole.cpu - start.cpu) / (count - 2)
        print(
            f"{megabytes} MB, {summary['live_calls'] / count:.0f} turns, success "
            f"{summary['variants'][0]['success']}: "
            f"{whole.cpu:.1f} s of CPU, {whole.mebibytes:.0f} MiB, {each * 1000:.0f} ms for each further episode"
        )


if __name__ == "__main__":
    main()
