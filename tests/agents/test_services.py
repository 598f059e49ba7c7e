"""An HTTP service as the agent, started by the harness or as a black box."""

import json
import socket
import sys
import threading
import time

import psutil
import pytest

from tests.apps import CLIENT, ORDERS, ran
from tests.server import Raw, Server, by_turn, turn_of
from tests.shop import SCENARIO, VARIANTS, has, only_on_posix

SERVICE = """
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
print(os.getpid(), file=open("pids", "a"), flush=True)
sessions = {}

def order():
    open("order.ran", "w")

def reply_to(got):
    messages = sessions.setdefault(got.get("session_id"), [{"role": "system", "content": "You run a shop."}])
    messages.append({"role": "user", "content": got["text"]})
    body = {"model": "own", "messages": messages, "tools": [{"type": "function", "function": {"name": "order"}}]}
    while messages.append(reply := post(body)["choices"][0]["message"]) or reply.get("tool_calls"):
        messages.append({"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": order()})
    return reply["content"]

def respond(got):
    return 200, "application/json", json.dumps({"reply": reply_to(got)})

def afterwards():
    pass

class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        status, kind, text = respond(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())
        afterwards()

    def log_message(self, *_):
        pass
"""
SERVE = '\nThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Chat).serve_forever()'
HTTP = {
    "url": "http://127.0.0.1:{{ port }}/chat",
    "body": {"session_id": "{{ session }}", "text": "{{ task }}"},
    "answer": "response.reply",
    "late": 0,
}
STREAMS = """
def respond(got):
    tokens = [{"type": "token", "text": word + " "} for word in reply_to(got).split()]
    data = [*map(json.dumps, [{"type": "status", "text": "Busy."}, *tokens]), "[DONE]"]
    return 200, "text/event-stream", "".join(f"data: {each}\\r\\n\\r\\n" for each in data)
"""


@pytest.fixture
def service(app):
    def with_code(code="", http=None, **agent):
        command = [sys.executable, "app.py", "{{ port }}"]
        settings = {"command": command, "http": HTTP | (http or {}), "mock": {"order": "app.py:order"}, **agent}
        return app(SERVICE + code + SERVE, **settings)

    return with_code


def pids(shop):
    return list(map(int, shop.read("pids").split()))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def with_a_question(shop):
    shop.patch(SCENARIO, user=[{"when": 'message is like("which")', "say": "A large one."}], answer='finish == "Done."')
    shop.server.reply = by_turn("Which?", ORDERS, "Done.")
    return shop


@pytest.mark.parametrize("words", [["-j", 2], ["-j", 1, "--workers", 2]])
def test_few_processes_serve_many_conversations_and_none_is_left(service, words):
    shop = with_a_question(service())
    recorded = shop.record("--repeat", 6, *words)
    assert recorded.status == 0, recorded.err
    rows = shop.rows()
    assert [(row["success"], row["model_calls"]) for row in rows] == [(1, 3)] * 6
    assert len(pids(shop)) <= 2
    assert shop.replay("--repeat", 6).status == 0
    assert shop.rows() == rows
    assert len(shop.server.requests) == 18
    assert list(filter(is_running, pids(shop))) == []
    assert ran(shop) == []


@pytest.mark.parametrize(("code", "answer"), [("", "response.reply"), (STREAMS, "selectattr('type'")])
def test_init_finds_the_port_the_fields_and_the_answer(empty, code, answer):
    empty.write("app.py", CLIENT + SERVICE + code + SERVE)
    made = empty.cli("init", "--agent", f'"{sys.executable}" app.py 8000', "--url", "http://127.0.0.1:8000/chat")
    assert made.status == 0, made.err
    assert answer in empty.read("prompt_variants/app/variants.yaml")
    empty.patch("scenarios/first.yaml", answer='finish == "All done."', user=[{"when": "not calls", "say": "Go on."}])
    empty.server.reply = by_turn("Shall I?", ORDERS, "All done.")
    assert empty.record("--repeat", 1, experiment="app").status == 0
    has(empty.rows("app")[0], success=1, tool_calls=1)


