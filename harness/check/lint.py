"""Warns of settings that are allowed, but are likely mistakes."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from harness.common.errors import ConfigError
from harness.common.phrases import and_more
from harness.config.experiment import Experiment
from harness.config.fingerprint import scenario_sources
from harness.config.scenario import open_questions
from harness.config.schema import Spec
from harness.config.settings import TOLERANCE
from harness.config.templates.compiled import Expression, PromptFile, Template, Value
from harness.prompting.conversation import Conversation
from harness.prompting.roles import PER_TURN, PreparedEpisode, Role
from harness.stats.planning import CRITICAL_TRIALS, episodes_to_pass
from harness.types import Message, Notice, Reply, Trace, from_assistant


def warnings(
    experiment: Experiment, episodes: Sequence[PreparedEpisode], finished: Sequence[list[Trace]]
) -> list[Notice]:
    return [
        *_idle_levels(experiment, episodes, finished),
        *_bad_examples(episodes),
        *_open_tools(experiment),
        *_hidden_columns(episodes),
        *(
            Notice("open_question", str(question))
            for path in sorted(scenario_sources(experiment.scenarios))
            if path.suffix in (".yaml", ".yml") and path.exists()  # one that is being generated does not yet
            for question in open_questions(path)
        ),
        *_too_small(experiment),
    ]


def _meaning(value: Any) -> Any:
    """Returns settings without their source positions, so that two that say the same are equal."""
    if isinstance(value, Spec):
        return {key: _meaning(part) for key, part in value if key != "source"}
    if isinstance(value, Template | Expression | Value):
        return value.source
    if isinstance(value, dict):
        return [(key, _meaning(part)) for key, part in value.items()]
    return list(map(_meaning, value)) if isinstance(value, list) else value


def _idle_levels(
    experiment: Experiment, episodes: Sequence[PreparedEpisode], finished: Sequence[list[Trace]]
) -> Iterator[Notice]:
    seen: dict[str, dict[str, Any]] = {}
    for prepared, traces in zip(episodes, finished, strict=True):
        first = [_first_request(prepared, role) for role in prepared.roles.values()]
        # The templates' own names are left out of the settings: what counts is what they render.
        roles = {name: _meaning(settings) | {"prompt": None} for name, settings in prepared.variant.roles.items()}
        seen.setdefault(prepared.variant.id, {})[prepared.scenario.id] = (
            roles,
            first,
            [trace.messages for trace in traces],
        )
    for factor, levels in experiment.vary.items():
        differs: dict[frozenset[str], bool] = {}
        for one, other in combinations(experiment.variants, 2):
            if [name for name, level in one.levels.items() if other.levels[name] != level] == [factor]:
                a, b, pair = seen[one.id], seen[other.id], frozenset((one.levels[factor], other.levels[factor]))
                differs[pair] = differs.get(pair, False) or any(a[name] != b[name] for name in a.keys() & b.keys())
        for pair in (pair for pair, different in differs.items() if not different):
            names = " and ".join(level for level in levels if level in pair)
            yield (
                Notice(
                    "idle_level",
                    f'{experiment.prompt.places[factor]}: the levels {names} of the factor "{factor}" change nothing: '
                    f"they give the same requests and settings. Use factors.{factor} in a template, "
                    "or patch a setting.",
                )
            )


def _first_request(prepared: PreparedEpisode, role: Role) -> list[Message]:
    try:
        return Conversation(role, [], prepared.first_input).request([])
    except ConfigError:  # it needs the `input` of a real call
        return []


def _bad_examples(episodes: Sequence[PreparedEpisode]) -> Iterator[Notice]:
    """An example is bad if no scenario accepts it, since it may name a tool that only some have."""
    verdicts: dict[tuple[str, str, str], str | None] = {}
    for prepared in episodes:
        for role in prepared.roles.values():
            for example in _examples(role, _first_request(prepared, role)) if role.template else ():
                key = role.template.where.file if role.template else "", prepared.variant.id, example
                if verdicts.get(key, "") is not None:
                    verdicts[key] = _objection(role, example)
    grouped: dict[tuple[str, str], dict[str, str]] = {}
    for (file, variant, example), objection in verdicts.items():
        if objection:
            grouped.setdefault((file, objection), {})[variant] = " ".join(example.split())
    for (file, objection), examples in grouped.items():
        variant, example = next(iter(examples.items()))
        variants = and_more(variant, len(examples) - 1)
        yield (
            Notice(
                "bad_example",
                f"{file}: the parser of {variants} does not accept this example as it stands ({objection}): "
                f"{example[:70]}...",
            )
        )


def _examples(role: Role, messages: list[Message]) -> Iterator[str]:
    for message in messages:
        if message.role == "assistant":
            yield message.text
        else:
            yield from role.format.examples_in(message.text)


def _objection(role: Role, example: str) -> str | None:
    if role.format.is_blank_form(example):
        return None
    reading = role.reader.read(Reply(from_assistant(example)))
    invalid = any(call.problem for call in reading.calls) and "placeholder" not in reading.faults
    if reading.status == "clean" and not invalid:
        return "missing_field" if "missing_field" in reading.faults else None
    return ", ".join(reading.faults)


def _hidden_columns(episodes: Sequence[PreparedEpisode]) -> Iterator[Notice]:
    for prepared in {(each.variant.id, each.scenario.family): each for each in episodes}.values():
        role, cells = prepared.start, prepared.scenario.vars["vars"]
        if not isinstance(role.template, PromptFile):
            continue
        seen = role.context_for([], prepared.first_input)
        seen |= dict.fromkeys(PER_TURN if role.template.builds_messages else ())
        for name, _, where in role.template.uses:
            if name in cells and seen[name] != cells[name]:
                text = f'{where}: "{name}" is the built-in here, and not the column. For that, write vars.{name}.'
                yield Notice("hidden_column", text)


def _open_tools(experiment: Experiment) -> Iterator[Notice]:
    for scenario in experiment.scenarios:
        for name, tool in scenario.file.tools.items():
            if not tool.answers_every_call:
                yield (
                    Notice(
                        "no_default_rule",
                        f"{tool.at('rules')}: a call to {name} that matches no rule is an error. "
                        'Add a last rule without "when".',
                    )
                )


def _too_small(experiment: Experiment) -> Iterator[Notice]:
    tolerance = experiment.settings.gate.drop.get("success", TOLERANCE)
    needed, where = episodes_to_pass(tolerance), experiment.settings.at("repeat")
    scenarios = min(sum(variant is other for other, _ in experiment.pairs) for variant in experiment.variants)
    copies = any(model.trials_are_copies for model in experiment.models.values())
    if copies:
        if experiment.repeat > 1:
            yield (
                Notice(
                    "trials_are_copies",
                    f"{where}: at temperature 0, or with a fixed seed, trials are copies and only one counts. "
                    "Set repeat: 1.",
                )
            )
        episodes, hint = scenarios, "Add scenarios, or sample at a temperature above 0."
    else:
        episodes, hint = scenarios * experiment.repeat, f"With repeat: {math.ceil(needed / scenarios)} they could."
    if experiment.settings.gate.critical and episodes < scenarios * CRITICAL_TRIALS:
        yield (
            Notice(
                "too_few_trials",
                f"{experiment.settings.gate.at('critical')}: a critical scenario cannot fail a gate with fewer than "
                f"{CRITICAL_TRIALS} trials, at a temperature above 0. Raise repeat, or use a bound.",
            )
        )
    gate = experiment.settings.gate
    is_sequential = gate.until_decided and not (copies or gate.growth or gate.bounds or gate.critical)
    if episodes < needed and not is_sequential:
        which = "a gate" if copies else "a gate with --against"  # a stored baseline chooses its own trials
        yield (
            Notice(
                "too_few_episodes",
                f"{where}: even perfect results could not pass {which}: a variant has {episodes} episodes, "
                f"and needs {needed}. {hint}",
            )
        )
