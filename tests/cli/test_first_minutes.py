import asyncio
import importlib.metadata
import json
import os
import subprocess
import sys
import zipfile

import jsonschema
import pytest
import yaml

import harness
from tests.server import by_turn
from tests.shop import DONE, ORDER, ROOT, Folder, call, gives_up_if


def test_init_makes_a_project_that_checks_and_runs_with_no_key(empty):
    assert empty.cli("init", "mine").status == 0
    mine = Folder(empty.root / "mine/scenarios", empty.server)  # commands find the project from below
    assert mine.cli("check").status == 0
    result = mine.cli("run", "stopping")
    assert (result.status, "0 calls live" in result.out) == (0, True)
    assert "smollm2-1.7b" in empty.read("mine/reports/stopping/report.html")


def test_init_overwrites_nothing(empty):
    empty.write(".gitignore", "mine")
    assert ".gitignore was already there" in empty.cli("init").out
    empty.write("harness.yaml", "edited")
    assert (empty.cli("init").status, empty.read(".gitignore"), empty.read("harness.yaml")) == (2, "mine", "edited")


def test_editor_schemas_accept_every_shipped_file_and_reject_a_mistyped_key(empty):
    empty.cli("init")
    for name, pattern in json.loads(empty.read(".vscode/settings.json"))["yaml.schemas"].items():
        validator = jsonschema.Draft7Validator(json.loads(empty.read(name)))
        for path in ROOT.glob(pattern):
            validator.validate(yaml.safe_load(path.read_text()))
        assert not validator.is_valid({"tusk": 1})


def test_wheel_holds_all_that_init_and_a_report_need(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(*tmp_path.glob("*.whl")).extractall(tmp_path / "site")
    for words in (["init"], ["run", "stopping"]):
        subprocess.run(
            [sys.executable, "-m", "harness", *words],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": "site"},
            check=True,
            capture_output=True,
        )
    assert (tmp_path / "reports/stopping/report.html").exists()


def test_help_imports_nothing_heavy():
    code = (
        "import sys, harness.cli; print({'openai', 'pandas', 'scipy', 'matplotlib', 'pydantic', "
        "'jinja2'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_run_folder_has_the_promised_columns_and_keys(shop):
    shop.two_tones()
    shop.server.reply = by_turn(ORDER, DONE)
    summary = shop.record("--json").json
    assert shop.read("reports/shop/episodes.csv").startswith(
        "experiment,model,variant,scenario,trial,stop,success,goal_met,harms,surplus_turns,model_calls,tool_calls,"
        "parse_failures,repaired_replies,invalid_calls,mixed_replies,prompt_tokens,completion_tokens,tone,"
    )
    assert summary == json.loads(shop.read("reports/shop/summary.json"))
    assert [summary[key] for key in ("format", "episodes", "errors", "live_calls", "replayed_calls")] == [1, 2, 0, 4, 0]
    assert (
        summary["variants"][1].items()
        >= {"variant": "tone=brisk", "model": "default", "episodes": 1, "success": 1}.items()
    )


def test_output_from_scripted_replies_says_so(shop):
    assert "The replies are scripted" in shop.record().out


def test_show_prints_an_episode_and_keeps_its_text_inert(shop):
    shop.play(call("look", at="[bold]\x1b[2J"), ORDER, ORDER, DONE)
    out = shop.cli("show", "reports/shop", "--stop", "late").out
    for part in (
        r"You see the [bold]\x1b[2J.",
        "orders: 0 -> 1",
        "met here",
        "turn 3, agent [surplus]",
        "harm    second_order",
    ):
        assert part in out
    assert 'No episode here has the stop "early"' in shop.cli("show", "shop", "--stop", "early").err


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("summary.json", '"format": 1', '"format": 2', "Upgrade"),
        ("traces.jsonl", '"turns"', '"turns', "traces.jsonl:1"),
    ],
)
def test_damaged_or_later_run_folder_is_named(shop, file, old, new, message):
    shop.play(DONE)
    shop.replace(f"reports/shop/{file}", old, new)
    assert message in shop.cli("show", "shop").err


def test_python_api_works_inside_a_running_event_loop(shop):
    shop.two_tones(repeat=8)
    shop.server.reply = gives_up_if("brisk")

    async def notebook_cell():
        return harness.Project(shop.root).run("shop", record=True, base_url=shop.server.url, report=False)

    run = asyncio.run(notebook_cell())
    assert run.episodes.groupby("tone")["success"].mean().to_dict() == {"brisk": 0, "plain": 1}
    assert harness.open_run(run.folder).compare("tone=plain", "tone=brisk")["verdict"] == "regressed"
    assert "tone=brisk is worse" in run.write_report().read_text()
    with pytest.raises(harness.HarnessError, match="stale"):
        harness.Project(shop.root).run("shop", repeat=9, report=False)


def test_version_is_printed(empty):
    assert empty.cli("--version")[:2] == (0, f"prompt-harness {importlib.metadata.version('prompt-harness')}\n")
