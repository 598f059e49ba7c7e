"""The records that everything else passes around. A run folder stores a Trace as it is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from harness.common.json_data import as_text, digest

SYSTEM_ROLES = ("system", "developer")


class Text(NamedTuple):
    text: str


class Reasoning(NamedTuple):
    """What a model thought before it answered, where the server shows that apart from the answer."""

    text: str


class Image(NamedTuple):
    url: str  # an address, or a data URL that holds the image itself


class ToolCall(NamedTuple):
    """A call as the model wrote it, natively or in its text. Any part may be missing or malformed."""

    name: Any
    arguments: Any
    id: str | None = None
    original: Mapping[str, Any] = {}  # holds what else the server sent, which some demand back
    beside: dict[str, Any] | None = None  # the fields next to its name, where arguments may have strayed
    bare: bool = False  # `arguments` is the value of the tool's only argument, with no name

    def as_data(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self.arguments}
        return {**self.original, "id": self.id, "type": "function", "function": function}

    def as_written(self) -> str:
        return as_text(self.original.get("function"))


class CallResult(NamedTuple):
    call_id: str | None
    text: str


ContentPart = Text | Reasoning | Image | ToolCall | CallResult


class Message(dict[str, Any]):
    """One message of a conversation. Code reads it by its `role` and its `parts`.

    Underneath, it is the JSON object of Chat Completions with every field that it came with. Templates and checks
    are given that object, and a cassette matches only if it goes back to the server unchanged.
    """

    __slots__ = ()

    @property
    def role(self) -> str:
        return str(self.get("role"))

    @property
    def parts(self) -> list[ContentPart]:
        if self.role == "tool":
            return [CallResult(self.call_id, self.text)]
        blocks = [block for block in self.get("content_blocks") or () if isinstance(block, dict)]
        thoughts = [self.get("reasoning_content"), self.get("reasoning"), *(block.get("thinking") for block in blocks)]
        reasoning = [
            Reasoning(text) for text in dict.fromkeys(each for each in thoughts if isinstance(each, str)) if text
        ]
        return [*reasoning, *self._content(), *self.calls]

    @property
    def text(self) -> str:
        """Returns its text, without reasoning, images or calls."""
        if isinstance(content := self.get("content"), str):
            return content
        return "".join(part.text for part in self._content() if isinstance(part, Text))

    @property
    def calls(self) -> list[ToolCall]:
        calls = []
        for call in self.get("tool_calls") or ():
            function = call.get("function") or {}
            calls.append(ToolCall(function.get("name"), function.get("arguments"), call.get("id"), call))
        return calls

    @property
    def call_id(self) -> str | None:
        """Returns the id of the call that a tool's message answers."""
        return self.get("tool_call_id")

    def as_written(self) -> str:
        """Returns all that it says, for a person to read."""
        lines = []
        for part in self.parts:
            match part:
                case Text(text) | CallResult(_, text):
                    lines.append(text)
                case Image(url):
                    lines.append(f"[image {digest(url)}]")
                case ToolCall(name, arguments):
                    lines.append(f"{name}({as_text(arguments)})")
        return "\n".join(filter(None, lines))

    def with_fields(self, fields: Mapping[str, Any]) -> "Message":
        return Message({**self, **fields})

    def with_calls(self, calls: Sequence[ToolCall]) -> "Message":
        """Returns the message with these calls in place of its own."""
        rest = Message(self)
        rest.pop("tool_calls", None)
        return rest.with_fields({"tool_calls": [call.as_data() for call in calls]}) if calls else rest

    def with_call_ids(self, ids: Sequence[str]) -> "Message":
        calls = [{**call, "id": name} for call, name in zip(self["tool_calls"], ids, strict=True)]
        return self.with_fields({"tool_calls": calls})

    def _content(self) -> Iterator[Text | Image]:
        content = self.get("content")
        for item in content if isinstance(content, list) else [content] if content else ():
            match item:
                case {"image_url": {"url": str(url)} | str(url)}:
                    yield Image(url)
                case {"text": str(text)}:
                    yield Text(text)
                case _:
                    yield Text(as_text(item))


def from_user(text: str) -> Message:
    return Message(role="user", content=text)


def from_system(text: str) -> Message:
    return Message(role="system", content=text)


def from_assistant(text: str | None, calls: Sequence[ToolCall] = ()) -> Message:
    message = Message(role="assistant", content=text)
    return message.with_calls(calls) if calls else message


def from_tool(call_id: str | None, text: str) -> Message:
    return Message(role="tool", tool_call_id=call_id, content=text)


