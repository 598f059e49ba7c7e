"""The interfaces that the core is written against. A new model, agent, tool or check implements one of them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from harness.types import (
    Change,
    EpisodeId,
    Execution,
    Finish,
    Message,
    Notice,
    Reply,
    Request,
    Score,
    Trace,
    Turn,
    Usage,
)

if TYPE_CHECKING:
    from harness.common.errors import ConfigError, Where
    from harness.config.checkout import Checkout
    from harness.config.scenario import Scenario
    from harness.config.settings import ModelSettings
    from harness.config.tools import ToolDef
    from harness.episode import EpisodeContext
    from harness.prompting.conversation import Conversation
    from harness.prompting.roles import PreparedEpisode
    from harness.providers.api import RawRequest
    from harness.providers.routes import AppAnswer
    from harness.runs.folder import Results
    from harness.world.users import AuxiliaryModels


class Model(Protocol):
    """The model as one episode sees it. It may answer from a cassette, an endpoint or a script."""

    name: str
    parameters: dict[str, Any]
    """Those that the experiment sets, in the place of any that the agent chose."""
    settings: ModelSettings
    side_usage: list[Usage]
    """What the calls that were no turns have used so far."""

    async def ask(self, request: Request) -> Reply: ...

    async def forward(self, request: RawRequest, masks: Sequence[re.Pattern[str]]) -> AppAnswer:
        """For an app's own request: the response, and what it holds. That may be a Cutoff or an Outage."""

    async def ask_auxiliary(self, channel: str, messages: list[Message]) -> Reply:
        """Asks the simulated user's model, or the judge's."""

    def forget(self, replies: int) -> None:
        """Drops the latest auxiliary replies, which were of no use and must not be replayed."""

    async def embed(self, texts: list[str], *, for_check: bool = False) -> list[list[float]] | None:
        """Returns a vector for each text, or None if no embedding model is configured.

        With `for_check`, the call is no part of the agent's requests or cost.
        """

    async def executed(self, job: dict[str, Any], run: Callable[[], Awaitable[Execution]]) -> Execution:
        """Returns the recorded result of a job, or else what `run` gives."""


class AgentSource(NamedTuple):
    """The value of `agent` in variants.yaml, and the project that it stands in."""

    setting: Any
    where: Where
    root: Path
    checkout: Checkout | None  # in a gate, the files that this agent runs from
    key_variables: frozenset[str]  # those that harness.yaml names for the keys of its models


class Agent(ABC):
    """Whatever takes an episode's turns. A subclass in any module under agents/ is found by `configured`.

    The rest of the package asks an agent what it does, through these attributes, and never which kind it is.
    """

    is_users_own: ClassVar[bool] = True
    """It runs the user's code, and so it has a loop of its own and may read any file."""
    writes_requests: ClassVar[bool] = False
    """It sends whole API requests, with its own model, system prompt and tool schemas."""
    live_effects: str = ""
    """What really happens whenever it is asked, if it runs where the harness cannot see or mock anything."""
    needs_one_process: bool = False
    """Its episodes cannot be spread over workers."""
    folder: Path | None = None
    """Where it runs, if it has a folder of its own."""
    files: Collection[Path] = ()
    """The files that it is made of, beside the prompt's own."""
    entry_points: Collection[Path] = ()
    """The files from which its code starts."""
    variables: Mapping[str, str] = {}
    """The environment variables that its settings give a fixed value."""
    masks: Sequence[re.Pattern[str]] = ()
    """The patterns for what varies from run to run in its requests and answers."""

    @classmethod
    @abstractmethod
    def configured(cls, source: AgentSource) -> Self | None:
        """Returns the agent that the setting describes, or None if the setting is for another class."""

    def validate(self, prepared: PreparedEpisode) -> None:  # noqa: B027
        """Raises ConfigError if it cannot run this scenario."""

    def may_run(self, tool: str) -> bool:
        """Returns whether it may really run a tool of its own."""
        return False

    def answers_by(self, tool: str) -> bool:
        """Returns whether it takes a call to this tool of its own for the model's answer."""
        return False

    def mocks(self, tool: str) -> bool:
        """Returns whether its own code makes the calls to this tool of a scenario."""
        return True

    def problems(self, prepared: PreparedEpisode, traces: Sequence[Trace]) -> Iterable[ConfigError]:
        """Returns what `check` should report of it, given the episodes that scripted models took."""
        return ()

    def warnings(self, prepared: PreparedEpisode, traces: Sequence[Trace]) -> Iterable[Notice]:
        """Returns what `check` should warn of, given the same."""
        return ()

    async def start(self) -> None:  # noqa: B027
        """Runs before the first episode of a command."""

    @abstractmethod
    async def run(self, context: EpisodeContext) -> Finish:
        """Takes one episode's turns, and returns the final answer. Raises Cutoff if it never stops."""

    async def stop(self) -> None:  # noqa: B027
        """Runs after the last episode, however that ended."""

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        try:
            await self.start()
            yield
        finally:
            await self.stop()


