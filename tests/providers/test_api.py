import pytest

from harness.providers.api import known_apis
from harness.types import Reply, ToolCall, from_assistant


@pytest.mark.parametrize("words", [["check"], ["run", "shop"], ["render", "shop"]])
def test_unknown_api_is_reported_with_its_line_and_the_choices(shop, words):
    shop.model(api="bedrock")
    line = [each.strip() for each in shop.read("harness.yaml").splitlines()].index("api: bedrock") + 1
    result = shop.cli(*words)
    assert result.status == 2
    assert (
        f'harness.yaml:{line}: "api" cannot be "bedrock". Choose from: chat, gemini, messages, responses.' in result.err
    )


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", known_apis())
def test_api_reads_the_reply_that_it_wrote(name, streamed):
    api, message = known_apis()[name], from_assistant("One moment.", [ToolCall("order", '{"count": 2}', "a")])
    response = api.write_reply(Reply(message), streamed=streamed)
    read = api.read_reply(response)
    assert read.text == message.text
    assert [call[:3] for call in read.calls] == [("order", '{"count": 2}', "a")]
    assert api.names_called(api.keeping_calls(api.whole(response), ["order"])) == ["order"]
    assert api.names_called(api.keeping_calls(api.whole(response), ["look"])) == []
