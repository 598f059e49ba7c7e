"""What release 44679d8 wrote, and a program written against it. Nothing under project/ or runs/ is ever made anew."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import harness
from tests.shop import Folder

HERE = Path(__file__).parent


@pytest.fixture
def released(tmp_path, server):
    shutil.copytree(HERE / "runs", tmp_path / "runs")
    return Folder(shutil.copytree(HERE / "project", tmp_path / "project"), server)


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


@pytest.mark.parametrize("experiment", ["desk", "own"])
def test_released_cassettes_replay_to_the_same_table_and_are_not_rewritten(released, experiment):
    before = released.cassettes()
    result = released.record(experiment=experiment)
    assert (result.status, released.server.requests, released.cassettes()) == (0, [], before), result.err
    assert within(
        table(HERE / "runs" / experiment / "episodes.csv"), table(released.root / f"reports/{experiment}/episodes.csv")
    )


@pytest.mark.parametrize("run", ["desk", "own", "desk-gate"])
def test_released_run_folder_opens_whole(released, run):
    folder = released.root.parent / "runs" / run
    assert within(json.loads((folder / "summary.json").read_text("utf-8")), harness.open_run(folder).summary)
    assert [released.cli(command, folder).status for command in ("show", "report")] == [0, 0]


def test_released_run_folder_serves_as_a_baseline(released):
    result = released.cli("gate", "desk", "--against", "../runs/desk", "--no-report", "--json")
    assert (result.status, result.json["unchanged"]) == (0, True), result.err


def test_program_written_against_the_release_still_runs(released, pytester):
    released.commit()
    pytester.runpytest_subprocess(released.root / "program.py").assert_outcomes(passed=3)
