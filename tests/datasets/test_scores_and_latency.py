import json
import re
import time

import pytest

from tests.datasets.table import asked, project
from tests.server import error, in_order

ONE = {"prompt.txt": "{{ text }}", "cases.csv": "text,reference\nkitten,sitting\n"}


@pytest.mark.parametrize(
    ("check", "score"),
    [
        ({"test": "(finish | length) / 10"}, 0.6),
        ({"python": "checks.py:close"}, 0.25),
        ({"javascript": "output.length / context.vars.reference.length"}, 6 / 7),
        ({"javascript": "checks.js:half"}, 0.5),
        ({"edit_distance": "{{ reference }}"}, 4 / 7),
        ({"similar": "{{ reference }}"}, 0.6),
        ({"judge": "It is close."}, 0.3),
    ],
)
def test_each_kind_of_check_gives_a_score_and_passes_from_its_min(empty, check, score):
    mine = project(empty, ONE)
    mine.write("checks.py", "def close(finish):\n    return 0.25, 'Far off.'\n")
    mine.write("checks.js", "exports.half = async () => ({score: 0.5, reason: 'Half.'});")
    mine.checks(right=None, near=check | {"min": 0.55})
    mine.experiment(judge="default", embedder="default")
    empty.server.embed = lambda text: [1, 0] if text == "kitten" else [3, 4]
    judged = json.dumps({"reason": "Not very.", "pass": True, "score": 0.3})
    mine.run(lambda request: judged if len(request["messages"]) > 1 else asked(request))
    assert float(mine.column("score:near")[0]) == pytest.approx(score)
    assert mine.column("check:near") == mine.column("success") == [int(score >= 0.55)]
    assert mine.column("model_calls") == [1]
    assert mine.replay("--repeat", 1, experiment="prompts").status == 0


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"javascript": "output.length"}, 'give the check a "min"'),
        ({"javascript": "output.length", "min": 0.5}, "Return a number from 0 to 1"),
        ({"javascript": "outptu.length > 1"}, "outptu is not defined"),
        ({"javascript": "output.length >"}, "SyntaxError"),
        ({"javascript": "while (true) {\n}"}, "needs more than"),
        ({"javascript": "require('fs').existsSync('x')"}, "needs Node"),
        ({"similar": "x"}, '"min: 0.8"'),
        ({"judge": "Fine.", "min": 7}, "from 0 to 1"),
    ],
)
def test_check_that_is_wrong_is_an_error_and_no_failure_of_the_agent(empty, monkeypatch, check, said):
    monkeypatch.setattr("harness.config.scripts.SECONDS", 0.1)
    mine = project(empty, ONE)
    mine.checks(own=check)
    result = mine.cli("check")
    assert result.status == 2
    assert said in result.err


def test_javascript_that_throws_on_the_answer_fails_the_check(empty):
    mine = project(empty, ONE)
    mine.checks(right=None, parsed={"javascript": "JSON.parse(output).ok"})
    mine.run("Sure!")
    assert mine.column("cause") == ["check:parsed"]


def scored(empty, prompt):
    """A project whose score is the model's answer, and which always passes."""
    table = "text\n" + "".join(f"case {at}\n" for at in range(40))
    mine = project(empty, {"prompt.txt": prompt, "cases.csv": table})
    mine.checks(quality={"test": "finish | float", "min": 0})
    mine.experiment(main_metric="score:quality")
    empty.server.reply = lambda request: "0.5" if "Hurry" in asked(request) else "0.9"
    mine.store_baseline()
    return mine


def test_gate_tests_a_score_as_it_goes_and_blame_finds_what_lowered_it(empty):
    mine = scored(empty, "Be kind.\n\nBe right.\n\n{{ text }}")
    empty.write("prompt.txt", "Be nice.\n\nBe right.\n\n{{ text }}")
    assert mine.gate().status == 0
    empty.write("prompt.txt", "Be nice.\n\nHurry.\n\n{{ text }}")
    result = mine.gate("--json")
    assert result.status == 1
    [rule] = [each for each in result.json["checks"] if each["metric"] == "score:quality"]
    assert rule["difference"] == pytest.approx(-0.4)
    assert "variance" in rule
    assert mine.cli("blame", "prompts", *mine.live, "--json").json["hunk"]["added"] == "Hurry."


def test_score_is_a_score_even_if_it_was_only_ever_0_or_1(empty):
    mine = project(empty, ONE)
    mine.checks(right=None, whole={"test": "1", "min": 0.5})
    mine.experiment(main_metric="score:whole")
    assert "was 1.00" in mine.run("x").out


def after(seconds, reply="ok"):
    return lambda request: time.sleep(seconds) or reply


def test_latency_is_replayed_and_leaves_out_retries(empty):
    mine = project(empty, ONE)
    replies = in_order(lambda request: error(429, "Wait", retry_after="1"), after(0.1))
    started = time.monotonic()
    printed = mine.run(lambda request: replies(request)(request)).out
    [latency] = mine.column("latency")
    assert 0.1 <= float(latency) <= time.monotonic() - started - 1
    assert "median latency" in printed
    summary = mine.replay("--repeat", 1, "--json", experiment="prompts").json["variants"][0]
    assert summary["latency"] == {"median": float(latency), "p95": float(latency)}


def test_older_recording_says_that_it_has_no_latency(empty):
    mine = project(empty, ONE)
    mine.run("ok")
    mine.write(mine.cassette, re.sub(r',"seconds":[\d.]+', "", mine.read(mine.cassette)))
    assert "hold no latency" in " ".join(mine.replay("--repeat", 1, experiment="prompts").out.split())
    assert mine.column("latency") == [""]


def test_gate_bounds_a_percentile_of_latency(empty):
    mine = project(empty, ONE)
    mine.experiment(gate={"bounds": {"latency_p95": {"max": 0.02}}})
    empty.server.reply = after(0.03, "sitting")
    mine.store_baseline("--repeat", 2)
    result = mine.gate()
    assert result.status == 1
    assert "95th percentile of latency is" in result.out


def test_slow_check_of_another_episode_is_no_part_of_the_latency(empty):
    mine = project(empty, {"prompt.txt": "{{ text }}", "cases.csv": "text\nquick\nslow\n"})
    released = empty.root / "released"
    mine.write(
        "checks.py",
        f"""\
        import pathlib, time
        def held(text):
            if text == "quick":
                pathlib.Path({str(released)!r}).touch()
                time.sleep(1.5)
            return True
        """,
    )
    mine.checks(held={"python": "checks.py:held"})

    def reply(request):
        while asked(request) == "slow" and not released.exists():
            time.sleep(0.01)
        return "ok"

    started = time.monotonic()
    mine.run(reply, "-j", 2)
    assert float(mine.column("latency")[1]) <= time.monotonic() - started - 1.4
