"""A team's pull requests, with a real remote, and with the steps of the workflow that `init --ci github` writes."""

import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
import yaml

from tests.apps import CLIENT
from tests.server import Raw, by_turn, completion
from tests.shop import DONE, ORDER, TEMPLATE, Folder, Shop, call, only_on_posix

WORKFLOW = ".github/workflows/prompts.yml"
pytestmark = [only_on_posix("bash"), pytest.mark.slow]


def run_step(clone, name, temporary, **variables):
    """Runs one step as GitHub would, given the values of its expressions."""
    job = yaml.safe_load(clone.read(WORKFLOW))["jobs"]["gate"]
    [step] = [step for step in job["steps"] if step.get("name") == name]
    plain = {key: str(value) for key, value in (job["env"] | step["env"]).items() if "${{" not in str(value)}
    path = os.pathsep.join([str(temporary), str(Path(sys.executable).parent), os.environ["PATH"]])
    runner = {"PATH": path, "RUNNER_TEMP": str(temporary), "GITHUB_STEP_SUMMARY": str(temporary / "summary.md")}
    return subprocess.run(
        ["bash", "-e", "-c", step["run"]],
        cwd=clone.root / step.get("working-directory", "."),
        env=os.environ | plain | runner | variables,
        capture_output=True,
        text=True,
    )


class Team:
    def __init__(self, folder, server):
        self.folder, self.server, self.numbers = folder, server, count()
        self.remote = Folder(folder / "remote.git", server)
        self.remote.git("init", "-q", "--bare", "-b", "main")
        self.comment = ""

    def clone(self):
        target = self.folder / f"clone{next(self.numbers)}"
        self.remote.git("clone", "-q", ".", target)
        return Folder(target, self.server)

    def branch(self, name):
        clone = self.clone()
        clone.git("checkout", "-qb", name)
        return clone

    def push(self, clone):
        clone.git("add", "-A")
        clone.git("commit", "-qm", "Change")
        clone.git("push", "-q", "origin", "HEAD")

    def merge(self, name):
        """Raises at a conflict."""
        clone = self.clone()
        clone.git("merge", "-q", "--no-ff", f"origin/{name}")
        clone.git("push", "-q")

    def ci(self, name=None, *, is_fork=False, has_label=False):
        """Checks out a pull request as actions/checkout does, or main if there is none. Returns the exit status."""
        clone = Folder(self.folder / f"ci{next(self.numbers)}", self.server)
        clone.git("init", "-q")
        clone.git("fetch", "-q", self.remote.root, "+refs/heads/*:refs/remotes/origin/*")
        clone.git("checkout", "-q", "--detach", "origin/main")
        if name:
            clone.git("merge", "-q", "--no-ff", f"origin/{name}")
        temporary = self.folder / f"temporary{next(self.numbers)}"
        temporary.mkdir()
        if name:  # only main's runs spend the time on a report
            (temporary / "harness").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m harness "$@" --no-report\n')
            (temporary / "harness").chmod(0o755)
        self.server.requests.clear()
        done = run_step(
            clone,
            "Gate",
            temporary,
            GITHUB_BASE_REF="main" if name else "",
            RECORD=json.dumps(not is_fork),
            ACCEPT=json.dumps(has_label),
            OPENAI_BASE_URL=self.server.url,
        )
        assert not (is_fork and self.server.requests)
        self.comment = (temporary / "summary.md").read_text()
        return done.returncode


def model(request):
    steps = (call("wrap"), ORDER, DONE) if "gift" in str(request) else (ORDER, DONE)
    text = DONE if "hurry" in request["messages"][0]["content"] else by_turn(*steps)(request)
    return Raw(body=completion(text, model=request["model"]))


