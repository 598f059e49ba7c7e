import gzip
import json
import random
import socket
import threading
import time

import pytest

from tests.server import DROP, Raw, Server, by_turn, completion, error, in_order
from tests.shop import DONE, LOOK, ORDER, SCENARIO, VARIANTS, has, native

pytestmark = pytest.mark.usefixtures("quick_retries")
PASSING = [
    error(429, "Slow down"),
    error(500, "Oops"),
    Raw(502, "<html>Bad gateway</html>"),
    Raw(503, [{"error": {"message": "Overloaded"}}]),
    Raw(200, {"error": {"message": "Upstream failed", "code": 502}}),
    Raw(200, "<html>A login page</html>"),
    Raw(200, completion(DONE), cut=30),
    DROP,
]


def use_native_calls(shop):
    shop.patch(VARIANTS, reply={"format": "tool_calls"}, finish={"flag": None})


@pytest.mark.parametrize("api_error", PASSING)
def test_transient_error_is_tried_again_and_not_counted(shop, api_error):
    has(shop.play(in_order(api_error, ORDER, api_error, DONE)), stop="on_time", model_calls=2)
    assert shop.read(shop.cassette).count('"kind":"call"') == 2


def test_stalled_reply_meets_its_deadline_and_is_tried_again(shop):
    shop.model(deadline=1)
    released = threading.Event()
    has(
        shop.play(lambda request: released.wait(30) and ORDER if len(shop.server.requests) == 1 else DONE), stop="early"
    )
    released.set()


def test_with_a_fifth_of_calls_failing_the_table_equals_a_clean_one(shop):
    shop.experiment(repeat=60)
    shop.server.reply = clean = by_turn(LOOK, ORDER, DONE)
    shop.record()
    expected, dice = shop.rows(), random.Random(1)
    shop.server.reply = lambda request: dice.choice(PASSING) if dice.random() < 0.2 else clean(request)
    assert shop.record("--fresh").status == 0
    assert [row | {"latency": 0} for row in shop.rows()] == [row | {"latency": 0} for row in expected]


def test_retry_after_is_obeyed(shop):
    times, reply = [], in_order(error(429, "Wait", retry_after="0.3"), DONE)
    shop.play(lambda request: times.append(time.monotonic()) or reply(request))
    assert times[1] - times[0] >= 0.3


def test_concurrency_backs_off_under_a_rate_limit(shop):
    seats, refused = threading.Semaphore(2), []

    def reply(request):
        if not seats.acquire(blocking=False):
            refused.append(request)
            return error(429, "Too many at once")
        time.sleep(0.02)
        seats.release()
        return DONE

    shop.server.reply = reply
    assert shop.record("--repeat", 64, "-j", 32).status == 0
    assert len(refused) < 150


@pytest.mark.parametrize(
    ("reply", "hint"),
    [
        (error(401, "Incorrect API key"), "Check the key in OPENAI_API_KEY"),
        (error(404, "No such model", "model_not_found"), 'Check the model\'s name ("test-model")'),
        (error(429, "Out of quota", "insufficient_quota"), "Add credit"),
        (error(402, "Pay up"), "Add credit"),
        (error(400, "Unsupported parameter: temperature"), "Unsupported parameter: temperature"),
        (error(429, "Later", retry_after="3600"), "wait of 3,600 s"),
    ],
)
def test_hopeless_error_stops_the_run_with_one_message(shop, reply, hint):
    shop.server.reply = by_turn(reply)
    result = shop.record("--repeat", 200, "-j", 2)
    assert (result.status, result.err.count(hint)) == (3, 1)
    assert len(shop.server.requests) <= 4
    assert {row["stop"] for row in shop.rows()} == {"error"}


def test_dead_endpoint_stops_the_run(shop):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        result = shop.replay(
            "--record", "--base-url", f"http://127.0.0.1:{unanswered.getsockname()[1]}/v1", "--repeat", 50
        )
    assert (result.status, result.err.count("cannot be reached")) == (3, 1)


def test_each_model_has_its_own_endpoint_key_and_parameters(shop):
    with Server() as other:
        shop.write(".env", "FIRST_KEY=first-key-123\nOPENAI_API_KEY=second-key-456\n")
        shop.model(base_url=shop.server.url, api_key_env="FIRST_KEY")
        shop.patch("harness.yaml", models={"other": {"name": "big", "base_url": other.url, "extra": {"top_k": 4}}})
        shop.experiment(models=["default", "other"])
        shop.server.reply, other.reply = by_turn(ORDER, DONE), by_turn(DONE)
        summary = shop.replay("--record", "--json").json
        other.shutdown()
    assert [(each["model"], each["success"]) for each in summary["variants"]] == [("default", 1), ("other", 0)]
    assert [server.headers[0]["authorization"] for server in (shop.server, other)] == [
        "Bearer first-key-123",
        "Bearer second-key-456",
    ]
    assert other.requests[0].keys() == {"model", "top_k", "messages"}


