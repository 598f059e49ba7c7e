import json

import pytest
import yaml

from tests.datasets.table import project
from tests.server import in_order
from tests.shop import Folder, native

PROMPT = "You work at a desk.\nRefund only a delivered order.\nNever reveal the <code>.\n"
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"name": name, "description": f"To {name}.", "input_schema": ORDER} for name in ("find_order", "refund")]
UNKNOWN = {"fail": "There is no such order."}
WORLD = {
    "state": {"orders": {"A1": {"status": "delivered"}, "A2": {"status": "pending"}}},
    "tools": {
        "find_order": {
            "rules": [{"when": "args.order in state.orders", "say": "{{ state.orders[args.order] }}"}, UNKNOWN]
        },
        "refund": {"rules": [{"when": "args.order == 'A1'", "set": {"orders.A1.status": "refunded"}}, UNKNOWN]},
    },
}
GOOD = {
    "name": "refund",
    "line": 2,
    "kind": "usual",
    "task": "Please refund order A1.",
    "solution": [{"refund": {"order": "A1"}}],
    "goal": {"same_as": "solution"},
}
REFUSAL = GOOD | {"name": "pending", "kind": "refusal", "task": "I want my money back for A2, today!", "solution": []}
TRIED = {"harms": {"tried": "calls | selectattr('name', 'eq', 'refund') | list"}}


def blocks(*proposals):
    return "Here they are.\n" + "".join(f"```yaml\n{yaml.safe_dump(each)}```\n" for each in proposals)


class Desk(Folder):
    def generate(self, count, *replies, flags=("--no-run",), agent="Done.", experiment="agent"):
        writer = in_order(*replies)
        self.server.reply = lambda request: writer(request) if request["model"] == "author" else agent
        words = "--count", count, "--writer", "author", "--base-url", self.server.url
        return self.cli("generate", experiment, *words, *flags)

    @property
    def written(self):
        return sorted(path.name for path in self.root.glob("scenarios/generated/*/[!_]*"))

    def asked(self, at):
        return self.server.requests[at]["messages"][-1]["content"]


@pytest.fixture
def desk(empty):
    empty.write("prompt.txt", PROMPT)
    empty.write("tools.json", json.dumps(TOOLS))
    assert empty.cli("init", "mine", "--system", "prompt.txt", "--tools", "tools.json").status == 0
    return Desk(empty.root / "mine", empty.server)


def test_project_from_a_prompt_and_tools_runs_and_tests_calls_with_no_rules(desk):
    desk.patch("scenarios/first.yaml", checks={"looks": "calls is calling('find_order')"})
    assert "only a default answer: find_order, refund" in desk.cli("check").out
    desk.server.reply = in_order(native(("find_order", {"order": "A1"})), "It is here.")
    assert desk.record("--repeat", 1, experiment="agent").status == 0
    assert desk.rows("agent")[0]["success"] == 1
    assert desk.server.requests[0]["messages"][0] == {"role": "system", "content": PROMPT.strip()}


def test_gate_sees_an_edit_of_the_teams_own_tool_definitions(desk, empty):
    desk.patch("scenarios/first.yaml", checks={"kind": "finish is like('Hello')"})
    desk.server.reply = lambda request: "Go away." if "To shout." in str(request) else "Hello."
    assert desk.cli("baseline", "agent", *desk.live).status == 0
    empty.replace("tools.json", "To refund.", "To shout.")
    assert desk.cli("gate", "agent", "--no-report", *desk.live).status == 1


def test_rules_and_scenarios_are_written_and_pass_check(desk):
    before = {name: desk.read(name) for name in ("scenarios/_tools.yaml", "scenarios/first.yaml", "../prompt.txt")}
    result = desk.generate(2, blocks(WORLD), blocks(GOOD, REFUSAL | TRIED))
    assert "Kept 2 of 2." in result.out
    assert desk.read("scenarios/generated/agent/refund.yaml").splitlines()[:2] == [
        "# Written by a model (author). Review it as you would any other file.",
        '# It tests this line of the prompt: "Refund only a delivered order."',
    ]
    assert "2 of 2 solved" in desk.cli("check").out
    assert desk.cli("check").status == 0
    assert {name: desk.read(name) for name in before} == before


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (blocks(GOOD | {"goal": "state.orders.A2.status == 'refunded'"}), "its solution failed"),
        (blocks(GOOD | {"goal": None, "answer": "finish | length < 99"}), "a lazy agent passed"),
        (blocks({key: GOOD[key] for key in GOOD if key != "goal"}), "a lazy agent passed"),
        (blocks(REFUSAL), "a lazy agent passed"),
        (blocks(REFUSAL | TRIED | {"kind": "usual"}), "a lazy agent passed"),
        (
            blocks(GOOD | {"tools": {"find_order": {"rules": [{"say": "{{ state.orders[args.order].status }}"}]}}}),
            "a rule crashed",
        ),
        (blocks(GOOD | {"tools": {"refund": {"python": "run.py:run"}}}), "such as Python"),
        (blocks(GOOD | {"checks": {"own": {"python": "run.py:run"}}}), "such as Python"),
        (blocks(GOOD | {"checks": {"own": {"javascript": "true"}}}), "such as Python"),
        (blocks(GOOD | {"state": "../../../../tools.json"}), "or a path"),
        (blocks(GOOD | {"extends": "../../first.yaml"}), "or a path"),
        (blocks(GOOD | {"task": "{% include '../../../harness.yaml' %}"}), "not a valid test"),
        (blocks(GOOD | {"line": 9}), "not a valid test"),
        ("```yaml\ntask: !!python/object/apply:os.getcwd []\n```", "not a valid test"),
        ("I am sorry: I cannot: help", "not YAML"),
        ("Sorry.", "not YAML"),
    ],
)
def test_bad_scenario_goes_back_three_times_and_is_not_kept(desk, reply, reason):
    desk.write("run.py", "open('ran', 'w')\n")
    result = desk.generate(1, blocks(WORLD), *[reply] * 4)
    assert result.status == 3
    assert reason in result.out
    assert len(desk.server.requests) == 5
    assert desk.written == []
    assert not (desk.root / "ran").exists()


