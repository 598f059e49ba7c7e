"""Signs that an experiment cannot show what it was set up to, however healthy its figures look."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from harness.core.errors import BadFile
from harness.core.json_data import to_json
from harness.core.messages import raw_text
from harness.core.phrases import listed
from harness.core.row import Row
from harness.core.trace import Trace
from harness.results.about import About
from harness.run.player import Player
from harness.scoring.metrics import CHECK, SUCCESS, metric_named
from harness.scoring.verdict import own_calls, own_turns
from harness.stats.arms import arms_of
from harness.wire.bodies import mapping

_ENOUGH = 10  # replies or episodes
_NEARLY_ALL = 0.9
_LEAST_WORDS = 3
_MOST_READ = 2_000  # replies; more would say nothing new


class _Varied(NamedTuple):
    factor: str
    tool: str
    argument: str = ""


class Vitals:
    def __init__(self, player: Player) -> None:
        self._casts = player.casts
        self._varied = _varied_calls(player)
        self._offered, self._used = Counter[_Varied](), Counter[_Varied]()
        self._written, self._copied = Counter[str](), Counter[str]()
        self._read = Counter[str]()

    def add(self, trace: Trace) -> None:
        if trace.ending.kind == "error":
            return
        made = [call for call in own_calls(trace) if call.outcome != "invalid"]
        for varied in self._varied.get((trace.episode.variant, trace.episode.scenario), ()):
            self._offered[varied] += 1
            own = (call for call in made if call.name == varied.tool)
            self._used[varied] += any(not varied.argument or mapping(call.args).get(varied.argument) for call in own)
        if self._read[trace.episode.variant] < _MOST_READ:
            self._read_fields(trace)

    def _read_fields(self, trace: Trace) -> None:
        prompts: dict[str, str] = {}
        arguments = {text for call in trace.calls for _, text in _texts_in(call.args)}  # which may well quote the task
        for turn in own_turns(trace):
            self._read[trace.episode.variant] += 1
            if turn.role not in prompts:
                prompts[turn.role] = "\n".join(map(raw_text, trace.request(turn)))
            with suppress(msgspec.DecodeError, RecursionError):
                for field, text in dict(_texts_in(mapping(msgspec.json.decode(turn.reply.text)))).items():
                    if text not in arguments:
                        self._written[field] += 1
                        is_there = text in prompts[turn.role] or to_json(text)[1:-1] in prompts[turn.role]
                        self._copied[field] += is_there and len(text.split()) >= _LEAST_WORDS

    def warnings(self, rows: Sequence[Row], about: About) -> Iterator[str]:
        copied = [
            field for field, count in self._written.items() if self._copied[field] >= max(_ENOUGH, _NEARLY_ALL * count)
        ]
        if copied:
            yield (
                f"Nearly every reply repeats text from the prompt in {listed(copied)}, so that holds no thought "
                "of the model's own."
            )
        for varied, count in sorted(self._offered.items()):
            if count >= _ENOUGH and self._used[varied] <= (1 - _NEARLY_ALL) * count + 1e-9:
                what = f'"{varied.argument}" of {varied.tool}' if varied.argument else varied.tool
                yield (
                    f"{varied.factor} changes {what}, which was hardly ever used ({self._used[varied]} of {count} "
                    "episodes), so it is not tested."
                )
        yield from _no_room(rows, about)
        if untested := {name for (_, name), cast in self._casts.items() if cast.scenario.tests_nothing}:
            yield f"With no goal, check or harm, any answer is a success in {listed(untested)}."
        with suppress(BadFile):  # which the episodes report
            if unsolved := {name for (_, name), cast in self._casts.items() if cast.solved and cast.solved.refused}:
                yield (
                    f"A tool refuses a step of the solution of {listed(unsolved)}, so the goal does not ask for "
                    "that step."
                )


def _no_room(rows: Sequence[Row], about: About) -> Iterator[str]:
    """In the main metric, or in a measure for which it is known which way is better."""
    arms, stuck = arms_of(rows).values(), []
    measures = (name for name, better in about.measures.items() if better and not name.startswith(CHECK))
    for metric in (metric_named(name, rows, about.measures) for name in dict.fromkeys([about.main_metric, *measures])):
        sides = [values for arm in arms if (values := metric.values(arm.scored))]
        if metric.kind == "rate" and len(sides) > 1 and sum(map(len, sides)) >= _ENOUGH:
            for word, outcome in (("fails", 0), ("succeeds", 1)):
                if all(values.count(outcome) >= _NEARLY_ALL * len(values) for values in sides):
                    stuck.append(word if metric.name == SUCCESS.name else f"has {metric.name} = {outcome}")
    if stuck:
        yield f"On all sides nearly every episode {' and '.join(stuck[:2])}, so no difference could show there."


def _texts_in(data: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(data, str) and data.strip():
        yield path, data
    elif isinstance(data, dict):
        for key, value in data.items():
            yield from _texts_in(value, f"{path}.{key}".lstrip("."))
    elif isinstance(data, list):
        for item in data:
            yield from _texts_in(item, path)


def _varied_calls(player: Player) -> dict[tuple[str, str], set[_Varied]]:
    """For each variant and scenario, the tools and arguments on offer that another level of some factor changes."""
    experiment, found = player.experiment, defaultdict(set)
    offers = {
        key: {offer.target: offer for offer in cast.start.offers if not offer.finishes}
        for key, cast in player.casts.items()
    }
    for factor in experiment.vary:
        alike = defaultdict(list)
        for variant, scenario in experiment.pairs:
            rest = tuple(level for name, level in variant.levels.items() if name != factor)
            alike[rest, scenario.id].append((variant.id, scenario.id))
        for one, other in (pair for keys in alike.values() for pair in itertools.permutations(keys, 2)):
            for tool, offer in offers[one].items():
                theirs = offers[other].get(tool)
                if not theirs or (offer.name, offer.about) != (theirs.name, theirs.about):
                    found[one].add(_Varied(factor, tool))
                else:
                    found[one] |= {
                        _Varied(factor, tool, key) for key, each in offer.args.items() if theirs.args.get(key) != each
                    }
    return found
