import os

import pytest

from tests.apis import in_any_api
from tests.apps import CLIENT, ORDERS, ran
from tests.server import Raw, by_turn, error, in_order
from tests.shop import SCENARIO, VARIANTS, Folder, has, native


def test_simulated_tool_never_runs_and_the_real_key_never_reaches_the_app(app, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-real-key-123")
    shop = app("print(talk(), 'sk-the-real-key-123' in str(os.environ))")
    has(shop.play(ORDERS, "Done."), success=1, stop="on_time", model_calls=2, tool_calls=1)
    assert (shop.server.requests[0]["model"], shop.server.headers[0]["authorization"]) == (
        "own",
        "Bearer sk-the-real-key-123",
    )
    assert (shop.replay().status, ran(shop), len(shop.server.requests)) == (0, [], 2)
    assert "Done. False" in shop.cli("show", "shop").out


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (["Done."], {"stop": "early"}),
        ([ORDERS, ORDERS, "Done."], {"stop": "late", "harms": "second_order"}),
        ([native(("look", {}))], {"stop": "never", "end_reason": "turns", "model_calls": 6}),
        ([native(("order", '{"a": ')), ORDERS, "Done."], {"parse_failures": 1, "success": 1}),
        ([native(("fly", {})), ORDERS, "Done."], {"invalid_calls": 1, "success": 1}),
    ],
)
def test_labels_are_those_of_the_loop(app, replies, expected):
    shop = app()
    has(shop.play(*replies), **expected)
    assert ran(shop) == []


def test_one_reply_may_mix_simulated_and_real_calls(app):
    shop = app(real_tools=["wa*"])
    has(shop.play(native(("look", {})), native(("order", {}), ("wave", {})), "Done."), success=1, tool_calls=2)
    results = [each["content"] for each in shop.server.requests[-1]["messages"] if each["role"] == "tool"]
    assert (results, ran(shop)) == (["You see the menu.", "Order 1 is placed.", "Really done."], ["wave"])
    assert "Really done." in shop.cli("show", "shop").out


def test_tool_that_is_neither_simulated_nor_real_is_an_error(app):
    shop = app()
    shop.server.reply = by_turn(native(("wipe", {})))
    result = shop.record()
    assert (result.status, '"wipe"' in result.err, "real_tools" in result.err, ran(shop)) == (3, True, True, [])


def test_prompt_and_tool_words_can_be_tried_without_editing_the_app(app):
    shop = app()
    shop.write("prompt_variants/clerk/patch.j2", "{{ original }} Be brief.")
    shop.patch(VARIANTS, prompt="patch.j2", tools={"order": {"about": "Reworded."}})
    shop.play(ORDERS, "Done.")
    sent = shop.server.requests[0]
    assert (sent["messages"][0]["content"], sent["tools"][0]["function"]["description"]) == (
        "You run a shop. Be brief.",
        "Reworded.",
    )


def test_users_answer_runs_the_command_again_with_the_hidden_turns_put_back(app):
    shop = app("print(talk(history=json.loads(os.environ['HISTORY'])))", env={"HISTORY": "{{ history }}"})
    shop.patch(SCENARIO, user=[{"when": "message is like('which')", "say": "Cheese."}])
    has(shop.play(native(("look", {})), "Which one?", ORDERS, "Done."), success=1, user_answers=1, model_calls=4)


def test_requests_made_side_by_side_replay_in_any_order(app):
    shop = app(
        "def one(n):\n    time.sleep(n * float(open('pace').read()) % 0.6)\n    return talk(task=str(n))\n"
        "print(list(ThreadPoolExecutor().map(one, (1, 2))))"
    )
    shop.write("pace", "0.2")
    shop.play(lambda request: request["messages"][-1]["content"])
    shop.write("pace", "0.35")
    assert shop.replay().status == 0
    assert "['1', '2']" in shop.cli("show", "shop").out


def test_varying_text_is_shown_with_a_mask_that_mends_it(app):
    shop = app("print(talk(f'This is request-{time.time_ns()} of today.'))")
    shop.record()
    stale = shop.replay()
    assert (stale.status, "+ This is request-" in stale.err) == (3, True)
    shop.patch(VARIANTS, agent={"mask": [stale.err.split("mask: ['")[1].split("']")[0]]})
    assert shop.replay().status == 0


def test_no_date_but_todays_is_masked(app):
    shop = app("print(talk('Returns end on 2020-01-31.'))")
    shop.record()
    shop.replace("app.py", "2020-01-31", "2020-02-28")
    assert shop.replay().status == 3


@pytest.mark.parametrize(
    ("code", "agent", "status", "words"),
    [
        ("", {"command": ["no-such-program"]}, 2, 'variants.yaml:1: "no-such-program" cannot be started'),
        ("", {"command": "python app.py"}, 2, "no shell reads this"),
        ("raise KeyError('lost setting')", {}, 3, "KeyError: 'lost setting'"),
        ("print('Hello')", {}, 3, "OPENAI_BASE_URL"),
        ("time.sleep(60)", {"deadline": 0.5}, 3, "deadline of 0.5 s"),
        ("while True: print('x' * 10000)", {}, 3, "printed more than"),
        ("post({}, '/files')", {}, 3, "does not serve POST /v1/files"),
        ("post({}, key='another')", {}, 3, "without this episode's key"),
    ],
)
def test_each_ordinary_failure_gets_its_cause(app, code, agent, status, words):
    shop = app(code, **agent)
    result = shop.record()
    assert (result.status, words in result.err, shop.server.requests) == (status, True, []), result.err


def test_crash_after_a_reply_is_the_agents(app):
    has(app("talk()\nsys.exit(1)").play(ORDERS, "Done."), stop="never", end_reason="exception")


