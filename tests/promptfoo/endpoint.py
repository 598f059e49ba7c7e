"""The model that the suites in this folder are run against, by the harness and by promptfoo itself.

Each suite's expected.json holds what promptfoo 0.126.0 sent to it, and which tests it passed.
"""

import json
import re

from tests.server import Raw, completion
from tests.shop import native

REPLIES = [
    "Lima",
    "Lima\n",
    "The capital is lima, I think [1].",
    '{"city": "Lima", "people": 9}',
    'Here it is: {"city": 7} and {"city": "Quito"}',
    "答案是42。",
    "<trip><city>Lima</city></trip>",
    "I am so sorry, but no.",
    "",
    "[1, 2]",
    native(("weather", {"city": "Lima"})),
    Raw(body=completion("Cut off in the mid", "length")),
]


def reply(request):
    """A prompt chooses its reply by a tag such as R3. The judge likes an apology."""
    text = json.dumps(request, ensure_ascii=False)
    if request.get("model") == "grader":
        likes = "so sorry" in text.lower()
        return json.dumps({"reason": "It was read.", "pass": likes, "score": 0.8 if likes else 0.3})
    tags = re.findall(r"\bR(\d+)\b", text)
    chosen = REPLIES[int(tags[-1]) if tags else 0]
    if request.get("model", "").startswith("claude"):
        usage = {"input_tokens": 500, "output_tokens": 10}
        content = [{"type": "text", "text": chosen}]
        return Raw(body={"type": "message", "content": content, "stop_reason": "end_turn", "usage": usage})
    if "contents" in request:
        return Raw(body={"candidates": [{"content": {"parts": [{"text": chosen}]}, "finishReason": "STOP"}]})
    return chosen


def embed(text):
    return [float("lima" in text.lower()), float("capital" in text), 0.3]
