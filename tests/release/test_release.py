"""What each release wrote, and a program written against the first. Nothing in their folders is ever made anew."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import harness
from tests.shop import Folder

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
EXPERIMENTS = [("44679d8", "desk"), ("44679d8", "own"), ("373c447", "support"), ("373c447", "recorded")]


@pytest.fixture
def released(tmp_path, server, release):
    return Folder(shutil.copytree(HERE / release, tmp_path / release) / "project", server)


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def within(old, new):
    """Whether all that was there still is. Later releases may add keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


@pytest.mark.parametrize(("release", "experiment"), EXPERIMENTS)
def test_released_cassettes_replay_to_the_same_table_and_are_not_rewritten(released, experiment):
    before = released.cassettes()
    result = released.record(experiment=experiment)
    assert result.status == 0, result.err
    assert released.server.requests == []
    assert released.cassettes() == before
    old, new = (table(released.root / folder / experiment / "episodes.csv") for folder in ("../runs", "reports"))
    for row in old:
        if row["scenario"] == "support/desk@cancel":  # the release blamed the limit on turns for a false claim
            row["cause"] = "false_claim"
    assert within(old, new)


@pytest.mark.parametrize(("release", "run"), [*EXPERIMENTS, ("44679d8", "desk-gate")])
def test_released_run_folder_opens_whole(released, run):
    folder = released.root.parent / "runs" / run
    assert within(json.loads((folder / "summary.json").read_text("utf-8")), harness.open_run(folder).summary)
    assert released.cli("show", folder).status == 0
    assert released.cli("report", folder).status == 0


@pytest.mark.parametrize(("release", "experiment"), EXPERIMENTS)
def test_released_run_folder_serves_as_a_baseline(released, experiment):
    result = released.cli("gate", experiment, "--against", f"../runs/{experiment}", "--no-report", "--json")
    assert result.status == 0, result.err
    assert result.json["unchanged"]
    assert result.json["yardstick_changes"] == []


@pytest.mark.parametrize(("release", "experiment"), EXPERIMENTS)
def test_released_run_folder_can_be_written_again(released, experiment):
    assert released.replay("--out", f"../runs/{experiment}", experiment=experiment).status == 0


@pytest.mark.parametrize("release", ["373c447"])
def test_released_labels_still_fit_their_transcripts(released):
    stored = json.loads(released.read("../runs/support/summary.json"))["judge"]
    assert stored["checked"]
    assert released.replay("--json", experiment="support").json["judge"] == stored


@pytest.mark.parametrize("release", ["44679d8"])
def test_program_written_against_the_release_still_runs(released, pytester):
    released.commit()
    pytester.runpytest_subprocess(released.root / "program.py").assert_outcomes(passed=3)