def test_session_that_the_service_chooses_is_sent_back(service):
    code = """
def respond(got):
    got.setdefault("session_id", uuid.uuid4().hex)
    return 200, "application/json", json.dumps({"reply": reply_to(got), "id": got["session_id"]})
"""
    shop = with_a_question(service(code, {"body": {"session_id": "{{ previous.id }}", "text": "{{ task }}"}}))
    assert shop.record("--repeat", 2, "-j", 1).status == 0
    assert [row["model_calls"] for row in shop.rows()] == [3, 3]


def test_service_that_is_told_of_no_conversation_is_refused(service):
    result = with_a_question(service(http={"body": {"text": "{{ task }}"}})).record()
    assert result.status == 2
    assert "Put {{ session }} or {{ history }}" in result.err


@pytest.mark.parametrize(
    ("code", "http", "message"),
    [
        (
            "sys.exit('No database.')",
            {},
            "exited with status 1 before it was ready. The end of its standard error:\n  No database.",
        ),
        ("time.sleep(60)", {}, "was not ready after 2 s: nothing listens at its {{ port }}."),
        ("", {"ready": "/health"}, "GET /health answers 501"),
        ("", {"answer": "response.text"}, 'It sent: {"reply": "Done."}'),
        ("", {"answer": None}, "response is more than an answer"),
        ("", {"answer": "events | join"}, "is no stream of events"),
        (STREAMS, {"answer": "events | select('string') | join"}, "finds no answer in the service's events"),
        ("respond = lambda got: (422, 'text/plain', 'No field q.')", {}, 'answered 422: No field q. Check "body"'),
        (
            "respond = lambda got: (200, 'application/json', '{}')",
            {},
            "answered, and no request had reached the harness",
        ),
    ],
)
def test_service_that_cannot_be_used_gets_its_cause_and_is_not_scored(service, code, http, message):
    shop = service(code, http, deadline=2 if "sleep" in code or "ready" in http else 60)
    assert message in shop.record("--repeat", 3, "-j", 1).err
    assert [row["stop"] for row in shop.rows()] == ["error"] * 3
    assert len(pids(shop)) == 1
    assert not is_running(pids(shop)[0])


@pytest.mark.parametrize(
    ("failure", "reason"), [("os._exit(3)", "exception"), ("time.sleep(60)", "deadline"), ("1 / 0", "exception")]
)
def test_service_that_dies_or_hangs_fails_that_episode_alone(service, failure, reason):
    code = f"""
def respond(got):
    text = reply_to(got)
    if "bad" in got["text"]:
        {failure}
    return 200, "application/json", json.dumps({{"reply": text}})
"""
    shop = service(code, deadline=3 if reason == "deadline" else 60)
    shop.patch(SCENARIO, task="Order a {{ kind }} pizza.", cases=[{"kind": kind} for kind in ("fine", "bad", "good")])
    assert shop.record("-j", 1).status == 0
    assert [(row["success"], row["end_reason"]) for row in shop.rows()] == [(1, ""), (0, reason), (1, "")]
    assert len(shop.server.requests) == 6


def test_death_that_an_earlier_episode_caused_is_not_the_next_ones_failure(service):
    code = """
def respond(got):
    text = reply_to(got)
    if len(sessions) > 1:
        os._exit(1)
    return 200, "application/json", json.dumps({"reply": text})
"""
    shop = service(code)
    assert shop.record("--repeat", 3, "-j", 1).status == 0
    assert [row["success"] for row in shop.rows()] == [1, 1, 1]
    assert len(shop.server.requests) == 6


def test_late_call_belongs_to_its_own_episode(service):
    code = """
def afterwards():
    time.sleep(0.3)
    post({"messages": [{"role": "user", "content": "Write a title."}]})
"""
    shop = service(code, {"late": None})
    shop.server.reply = lambda request: by_turn(ORDERS, "Done.")(request) if "tools" in request else "A title."
    shop.patch(SCENARIO, answer='finish == "Done."')
    assert shop.record("--repeat", 2, "-j", 1).status == 0
    assert [(row["success"], row["model_calls"]) for row in shop.rows()] == [(1, 3), (1, 3)]


