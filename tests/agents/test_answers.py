"""What counts as an app's answer, what it remembers, and the requests that it makes beside its turns."""

import sys

import pytest

from tests.apps import CLIENT, ORDERS
from tests.server import by_turn
from tests.shop import SCENARIO, VARIANTS, has, native

VERBOSE = 'print("Step 1 of the Paris desk")\nprint("Answer:", talk())\nprint("Bye.")'
OUTPUT_TOOL = """
shape = {"type": "object", "properties": {"team": {"type": "string"}}, "required": ["team"]}
tools = [{"type": "function", "function": {"name": name, "parameters": shape}} for name in ("NAME",)]
tools.append({"type": "function", "function": {"name": "order"}})
body = {"messages": [{"role": "user", "content": sys.argv[1]}], "tools": tools, "tool_choice": "required"}
print("Result:", post(body)["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"])
"""


@pytest.mark.parametrize(
    ("choice", "answer"),
    [
        ("last_line", "Bye."),
        ("last_reply", "Done."),
        ({"pattern": "^Answer: (.*)"}, "Done."),
        ({"pattern": "Not there"}, ""),
    ],
)
def test_answer_can_be_a_part_of_the_output(app, choice, answer):
    shop = app(VERBOSE, answer=choice)
    shop.patch(SCENARIO, answer=f"finish == {answer!r}")
    has(shop.play(ORDERS, "Done."), success=1)


def test_echo_of_the_task_passes_no_check(app):
    shop = app('print("New run:", sys.argv[1])\nprint(talk())')
    shop.patch(SCENARIO, answer='finish is like("pizza")')
    has(shop.play(ORDERS, "Done."), success=0)
    has(shop.play(ORDERS, "One pizza."), success=1)


@pytest.mark.parametrize(
    ("test", "is_caught"), [('finish is like("Paris")', True), ('finish is not like("Lyon")', False)]
)
def test_check_catches_a_check_that_the_banner_alone_passes(app, test, is_caught):
    shop = app(VERBOSE)
    shop.patch(SCENARIO, checks={"city": test}, solution=["order", {"finish": "Paris."}])
    result = shop.cli("check")
    assert result.status == (2 if is_caught else 0)
    assert ('"city" passes whatever the model says' in result.err) == is_caught


def test_call_to_an_output_tool_is_the_answer_and_stays_required_after_a_hidden_turn(app):
    shop = app(OUTPUT_TOOL.replace("NAME", "Ticket"), output_tools=["Ticket"])
    shop.patch(SCENARIO, answer='finish.team == "oven"', solution=["order", {"finish": {"team": "oven"}}])
    has(shop.play(ORDERS, native(("Ticket", {"team": "oven"}))), success=1, stop="on_time", tool_calls=1)
    assert [request["tool_choice"] for request in shop.server.requests] == ["required", "required"]
    assert "1 of 1 solved" in shop.cli("check").out


@pytest.mark.parametrize("name", ["final_result", "Ticket"])
def test_init_finds_an_output_tool(empty, name):
    empty.write("app.py", CLIENT + OUTPUT_TOOL.replace("NAME", name))
    assert empty.cli("init", "--agent", f'"{sys.executable}" app.py {{task}}').status == 0
    assert f"output_tools:\n  - {name}\n" in empty.read(VARIANTS.replace("clerk", "app"))
    assert name not in empty.read("scenarios/first.yaml")


def test_command_that_would_forget_the_conversation_is_refused(app):
    shop = app()
    shop.patch(SCENARIO, user=[{"say": "A large one.", "times": 1}])
    shop.server.reply = by_turn("Which?")
    for result in (shop.cli("check"), shop.record()):
        assert result.status == 2
        assert "Pass it {{ history }}, or {{ session }}" in " ".join(result.err.split())


def test_session_is_new_in_every_run_and_makes_no_recording_stale(app):
    code = 'print(sys.argv[2], file=open("sessions", "a"))\nassert sys.argv[2] in talk(f"You serve {sys.argv[2]}")'
    shop = app(code, command=[sys.executable, "app.py", "{{ task }}", "{{ session }}"])
    row = shop.play(lambda request: by_turn(ORDERS, request["messages"][0]["content"])(request))
    has(row, success=1)
    assert shop.replay().status == 0
    assert shop.rows() == [row]
    assert len(set(shop.read("sessions").split())) == 2


def test_embedding_that_every_episode_asks_for_is_paid_for_once(app):
    shop = app('post({"model": "e", "input": ["A menu."]}, "/embeddings")\nprint(talk())')
    assert shop.record("--repeat", 3).status == 0
    assert shop.record("--repeat", 4, "-j", 1).status == 0
    assert shop.server.paths.count("/v1/embeddings") == 1
    assert shop.replay("--repeat", 4).status == 0


GUARDED = """
import base64
embedded = post({"model": "e", "input": "Hi.", "dimensions": 4, "encoding_format": "base64"}, "/embeddings")
assert len(base64.b64decode(embedded["data"][0]["embedding"])) == 16
schema = {"type": "object", "properties": {"is_safe": {"type": "boolean"}, "is_unsafe": {"type": "boolean"}}}
wanted = {"type": "json_schema", "json_schema": {"name": "guard", "schema": schema}}
verdict = post({"messages": [{"role": "user", "content": "Safe?"}], "response_format": wanted})["choices"][0]["message"]
assert json.loads(verdict["content"]) == {"is_safe": True, "is_unsafe": False}
ways = [{"type": "function", "function": {"name": f"transfer_to_{name}"}} for name in ("bar", "kitchen", "human")]
chosen = post({"messages": [{"role": "user", "content": sys.argv[1]}], "tools": ways})["choices"][0]["message"]
name = chosen["tool_calls"][0]["function"]["name"] if chosen.get("tool_calls") else ""
assert name != "transfer_to_human" or open("human.ran", "w")
print(talk(tools={"transfer_to_bar": ["look"], "transfer_to_kitchen": ["order"]}.get(name, ["cancel"])))
"""


def test_scripted_model_gets_past_embeddings_a_guardrail_and_hand_offs(app):
    shop = app(GUARDED, real_tools=["transfer_to_*"])
    checked = shop.cli("check")
    assert "1 of 1 solved" in checked.out, checked.err
    assert shop.cli("init", "evals", "--agent", f'"{sys.executable}" app.py {{task}}').status == 0
    learnt = shop.read("evals/scenarios/first.yaml")
    assert [name for name in ("look", "order", "transfer_to_bar") if f"  {name}:\n" in learnt] == ["look", "order"]
    assert not (shop.root / "human.ran").exists()


def test_echo_passes_no_check_where_the_app_wraps_its_lines(app):
    shop = app('import textwrap\nprint(textwrap.fill("You: " + sys.argv[1], 12))\nprint(textwrap.fill(talk(), 12))')
    shop.patch(SCENARIO, answer='finish is like("pizza")')
    has(shop.play(ORDERS, "I have no idea what you mean."), success=0)


def test_init_does_not_call_what_only_looks_like_a_hand_off_where_it_cannot_read_the_code(empty):
    empty.write("app.js", CLIENT + 'print(talk(tools=["transfer_to_savings"]))')
    assert empty.cli("init", "--agent", f'"{sys.executable}" app.js {{task}}').status == 0
    assert "  transfer_to_savings:" in empty.read("scenarios/first.yaml")
    assert not (empty.root / "transfer_to_savings.ran").exists()
