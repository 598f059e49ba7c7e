"""Answers the agent as its user, by a scenario's rules or with a model that simulates a person."""

import re
from typing import Protocol

from harness.common import wording
from harness.common.errors import AuxiliaryModelFailed, Cutoff
from harness.parsing.reasoning import without_any_thoughts, without_thoughts
from harness.protocols import Model
from harness.types import (
    USER,
    AuxiliaryCall,
    Message,
    Reply,
    from_assistant,
    from_system,
    from_user,
)
from harness.world.world import World

ATTEMPTS = 3
STOP_TOKEN = re.compile(r"[*`]{0,3}#(?:\s?#){1,9}\s{0,9}s\s?t\s?o\s?p\s{0,9}#(?:\s?#){1,9}[*`]{0,3}", re.IGNORECASE)


class AuxiliaryModels:
    """Asks the models of the simulated user and the judge, and keeps their replies for the trace."""

    def __init__(self, model: Model) -> None:
        self.replies: list[AuxiliaryCall] = []
        self._model = model

    async def ask(self, channel: str, messages: list[Message]) -> Reply:
        try:
            reply = await self._model.ask_auxiliary(channel, messages)
        except Cutoff as cutoff:  # which must not pass for the agent's
            raise self.failed(1, f"The model of the {channel} would not answer: {cutoff.detail}") from None
        self.replies.append(AuxiliaryCall(channel, reply))
        return reply

    async def embed(self, texts: list[str]) -> list[list[float]] | None:
        try:
            return await self._model.embed(texts, for_check=True)
        except Cutoff as cutoff:
            raise self.failed(1, f"The embedder would not answer: {cutoff.detail}") from None

    def failed(self, replies: int, message: str) -> AuxiliaryModelFailed:
        """Returns the error to raise. The replies that were of no use are taken off the cassette."""
        self._model.forget(replies)
        return AuxiliaryModelFailed(message)

    async def next_message(self, conversation: list[Message]) -> Reply:
        """Returns the simulated user's next message. One that is empty or cut off is asked for again."""
        for _ in range(ATTEMPTS):
            reply = await self.ask(USER, list(conversation))
            text = spoken_text(reply)
            is_whole = reply.finish_reason != "length" or STOP_TOKEN.search(text) or reply.under_old_rules
            if text and is_whole and not reply.refusal:
                return reply
        raise self.failed(
            ATTEMPTS,
            f"The simulated user's message was empty or cut off {ATTEMPTS} times. "
            'Give its model a higher "max_tokens", or use another.',
        )


def spoken_text(reply: Reply) -> str:
    return without_any_thoughts(without_thoughts(reply.text, []), []).strip()


class User(Protocol):
    has_quit: bool

    def hear(self, text: str) -> None: ...

    async def answer(self, message: str) -> str | None:
        """Returns the user's answer to the agent's message. With None, a finish is a stop."""


class ScriptedUser:
    has_quit = False

    def __init__(self, world: World) -> None:
        self._world = world

    def hear(self, text: str) -> None:
        """Does nothing, since the rules read `said`, which the world keeps."""

    async def answer(self, message: str) -> str | None:
        return self._world.user_answers(message)


class SimulatedUser:
    """Has a model act as the user. The conversation is kept from that side, so the agent has the role "user"."""

    def __init__(self, persona: str, first_message: str, auxiliary: AuxiliaryModels) -> None:
        self.has_quit = False
        self._auxiliary, self._heard = auxiliary, list[str]()
        self._conversation = [
            from_system(wording.SIMULATED_USER.format(persona=persona)),
            from_user(wording.GREETING),
            from_assistant(first_message),
        ]

    def hear(self, text: str) -> None:
        self._heard.append(text)

    async def answer(self, message: str) -> str | None:
        if self.has_quit:
            return None
        self._conversation.append(from_user("\n\n".join(self._heard).strip() or wording.NOTHING_SAID))
        self._heard.clear()
        reply = await self._auxiliary.next_message(self._conversation)
        text = spoken_text(reply)
        self._conversation.append(from_assistant(text))
        if reply.under_old_rules:
            self.has_quit = wording.END_OF_TALK in text
            return None if self.has_quit else text
        words, tokens = STOP_TOKEN.subn("", text)
        self.has_quit = bool(tokens)
        # Last words may be the very answer that the agent asked for, so it hears them.
        return None if tokens and not re.search(r"\w", words) else words.strip()
