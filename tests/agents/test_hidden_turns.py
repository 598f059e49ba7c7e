"""The requests that the proxy writes itself, after it has answered a call."""

import json
import time

import pytest

from tests.apis import in_any_api
from tests.apps import ORDERS
from tests.server import Raw, by_turn, completion, in_order, turn_of
from tests.shop import SCENARIO, has, native

ASK = [{"role": "user", "content": "Order."}]
CHAT = {"messages": ASK, "tools": [{"type": "function", "function": {"name": name}} for name in ("order", "look")]}
RESPONSES = {"input": ASK, "tools": [{"type": "function", "name": "order"}]}
MESSAGES = {"max_tokens": 9, "messages": ASK, "tools": [{"name": "order", "input_schema": {"type": "object"}}]}
PATHS = {id(CHAT): "/chat/completions", id(RESPONSES): "/responses", id(MESSAGES): "/messages"}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}


def sending(app, request, **more):
    return app(f"json.dump(post({request | more!r}, {PATHS[id(request)]!r}), open('got.json', 'w'))")


def slowly(request):
    time.sleep(0.6)
    return [native(("look", {})), native(("look", {})), ORDERS, "Done."][turn_of(request)]


def test_timeout_of_the_app_is_for_one_turn_and_not_for_all_the_hidden_ones(app):
    shop = app("import socket\nsocket.setdefaulttimeout(2)\nprint(talk())")
    has(shop.play(slowly), success=1, model_calls=4)


IMPATIENT = f"""
import http.client
def ask(seconds):
    connection = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    key = {{"x-api-key": os.environ["OPENAI_API_KEY"]}}
    connection.request("POST", "/v1/chat/completions", json.dumps({CHAT!r}), key)
    return time.sleep(seconds) or connection.close() if seconds else connection.getresponse().read().decode()
ask(1.5)
"""


def test_retry_after_a_timeout_gets_the_answer_that_is_on_its_way(app):
    shop = app(IMPATIENT + "time.sleep(0.2)\nassert 'Done.' in ask(None)")
    has(shop.play(slowly), success=1, tool_calls=3)
    assert len(shop.server.requests) == 4


def test_app_that_gives_up_on_hidden_turns_is_not_scored(app):
    shop = app(IMPATIENT + "time.sleep(0.2)\nprint('Sorry.')")
    shop.server.reply = slowly
    assert "gave up on a request" in shop.record().err
    has(shop.rows()[0], stop="error")


ALLOWED = {"type": "allowed_tools", "tools": [{"type": "function", "name": "order"}]}


@pytest.mark.parametrize(
    ("request_", "forced", "lifted"),
    [
        (CHAT, "required", None),
        (RESPONSES, ALLOWED | {"mode": "required"}, ALLOWED | {"mode": "auto"}),
        (
            MESSAGES,
            {"type": "any", "disable_parallel_tool_use": True},
            {"type": "auto", "disable_parallel_tool_use": True},
        ),
    ],
)
def test_forced_choice_that_is_met_is_lifted_and_the_rest_of_it_stays(app, request_, forced, lifted):
    shop = sending(app, request_, tool_choice=forced)
    has(shop.play(in_any_api(by_turn(ORDERS, "Done."))), success=1)
    assert [request.get("tool_choice") for request in shop.server.requests] == [forced, lifted]


def test_custom_tool_is_given_its_text_and_the_result_names_the_calling_program(app):
    shop = sending(app, RESPONSES, tools=[{"type": "custom", "name": "look"}])
    call = {"type": "custom_tool_call", "call_id": "a", "name": "look", "input": "oven", "caller": {"id": "p"}}
    shop.play(in_order(Raw(body={"output": [call]}), Raw(body={"output": [SAID]})))
    result = {"type": "custom_tool_call_output", "call_id": "a", "output": "You see the oven.", "caller": {"id": "p"}}
    assert shop.server.requests[1]["input"][1:] == [call, result]


def test_hidden_request_goes_to_the_container_of_the_call(app):
    shop, use = sending(app, MESSAGES), {"type": "tool_use", "id": "a", "name": "order", "input": {}}
    shop.play(
        in_order(
            Raw(body={"content": [use], "container": {"id": "box"}}),
            Raw(body={"content": [{"type": "text", "text": "Done."}]}),
        )
    )
    assert shop.server.requests[1]["container"] == "box"


def test_app_gets_no_choice_that_was_emptied(app):
    shop, body = sending(app, CHAT, n=2), completion("Done.")
    body["choices"].append({**completion(ORDERS)["choices"][0], "index": 1})
    shop.play(Raw(body=body))
    assert [choice["message"]["content"] for choice in json.loads(shop.read("got.json"))["choices"]] == ["Done."]


def test_effort_of_the_experiment_leaves_the_schema_of_the_app(app):
    shape = {"type": "json_schema", "schema": {"type": "object"}}
    shop = sending(app, MESSAGES, output_config={"format": shape})
    shop.patch("harness.yaml", models={"low": {"name": "m", "reasoning_effort": "low"}})
    shop.experiment(models=["low"])
    shop.patch(SCENARIO, goal=None, solution=None)
    shop.play(in_any_api(by_turn("{}")))
    assert shop.server.requests[0]["output_config"] == {"format": shape, "effort": "low"}
