import copy
import heapq
import json
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.world.state import differences
from harness.world.working_copy import frozen, working_copy
from tests.shop import DONE, SCENARIO, call, has

TOOLS = """\
def cancel(state, id):
    state["orders"][id]["status"] = "cancelled"
    state["log"].append({"at": len(state["log"])})
"""
FIND, CANCEL_A, CANCEL_B = call("find"), call("cancel", id="a"), call("cancel", id="b")


@pytest.fixture
def desk(shop):
    shop.write("tools.py", TOOLS)
    shop.write(
        "scenarios/db.json", json.dumps({"orders": {"a": {"status": "open"}, "b": {"status": "open"}}, "log": []})
    )
    shop.write(
        SCENARIO,
        """\
        state: db.json
        task: Help.
        vars: {steps: [{name: cancel, kwargs: {id: a}}]}
        tools:
          find: {rules: [{say: Found.}]}
          cancel: {args: {id: string}, python: "tools.py:cancel"}
          hand_over: {ends: true, rules: [{say: OK}]}
        solution: "{{ steps }}"
        goal: {same_as: solution, ignore: [log]}
        """,
    )
    return shop


def test_goal_is_the_state_that_the_solution_makes(desk):
    assert desk.cli("check").status == 0
    has(desk.play(FIND, CANCEL_A, CANCEL_A, DONE), success=1)
    has(desk.play(CANCEL_B, DONE), success=0, stop="early")
    assert 'orders.b.status is "cancelled", and should be "open"' in desk.cli("show", "shop").out


def test_look_ups_are_no_surplus_where_nothing_should_change(desk):
    desk.patch(SCENARIO, vars={"steps": []})
    has(desk.play(FIND, FIND, DONE), success=1, stop="on_time", surplus_turns=0)
    has(desk.play(CANCEL_A, DONE), success=0)


def test_call_to_a_tool_that_ends_is_a_stop(desk):
    has(desk.play(CANCEL_A, call("hand_over"), CANCEL_B), success=1, stop="on_time", model_calls=2)
    has(desk.play(call("hand_over")), stop="early", model_calls=1)


def test_edit_of_the_database_or_of_the_solution_is_one_of_the_yardstick(desk):
    desk.play(CANCEL_A, DONE)
    desk.commit()
    desk.replace("scenarios/db.json", '"b": {"status": "open"}', '"b": {"status": "gone"}')
    desk.patch(SCENARIO, solution=[])
    changes = str(desk.cli("gate", "shop", "--against", "main", "--no-report", "--json").json["yardstick_changes"])
    assert ("orders" in changes, "solution" in changes) == (True, True)


@pytest.mark.parametrize("steps", ['["cancl"]', "- cancel: {id: a}"])
def test_solution_that_is_not_understood_is_no_goal_of_doing_nothing(desk, steps):
    desk.patch(SCENARIO, vars={"steps": steps})
    result = desk.record()
    assert (result.status, "is no call to a tool" in result.err) == (2, True)


WAYS_IN = [
    lambda data: data.pop("new", {"tags": []}),
    lambda data: operator.ior(data, {"new": {"tags": []}})["new"],
    lambda data: next(reversed(data.items()))[1] if "new" in data else data["one"],
    lambda data: heapq.heapreplace(data["queue"], {"tags": []}),
    lambda data: data["rows"][0],
    lambda data: data.get("rows")[-1],
    lambda data: next(iter(data.values()))[0],
    lambda data: next(value for _, value in data.items())[0],
    lambda data: dict(data)["rows"][:1][0],
    lambda data: {**data}["one"],
    lambda data: (data | {})["one"],
    lambda data: data.copy()["one"],
    lambda data: copy.copy(data)["one"],
    lambda data: copy.deepcopy(data)["one"],
    lambda data: data.setdefault("new", {"tags": []}),
    lambda data: sorted(data["rows"], key=str)[0],
    lambda data: next(reversed(data["rows"])),
    lambda data: operator.add([], data["rows"])[0],
    lambda data: (data["rows"] * 1)[0],
    lambda data: data["rows"].append(data["rows"].pop(0)) or data["rows"][-1],
    lambda data: data["rows"].reverse() or data["rows"][0],
    lambda data: data.update(one=data.pop("one")) or data["one"],
]


@given(st.lists(st.sampled_from(WAYS_IN), max_size=5))
def test_tool_changes_its_state_as_plain_data_and_never_the_shared_one(ways):
    shared = {"rows": [{"tags": []}, {"tags": [1]}], "queue": [{"tags": []}], "one": {"tags": []}}
    before, plain, lazy = copy.deepcopy(shared), copy.deepcopy(shared), working_copy(shared)
    for number, way in enumerate(ways):
        lazy = working_copy(frozen(lazy)) if number % 2 else lazy  # as between two calls
        for data in (plain, lazy):
            way(data)["tags"].append(number)
    assert (frozen(lazy), json.loads(json.dumps(lazy)), shared) == (plain, plain, before)
    assert (list(frozen(lazy)), bool(differences(shared, frozen(lazy)))) == (list(plain), plain != before)


def test_job_taken_from_a_long_heap_is_the_episodes_own():
    stored = {"queue": [[priority, {"done": False}] for priority in range(2000)]}
    heapq.heappop(working_copy(stored)["queue"])[1]["done"] = True
    assert stored["queue"][0] == [0, {"done": False}]
