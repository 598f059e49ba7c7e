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

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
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
    how_to = [f"how-to/{name}" for name in ("ci", "cost-and-latency", "logs", "rag")]
    reference = ("apps", "checks", "datasets", "endpoints", "experiments", "gate", "prompts", "python", "scenarios")
    for page in [*how_to, *(f"reference/{name}" for name in reference)]:
        copy = follow(
            f"{page}.md", Folder(shutil.copytree(mine.root, empty.root / page.replace("/", "-")), empty.server)
        )
        result = copy.cli("check")
        assert result.status == 0, (page, result.err)
    tested = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=empty.root / "how-to-ci", capture_output=True, text=True
    )
    assert "2 passed" in tested.stdout, tested.stdout


@pytest.mark.parametrize("way", range(4))
def test_readmes_ways_in_work(empty, monkeypatch, way):
    monkeypatch.setenv("OPENAI_BASE_URL", empty.server.url)
    empty.server.reply = lambda request: "loans"
    files = [
        block for page in ("tutorial", "how-to/logs") for block in BLOCK.findall((ROOT / f"docs/{page}.md").read_text())
    ]
    empty.write("app.py", CLIENT + "print(talk())")
    empty.write(
        "promptfooconfig.yaml",
        "prompts: [file://short.txt]\nproviders: [openai:gpt-4o-mini]\n"
        "tests: [{vars: {ticket: Hi}, assert: [{type: equals, value: loans}]}]\n",
    )
    commands = BLOCK.findall((ROOT / "README.md").read_text().partition("## Ways in")[2])[[0, 1, 3, 4][way]]
    folder = follow("", empty, [*(each for each in files if each[0].endswith((".txt", ".csv", ".jsonl"))), commands])
    assert folder.rows(["prompts", "prompts", "app", "log"][way])[0]["success"] == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text())):
        if target.startswith("https://"):
            continue
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "word",
    ["dataset", "accuracy", "latency", "mock", "few-shot", "structured output", "RAG", "Azure", "merge conflict"],
)
def test_word_that_people_search_for_is_in_the_title_of_a_how_to_page(word):
    titles = [page.read_text().partition("\n")[0] for page in (ROOT / "docs/how-to").glob("*.md")]
    assert word.lower() in " ".join(titles).lower()


def test_index_leads_to_every_page():
    index, docs = (ROOT / "docs/README.md").read_text(), ROOT / "docs"
    pages = [page.relative_to(docs).as_posix() for page in docs.rglob("*.md")]
    assert [name for name in pages if f"]({name})" not in index] == ["README.md"]


def test_command_reference_is_current():
    assert runpy.run_path(ROOT / "docs/write_cli_page.py")["text"]() == (ROOT / "docs/reference/cli.md").read_text()


def test_every_fault_and_metric_is_documented():
    text = (ROOT / "docs/reference/metrics.md").read_text()
    assert [name for name in (*FAULTS, *BUILT_IN) if f"`{name}`" not in text] == []


@pytest.mark.needs("actionlint")
def test_our_own_workflow_passes_actionlint():
    subprocess.run(["actionlint", ROOT / ".github/workflows/tests.yml"], check=True)
