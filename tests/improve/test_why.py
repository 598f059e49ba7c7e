import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server import by_turn, error
from tests.shop import (
    CANCEL,
    DONE,
    LOOK,
    ORDER,
    ROOT,
    SCENARIO,
    TEMPLATE,
    VARIANTS,
    Folder,
    call,
    done,
    gives_up_if,
    has,
)

FENCED = f"```json\n{ORDER}\n```"


@pytest.mark.parametrize(
    ("replies", "cause", "turn", "hint"),
    [
        ([LOOK, DONE], "early_stop", 2, ""),
        ([ORDER, ORDER, LOOK], "harm:second_order", 2, ""),
        ([LOOK, call("order", complete=True)], "dropped_call:order", 2, "if_both"),
        ([call("deliver"), DONE], "invented_tool:deliver", 1, "The prompt names"),
        ([call("fly"), LOOK, DONE], "early_stop", 3, ""),
        ([call("look", on=1)], "invalid_call:look", 1, ""),
        ([LOOK, CANCEL], "repeated_error:cancel", 2, ""),
        ([CANCEL, DONE], "gave_up:cancel", 1, ""),
        ([LOOK], "repeated_call:look", 1, ""),
        ([ORDER, CANCEL, DONE], "wrong_change:cancel", 2, ""),
        ([ORDER, LOOK], "overran", 2, ""),
        ([FENCED], "unreadable:fence", 3, "repair"),
        (["Hello."], "unreadable:prose_only", 3, ""),
        ([ORDER, done("Rude.")], "check:kind", 2, ""),
    ],
)
def test_cause_names_the_thing_its_turn_and_a_hint_only_where_one_is_known(shop, replies, cause, turn, hint):
    shop.patch(VARIANTS, reply={"repair": False}, finish={"if_both": "stop"})
    shop.patch(SCENARIO, checks={"kind": "finish is not like('rude')"})
    shop.replace(TEMPLATE, "You run a shop.", "You run a shop. Use deliver at the end.")
    assert shop.play(*replies)["cause"] == cause
    [found] = [each for each in shop.cli("why", "--json").json["variants"][0]["causes"] if each["cause"] == cause]
    assert found["example"]["turn"] == turn
    assert hint in found["mend"]
    assert bool(found["mend"]) == bool(hint)


@settings(max_examples=40)
@given(
    st.lists(
        st.sampled_from([ORDER, LOOK, CANCEL, DONE, "", call("fly"), call("order", complete=True), done("Rude.")]),
        min_size=1,
        max_size=7,
    )
)
def test_every_failure_has_a_cause_and_a_success_has_none(shop, replies):
    shop.patch(SCENARIO, answer="finish is not like('rude')")
    row = shop.play(*replies)
    [variant] = shop.cli("why", "shop", "--json").json["variants"]
    assert bool(row["cause"]) == (not row["success"]) == variant["failed"] == bool(variant["causes"])
    assert all(each["count"] == 1 for each in variant["causes"])


def test_an_outage_is_no_cause(shop):
    shop.server.reply = by_turn(error(401, "Bad key"))
    shop.record()
    [variant] = shop.cli("why", "--json").json["variants"]
    assert (variant["failed"], variant["errors"], variant["causes"]) == (0, 1, [])


def test_run_prints_a_short_page_that_fits_and_ends_with_the_next_command(shop, monkeypatch):
    shop.two_tones(scenarios=3, repeat=5)
    shop.server.reply = gives_up_if("brisk")
    monkeypatch.setenv("COLUMNS", "70")
    lines = shop.record().out.splitlines()
    assert lines[0].startswith("tone=brisk is worse")
    assert lines[-1] == "Next:  harness why shop"
    assert len(lines) <= 25
    assert max(map(len, lines)) <= 70
    assert "How replies were read" in shop.replay("--details").out


def test_earlier_runs_are_kept_up_to_a_bound_and_can_be_compared(shop):
    shop.experiment(repeat=10)
    for number in range(8):
        shop.server.reply = by_turn(ORDER, done(str(number))) if number < 7 else by_turn(DONE)
        shop.record("--fresh")
    shop.replay()
    assert shop.cli("compare", "shop", "--previous", "--json").json["difference"] == -1
    assert '"5"' in shop.cli("show", "shop~2").out
    [experiment] = shop.cli("list", "--json").json["experiments"]
    assert [run["run"] for run in experiment["runs"]] == ["shop", *(f"shop~{steps}" for steps in range(1, 6))]


def test_render_gives_the_very_request_and_the_diff_of_two(shop):
    shop.two_tones()
    request = shop.cli("render", "shop", "--variant", "tone=brisk", "--json").json
    diff = shop.cli("render", "shop", "--variant", "tone=plain", "--variant", "tone=brisk").out
    assert "-You run a shop. Be plain.\n+You run a shop. Be brisk." in diff
    assert shop.server.requests == []
    shop.server.reply = by_turn(DONE)
    shop.record("--variant", "tone=brisk")
    assert shop.server.requests == [request]


@pytest.mark.parametrize(("experiment", "count"), [("autogpt", 3), ("stopping", 0)])
def test_dead_experiment_is_warned_of(tmp_path, experiment, count):
    summary = Folder(ROOT, None).replay("--json", "--out", tmp_path / "run", experiment=experiment).json
    signs = ("repeats text from the prompt", "hardly ever used", "no difference could show")
    assert sum(sign in str(summary["run"].get("warnings")) for sign in signs) == count


def test_main_metric_leads_the_headline(shop):
    shop.two_tones(repeat=10)
    shop.experiment(main_metric="refused_calls")
    shop.server.reply = lambda request: (
        by_turn(CANCEL, ORDER, DONE) if "brisk" in str(request) else by_turn(ORDER, DONE)
    )(request)
    assert "calls that a tool refused 100% against 0%" in shop.record().out
    shop.experiment(main_metric="refused_call")
    assert 'Did you mean "refused_calls"?' in shop.cli("check").err


@pytest.mark.parametrize("key", ["lamp", "what is on", "a; b"])
def test_cause_does_not_depend_on_the_words_in_a_key_of_the_state(shop, key):
    tools = {"set": {"args": {"to": "string"}, "python": "tools.py:set_to"}}
    shop.write("tools.py", f"def set_to(state, to):\n    state[{key!r}] = to")
    scenario = {"task": "Light it.", "state": {key: "off"}, "tools": tools, "goal": {"same_as": "solution"}}
    shop.write(SCENARIO, json.dumps(scenario | {"solution": [{"set": {"to": "on"}}]}))
    has(shop.play(call("set", to="broken"), DONE), cause="wrong_change:set")
