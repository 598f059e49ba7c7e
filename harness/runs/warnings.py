"""Warns when a run may not measure what it seems to. The evidence is gathered as the traces come in."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from harness.common.errors import ConfigError
from harness.common.json_data import as_text, to_json
from harness.common.phrases import counted, listed, refusal_of
from harness.providers.api import offered
from harness.providers.bodies import mapping
from harness.runner import Runner
from harness.runs.metadata import RunMetadata
from harness.scorers.metrics import CHECK, SUCCESS, metric_named
from harness.scorers.row import Row
from harness.scorers.stopping import own_calls, own_turns
from harness.stats.arms import arms_of
from harness.types import Message, Notice, Trace

_CHARS_A_TOKEN = 4
_IMPOSSIBLE_CHARS_A_TOKEN = 12
_NOTICEABLE_CHARS = 400


class MockWarnings:
    """Finds the mocked tools that an app answers by itself, which it may do by running the real one."""

    def __init__(self) -> None:
        self._made, self._answered = set[str](), set[str]()

    def add(self, trace: Trace) -> None:
        for call in trace.calls if trace.ran_as_command else ():
            if call.simulated:
                self._made.add(call.name)
            elif call.outcome == "dropped" and call.turn is not None and call.turn < trace.turns[-1].id:
                self._answered.update(() if trace.turns[call.turn].finish else [call.name])

    def has_seen(self, tool: str) -> bool:
        return tool in self._made or tool in self._answered

    @property
    def bypassed(self) -> set[str]:
        return self._answered - self._made

    def warnings(self) -> list[Notice]:
        text = (
            f"The app went on after calls to {listed(self.bypassed)}, and none reached the mock. Unless it holds those "
            'calls back on purpose, the real tool has run: check what "mock" names, and what the app does with '
            "{{ backend_url }}."
        )
        return [Notice("mock_bypassed", text)] if self.bypassed else []


class TraceWarnings:
    def __init__(self) -> None:
        self._mocks = MockWarnings()
        self.answered_as: dict[str, set[str]] = defaultdict(set)
        self.replied: tuple[int, ...] = ()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.uncomputed: Counter[str] = Counter()
        self._refused_hosts: set[str] = set()
        self._measure_errors: dict[str, str] = {}

    def add(self, trace: Trace) -> None:
        model, turns = trace.episode.model, [turn for turn in trace.turns if not turn.given]
        self.answered_as[model].update(turn.reply.model for turn in turns if turn.reply.model)
        if times := [*self.replied, *(turn.reply.created for turn in turns if turn.reply.created)]:
            self.replied = min(times), max(times)
        self._refused_hosts.update(trace.refused_hosts if trace.ending.kind != "error" else ())
        self._mocks.add(trace)
        self.uncomputed.update(trace.measure_errors.keys())
        self._measure_errors = trace.measure_errors | self._measure_errors
        counts, sizes = self._counts[model], [_size(message) for message in trace.messages]
        counts["native calls"] += sum(len(turn.reply.calls) for turn in turns)
        counts["unanswered"] += sum(turn.unanswered and not trace.goal_met for turn in turns)

        counts["quit"] += trace.user_quit and not trace.goal_met
        sized = [
            (turn, sum(sizes[at] for at in turn.request), tokens)
            for turn in turns
            if (tokens := turn.reply.prompt_tokens)
        ]
        for turn, size, tokens in sized[:1]:
            if tools := offered(trace.options.get(turn.role, {})):
                counts["with tools"] += 1
                allowance = (
                    size / _CHARS_A_TOKEN * 1.15
                    + 8 * len(turn.request)
                    + len(as_text(tools)) / _IMPOSSIBLE_CHARS_A_TOKEN
                )
                if tokens < allowance:
                    counts["too few for tools"] += 1
        shrank = any(
            later.request[: len(turn.request)] == turn.request
            and larger >= size + _NOTICEABLE_CHARS
            and later_tokens <= tokens
            for (turn, size, tokens), (later, larger, later_tokens) in pairwise(sized)
        )
        if shrank or any(size > max(4_000, _IMPOSSIBLE_CHARS_A_TOKEN * tokens) for _, size, tokens in sized):
            counts["dropped"] += 1

    def warnings(self) -> list[Notice]:
        found = [Notice("hosts_refused", refusal_of(self._refused_hosts))] if self._refused_hosts else []
        found += self._mocks.warnings()
        for model, counts in self._counts.items():
            if not counts["native calls"] and counts["too few for tools"] > counts["with tools"] / 2:
                found.append(
                    Notice(
                        "tools_ignored",
                        f"The server of {model} seems to have ignored the tools: no reply called one, "
                        "and it counted too "
                        "few prompt tokens to hold them. Check that the model's chat template has a place for tools.",
                    )
                )
            if counts["dropped"]:
                found.append(
                    Notice(
                        "context_dropped",
                        f"The server of {model} seems to have dropped context in {counts['dropped']} episodes: "
                        "it counted "
                        "fewer prompt tokens than were sent. Give the server a larger context.",
                    )
                )
        if unanswered := sum(counts["unanswered"] for counts in self._counts.values()):
            found.append(
                Notice(
                    "user_unanswered",
                    f"No rule of the scripted user answered {counted(unanswered, 'message')} in episodes that missed "
                    "their goal. Read a few: the script may be the cause.",
                )
            )
        if quits := sum(counts["quit"] for counts in self._counts.values()):
            found.append(
                Notice(
                    "user_quit",
                    f"The simulated user quit with the goal unmet in {quits} episodes. Read a few: "
                    "it may be the cause.",
                )
            )
        for name, count in sorted(self.uncomputed.items()):
            found.append(
                Notice(
                    "measure_empty",
                    f'The measure "{name}" is empty in {counted(count, "episode")}. {self._measure_errors[name]}',
                )
            )
        return found


def _size(message: Message) -> int:
    content = message.get("content")
    size = len(content) if isinstance(content, str) else 0
    for call in message.calls:
        size += len(call.as_written())
    return size


_ENOUGH = 10  # replies or episodes
_NEARLY_ALL = 0.9
_LEAST_WORDS = 3
_MOST_READ = 2_000  # replies; more would say nothing new


class _Varied(NamedTuple):
    factor: str
    tool: str
    argument: str = ""


class DesignWarnings:
    def __init__(self, runner: Runner) -> None:
        self._prepared = runner.prepared
        self._varied = _varied_calls(runner)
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
                prompts[turn.role] = "\n".join(each.as_written() for each in trace.request(turn))
            with suppress(msgspec.DecodeError, RecursionError):
                for field, text in dict(_texts_in(mapping(msgspec.json.decode(turn.reply.text)))).items():
                    if text not in arguments:
                        self._written[field] += 1
                        is_there = text in prompts[turn.role] or to_json(text)[1:-1] in prompts[turn.role]
                        self._copied[field] += is_there and len(text.split()) >= _LEAST_WORDS

    def warnings(self, rows: Sequence[Row], metadata: RunMetadata) -> Iterator[Notice]:
        copied = [
            field for field, count in self._written.items() if self._copied[field] >= max(_ENOUGH, _NEARLY_ALL * count)
        ]
        if copied:
            yield (
                Notice(
                    "prompt_copied",
                    f"Nearly every reply repeats text from the prompt in {listed(copied)}, so that holds no thought "
                    "of the model's own.",
                )
            )
        for varied, count in sorted(self._offered.items()):
            if count >= _ENOUGH and self._used[varied] <= (1 - _NEARLY_ALL) * count + 1e-9:
                what = f'"{varied.argument}" of {varied.tool}' if varied.argument else varied.tool
                yield (
                    Notice(
                        "factor_untested",
                        f"{varied.factor} changes {what}, which was hardly ever used ({self._used[varied]} of {count} "
                        "episodes), so it is not tested.",
                    )
                )
        yield from _saturated(rows, metadata)
        if untested := {name for (_, name), prepared in self._prepared.items() if prepared.scenario.tests_nothing}:
            yield Notice(
                "nothing_tested", f"With no goal, check or harm, any answer is a success in {listed(untested)}."
            )
        with suppress(ConfigError):  # which the episodes report
            if unsolved := {
                name for (_, name), prepared in self._prepared.items() if prepared.solved and prepared.solved.refused
            }:
                yield (
                    Notice(
                        "solution_refused",
                        f"A tool refuses a step of the solution of {listed(unsolved)}, so the goal does not ask for "
                        "that step.",
                    )
                )


def _saturated(rows: Sequence[Row], metadata: RunMetadata) -> Iterator[Notice]:
    """Warns of a floor or a ceiling in the main metric, or in a measure that has a better direction."""
    arms, stuck = arms_of(rows).values(), []
    measures = (name for name, better in metadata.measures.items() if better and not name.startswith(CHECK))
    for metric in (
        metric_named(name, rows, metadata.measures) for name in dict.fromkeys([metadata.main_metric, *measures])
    ):
        sides = [values for arm in arms if (values := metric.values(arm.scored))]
        if metric.kind == "rate" and len(sides) > 1 and sum(map(len, sides)) >= _ENOUGH:
            for word, outcome in (("fails", 0), ("succeeds", 1)):
                if all(values.count(outcome) >= _NEARLY_ALL * len(values) for values in sides):
                    stuck.append(word if metric.name == SUCCESS.name else f"has {metric.name} = {outcome}")
    if stuck:
        yield Notice(
            "saturated",
            f"On all sides nearly every episode {' and '.join(stuck[:2])}, so no difference could show there.",
        )


def _texts_in(data: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(data, str) and data.strip():
        yield path, data
    elif isinstance(data, dict):
        for key, value in data.items():
            yield from _texts_in(value, f"{path}.{key}".lstrip("."))
    elif isinstance(data, list):
        for item in data:
            yield from _texts_in(item, path)


def _varied_calls(runner: Runner) -> dict[tuple[str, str], set[_Varied]]:
    """Returns, by variant and scenario, the tools and arguments that another level of some factor changes."""
    experiment, found = runner.experiment, defaultdict(set)
    tools = {
        key: {tool.target: tool for tool in prepared.start.tools if not tool.finishes}
        for key, prepared in runner.prepared.items()
    }
    for factor in experiment.vary:
        alike = defaultdict(list)
        for variant, scenario in experiment.pairs:
            rest = tuple(level for name, level in variant.levels.items() if name != factor)
            alike[rest, scenario.id].append((variant.id, scenario.id))
        for one, other in (pair for keys in alike.values() for pair in itertools.permutations(keys, 2)):
            for target, tool in tools[one].items():
                theirs = tools[other].get(target)
                if not theirs or (tool.name, tool.about) != (theirs.name, theirs.about):
                    found[one].add(_Varied(factor, target))
                else:
                    found[one] |= {
                        _Varied(factor, target, key) for key, each in tool.args.items() if theirs.args.get(key) != each
                    }
    return found
