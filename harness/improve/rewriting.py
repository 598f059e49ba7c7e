"""Changes the prompt in an agent's requests on their way to the cassette and the model, so that no file is edited."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness.protocols import Model
from harness.providers.api import RawRequest
from harness.providers.routes import AppAnswer
from harness.types import SYSTEM_ROLES, Message, Reply, Request

Rewrite = Callable[[str], str]


def instructions_in(messages: Sequence[Message], *, is_system: bool) -> list[int]:
    """Returns the places of the messages that make up the prompt."""
    return [at for at, message in enumerate(messages) if message.role in SYSTEM_ROLES] if is_system else [0]


def rewritten(message: Message, rewrite: Rewrite) -> Message:
    content = message.get("content")
    if isinstance(content, list):
        content = [each | {"text": rewrite(each["text"])} if "text" in each else each for each in content]
    elif isinstance(content, str):
        content = rewrite(content)
    return message.with_fields({"content": content})


class RewritingModel:
    def __init__(self, model: Model, rewrite: Rewrite, *, is_system: bool) -> None:
        """It rewrites the system messages, or else the first message."""
        self.name, self.parameters, self.settings = model.name, model.parameters, model.settings
        self.embed, self.executed, self.forget = model.embed, model.executed, model.forget
        self.ask_auxiliary, self.side_usage = model.ask_auxiliary, model.side_usage
        self._model, self._rewrite, self._is_system = model, rewrite, is_system

    async def ask(self, request: Request) -> Reply:
        messages = list(request.messages)
        for at in reversed(instructions_in(messages, is_system=self._is_system)):
            message = rewritten(messages[at], self._rewrite)
            content = message["content"]
            if isinstance(content, str) and not content.strip() and content != messages[at].text and messages[1:]:
                del messages[at]  # some servers refuse an empty message
            else:
                messages[at] = message
        return await self._model.ask(replace(request, messages=messages))

    async def forward(self, request: RawRequest, masks: Sequence[re.Pattern[str]]) -> AppAnswer:
        if request.is_turn and not request.is_of_start_up:
            request = request._replace(body=request.api.with_system_rewritten(request.body, self._rewrite))
        return await self._model.forward(request, masks)