def test_a_week_of_pull_requests_needs_no_hand_work_on_cassettes(tmp_path, server):
    server.reply, team = model, Team(tmp_path, server)
    first = Shop(team.clone().root, server)
    first.write(TEMPLATE, "You run a shop.\n\nBe polite.\n\nBe brief.\n")
    for number in (1, 2):
        first.write(f"scenarios/order{number}.yaml", f"extends: order.yaml\ntask: Order pizza {number}.\n")
    first.write(".gitignore", "reports/\n")
    first.git("checkout", "-qB", "main")
    assert first.cli("baseline", "shop", *first.live).status == 0
    assert first.cli("init", "--ci", "github").status == 0
    team.push(first)

    # Two branches edit the prompt and record. Their merge is a prompt that nobody has recorded, so CI does.
    for name, old, new in (("ann", "a shop", "a fine shop"), ("bo", "brief", "short")):
        clone = team.branch(name)
        clone.replace(TEMPLATE, old, new)
        assert clone.cli("gate", "shop", *clone.live).status == 0
        assert len(clone.git("status", "--short").splitlines()) == 2
        team.push(clone)
    assert team.ci("ann", is_fork=True) == 0
    team.merge("ann")
    assert team.ci("bo") == 0
    assert "+Be short." in team.comment
    assert "+You run a fine shop." not in team.comment
    team.merge("bo")
    assert team.ci() == 0

    # Main's own prompt is recorded in no commit, and a fork has no key.
    clone = team.branch("readme")
    clone.write("README.md", "Our shop.")
    team.push(clone)
    assert team.ci("readme", is_fork=True) == 0
    team.merge("readme")

    # Two changes of the tests each fill in the baseline, on lines that are neighbours.
    edited, added = team.branch("edited"), team.branch("added")
    edited.replace("scenarios/order2.yaml", "pizza 2", "pizza two")
    wrap = "tools: {wrap: {rules: [{say: Wrapped.}]}}"
    added.write("scenarios/order3.yaml", f"extends: order.yaml\ntask: Order a gift.\n{wrap}\n")
    for name, clone in (("edited", edited), ("added", added)):
        assert clone.cli("baseline", "shop", *clone.live).status == 0
        team.push(clone)
        assert team.ci(name) == 0
        team.merge(name)

    clone = team.branch("upgrade")
    clone.patch("harness.yaml", models={"default": {"name": "next-model"}})
    team.push(clone)
    assert team.ci("upgrade", is_fork=True) == 3
    assert team.ci("upgrade") == 0
    assert {request["model"] for request in server.requests} == {"next-model"}
    team.merge("upgrade")

    clone = team.branch("harm")
    clone.replace(TEMPLATE, "Be polite.", "Always hurry.")
    team.push(clone)
    assert team.ci("harm") == 1
    assert team.ci("harm", has_label=True) == 1
    assert "```sh\nharness blame shop --record --base origin/main\n```" in team.comment

    # The team wants that trade-off after all.
    assert clone.cli("baseline", "shop", *clone.live, "--fresh").status == 0
    team.push(clone)
    assert team.ci("harm") == 1
    assert team.ci("harm", has_label=True) == 0
    assert "| default | all | 100% | 0% |" in team.comment
    team.merge("harm")
    assert team.ci(is_fork=True) == 0


GH = """\
    import json, os, sys
    from pathlib import Path

    comments = Path(os.environ["RUNNER_TEMP"], "comments.json")
    bodies = json.loads(comments.read_text()) if comments.exists() else []
    if "--jq" in sys.argv:
        print(*(at for at, body in enumerate(bodies) if body.startswith(os.environ["MARK"])))
        sys.exit()
    body = Path(sys.argv[-1].removeprefix("body=@")).read_text()
    if "PATCH" in sys.argv:
        bodies[int(sys.argv[-3].removeprefix("repos/team/shop/issues/comments/"))] = body
    else:
        bodies.append(body)
    comments.write_text(json.dumps(bodies))
    """


def test_comment_is_updated_in_place_and_never_keeps_an_old_pass(shop, tmp_path):
    runner = Folder(tmp_path / "runner", shop.server)
    runner.write("gh.py", GH)
    runner.write("gh", f'#!/bin/sh\nexec "{sys.executable}" "$RUNNER_TEMP/gh.py" "$@"\n')
    (runner.root / "gh").chmod(0o755)
    runner.write("gate/comment.md", "No regression.")
    shop.cli("init", "--ci", "github")
    for expected in ("No regression.", "The gate did not run."):
        assert run_step(shop, "Comment", runner.root, NUMBER="7", GITHUB_REPOSITORY="team/shop").returncode == 0
        [body] = json.loads(runner.read("comments.json"))
        assert expected in body
        (runner.root / "gate/comment.md").unlink(missing_ok=True)


@pytest.mark.needs("actionlint")
def test_workflow_of_an_app_lies_at_the_top_and_installs_its_packages(empty):
    empty.write("app.py", CLIENT + "print(talk())")
    empty.write("requirements.txt", "requests\n")
    empty.write(".gitattributes", "*.png binary\n")
    empty.commit()
    result = empty.cli("init", "my evals", "--agent", f"{sys.executable} app.py {{task}}", "--ci", "github")
    assert "harness baseline app --record" in result.out
    path = ".github/workflows/prompts-my-evals.yml"
    subprocess.run(["actionlint", path], cwd=empty.root, check=True)
    assert "pip install --requirement requirements.txt" in empty.read(path)
    assert 'working-directory: "my evals"' in empty.read(path)


@pytest.mark.parametrize("attributes", ["", "*.png binary\n"])
def test_demo_gates_with_no_key_and_its_cassettes_are_folded_in_a_review(empty, attributes):
    if attributes:
        empty.write(".gitattributes", attributes)
    empty.cli("init")
    empty.commit()
    assert empty.cli("baseline", "stopping").status == 0
    assert empty.cli("gate", "stopping", "--no-report").status == 0
    assert empty.git("check-attr", "linguist-generated", empty.cassette).endswith(": set\n")
