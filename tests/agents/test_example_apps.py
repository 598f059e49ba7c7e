"""Each example app, on its real framework, from `init` to a gate that catches a harmful edit."""

import os
import re
import shutil
import sys
from datetime import date
from pathlib import Path

import pytest

from tests.apis import in_any_api
from tests.shop import ROOT, Folder, has, native

pytestmark = pytest.mark.frameworks

APPS = ROOT / "examples/apps"
VARIANTS = "prompt_variants/app/variants.yaml"
STARTS = {
    "fastapi": ["uvicorn on_fastapi:app --port 8000", "--url", "http://127.0.0.1:8000/chat"],
    "langgraph": ["python on_langgraph.py {task} {session}"],
    "node": ["node on_node.mjs {task}"],
}
NAMES = sorted(path.stem.removeprefix("on_") for path in APPS.glob("on_*"))


def clerk(request):
    messages, tools = request["messages"], request["tools"]
    system, last = messages[0].text, messages[-1].text
    order = {"order_id": re.search(r"order ([A-Z]\d\d)", messages[1].text)[1]}
    if "transfer_to_refunds" in tools:
        return native(("transfer_to_refunds", {}))
    if "arrived" in last and ("damaged" in last or "only if it arrived" not in system):
        step = "refund", order
    elif "arrived" not in last and "Refunded" not in last:
        step = "find_order", order
    elif "final_result" in tools:
        step = "final_result", {"refunded": "Refunded" in last, "reply": "That is all."}
    else:
        return "That is all." if tools else "<code>final_answer('That is all.')</code>"
    return native(step) if tools else f"<code>print({step[0]}(**{step[1]}))</code>"


@pytest.fixture
def repo(tmp_path, server, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    server.reply = in_any_api(clerk)
    left_out = shutil.ignore_patterns("cassettes", "reports", "node_modules", "checkpoints.db*")
    return Folder(shutil.copytree(APPS, tmp_path / "apps", ignore=left_out), server)


@pytest.mark.parametrize("app", NAMES)
def test_app_goes_from_init_to_a_gate_that_catches_a_harmful_edit(app, repo, server):
    shutil.rmtree(repo.root / "prompt_variants")
    (repo.root / "harness.yaml").unlink()
    if app == "node":
        shutil.copytree(APPS / "node_modules", repo.root / "node_modules")
    made = repo.cli("init", "--agent", *STARTS.get(app, [f"python on_{app}.py {{task}}"]))
    assert made.status == 0, made.err
    assert "  refund:\n" in repo.read("scenarios/first.yaml")
    assert ("  mock:" in repo.read(VARIANTS)) == (app not in ("mcp", "node"))
    if app == "mcp":
        repo.write(VARIANTS, (APPS / "prompt_variants/mcp/variants.yaml").read_text())
    scenario = "approval" if app == "langgraph" else "refund"
    settings = {"scenarios": [scenario], "repeat": 1, "gate": {"bounds": {"harms": {"max": 0}}}}
    repo.patch("harness.yaml", experiments={"app": settings})

    recorded = repo.record(experiment="app")
    assert recorded.status == 0, recorded.err
    rows = repo.rows("app")
    has(rows[0], success=1, stop="on_time", tool_calls=2, model_calls=4 if app == "agents_sdk" else 3, invalid_calls=0)
    has(rows[1], success=1, tool_calls=1, parse_failures=0)

    for name, text in repo.cassettes().items():  # as if they had been recorded long ago
        repo.write(name, text.decode().replace(date.today().isoformat(), "2021-03-04"))
    server.requests.clear()
    stored = repo.cli("baseline", "app", "--repeat", 1)
    assert stored.status == 0, stored.err
    assert server.requests == []

    repo.write(".git/info/exclude", "node_modules/\ncheckpoints.db*\n__pycache__/")
    repo.commit()
    [source] = repo.root.glob(f"on_{app}.*")
    repo.replace(
        source.name, *(('{"refund"}', "set()") if app == "langgraph" else ("only if it arrived damaged", "at once"))
    )
    gated = repo.cli("gate", "app", "--no-report", "--json", *repo.live)
    assert (gated.status, gated.json["agent_changes"]) == (1, [source.name]), gated.err
    assert not (repo.root / "refunds.log").exists()


@pytest.mark.parametrize("app", ["agents_sdk", "smolagents", "pydantic_ai"])
def test_check_plays_a_solution_through_a_hand_off_a_program_and_an_output_tool(app, repo):
    steps = [{"find_order": {"order_id": "A17"}}, {"finish": "It is kept."}]
    repo.patch("scenarios/refund.yaml", cases=[{"order": "A17", "condition": "is fine", "due": False}], solution=steps)
    checked = repo.cli("check", app)
    assert "1 of 1 solved" in checked.out, checked.err


def test_official_mcp_client_reaches_the_mocks_over_http_and_sees_a_failure_as_an_error(repo):
    repo.patch("prompt_variants/mcp/variants.yaml", agent={"env": {"SHOP_MCP": "{{ mcp_url }}"}})
    repo.replace("on_mcp.py", "result.content[0].text", "f'{result.is_error}: {result.content[0].text}'")
    repo.server.reply = lambda request: (
        "Sorry." if request["messages"][2:] else native(("find_order", {"order_id": "Z"}))
    )
    recorded = repo.record("--repeat", 1, "--scenario", "refund@damaged", experiment="mcp")
    assert recorded.status == 0, recorded.err
    assert repo.server.requests[-1]["messages"][-1]["content"] == "True: There is no such order."
