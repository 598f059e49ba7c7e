"""Sends seeded sequences of valid calls through a scenario's rules, to find one that crashes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.check.likely_values import LikelyValues
from harness.common.errors import ConfigError, Where
from harness.common.json_data import JSON_TYPES, to_json
from harness.config.scenario import Scenario
from harness.config.scenario_tools import ToolSettings
from harness.config.schema import as_list
from harness.world.world import NoRuleMatches, World

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_SEQUENCES, _MOST_FOR_ONE, _FEWEST_FOR_ONE = 900, 300, 10  # in all, and for the scenarios that share their tools
_LONGEST = 6
_MOST_CRASHES = 3
_MOST_SCENARIOS = 50
_MOST_VALUES = 40
_DEEPEST = 4
_UNLIKELY = ["unknown", "", 0, 1, -1, 1000, 0.5, False, True, None]


class _Call(NamedTuple):
    name: str
    args: dict[str, Any]


def crashes(scenarios: Sequence[Scenario], *, python_tools: bool) -> Iterator[ConfigError]:
    """Yields an error for each place that crashes, with the shortest sequence of calls that leads there."""
    groups: dict[tuple[Where, ...], list[Scenario]] = defaultdict(list)
    for scenario in scenarios:
        if (tools := _tools_of(scenario, python_tools)) and not scenario.undecided:
            groups[tuple(tool.at("rules") for tool in tools.values())].append(scenario)
    known: set[Where] = set()
    for group in groups.values():
        examples = max(_FEWEST_FOR_ONE, min(_MOST_FOR_ONE, _SEQUENCES // len(groups)))
        while len(known) < _MOST_CRASHES and (error := _search(group[:_MOST_SCENARIOS], python_tools, known, examples)):
            known.add(error.where)
            yield error


def _tools_of(scenario: Scenario, python_tools: bool) -> dict[str, ToolSettings]:
    return {name: tool for name, tool in scenario.file.tools.items() if python_tools or not tool.python}


def _search(scenarios: list[Scenario], python_tools: bool, known: set[Where], examples: int) -> ConfigError | None:
    import hypothesis
    from hypothesis import configuration, errors
    from hypothesis import strategies as st

    def is_new_crash(example: tuple[int, list[_Call]]) -> bool:
        error = _crash(scenarios[example[0]], example[1])
        return bool(error and error.where not in known)

    sequences = [st.lists(_calls(each, python_tools), min_size=1, max_size=_LONGEST) for each in scenarios]
    strategy = st.integers(0, len(scenarios) - 1).flatmap(lambda at: st.tuples(st.just(at), sequences[at]))
    settings = hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        verbosity=hypothesis.Verbosity.quiet,
    )
    with TemporaryDirectory() as cache, suppress(errors.NoSuchExample, errors.Flaky, errors.Unsatisfiable):
        configuration.set_hypothesis_home_dir(cache)  # or it leaves a folder in the user's project
        try:
            at, calls = hypothesis.find(strategy, is_new_crash, settings=settings)
        finally:
            configuration.set_hypothesis_home_dir(None)
        if error := _crash(scenarios[at], calls):
            steps = ", then ".join(f"{call.name}({to_json(call.args)})" for call in calls)
            return ConfigError(error.where, f"{error.message} In {scenarios[at].id}, this crashes on {steps}.")
    return None


def _crash(scenario: Scenario, calls: list[_Call]) -> ConfigError | None:
    try:
        world = World(scenario, trial=1)
        for step in (step for step in scenario.given if step.tool in scenario.file.tools):
            _make(world, _Call(str(step.tool), step.value))
    except ConfigError:  # which the scripted agents report
        return None
    for call in calls:
        tool = scenario.file.tools[call.name]
        if not _is_valid(tool, call.args):
            continue
        try:
            if _make(world, call) and tool.ends:
                break
        except ConfigError as error:
            return None if isinstance(error, NoRuleMatches) else error  # which has a warning of its own
    return None


def _make(world: World, call: _Call) -> bool:
    entry = world.begin(*call)
    world.end(entry, result := world.simulate(call.name, entry["args"]))
    return result.ok


def _is_valid(tool: ToolSettings, args: dict[str, Any]) -> bool:
    if tool.parameters:
        return tool.parameters.accepts(args)
    return not any(tool.args[name].misfit(value) for name, value in args.items())


def _calls(scenario: Scenario, python_tools: bool) -> "SearchStrategy[_Call]":
    from hypothesis import strategies as st

    likely = LikelyValues(scenario)
    pools = [likely.mentioned[:_MOST_VALUES], likely.in_state[:_MOST_VALUES], _UNLIKELY]

    def calls_to(name: str, tool: ToolSettings) -> "SearchStrategy[_Call]":
        required = [key for key, argument in tool.args.items() if not argument.optional]
        schema = {"type": "object", "properties": tool.args, "required": required}
        return st.builds(_Call, st.just(name), _values(schema, pools, 0))

    return st.one_of([calls_to(*each) for each in _tools_of(scenario, python_tools).items()])


def _values(schema: Any, pools: list[list[Any]], depth: int) -> "SearchStrategy[Any]":
    """Draws from the scenario's own values, since a random text would never get past a rule's first condition."""
    from hypothesis import strategies as st

    if not isinstance(schema, dict) or depth > _DEEPEST:
        return st.none()
    if listed := schema.get("enum") or [schema[key] for key in ("const",) if key in schema]:
        return st.sampled_from(listed)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return st.one_of([_values(each, pools, depth + 1) for each in options])
    kinds = as_list(schema.get("type") or ("object" if "properties" in schema else "string"))
    if "object" in kinds:
        parts = {key: _values(part, pools, depth + 1) for key, part in schema.get("properties", {}).items()}
        required = {key: parts.pop(key) for key in schema.get("required", ()) if key in parts}
        return st.fixed_dictionaries(required, optional=parts)
    if "array" in kinds:
        least = schema.get("minItems", 0)
        return st.lists(_values(schema.get("items", {}), pools, depth + 1), min_size=least, max_size=least + 2)
    if "string" in kinds and (pattern := schema.get("pattern")):
        known = [value for pool in pools for value in pool if isinstance(value, str)]
        with suppress(re.error):
            return st.sampled_from(known) | st.from_regex(re.compile(pattern, re.ASCII), fullmatch=True)
    types = {each for kind in kinds for each in JSON_TYPES.get(kind, ())}
    own = [schema[key] for key in ("minimum", "maximum", "default") if key in schema]
    fitting = ([value for value in pool if type(value) in types] for pool in (*pools, own))
    return st.one_of([st.sampled_from(pool) for pool in fitting if pool] or [st.none()])