def test_late_call_of_one_scenario_is_not_charged_to_the_next(service):
    code = """
def afterwards():
    if "twice" in list(sessions.values())[-1][1]["content"]:
        time.sleep(0.4)
        order()
"""
    shop = service(code, {"late": None})
    shop.patch(SCENARIO, task="Order {{ how }}.", cases=[{"how": how} for how in ("once", "twice", "gladly")])
    assert shop.record("-j", 1).status == 0
    assert [row["harms"] for row in shop.rows()] == ["", "second_order", ""]


def test_call_that_comes_during_the_next_episode_is_not_counted_in_it(service):
    code = """
def respond(got):
    for earlier in list(sessions.values())[-1:]:  # the title of the last conversation comes only now
        post({"messages": [{"role": "user", "content": "Write a title for: " + earlier[1]["content"]}]})
    return 200, "application/json", json.dumps({"reply": reply_to(got)})
"""
    shop = service(code)
    shop.patch(SCENARIO, task="Order a pizza {{ how }}.", cases=[{"how": "once"}, {"how": "gladly"}])
    result = shop.record("-j", 1)
    assert result.status == 3
    assert 'set "late"' in result.err
    assert "Write a title" not in str(shop.server.requests)


def test_service_that_always_quotes_what_was_an_earlier_task_is_not_refused(service):
    code = """
def respond(got):
    post({"messages": [{"role": "user", "content": "An example: Order a pizza once."}]})
    return 200, "application/json", json.dumps({"reply": reply_to(got)})
"""
    shop = service(code)
    shop.patch(SCENARIO, task="Order a pizza {{ how }}.", cases=[{"how": how} for how in ("once", "gladly", "now")])
    shop.server.reply = lambda request: by_turn(ORDERS, "Done.")(request) if "tools" in request else "Fine."
    assert shop.record("-j", 1).status == 0
    assert [row["model_calls"] for row in shop.rows()] == [3, 3, 3]


def test_result_that_a_service_has_cached_does_not_fail_its_later_episodes(service):
    shop = service("import functools\norder = functools.cache(order)")
    assert shop.record("--repeat", 3, "-j", 1).status == 0
    assert [row["success"] for row in shop.rows()] == [1, 1, 1]


def test_service_that_answers_without_waiting_for_the_model_is_not_scored(service):
    code = """
import socket
def respond(got):
    socket.setdefaulttimeout(0.3)
    try:
        return 200, "application/json", json.dumps({"reply": reply_to(got)})
    except OSError:
        return 200, "application/json", json.dumps({"reply": "Sorry."})
"""
    shop = service(code)
    shop.server.reply = lambda request: time.sleep(1.5) or "Done."
    assert "gave up on a request" in shop.record().err


def test_service_that_never_stops_making_calls_is_an_error(service):
    code = "def afterwards():\n    while post({'input': [str(time.time())]}, '/embeddings'): time.sleep(0.1)"
    assert "was still making calls 3 s after" in service(code, {"late": 2}, deadline=3).record().err


def test_calls_of_the_start_are_paid_for_once_are_no_turns_and_replay_with_any_episode(service):
    code = "post({'input': ['A menu.']}, '/embeddings')\npost({'messages': [{'role': 'user', 'content': 'Ping.'}]})"
    shop = service(code)
    shop.server.reply = lambda request: by_turn(ORDERS, "Done.")(request) if "tools" in request else "Pong."
    shop.patch(SCENARIO, cases=[{"id": name} for name in "abcd"])
    assert shop.record("-j", 2).status == 0
    assert [row["model_calls"] for row in shop.rows()] == [2] * 4
    assert len(shop.server.requests) == 2 + 4 * 2
    assert shop.replay("--scenario", "order@d").status == 0
    assert shop.cli("check").status == 0
    shop.replace("app.py", "A menu.", "A new menu.")
    assert '+ input: "A new menu."' in shop.replay().err


