"""Keeps the processes of a service between episodes, and learns when one may serve another."""

import asyncio
from weakref import WeakKeyDictionary

from harness.agents.command.mocks.calls import MockedTools
from harness.agents.command.service_process import ServiceProcess
from harness.types import EpisodeId

# The seconds to wait for calls that come after a response.
_FOR_NEW_PROCESS, _FOR_NEW_SCENARIO, _AT_LEAST = 2.0, 1.0, 0.1


class Pool:
    """Holds the idle processes of all services, so that there are never more than episodes at once."""

    def __init__(self) -> None:
        self.idle: list[ServiceProcess] = []
        self.fixed_port = asyncio.Lock()

    async def stop(self, services: list[ServiceProcess]) -> None:
        self.idle = [each for each in self.idle if each not in services]
        await asyncio.gather(*(each.stop() for each in services))


_POOLS: WeakKeyDictionary[asyncio.AbstractEventLoop, Pool] = WeakKeyDictionary()


def current_pool() -> Pool:
    return _POOLS.setdefault(asyncio.get_running_loop(), Pool())


class Habits:
    """Holds what a service's episodes have shown of how one of them can reach into the next."""

    def __init__(self, late: float | None) -> None:
        self._late, self._longest_delay = late, 0.0
        self._scenarios_run: set[str] = set()
        self._lost: set[EpisodeId] = set()
        self._doubted: set[EpisodeId] = set()
        self._held_back: set[str] = set()  # the tools whose calls it does not always make, even when it is new
        self._keeps_results = False
        self.suspected: dict[EpisodeId, str] = {}  # the earlier task that a request quoted, until it is run again
        self.quoted_anyway: set[str] = set()  # tasks that it quotes in a new process too, as from its examples

    def needs_new_process(self, episode: EpisodeId) -> bool:
        return self._keeps_results or episode in self._lost

    def wait_for_late_calls(self, service: ServiceProcess, episode: EpisodeId) -> float:
        if self._late is not None:
            return self._late
        least = _AT_LEAST if episode.scenario in self._scenarios_run else _FOR_NEW_SCENARIO
        return max(2 * self._longest_delay, least if service.served else _FOR_NEW_PROCESS)

    def note_delay(self, seconds: float) -> None:
        self._longest_delay = max(self._longest_delay, seconds)

    def note_lost(self, episode: EpisodeId) -> None:
        self._lost.add(episode)

    def may_have_cached(self, service: ServiceProcess, episode: EpisodeId, mocked: MockedTools) -> bool:
        """Takes note of an episode. Says whether it left out a call that the process had made in an earlier one."""
        self._scenarios_run.add(episode.scenario)
        unmade = mocked.unmade
        if not service.served:
            self._held_back.update(unmade.values())
            self._keeps_results |= episode in self._doubted and not unmade
        is_doubted = any(call in service.calls_made and tool not in self._held_back for call, tool in unmade.items())
        service.calls_made |= mocked.made
        if is_doubted:
            self._doubted.add(episode)
        return is_doubted
