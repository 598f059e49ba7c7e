"""What in two runs stands for the same thing: which variants, which scenarios, and which episodes."""

import hashlib
from contextlib import suppress

import msgspec

from harness.cassettes.file_format import MISSHAPEN
from harness.core.phrases import listed
from harness.results.analysis import ArmKey
from harness.results.folder import Results
from harness.scoring.verdict import verdict_of
from harness.stats.arms import levels_in
from harness.wire.first_release import as_first_released


def counterparts(before: Results, after: Results) -> dict[ArmKey, ArmKey]:
    """For each arm of `after`, the arm of `before` that it succeeds. A lone model succeeds a lone model."""
    lone = len(before.about.models) == len(after.about.models) == 1

    def identity(key: ArmKey) -> object:
        return "" if lone else key[0], frozenset(levels_in(key[1]).items()) or key[1]

    earlier = {identity(key): key for key in before.analysis.arms}
    return {key: earlier[identity(key)] for key in after.analysis.arms if identity(key) in earlier}


def comparable_scenarios(before: Results, after: Results) -> tuple[set[str], list[str]]:
    """The scenarios that both runs have in the same form, and a note on the rest."""
    old, new = ({row.scenario for row in side.rows} for side in (before, after))
    prints = before.about.fingerprints, after.about.fingerprints
    changed = {
        name for name in old & new if all(name in side for side in prints) and prints[0][name] != prints[1][name]
    }
    groups = (("changed between the two runs", changed), ("on one side only", old ^ new))
    return (old & new) - changed, [
        f"Scenarios {why} were not compared: {listed(names)}." for why, names in groups if names
    ]


def digests_of(results: Results, *, as_released: bool = False) -> dict[ArmKey, dict[tuple[str, int], bytes]]:
    """For each episode, a hash of its requests and its verdict. `as_released` hashes what the first release stored."""
    digests: dict[ArmKey, dict[tuple[str, int], bytes]] = {}
    for trace in results.traces():
        episode, options = trace.episode, trace.options
        if as_released:
            with suppress(*MISSHAPEN):
                options = {role: as_first_released(each) for role, each in options.items()}
        sent = trace.messages, options, [turn.request for turn in trace.turns]
        facts = results.about.models[episode.model].parameters, sent, verdict_of(trace), trace.measures
        digest = hashlib.sha256(msgspec.json.encode(facts, order="sorted")).digest()
        digests.setdefault((episode.model, episode.variant), {})[episode.scenario, episode.trial] = digest
    return digests