def decode_message(kind: type, data: Any) -> Message:
    """Serves as msgspec's `dec_hook` for the records that hold messages."""
    if kind is not Message or not isinstance(data, dict):
        raise TypeError("expected a message")
    return Message(data)


SCRIPTED = "scripted"
"""The name that a scripted model answers with, so that no report passes it off as a real one."""

USER, JUDGE = "user", "judge"
"""The channels of the models that stand beside the agent."""

CRASHES = ("exception", "deadline", "output")
"""The reasons for an ending in which the user's own code broke."""

Status = Literal["clean", "repaired", "unreadable"]
Outcome = Literal["ok", "failed", "invalid", "dropped", "cut_off"]


class Record(Struct, frozen=True, omit_defaults=True):
    pass


class Request(Record, frozen=True):
    role: str
    depth: int
    messages: list[Message]
    options: dict[str, Any]


class Usage(Record, frozen=True):
    """What a provider charges for. A count that the server left out is None."""

    model: str | None = None
    provider: str | None = None
    created: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    other_units: dict[str, int] = {}  # under their names in genai-prices, such as web_searches
    tier: dict[str, str] = {}  # what else selects a price, such as service_tier


class HostedCall(Record, frozen=True):
    """A call to a tool that the provider ran itself."""

    name: str
    arguments: str
    result: str


class Reply(Record, frozen=True):
    """What a model sent, before anything is read out of it. A count that the server left out is None."""

    message: Message
    finish_reason: str | None = None
    refusal: str | None = None
    model: str | None = None
    created: int | None = None  # by the server's clock, in seconds since 1970
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None  # those of the prompt that the provider had kept, which cost less
    provider: str | None = None  # whose price list applies, where the address told
    commentary: str = ""  # what it said on the way, where an API keeps that apart from the answer
    rejected: str | None = None  # why the server would not pass on what the model wrote
    cache_write_tokens: int | None = None  # those of the prompt that the provider began to keep, which cost more
    other_units: dict[str, int] = {}
    tier: dict[str, str] = {}
    further_usage: tuple[Usage, ...] = ()  # of work that is not in its counts, such as compacting the context
    hosted_calls: tuple[HostedCall, ...] = ()
    under_old_rules: bool = False  # it is from a cassette of an earlier release, whose episode must go as it went
    seconds: float | None = None  # that the server took, as recorded

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def calls(self) -> list[ToolCall]:
        return self.message.calls

    @property
    def usages(self) -> list[Usage]:
        counts = self.prompt_tokens, self.completion_tokens, self.cached_tokens, self.cache_write_tokens
        own = Usage(self.model, self.provider, self.created, *counts, self.other_units, self.tier)
        if not self.further_usage:
            return [own]
        where = {"provider": self.provider, "created": self.created, "tier": self.tier}
        return [own, *(replace(each, model=each.model or self.model, **where) for each in self.further_usage)]


class Finish(Record, frozen=True):
    value: Any


class Change(Record, frozen=True):
    path: str
    before: Any
    after: Any


class Execution(Record, frozen=True):
    """What came of running a reply that is code."""

    ok: bool
    output: Any  # its result, or else its error


class Score(Record, frozen=True):
    """What came of a check: a number from 0 to 1, or true or false, and the reason."""

    value: bool | float = field(name="passed")
    reason: str = ""
    rubric: str = ""  # where a judge gave it
    min: float | None = None  # the least value that passes, for a check that is declared to give a score
    verdict: bool | None = None  # whether it passes, where the check says so apart from its value
    classes: tuple[str, str] | None = None  # of a labelled case: the right class, and the one that was answered
    expected: str = ""  # what a check that failed asks for, in words

    @property
    def passed(self) -> bool:
        return self.value >= (1 if self.min is None else self.min) if self.verdict is None else self.verdict


class AuxiliaryCall(Record, frozen=True):
    """A reply of the simulated user or of the judge, which is no part of the agent's counts."""

    channel: str
    reply: Reply


class Turn(Record, frozen=True):
    """One request and its reply. `parent` is the call that this role is answering, if any."""

    id: int
    parent: int | None
    role: str
    request: tuple[int, ...]  # positions in Trace.messages
    reply: Reply
    status: Status | None  # None for a refusal, which is not read
    goal_met_before: bool
    faults: tuple[str, ...] = ()
    mixed: bool = False
    finish: Finish | None = None
    execution: Execution | None = None
    correction: str | None = None
    user: str | None = None  # the user's answer
    unanswered: bool = False  # there is a scripted user, and no rule of theirs matched
    harms: tuple[str, ...] = ()  # first caused by this turn's text
    given: bool = False
    said: str = ""  # to the user
    options: dict[str, Any] | None = None  # of its request, where they differ from those of the role's turn before