def test_with_a_fixed_port_there_is_one_process_and_a_stranger_on_it_is_refused(service):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = str(stranger.getsockname()[1])
        shop = service(http={"url": f"http://127.0.0.1:{port}/chat"}, command=[sys.executable, "app.py", port])
        assert "Another program already listens" in shop.record().err
    assert shop.record("--repeat", 3, "-j", 3).status == 0
    assert len(pids(shop)) == 1


def test_limit_ends_an_episode_and_the_next_one_is_served(service):
    shop = service()
    shop.server.reply = by_turn(ORDERS)
    assert shop.record("--repeat", 2, "-j", 1).status == 0
    assert [(row["end_reason"], row["model_calls"]) for row in shop.rows()] == [("turns", 6)] * 2


@only_on_posix("SIGKILL")
def test_service_ends_even_if_the_harness_is_killed(service):
    shop, asked = service(), threading.Event()
    shop.server.reply = lambda request: asked.set() or time.sleep(5)
    with shop.spawn("run", "shop", *shop.live) as process:
        assert asked.wait(60)
        process.kill()
    for _ in range(200):
        if not is_running(pids(shop)[0]):
            break
        time.sleep(0.1)
    assert not is_running(pids(shop)[0])


@pytest.fixture
def box(shop, monkeypatch):
    """The shop's agent is a second loopback server, whose requests are the service's."""
    monkeypatch.setenv("DESK_TOKEN", "made-up-7f3a9c1e5b")
    with Server() as remote:
        http = {
            "url": remote.url,
            "headers": {"Authorization": "Bearer {{ env.DESK_TOKEN }}"},
            "body": {"id": "{{ session }}", "messages": "{{ history + [{'role': 'user', 'content': task}] }}"},
            "answer": "response.choices[0].message.content",
        }
        shop.write(VARIANTS, json.dumps({"agent": {"http": http}}))
        shop.write(
            "harness.yaml", "experiments: {shop: {prompt: clerk, repeat: 1, gate: {bounds: {success: {min: 1}}}}}"
        )
        shop.write(SCENARIO, "task: Hello.\nanswer: finish == 'Welcome.'")
        remote.reply, shop.remote = by_turn("Welcome."), remote
        yield shop
        remote.shutdown()


def test_black_box_is_asked_only_when_recording_and_its_calls_are_unknown(box):
    assert box.cli("check").status == 0
    assert box.cli("render", "shop").status == 2
    assert box.replay().status == 3
    assert box.remote.requests == []
    assert "its real tools run" in box.record().err
    has(box.rows()[0], success=1, model_calls="", tool_calls="", cost="")
    assert box.remote.headers[0]["authorization"] == "Bearer made-up-7f3a9c1e5b"
    assert b"made-up" not in box.cassettes()[box.cassette]
    assert box.cli("run", "shop").status == 0
    assert len(box.remote.requests) == 1


def test_gate_always_asks_a_black_box_afresh(box):
    assert box.cli("baseline", "shop", "--repeat", 1, "--record").status == 0
    box.commit()
    box.write("README.md", "Nothing else has changed here.")
    assert box.cli("gate", "shop", "--no-report").status == 2
    assert box.cli("gate", "shop", "--no-report", "--record").status == 0
    box.remote.reply = by_turn("Go away.")
    assert box.cli("gate", "shop", "--no-report", "--record").status == 1


def test_conversation_with_a_black_box_is_never_half_replayed(box):
    assert box.record().status == 0
    box.patch(SCENARIO, user=[{"say": "Thanks.", "times": 1}])
    assert box.record().status == 0
    assert list(map(turn_of, box.remote.requests)) == [0, 0, 1]
    assert box.remote.requests[1]["id"] == box.remote.requests[2]["id"]


def test_error_of_a_black_box_is_not_scored(box):
    box.remote.reply = by_turn(Raw(503, "Down."))
    result = box.record()
    assert result.status == 3
    assert "answered 503: Down." in result.err


def test_black_box_cannot_take_a_scenario_with_tools(box):
    box.patch(SCENARIO, tools={"order": {"rules": [{"say": "OK"}]}})
    assert "the tools of a black box cannot be simulated" in box.record().err
    assert box.remote.requests == []
