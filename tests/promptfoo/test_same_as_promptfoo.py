import json
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from tests.promptfoo import endpoint
from tests.shop import Folder

SUITES = Path(__file__).with_name("suites")


def of_chat_completions(requests):
    """promptfoo spells the same request otherwise in Anthropic's API and in Gemini's."""
    own = [each for each in requests if "messages" in each and not each["model"].startswith(("claude", "grader"))]
    return [each for at, each in enumerate(own) if each not in own[:at]]


@pytest.mark.parametrize("name", ["assertions", "prompts", "providers", "images"])
def test_suite_sends_and_passes_what_it_does_in_promptfoo(empty, monkeypatch, name):
    shutil.copytree(SUITES / name, empty.root, dirs_exist_ok=True)
    monkeypatch.setenv("LOOPBACK", empty.server.url.removesuffix("/v1"))
    empty.server.reply, empty.server.embed = endpoint.reply, endpoint.embed
    made = empty.cli("init", "evals", "--promptfoo", "promptfooconfig.yaml")
    assert "Not brought over" not in made.out
    evals = Folder(empty.root / "evals", empty.server)
    result = evals.record(experiment="prompts")
    assert result.status == 0, result.err

    expected, passes = json.loads(empty.read("expected.json")), defaultdict(str)
    for row in evals.rows("prompts"):
        passes[row["model"], row["variant"]] += str(row["success"])
    assert list(passes.values()) == expected["passes"]
    ours, theirs = of_chat_completions(empty.server.requests), of_chat_completions(expected["requests"])
    assert [each for each in ours if each not in theirs] == []
    assert len(ours) == len(theirs)

    recorded = evals.rows("prompts")
    assert evals.replay(experiment="prompts").status == 0
    assert evals.rows("prompts") == recorded
