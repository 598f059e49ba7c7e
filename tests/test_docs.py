import contextlib
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

from harness.common.wording import FAULTS
from harness.scorers.metrics import BUILT_IN
from tests.apps import CLIENT
from tests.server import turn_of
from tests.shop import ROOT, Folder, native

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block of code, which is a file if its path stands on the line before.
BLOCK = re.compile(r"^(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def librarian(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return "It is renewed until 4 May."
    return (
        native(("renew", {"card": "5512"})) if turn_of(request) or "5512" in last["content"] else "Your card, please?"
    )


def follow(page, folder, blocks=None):
    """Writes each file that the page shows, and runs each command and script."""
    for path, language, text in blocks or BLOCK.findall((ROOT / "docs" / page).read_text()):
        if path:
            folder.write(path, text)
        elif language == "python":
            with contextlib.chdir(folder.root):
                exec(text, {})
        for program, *words in map(shlex.split, text.splitlines() if language == "sh" else ()):
            if program == "cd":
                folder = Folder(folder.root / words[0], folder.server)
            elif program == "git":
                folder.git(*words)
            else:
                result = folder.cli(*words)
                assert result.status == 0, (words, result.err)
    return folder


def test_tutorial_and_the_examples_that_build_on_it_work(empty, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", empty.server.url)
    empty.server.reply = librarian
    mine = follow("tutorial.md", empty)
    assert {row["success"] for row in mine.rows("desk")} == {1}
    for page in (
        "checks",
        "ci",
        "endpoints",
        "experiments",
        "logs",
        "own-agents",
        "prompts",
        "python",
        "scenarios",
        "datasets",
    ):
        copy = follow(f"{page}.md", Folder(shutil.copytree(mine.root, empty.root / page), empty.server))
        result = copy.cli("check")
        assert result.status == 0, (page, result.err)
    tested = subprocess.run([sys.executable, "-m", "pytest"], cwd=empty.root / "ci", capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout


@pytest.mark.parametrize("way", range(3))
def test_readmes_ways_in_work(empty, monkeypatch, way):
    monkeypatch.setenv("OPENAI_BASE_URL", empty.server.url)
    empty.server.reply = lambda request: "loans"
    files = [block for page in ("tutorial", "logs") for block in BLOCK.findall((ROOT / f"docs/{page}.md").read_text())]
    empty.write("app.py", CLIENT + "print(talk())")
    commands = BLOCK.findall((ROOT / "README.md").read_text().partition("## Four ways in")[2])[[0, 2, 3][way]]
    folder = follow("", empty, [*(each for each in files if each[0].endswith((".txt", ".csv", ".jsonl"))), commands])
    assert folder.rows(["prompts", "app", "log"][way])[0]["success"] == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_command_reference_is_current():
    assert runpy.run_path(ROOT / "docs/write_cli_page.py")["text"]() == (ROOT / "docs/cli.md").read_text()


def test_every_fault_and_metric_is_documented():
    text = (ROOT / "docs/metrics.md").read_text()
    assert [name for name in (*FAULTS, *BUILT_IN) if f"`{name}`" not in text] == []


@pytest.mark.needs("actionlint")
def test_our_own_workflow_passes_actionlint():
    subprocess.run(["actionlint", ROOT / ".github/workflows/tests.yml"], check=True)