class ToolResult(NamedTuple):
    ok: bool
    value: Any
    changes: Sequence[Change] = ()


class Tool(Protocol):
    """Whatever answers a call. This is not `harness.Tool`, which is what a user's own function is given."""

    async def __call__(self, args: dict[str, Any]) -> ToolResult: ...


Perform = Callable[["ToolDef", Any, int], Awaitable[ToolResult]]
"""Makes a call for a program, given the tool, its arguments and the number of their batch."""


class CodeRunner(Protocol):
    """Runs the programs that the model writes in one episode."""

    async def run(self, program: str, chat: Conversation, turn: Turn, perform: Perform) -> Execution: ...

    async def aclose(self) -> None: ...


class Submission(NamedTuple):
    """A finished episode, as a check sees it."""

    trace: Trace
    scenario: Scenario
    finish: Finish | None  # None if the agent never stopped
    names: Mapping[str, Any]  # what an expression can name, such as `state` and `calls`
    auxiliary: AuxiliaryModels
    model: ModelSettings  # the agent's


class CheckSource(NamedTuple):
    """A check of one scenario, as it is written."""

    name: str
    setting: Any  # the text under the scorer's key, with the case's variables filled in
    where: Where
    root: Path
    min: float | None = None  # if it is to give a score from 0 to 1, the least that passes


class Scorer(ABC):
    """A check, which runs once an episode has ended. A subclass in any module under scorers/ is found by its `key`."""

    key: ClassVar[str]
    """What a scenario writes to choose it, as in `judge: The answer is polite.`"""
    is_written: ClassVar[bool] = True
    """It can stand under `checks`. The others are made from a table's columns."""
    min: float | None = None
    """The least value that passes, if the check is declared to give a score. The loader sets it."""
    rubric: str = ""
    """What it asks the judge's model, if it asks anything."""
    expects: str = ""
    """What it asks for, in words that a report shows beside a failure."""
    embeds: bool = False
    """It asks the experiment's embedder."""
    runs_code: bool = False
    """It runs code of the user's, which may be slow."""
    code: Sequence[Path] = ()
    """The files of that code, unless it is written inline."""

    @classmethod
    @abstractmethod
    def configured(cls, source: CheckSource) -> Self:
        """Returns the scorer, or raises ConfigError if the setting is wrong."""

    def validate(self, scenario: Scenario) -> None:  # noqa: B027
        """Raises ConfigError if it cannot score this scenario. It runs before any model is asked."""

    @abstractmethod
    async def score(self, submission: Submission) -> Score: ...


class Extension(Protocol):
    """An optional feature that prepares episodes. harness/extras lists them."""

    async def before_batch(self, episodes: Sequence[EpisodeId]) -> None: ...

    async def before_episode(self, context: EpisodeContext) -> None: ...

    def pack(self, episodes: Sequence[EpisodeId]) -> bytes:
        """Returns what it has prepared for these episodes, so that another machine can run them."""

    def unpack(self, data: bytes) -> None: ...

    def add_to(self, results: Results) -> tuple[Results, dict[str, str]]:
        """Returns the results with its own part in them, and further files for the run folder."""