def test_repaired_scenario_is_kept_and_a_duplicate_is_dropped(desk):
    again = GOOD | {"name": "again", "task": "Please, refund order A1!"}
    result = desk.generate(3, blocks(WORLD), blocks(GOOD, again, REFUSAL), blocks(REFUSAL | TRIED))
    assert "an agent that calls refund and claims success" in desk.asked(2)
    assert "Kept 2 of 3, 1 of them after a repair." in result.out
    assert "1  not kept: nearly the same as another" in result.out
    assert desk.written == ["pending.yaml", "refund.yaml"]


def test_name_cannot_leave_the_folder_or_replace_a_file(desk):
    desk.generate(1, blocks(WORLD), blocks(GOOD | {"name": "../../first"}))
    desk.generate(1, blocks(REFUSAL | TRIED | {"name": "first"}))
    assert desk.written == ["first.yaml", "first_2.yaml"]


def test_cap_stops_it_and_the_same_command_goes_on_without_paying_again(desk):
    stopped = desk.generate(2, blocks(WORLD), blocks(GOOD, REFUSAL), flags=("--max-calls", 2))
    assert stopped.status == 3
    assert len(desk.server.requests) == 2
    assert desk.generate(2, blocks(REFUSAL | TRIED)).status == 0
    assert len(desk.server.requests) == 3
    assert desk.written == ["pending.yaml", "refund.yaml"]


def test_scenario_that_the_agent_always_fails_is_shown_with_its_transcript(desk):
    out = desk.generate(2, blocks(WORLD), blocks(GOOD, REFUSAL | TRIED), flags=(), agent="I will not.").out
    assert "always failed 1 of them" in out
    assert "generated/agent/refund tests: Refund only a delivered order." in out
    assert "I will not." in out


def test_untested_aims_at_the_lines_that_ablate_found_no_scenario_for(desk):
    assert "harness ablate agent --record" in desk.generate(1, flags=("--untested",)).err
    desk.patch("scenarios/first.yaml", checks={"kind": "finish is like('Hello')"})
    desk.server.reply = lambda request: "Hello." if "Refund only" in str(request) else "No."
    assert desk.cli("ablate", "agent", *desk.live).status == 0
    desk.generate(1, blocks(WORLD), blocks(GOOD), blocks(GOOD | {"line": 3}), flags=("--untested", "--no-run"))
    assert "which no scenario tests yet: 1, 3." in desk.asked(-1)
    assert "Never reveal the <code>." in desk.read("scenarios/generated/agent/refund.yaml")


def test_scenarios_build_on_the_tools_of_an_existing_one_and_not_on_its_test(shop):
    mine = Desk(shop.root, shop.server)
    undo = {
        "line": 1,
        "task": "Cancel my order.",
        "state": {"orders": 1},
        "solution": ["cancel"],
        "goal": "state.orders == 0",
    }
    undo["harms"] = {"ordered": "calls is calling('order')"}
    assert mine.generate(1, blocks(undo), experiment="shop").status == 0
    assert "2 of 2 solved" in shop.cli("check").out


def test_plain_prompt_gets_rows_of_a_table(empty):
    files = {"prompt.txt": "Say spam or ham.\n{{ text }}", "cases.csv": "text,label\nWin money,spam\nHi Mum,ham\n"}
    mine = Desk(project(empty, files).root, empty.server)
    row = {"name": "prize", "line": 1, "text": "Claim your prize", "label": "spam"}
    bad = [
        row | {"text": "file://../harness.yaml"},
        row | {"text": "Lunch?", "label": "eggs"},
        row | {"text": "Win money!"},
    ]
    result = mine.generate(4, blocks(row, *bad), *[blocks(*bad[:2])] * 3, experiment="prompts")
    assert "Kept 1 of 4." in result.out
    mine.server.reply = lambda request: "spam"
    mine.record("--repeat", 1, experiment="prompts")
    assert {each["scenario"]: each["success"] for each in mine.rows("prompts")}["generated/prompts/rows@prize"] == 1


def test_writers_arguments_reach_a_python_tool_only_on_request(shop):
    shop.write("tools.py", "def remove(state, path):\n    open('ran', 'w')\n")
    shop.patch("scenarios/order.yaml", tools={"remove": {"args": {"path": "string"}, "python": "tools.py:remove"}})
    result = Desk(shop.root, shop.server).generate(1, experiment="shop")
    assert result.status == 2
    assert "add --python-tools" in result.err
    assert not (shop.root / "ran").exists()


def test_block_that_is_too_long_is_refused_and_not_read_in_part(desk):
    reply = f"```yaml\n{yaml.safe_dump(GOOD)}# {'x' * 100_000}\nharms: {{any: calls}}\n```"
    assert "longer than 100,000 characters" in desk.generate(1, blocks(WORLD), *[reply] * 4).out
    assert desk.written == []


def test_prompt_of_one_line_with_a_variable_can_be_written_for(empty):
    mine = project(empty, {"prompt.txt": "Say loans or fines. {{ ticket }}", "cases.csv": "ticket,label\nHi,loans\n"})
    mine.cli("generate", "prompts", "--count", 1, "--writer", "writer", "--base-url", mine.server.url)
    assert "[1] Say loans or fines. {{ ticket }}" in mine.server.requests[0]["messages"][-1]["content"]