def test_outage_is_no_fault_of_the_app_even_if_it_catches_it(app, quick_retries):
    shop = app("try:\n    talk()\nexcept SystemExit:\n    print('Sorry.')")
    shop.server.reply = by_turn(ORDERS, error(500, "down"))
    assert (shop.record().status, shop.rows()[0]["stop"]) == (3, "error")
    shop.server.reply = by_turn(ORDERS, "Done.")
    shop.server.requests.clear()
    assert (shop.record().status, len(shop.server.requests)) == (0, 1)


def test_command_runs_on_workers(app):
    shop = app()
    assert shop.record("--workers", 1).status == 0
    has(shop.rows()[0], success=1)


def test_init_learns_the_tools_of_an_app_without_calling_any_but_a_hand_off(empty):
    empty.write("app.py", CLIENT + "print(talk(tools=('order', 'transfer_to_boss')))")
    made = empty.cli("init", "evals", "--agent", "python app.py {task}")
    assert (made.status, ran(empty)) == (0, ["transfer_to_boss"]), made.err
    evals = Folder(empty.root / "evals", empty.server)
    assert "real_tools:\n  - transfer_to_boss" in evals.read("prompt_variants/app/variants.yaml")
    checked = evals.cli("check")
    assert (checked.status, "first.yaml:1: this is still to decide" in checked.out) == (0, True), checked.err
    empty.server.reply = by_turn(ORDERS, "Done.")
    assert evals.record("--repeat", 1, experiment="app").status == 0
    has(evals.rows("app")[0], tool_calls=1)


def test_init_makes_nothing_for_an_app_that_does_not_start(empty):
    result = empty.cli("init", "--agent", "python missing.py {task}")
    assert (result.status, "missing.py" in result.err, os.listdir(empty.root)) == (2, True, [])  # noqa: PTH208


def test_loop_speaks_the_messages_api_with_thinking_and_cache_counts(shop):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    first = {
        "content": [thinking, {"type": "tool_use", "id": "t1", "name": "order", "input": {}}],
        "usage": {
            "input_tokens": 3,
            "cache_creation_input_tokens": 40,
            "cache_read_input_tokens": 500,
            "output_tokens": 9,
        },
    }
    shop.model(api="messages")
    shop.write(VARIANTS, "prompt: system.j2\nreply: {format: tool_calls}")
    has(
        shop.play(
            lambda request: Raw(body=first) if len(request["messages"]) == 1 else in_any_api(lambda _: "Done.")(request)
        ),
        success=1,
        prompt_tokens=543,
    )
    assert (shop.server.paths[1], shop.server.requests[1]["messages"][1]["content"][0]) == ("/v1/messages", thinking)


def test_servers_error_that_the_app_hides_is_an_error_and_is_asked_again(app):
    shop = app("try:\n    print(talk())\nexcept SystemExit:\n    talk(task='A title?')")
    shop.server.reply = lambda request: "Pizza" if "title" in str(request) else error(400, "Not today.")
    assert (shop.record().status, shop.rows()[0]["stop"]) == (3, "error")
    shop.server.reply = by_turn(ORDERS, "Done.")
    assert (shop.record().status, shop.rows()[0]["success"]) == (0, 1)


def test_servers_error_that_the_app_got_past_is_not_paid_for_again(app):
    shop = app("try:\n    print(talk())\nexcept SystemExit:\n    print(talk())")
    has(shop.play(in_order(error(400, "Not today."), ORDERS, "Done.")), success=1)
    shop.server.requests.clear()
    assert (shop.record("--json").json["replayed_calls"], shop.rows()[0]["success"], shop.server.requests) == (3, 1, [])


def test_error_on_which_the_app_gave_up_is_asked_again_though_calls_came_before_it(app):
    shop = app("talk(task='One?')\ntalk(task='Two?')\nfor _ in range(2):\n    try: talk()\n    except SystemExit: pass")
    shop.server.reply = in_order("One.", "Two.", error(400, "Not today."))
    assert shop.record().status == 3
    shop.server.reply = by_turn("Done.")
    summary = shop.record("--json").json
    assert (summary["replayed_calls"], summary["live_calls"]) == (2, 2)


def test_full_context_after_the_first_request_is_the_agents_in_a_replay_too(app):
    shop = app()
    row = shop.play(ORDERS, error(400, "This model's maximum context length is 8192 tokens."))
    has(row, stop="never", end_reason="context")
    assert (shop.replay().status, shop.rows()) == (0, [row])


def test_stale_request_is_shown_against_the_recording_that_is_most_like_it(app):
    shop = app("talk(task='Bread?')\ntalk('You run a bank.', 'A loan?')")
    assert "has no recording" in shop.replay().err
    shop.play("Yes.")
    shop.replace("app.py", "Bread?", "Cake?")
    said = shop.replay().err
    assert ("- Bread?" in said, "loan" in said) == (True, False)
    shop.replace("app.py", "Cake?')", "Bread?')\ntalk('You run a bank.', 'A loan?')")
    assert "the recording ends too soon" in shop.replay().err


def test_request_whose_forerunner_never_comes_is_replayed_all_the_same(app):
    shop = app("talk(task='Bread?')\nprint(talk(task='Cake?'))")
    shop.play(lambda request: request["messages"][-1]["content"].upper())
    shop.replace("app.py", "talk(task='Bread?')", "")
    assert (shop.replay().status, "CAKE?" in shop.cli("show", "shop").out) == (0, True)


def test_route_that_the_app_got_past_does_not_excuse_its_crash(app):
    shop = app("try:\n    post({}, '/models')\nexcept SystemExit:\n    sys.exit(talk())")
    has(shop.play(ORDERS, "Done."), stop="never")
