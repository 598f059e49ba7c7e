import json

import pytest

from tests.apps import ORDERS, ran
from tests.server import Raw, by_turn, in_order
from tests.shop import VARIANTS, has

KEY = "made-up-9d41c7e2b6"
CALL = {"functionCall": {"name": "order", "args": {}}, "thoughtSignature": "c2ln"}
USAGE = {"promptTokenCount": 500, "candidatesTokenCount": 7, "thoughtsTokenCount": 3}


def gemini(*parts, reason="STOP"):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": reason}
    return {"candidates": [candidate], "usageMetadata": USAGE, "modelVersion": "gemini-2.5-flash"}


@pytest.fixture
def on_gemini(shop, monkeypatch):
    monkeypatch.delenv("GOOGLE_API_KEY", raising=False)
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    shop.model(name="gemini-2.5-flash", api="gemini", max_tokens=50)
    shop.write(VARIANTS, "prompt: system.j2\nreply: {format: tool_calls}")
    return shop


def test_loop_speaks_geminis_own_api(on_gemini):
    shop = on_gemini
    row = shop.play(
        in_order(Raw(body=gemini(CALL)), Raw(body=gemini({"text": "Hm.", "thought": True}, {"text": "Done."})))
    )
    has(row, success=1, prompt_tokens=1000, completion_tokens=20)
    assert float(row["cost"]) > 0
    assert shop.server.paths == ["/v1/models/gemini-2.5-flash:generateContent"] * 2
    assert shop.server.headers[0]["x-goog-api-key"] == KEY
    assert "authorization" not in shop.server.headers[0]
    last = shop.server.requests[1]
    assert last.keys() == {"systemInstruction", "contents", "tools", "generationConfig"}
    assert last["generationConfig"] == {"temperature": 0.7, "maxOutputTokens": 50}
    result = {"functionResponse": {"name": "order", "response": {"output": "Order 1 is placed."}}}
    assert last["contents"][1:] == [{"role": "model", "parts": [CALL]}, {"role": "user", "parts": [result]}]
    assert shop.replay().status == 0
    shop.model(name="gemini-2.5-pro")
    assert shop.replay().status == 3


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (gemini(reason="SAFETY"), {"end_reason": "refusal"}),
        ({"promptFeedback": {"blockReason": "OTHER"}}, {"end_reason": "refusal"}),
        (gemini(reason="MALFORMED_FUNCTION_CALL"), {"cause": "unreadable:rejected_by_server"}),
        (gemini({"text": "I wi"}, reason="MAX_TOKENS"), {"cause": "unreadable:truncated"}),
    ],
)
def test_geminis_endings_are_told_apart(on_gemini, body, expected):
    has(on_gemini.play(in_order(Raw(body=body))), **expected)


def posting(url, body, header):
    return f"""
request = urllib.request.Request({url}, json.dumps({body!r}).encode(), {header})
print(urllib.request.urlopen(request).read().decode(), file=open("got", "w"))
"""


def test_proxy_answers_a_call_in_geminis_stream_in_either_spelling_of_its_fields(app):
    tools = [{"function_declarations": [{"name": "order", "parameters": {"type": "OBJECT", "properties": {}}}]}]
    path = "/v1beta/models/m:streamGenerateContent?alt=sse&key="
    url = f'os.environ["GOOGLE_GEMINI_BASE_URL"] + "{path}" + os.environ["GEMINI_API_KEY"]'
    shop = app(posting(url, {"contents": [{"parts": [{"text": "Order."}]}], "tools": tools}, {}))
    streams = [
        [gemini({"text": "So"}, reason=None), gemini(CALL)],
        [gemini({"text": "Do"}, reason=None), gemini({"text": "ne."})],
    ]
    has(
        shop.play(in_order(*(Raw(body="".join(f"data: {json.dumps(e)}\n\n" for e in each)) for each in streams))),
        success=1,
    )
    assert shop.server.paths == ["/v1/models/m:streamGenerateContent?alt=sse"] * 2
    assert "functionCall" not in shop.read("got")
    assert shop.replay().status == 0
    assert ran(shop) == []


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("/openai/deployments/prod?api-version=V", "/openai/deployments/prod/chat/completions?api-version=V"),
        ("/models?api-version=V", "/models/chat/completions?api-version=V"),
        ("?api-version=V", "/openai/deployments/test-model/chat/completions?api-version=V"),
    ],
)
def test_loop_reaches_a_deployment_on_azure(shop, monkeypatch, address, path):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    shop.model(base_url=shop.server.url.removesuffix("/v1") + address)
    shop.replay("--record")
    assert shop.server.paths[0] == path
    assert shop.server.headers[0]["api-key"] == KEY


def test_app_on_azure_keeps_its_deployment_and_may_send_a_token_of_its_own(app, monkeypatch):
    path = "/openai/deployments/prod/chat/completions?api-version=V"
    body = {
        "messages": [{"role": "user", "content": "Order."}],
        "tools": [{"type": "function", "function": {"name": "order"}}],
    }
    shop = app(posting(f'os.environ["AZURE_OPENAI_ENDPOINT"] + "{path}"', body, {"Authorization": "Bearer eyJ"}))
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", shop.server.url.removesuffix("/v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    shop.server.reply = by_turn(ORDERS, "Done.")
    assert shop.replay("--record").status == 0
    assert shop.server.paths == [path] * 2
    assert shop.server.headers[0]["api-key"] == KEY
    assert shop.replay().status == 0
    shop.replace("app.py", "/prod/", "/cheap/")
    assert shop.replay().status == 3


def test_key_for_openai_does_not_go_to_the_azure_endpoint_of_an_app(app, monkeypatch):
    url = 'os.environ["AZURE_OPENAI_ENDPOINT"] + "/openai/deployments/prod/chat/completions"'
    shop = app(posting(url, {"messages": [{"role": "user", "content": "Order."}]}, {}))
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", shop.server.url.removesuffix("/v1"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("AZURE_OPENAI_API_KEY", raising=False)
    shop.replay("--record")
    assert KEY not in str(shop.server.headers[0])
