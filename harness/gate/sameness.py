"""Decides whether a change leaves the agent as it is at the base. Only then may a standing gap pass."""

from functools import cached_property

from harness.cassettes.recorder import app_result_of, same_result
from harness.config.agent_files import text_or_digest
from harness.gate.changes import Changes
from harness.gate.merge_base import BaseFiles
from harness.protocols import Agent
from harness.runner import FinishedEpisode
from harness.types import Trace

_SHORTEST_QUOTE = 13  # a shorter line may be in a request by chance


class Sameness:
    """Gathers the evidence. An app may read any file, so git alone cannot show that it is the same."""

    def __init__(
        self, base: BaseFiles | None, changes: Changes | None, *, is_opaque: bool, reads_outside_git: bool
    ) -> None:
        self._reads_outside_git = reads_outside_git
        self._base, self._changes, self._is_opaque = base, changes or Changes(), is_opaque
        self._has_seen_any, self._is_as_recorded, self._quotes_a_document = False, True, False

    def see(self, finished: FinishedEpisode, agent: Agent) -> None:
        if not (self._base and self._is_opaque):
            return
        origin, trace = finished.origin, finished.trace
        then = origin and origin.app
        is_same = not agent.is_users_own or (then and same_result(then, app_result_of(trace), agent.masks))
        self._has_seen_any = True
        self._is_as_recorded &= bool(origin and is_same and self._base.has_cassette(origin.source))
        self._note_quotes("\n".join(message.text for message in trace.messages))

    def see_stale(self, trace: Trace) -> None:
        lines = {line[2:].strip(". ") for line in trace.ending.diff} - {""}
        self._note_quotes("\n".join(lines))
        self._quotes_a_document |= any(line in text for line in lines for text in self._documents)

    def _note_quotes(self, sent: str) -> None:
        lines = (line for text in self._documents for line in text.splitlines() if len(line) >= _SHORTEST_QUOTE)
        self._quotes_a_document = self._quotes_a_document or any(line.strip(". ") in sent for line in lines)

    @cached_property
    def _documents(self) -> list[str]:
        """Returns the old and the new text of changed files such as a README, which an app may read unnamed."""
        if not (base := self._base):
            return []
        return [
            text_or_digest(path)
            for each in self._changes.for_people
            for path in (each, base.checkout.counterpart(each))
        ]

    def is_proven(self, *, has_errors: bool) -> bool:
        """With no change at all this is False, so that main gets the full verdict."""
        base, changes = self._base, self._changes
        if not (base and (base.changed or base.changed_baselines)):
            return False
        if not (self._is_opaque or changes.agent):
            return True
        if changes.agent and not changes.is_only_other_files:
            return False
        if not has_errors and self._has_seen_any and self._is_as_recorded:
            return True
        if changes.agent or changes.shares_files or self._quotes_a_document or self._reads_outside_git:
            return False
        return has_errors or not self._has_seen_any or not base.has_ignored_inputs()
