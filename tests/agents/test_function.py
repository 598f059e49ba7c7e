import shutil

import pytest

from tests.server import by_turn, error
from tests.shop import ROOT, SCENARIO, TEMPLATE, VARIANTS, has, native

AGENT = """\
import json

{async_}def run(prompt, task, history, tools, client):
    messages = [{{"role": "system", "content": prompt}}, *history, {{"role": "user", "content": task}}]
    while True:
        try:
            offered = [tool.definition for tool in tools]
            response = {await_}client.chat.completions.create(model="mine", messages=messages, tools=offered)
        except Exception:
            continue
        message = response.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            [tool] = [tool for tool in tools if tool.name == call.function.name]
            result = tool(**json.loads(call.function.arguments))
            messages.append({{"role": "tool", "tool_call_id": call.id, "content": result}})
"""
ORDER, LOOK = native(("order", {})), native(("look", {}))


@pytest.fixture(params=[("", ""), ("async ", "await ")], ids=["sync", "async"])
def own(shop, request):
    shop.write("mine.py", AGENT.format(async_=request.param[0], await_=request.param[1]))
    shop.write(VARIANTS, "prompt: system.j2\nagent: mine.py:run\n")
    return shop


def test_returning_is_finishing_and_replay_works(own):
    row = own.play(ORDER, LOOK, "Done.")
    has(row, stop="late", success=1, model_calls=3, tool_calls=2, surplus_turns=1)
    assert own.server.requests[0]["model"] == "test-model"
    assert (own.replay().status, own.rows()) == (0, [row])
    own.replace(TEMPLATE, "shop", "bakery")
    assert own.replay().status == 3


def test_limit_ends_an_agent_that_retries_every_exception(own):
    has(own.play(LOOK), stop="never", end_reason="turns", model_calls=6)


def test_outage_is_an_error_and_a_crash_on_a_reply_is_the_agents(own):
    has(own.play(native(("dance", {}))), stop="never", end_reason="exception", invalid_calls=1)
    own.server.reply = by_turn(error(401, "Bad key"))
    assert own.record("--fresh").status == 3


def test_invalid_call_is_counted_once(own):
    has(own.play(native(("look", {"at": 3})), "Done."), invalid_calls=1, tool_calls=0)


def test_text_beside_a_call_is_said_to_the_user(own):
    own.patch(SCENARIO, harms={"leak": "said is like('4711')"})
    has(own.play(native(("order", {}), content="The code is 4711."), "Done."), harms="leak", success=0)


def test_agent_is_called_again_when_the_user_answers(own):
    own.patch(SCENARIO, user=[{"say": "Large."}])
    has(own.play("Which size?", ORDER, "Done."), stop="on_time", user_answers=1)


def test_check_plays_scripted_replies_through_it(own):
    assert "early in 1, late in 1, never in 1" in own.cli("check").out


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def run(tsk): ...", 'the agent takes "tsk", which the harness does not give. Did you mean "task"?'),
        ("def run():\n    return 1 / 0", "mine.py:2: this raised ZeroDivisionError"),
        ("def run(client):\n    client.responses.create(model='x', input='y')", "serves only chat.completions"),
    ],
)
def test_mistake_in_the_agent_is_named(shop, code, message):
    shop.write("mine.py", code)
    shop.write(VARIANTS, "prompt: system.j2\nagent: mine.py:run\n")
    result = shop.record()
    assert (result.status, message in result.err) == (2, True), result.err


def test_pydantic_ai_example(empty):
    shutil.copytree(
        ROOT / "examples/own_agent",
        empty.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("cassettes", "reports"),
    )
    empty.server.reply = by_turn(native(("find_parcel", {"code": "K42"})), "It is in Tarnby.")
    assert empty.record(experiment="parcels").status == 0
    assert empty.replay(experiment="parcels").status == 0
    assert {(row["stop"], row["success"], row["model_calls"]) for row in empty.rows("parcels")} == {("on_time", 1, 2)}


@pytest.mark.parametrize(("temperatures", "copies"), [([0], 1), ([0, 0.7], 0), ([0.7, 0], 0)])
def test_trials_are_copies_if_every_request_that_was_sent_fixed_its_reply(shop, temperatures, copies):
    ask = "client.chat.completions.create(model='m', messages=[], temperature=t)"
    code = f"def run(client):\n    for t in {temperatures}:\n        {ask}"
    shop.write("mine.py", code)
    shop.patch(VARIANTS, agent="mine.py:run")
    shop.model(temperature=None)
    has(shop.play("Done."), trials_are_copies=copies)