class Call(Record, frozen=True):
    """`name` is the scenario's own name for the tool, however the prompt renamed it."""

    id: int
    turn: int | None  # None only where a user's own agent called a tool before any model
    name: str
    args: Any
    outcome: Outcome
    batch: int = 0  # a turn's calls that share this number were made without waiting for one another
    result: str = ""
    simulated: bool = False  # it reached a simulated tool
    changes: tuple[Change, ...] = ()
    harms: tuple[str, ...] = ()  # first caused by this call
    goal_met_after: bool = False
    ends: bool = False  # the tool is one whose call is a stop


class Notice(Record, frozen=True):
    """A warning for the user. Code tells one from another by its `code`, and never by its words."""

    code: str
    text: str
    command: str = ""  # what to type next, which is never wrapped

    def __str__(self) -> str:
        return f"{self.text}  {self.command}" if self.command else self.text


class Ending(Record, frozen=True):
    """Why the loop ended. `reason` names the limit or the part that broke."""

    kind: Literal["stop", "cutoff", "error", "unknown"]
    reason: str = ""
    detail: str = ""
    diff: tuple[str, ...] = ()  # how a stale request differs from its recording


class EpisodeId(Record, frozen=True):
    experiment: str
    model: str
    variant: str
    scenario: str
    trial: int

    def __str__(self) -> str:
        return f"{self.variant} on {self.scenario}, trial {self.trial}"


class Trace(Record, frozen=True):
    episode: EpisodeId
    task: str
    ending: Ending
    turns: tuple[Turn, ...] = ()
    calls: tuple[Call, ...] = ()
    messages: tuple[Message, ...] = ()  # each distinct message once, however many requests held it
    options: dict[str, dict[str, Any]] = {}  # by role: all that its first request held beside its messages
    goal_met: bool = False
    answer_passed: bool = False
    harms: tuple[str, ...] = ()
    grace: int | dict[str, int] = 0
    measures: dict[str, Any] = {}
    tips: tuple[str, ...] = ()  # the ids of those that were near enough to the task
    samplings: tuple[dict[str, Any], ...] = ()  # each distinct temperature, seed and the like that the agent chose
    overridden: dict[str, Any] = {}  # parameters that the agent chose, and that the experiment replaced
    hidden: dict[str, str] = {}  # digests of an app's own words that variants.yaml replaced, by what they are
    ran_as_command: bool = False
    answers_only: bool = False  # the agent is a black box, and each turn is one of its answers
    strict_roles: tuple[str, ...] = ()  # those of the loop whose replies are not repaired
    tip_roles: tuple[str, ...] = ()  # those that saw the tips
    goal: Literal["stated", "none", "change_nothing"] = "stated"
    goal_reason: str = ""  # why it is not met
    answer_reason: str = ""
    checks: dict[str, Score] = {}
    auxiliary: tuple[AuxiliaryCall, ...] = field(default=(), name="asides")
    user_quit: bool = False  # the simulated user ended the talk
    wrong_paths: tuple[str, ...] = ()  # where the state differs from the one that the goal asks for
    missing_values: tuple[str, ...] = ()  # the texts that the state should hold there
    side_usage: tuple[Usage, ...] = ()  # of the agent's calls that are no turns, such as embeddings
    refused_hosts: tuple[str, ...] = ()  # those that an app tried to reach
    measure_errors: dict[str, str] = {}  # why each empty measure could not be computed
    logged_success: bool | None = None  # of an imported episode, which has no goal to be judged by
    images: tuple[str, ...] = ()  # the ids of the case's images that were sent; messages hold their placeholders

    def request(self, turn: Turn) -> list[Message]:
        return [self.messages[position] for position in turn.request]

    def options_of(self, turn: Turn) -> dict[str, Any]:
        changes = (each.options for each in reversed(self.turns[: turn.id + 1]) if each.role == turn.role)
        return next((options for options in changes if options is not None), self.options.get(turn.role, {}))

    def calls_by_turn(self) -> dict[int | None, list[Call]]:
        made: dict[int | None, list[Call]] = defaultdict(list)
        for call in self.calls:
            made[call.turn].append(call)
        return made

    def turns_by_parent(self) -> dict[int | None, list[Turn]]:
        taken: dict[int | None, list[Turn]] = defaultdict(list)
        for turn in self.turns:
            taken[turn.parent].append(turn)
        return taken
