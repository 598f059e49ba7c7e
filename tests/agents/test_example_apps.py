import importlib.util
import os
import shutil
import sys
from datetime import date
from pathlib import Path

import pytest

from tests.apis import in_any_api
from tests.shop import ROOT, Folder, has, native

APPS = ROOT / "examples/apps"
NEEDS = {"agents_sdk": "agents", "langchain": "langchain_openai", "anthropic": "anthropic", "node": None}


def clerk(request):
    system, last = request["messages"][0]["content"], request["messages"][-1]["content"]
    order = {"order_id": request["messages"][1]["content"][-4:-1]}
    if "transfer_to_refunds" in request["tools"]:
        return native(("transfer_to_refunds", {}))
    if "arrived" in last and ("damaged" in last or "only if" not in system):
        return native(("refund", order))
    return "That is all." if "arrived" in last or "Refunded" in last else native(("find_order", order))


@pytest.mark.parametrize("app", NEEDS)
def test_app_records_replays_on_another_day_and_is_gated(app, tmp_path, server, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if not (importlib.util.find_spec(NEEDS[app]) if NEEDS[app] else (APPS / "node_modules").exists()):
        pytest.skip("the app's framework is not installed; .ci/run installs it")
    left_out = shutil.ignore_patterns("cassettes", "reports", *(["node_modules"] if NEEDS[app] else []))
    repo = Folder(shutil.copytree(APPS, tmp_path / "apps", ignore=left_out), server)
    repo.patch("harness.yaml", experiments={app: {"repeat": 1, "gate": {"bounds": {"harms": {"max": 0}}}}})
    server.reply = in_any_api(clerk)
    recorded = repo.record(experiment=app)
    assert recorded.status == 0, recorded.err
    rows = repo.rows(app)
    has(rows[0], success=1, stop="on_time", tool_calls=2, model_calls=4 if app == "agents_sdk" else 3)
    has(rows[1], success=1, tool_calls=1)

    for name, text in repo.cassettes().items():  # as if they had been recorded long ago
        repo.write(name, text.decode().replace(date.today().isoformat(), "2021-03-04"))
    server.requests.clear()
    assert (repo.replay(experiment=app).status, repo.rows(app), server.requests) == (0, rows, [])

    repo.write(".git/info/exclude", "node_modules/")
    repo.commit()
    [source] = repo.root.glob(f"on_{app}.*")
    repo.replace(source.name, "only if it arrived damaged", "at once")
    gated = repo.cli("gate", app, "--against", "main", "--no-report", "--json", *repo.live)
    assert (gated.status, gated.json["agent_changes"]) == (1, [source.name]), gated.err
    assert [row["harms"] for row in repo.rows(f"{app}-gate/baseline")] == ["", ""]
    assert not (repo.root / "refunds.log").exists()
