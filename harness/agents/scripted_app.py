"""Plays a script to an app, whose requests are not all its agent's: some embed, some guard, and some hand off."""

import base64
import random
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from harness.agents.command.app_tools import is_hand_off
from harness.common.json_data import as_json_data, as_text, to_json
from harness.common.wording import SCRIPTED_ANSWER
from harness.config.steps import Step
from harness.parsing.samples import fitting
from harness.prompting.roles import PreparedEpisode
from harness.providers.api import ModelAPI, RawRequest
from harness.providers.bodies import Body, Response, mappings
from harness.providers.routes import EMBEDDING_PATHS
from harness.types import SCRIPTED, Message, ToolCall, from_assistant

_DIMENSIONS = {"3-large|gemini-embedding": 3072, "(?i)minilm": 384, "nomic|embedding-004": 768, "": 1536}


class HandOffs:
    """Learns, over several runs of an app, which tools lie behind each of its hand-offs."""

    def __init__(self, may_take: Callable[[str, str], bool] = lambda name, description: False) -> None:
        self._may_take = may_take
        self._taken: Counter[str] = Counter()
        self._leads_to: dict[str, set[str]] = defaultdict(set)

    @property
    def has_untried(self) -> bool:
        return 0 in self._taken.values()

    def may_lead_to(self, tool: str) -> bool:
        """Returns whether another run could find the tool, which no hand-off is yet known to lead to."""
        return self.has_untried and not any(tool in tools for tools in self._leads_to.values())

    def among(self, offered: Mapping[str, Body], api: ModelAPI) -> list[str]:
        """A tool of such a name that needs arguments, or that reaches a person, may well be a real action."""
        names = (name for name in offered if is_hand_off(name) and "human" not in name.lower())
        free = (name for name in names if not api.schema_of(offered[name]).get("required"))
        return [name for name in free if self._may_take(name, str(offered[name].get("description")))]

    def choose(self, names: list[str], wanted: str | None) -> str:
        self._taken.update(dict.fromkeys(names, 0))
        chosen = min(names, key=lambda name: (wanted not in self._leads_to[name], self._taken[name]))
        self._taken[chosen] += 1
        return chosen

    def note(self, path: list[str], offered: Mapping[str, Body]) -> None:
        for name in path:
            self._leads_to[name].update(offered)


class AppScript:
    def __init__(self, prepared: PreparedEpisode, hand_offs: HandOffs, *, explores: bool) -> None:
        """With `explores`, it takes every hand-off that it meets before it answers."""
        self._prepared, self._hand_offs, self._explores = prepared, hand_offs, explores
        self._path: list[str] = []
        self._answers: dict[int, Step] = {}  # by round

    def reply(self, request: RawRequest, step: Step | str) -> tuple[Message, bool]:
        """Returns the reply, and whether it uses up this next step. An answer stands until the user speaks again."""
        role, api, offered = self._prepared.start, request.api, request.api.tools(request.body)
        self._hand_offs.note(self._path, offered)
        step = self._answers.get(request.round, step)
        if isinstance(step, str):
            return from_assistant(step), True
        tool = role.tool_for(step.tool) if step.tool else None
        if tool and (program := _program(request, f"print({tool.name}(**{as_json_data(step.value)!r}))")):
            return program, True
        if step.tool and (not tool or self._offers(request, tool.name)):
            return role.write(step), True
        ways = [name for name in self._hand_offs.among(offered, api) if name not in self._path]
        if ways and (tool or self._explores):
            self._path.append(self._hand_offs.choose(ways, tool.name if tool else None))
            return from_assistant(None, [ToolCall(self._path[-1], "{}")]), False
        if tool:
            return self._answer(request, Step(None, SCRIPTED_ANSWER)), False
        is_new, self._answers[request.round] = request.round not in self._answers, step
        return self._answer(request, step), is_new

    def _offers(self, request: RawRequest, tool: str) -> bool:
        api, body = request.api, request.body
        if self._prepared.start.format.native:
            return tool in api.tools(body)
        return api.reply_schema(body) is None or tool in to_json(body)

    def _answer(self, request: RawRequest, step: Step) -> Message:
        api, role, offered = request.api, self._prepared.start, request.api.tools(request.body)
        if name := next(filter(self._prepared.variant.agent.answers_by, offered), None):
            return from_assistant(None, [ToolCall(name, to_json(fitting(api.schema_of(offered[name]), step.value)))])
        if program := _program(request, f"final_answer({as_json_data(step.value)!r})"):
            return program
        schema = api.reply_schema(request.body)
        if schema is None or (not role.format.native and (not schema or not role.format.calls_tools)):
            return role.write(step)
        return from_assistant(to_json(fitting(schema, step.value)))


def _program(request: RawRequest, statement: str) -> Message | None:
    """Returns the statement as a reply to an agent that runs code, as smolagents' does, or None for any other."""
    messages, _ = request.api.read_request(request.body)
    prompt = messages[0].text if messages and not request.api.tools(request.body) else ""
    if "final_answer(" not in prompt:
        return None
    return from_assistant(f"<code>\n{statement}\n</code>" if "<code>" in prompt else f"```python\n{statement}\n```")


def side_response(request: RawRequest) -> Response:
    """Answers a request that is no turn. A vector depends on its text alone."""
    body = request.body
    if request.path == "/embeddings":
        given = body.get("input")
        is_one = not isinstance(given, list) or (given and isinstance(given[0], int))
        vectors = [_vector(text, body.get("dimensions"), body) for text in ([given] if is_one else given or [])]
        packs = body.get("encoding_format") == "base64"
        written = [base64.b64encode(array("f", each).tobytes()).decode() if packs else each for each in vectors]
        data = [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(written)]
        usage = {"prompt_tokens": 0, "total_tokens": 0}
        return Response(200, to_json({"object": "list", "model": SCRIPTED, "data": data, "usage": usage}))
    if request.path in EMBEDDING_PATHS:
        asked = mappings(body.get("requests")) or [body]
        values = [{"values": _vector(each.get("content"), each.get("outputDimensionality"), body)} for each in asked]
        return Response(200, to_json({"embeddings": values} if "requests" in body else {"embedding": values[0]}))
    if request.path == "/responses/compact":
        return Response(200, to_json({"id": "scripted", "output": request.api.items(body)}))
    tokens = len(to_json(body)) // 4
    return Response(200, to_json({"input_tokens": tokens, "totalTokens": tokens}))


def _vector(text: Any, size: Any, body: Body) -> list[float]:
    usual = next(each for pattern, each in _DIMENSIONS.items() if re.search(pattern, str(body.get("model"))))
    size, numbers = size if isinstance(size, int) and 0 < size <= 2**16 else usual, random.Random(as_text(text))
    return [numbers.choice((-1, 1)) / size**0.5 for _ in range(size)]