def test_proxy_from_the_environment_is_used(shop, monkeypatch):
    with Server() as proxy:
        proxy.reply = by_turn(DONE)
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("OPENAI_BASE_URL", shop.server.url)
        assert shop.replay("--record").status == 0
        proxy.shutdown()
    assert (proxy.paths, shop.server.requests) == ([f"{shop.server.url}/chat/completions"], [])


def test_responses_api_is_used_without_state(shop):
    use_native_calls(shop)
    shop.model(api="responses", max_tokens=50, reasoning_effort="low")
    thought = {"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": "abc"}
    called = {"type": "function_call", "call_id": "c1", "name": "order", "arguments": "{}"}
    spoke = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    bodies = [
        {"output": output, "usage": {"input_tokens": 7, "output_tokens": 3}} for output in ([thought, called], [spoke])
    ]
    has(shop.play(in_order(*(Raw(body=body) for body in bodies))), stop="on_time", prompt_tokens=14)
    sent = shop.server.requests[1]
    assert shop.server.paths[1] == "/v1/responses"
    assert sent["store"] is False
    assert sent["max_output_tokens"] == 50
    assert sent["tools"][0]["name"] == "order"
    assert sent["input"][2:] == [
        thought,
        called,
        {"type": "function_call_output", "call_id": "c1", "output": "Order 1 is placed."},
    ]
    assert shop.replay().status == 0


def test_odd_native_reply_goes_back_in_a_form_that_servers_accept(shop):
    use_native_calls(shop)
    odd = {
        "content": [{"type": "text", "text": "Hm"}],
        "reasoning_content": "Why",
        "tool_calls": [{"function": {"name": "order", "arguments": '{"a": '}}],
    }
    has(shop.play(odd, "Done."), parse_failures=1)
    sent, result = shop.server.requests[1]["messages"][2:]
    assert (sent["content"], sent["reasoning_content"], sent["tool_calls"][0]["function"]["arguments"]) == (
        "Hm",
        "Why",
        "{}",
    )
    assert result["tool_call_id"] == sent["tool_calls"][0]["id"]


def test_server_that_ignores_the_tools_gets_a_warning(shop):
    use_native_calls(shop)
    shop.server.reply = by_turn(Raw(body=completion("I cannot.") | {"usage": {"prompt_tokens": 25}}))
    assert "seems to have ignored the tools" in shop.record().out
    shop.server.reply = by_turn(native(("order", {})), "Done.")
    assert "seems" not in shop.record("--fresh").out


def test_server_that_drops_context_gets_a_warning(shop):
    shop.replace(SCENARIO, "You see the", "long " * 200)
    shop.server.reply = by_turn(LOOK, DONE)
    assert "seems to have dropped context" in shop.record().out


def test_cost_comes_from_a_stated_price_or_the_price_list_or_is_unknown(shop):
    assert shop.play(DONE)["cost"] == ""
    assert float(shop.play(Raw(body=completion(DONE, model="gpt-4o-mini")))["cost"]) == pytest.approx(
        500 * 0.15e-6 + 10 * 0.6e-6
    )
    shop.model(price={"input": 2, "output": 10})
    assert float(shop.play(DONE)["cost"]) == pytest.approx(0.0011)


def test_estimate_costs_no_call(shop):
    shop.model(price={"input": 2, "output": 10})
    found = shop.record("--estimate", "--repeat", 10, "--json").json
    assert found["episodes"] == 10
    assert found["calls"] == 20
    assert found["dollars"] > 0
    assert shop.server.requests == []


@pytest.mark.parametrize(
    ("cap", "jobs", "calls"),
    [(("--max-calls", 7), 8, 7), (("--max-tokens", 1500), 1, 3), (("--max-dollars", 0.0033), 1, 3)],
)
def test_cap_stops_cleanly_and_the_next_run_goes_on(shop, cap, jobs, calls):
    shop.model(price={"input": 2, "output": 10})
    shop.experiment(repeat=10)
    shop.server.reply = by_turn(ORDER, DONE)
    result = shop.record(*cap, "-j", jobs)
    assert result.status == 3
    assert len(shop.server.requests) == calls
    assert "reached its cap" in result.err
    assert shop.record("--json").json["live_calls"] == 20 - calls


def test_cap_in_dollars_needs_a_price(shop):
    assert "needs the price" in shop.record("--max-dollars", 1).err


def test_compressed_reply_and_a_login_in_the_address_work(shop):
    packed = Raw(body=gzip.compress(json.dumps(completion(DONE)).encode()), headers={"Content-Encoding": "gzip"})
    shop.server.reply = by_turn(packed)
    assert shop.replay("--record", "--base-url", shop.server.url.replace("//", "//ann:pw@")).status == 0
    assert shop.server.headers[0]["authorization"] == "Basic YW5uOnB3"


def test_estimate_is_one_call_where_there_is_no_tool_and_no_user(shop):
    shop.write(SCENARIO, "task: Say hello.")
    assert shop.record("--estimate", "--repeat", 10, "--json").json["calls"] == 10
