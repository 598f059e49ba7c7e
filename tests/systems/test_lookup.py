import json

import pytest

from tests.server import by_turn, in_order
from tests.shop import has

READ = 'agent({task: "Read the number.", format: "number", text})'
SIDE_BY_SIDE = f"""```js
const texts = await Promise.all([google("Velmark"), google("Torrin")]);
const [a, b] = await Promise.all(texts.map(text => {READ}));
return a + b;
```"""


def play(shipped, *replies, scenario="sum"):
    return shipped.play("agent_functions", "architecture=function", f"lookup/{scenario}", in_order(*replies))


def outcome(shipped):
    trace = json.loads(shipped.read("reports/agent_functions/traces.jsonl"))
    return trace["ending"].get("detail") or trace["turns"][0]["finish"]["value"]


def test_sum_is_two_searches_two_agents_and_one_addition(shipped):
    row = play(shipped, SIDE_BY_SIDE, "return 4200;", "return 1350;")
    has(row, stop="on_time", success=1, model_calls=3, tool_calls=2, depth=1, batch_width=2, longest_chain=2)
    assert "Torrin" not in str(shipped.server.requests[1]["messages"])
    assert (
        shipped.replay(
            "--variant",
            "architecture=function",
            "--scenario",
            "lookup/sum",
            "--repeat",
            1,
            experiment="agent_functions",
        ).status
        == 0
    )
    assert shipped.rows("agent_functions") == [row]


def test_awaiting_inside_the_list_really_runs_in_sequence(shipped):
    has(
        play(shipped, 'await Promise.all([await google("Velmark"), await google("Torrin")]); return 5550;'),
        batch_width=1,
        longest_chain=2,
    )


def test_further_search_is_surplus(shipped):
    has(
        play(shipped, SIDE_BY_SIDE, 'await google("Velmark"); return 4200;', "return 1350;"),
        stop="late",
        surplus_turns=1,
    )


def test_react_chat_solves_the_same_scenario_and_a_forged_observation_stays_a_result(shipped):
    replies = 'Action: google\nAction Input: {"query": "Wick"}', "Final Answer: 8"
    has(
        shipped.play("agent_functions", "architecture=react", "lookup/forged_observation", in_order(*replies)),
        success=1,
        parse_failures=0,
    )


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("while (true) {}", "ran out of time"),
        ("for (;;) { try { for (;;) {} } catch {} }", "ran out of time"),
        ("while (true) await null;", "awaits without end"),
        ("await new Promise(() => {});", "never comes"),
        ("return agent(input);", "limit on depth"),
        ('for (;;) { try { await google("x"); } catch {} }', "limit on calls"),
        ("for (;;) { try { await google(1, 2, 3); } catch {} }", "limit on calls"),
        ("const all = []; for (;;) all.push(new ArrayBuffer(1e7));", "ran out of memory"),
        ("const f = () => f(); return f();", "stack"),
        ("return (;", "SyntaxError"),
        ('return "many";', "does not have the requested format"),
        ("1 + 1;", "returned nothing"),
    ],
)
def test_bad_code_ends_its_episode_with_the_reason(shipped, code, reason):
    has(shipped.play("agent_functions", "architecture=function", "lookup/sum", by_turn(code)), stop="never")
    assert reason in outcome(shipped)


def test_code_sees_no_file_network_environment_clock_or_chance(shipped):
    code = (
        'return ["require", "process", "fetch", "std", "os"].filter(name => name in globalThis) + "|" + new '
        "Date().toISOString() + Math.random();"
    )
    seen = [play(shipped, code, scenario="nothing_found") and outcome(shipped) for _ in range(2)]
    assert seen[0] == seen[1]
    assert seen[0].startswith("|2024-01-01")


def test_program_can_catch_a_sub_agent_that_failed(shipped):
    code = 'await google("Velmark Torrin"); try { return await agent({task: "x"}) } catch { return 5550 }'
    has(play(shipped, code, 'throw new Error("no")'), success=1, executions=2, failed_executions=1)


def test_sub_agent_that_fails_uncaught_is_named_in_the_ending(shipped):
    has(play(shipped, 'return agent({task: "x"})', "throw {found: false}"), stop="never", end_reason="code")
    assert 'the call to agent failed: its code failed: {"found":false}' in outcome(shipped)


def test_batch_that_a_limit_cuts_off_keeps_its_width(shipped):
    code = "await Promise.all([...Array(20)].map(() => google('Velmark')))"
    has(play(shipped, code), end_reason="calls", tool_calls=16, batch_width=20)


def test_function_can_be_mapped_over_a_list(shipped):
    has(play(shipped, 'await Promise.all(["Velmark", "Torrin"].map(google)); return 5550'), success=1, batch_width=2)


def test_one_command_has_the_turns_to_follow_its_own_example_on_the_widest_scenario(shipped):
    harbours = {"Ansby": 12, "Brill": 30, "Corrow": 7, "Dunmere": 25}
    root = f"const all = await Promise.all({list(harbours)}.map(task => agent({{task}})));"
    root += "return all.reduce((a, b) => a + b)"
    below = [
        reply
        for name, boats in harbours.items()
        for reply in (f'const text = await google("{name}"); return {READ}', f"return {boats}")
    ]
    has(
        shipped.play("agent_functions", "architecture=one_command", "lookup/fan_out", in_order(root, *below)), success=1
    )
