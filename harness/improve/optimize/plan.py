"""Splits the scenarios and the budget between the search and the confirmation, before anything is spent."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from harness.common.errors import HarnessError
from harness.common.json_data import as_text, digest
from harness.common.phrases import counted
from harness.common.platforms import command_line
from harness.common.tables import column_key
from harness.config.classes import class_key
from harness.config.experiment import Experiment
from harness.config.scenario import Scenario
from harness.config.templates.names import Use
from harness.gate.design import units_of
from harness.gate.rules import critical_ids
from harness.stats import confirmation
from harness.stats.sequential import RECHECK_TRIALS
from harness.stats.slices import members_of

MINIBATCH = 5
_MOST_TO_CONFIRM = 1_000  # episodes
_MOST_RANKING, _MOST_OF_A_UNIT = 50, 5
_FEWEST_ROUNDS = 12
_DEFAULT_SEARCH = 400  # episodes

Group = list[Scenario]
"""Related scenarios, which stay on one side of the split and count as one."""


class Split(NamedTuple):
    searched: list[Group]
    held_out: list[Group]


class Plan(NamedTuple):
    searched: list[Scenario]  # all that the writer and the search may see
    ranking: list[Scenario]  # those of them on which candidates are ranked
    held_out: list[Scenario]  # those of the other half that the confirmation runs
    groups: dict[str, str]  # a name for the group of each held-out scenario
    guards: list[Scenario]  # further scenarios that could break, and that no held-out one stands for
    units: dict[str, list[str]]  # what is rechecked if it seems to break: a gate's units, and each class
    trials: int
    budget: int
    for_search: int

    @property
    def unrelated(self) -> int:
        return len(set(self.groups.values()))

    @property
    def minibatch(self) -> int:
        return min(MINIBATCH, len(self.searched))

    @property
    def most_rounds(self) -> int:
        """Returns how often the writer may be asked, which is often the most expensive model."""
        return max(_FEWEST_ROUNDS, self.for_search // (2 * MINIBATCH))

    @property
    def fits(self) -> bool:
        """Returns whether the search can try at least one candidate."""
        return self.for_search >= 2 * (len(self.ranking) + self.minibatch)


def _groups_in(scenarios: Sequence[Scenario], of_prompt: Collection[Use]) -> dict[str, Group]:
    """The cases of a file are one group, unless they are `independent`. Then only those with the same input are."""
    families: dict[str, Group] = defaultdict(list)
    for scenario in scenarios:
        families[scenario.family].append(scenario)
    groups: dict[str, Group] = defaultdict(list)
    for family, cases in families.items():
        file = cases[0].file
        if not file.independent:
            groups[family] = cases
            continue
        read = {column_key(use.key or "" if use.name == "vars" else use.name) for use in (*of_prompt, *file.uses)}
        inputs = [_input_of(each, read) for each in cases]
        if len(set(inputs)) == 1:  # so code reads the columns, and which ones is not known
            inputs = [_input_of(each, set(map(column_key, each.columns)) - {"id"}) for each in cases]
        for case, given in zip(cases, inputs, strict=True):
            groups[f"task {given}"].append(case)
    return groups


def _input_of(case: Scenario, columns: Collection[str]) -> str:
    cells = (as_text(value) for name, value in case.vars["vars"].items() if column_key(name) in columns)
    return " ".join(" ".join([case.task, *(each for each in cells if each not in case.task)]).casefold().split())


def _class_of(case: Scenario) -> str:
    return class_key(case.vars["vars"][case.file.label]) if case.file.label else ""


def split_of(experiment: Experiment) -> Split:
    """Halves each class by a hash, so that the split is the same on every machine, and for any order of the rows."""
    uses = [use for template in experiment.variants[0].templates.values() for use in template.uses]
    scenarios = [each for each in experiment.scenarios if not each.tests_nothing]
    groups, classes = _groups_in(scenarios, uses), defaultdict[str, list[str]](list)
    for name in sorted(groups, key=digest):
        first = groups[name][0]
        classes[_class_of(first) if first.file.independent else ""].append(name)
    places = {name: (at + 0.5) / len(names) for names in classes.values() for at, name in enumerate(names)}
    ordered = [groups[name] for name in sorted(places, key=lambda name: (places[name], digest(name)))]
    half = (len(ordered) + 1) // 2
    return Split(searched=ordered[half:], held_out=ordered[:half])


def _one_of_each_first(groups: Sequence[Group]) -> list[Scenario]:
    shuffled = [sorted(group, key=lambda each: digest(each.key)) for group in groups]
    return [each for cases in itertools.zip_longest(*shuffled) for each in cases if each]


def require_enough(experiment: Experiment, split: Split) -> None:
    if len(split.held_out) >= (fewest := confirmation.fewest_held_out()):
        return
    groups = [*split.searched, *split.held_out]
    problem = (
        f"With {counted(len(groups), 'unrelated scenario')} that check something, no gain could be confirmed, so "
        f"nothing was spent. It takes {2 * fewest - 1}, and {2 * confirmation.ENOUGH_HELD_OUT} give a fair chance."
    )
    if table := next((group[0].family for group in groups if group[1:] and not group[0].file.independent), None):
        problem += f' The cases of {table} count as one. If they are unrelated, set "independent: true" in its file.'
    raise HarnessError(f"{problem}\nTo write more:  {command_to_generate(experiment)}")


def command_to_generate(experiment: Experiment) -> str:
    return command_line("harness", "generate", experiment.name, "--count", "60", "--writer", "MODEL")


def plan_for(experiment: Experiment, split: Split, budget: int | None) -> Plan:
    copies = all(model.trials_are_copies for model in experiment.models.values())
    trials = 1 if copies else confirmation.TRIALS
    if budget is None:
        generous = _plan(experiment, split, trials, 10 * _MOST_TO_CONFIRM)
        budget = generous.budget - generous.for_search + _DEFAULT_SEARCH
    if (plan := _plan(experiment, split, trials, budget)).fits:
        return plan
    least = next(more for more in itertools.count(budget // 50 * 50, 50) if _plan(experiment, split, trials, more).fits)
    raise HarnessError(
        f"--budget {budget} leaves too little for a search, once the confirmation is set aside: "
        f"{counted(len(plan.held_out), 'scenario')} with both prompts, {counted(trials, 'trial')} each. "
        f"Give {least:,} or more."
    )


def _plan(experiment: Experiment, split: Split, trials: int, budget: int) -> Plan:
    """Of a large half, the confirmation runs what two thirds of the budget pay for."""
    most = max(confirmation.ENOUGH_HELD_OUT, min(_MOST_TO_CONFIRM, budget * 2 // 3) // (2 * trials))
    held_out, searched = _one_of_each_first(split.held_out)[:most], _one_of_each_first(split.searched)
    held, critical = {each.id for each in held_out}, set(critical_ids(experiment))
    everything = [*searched, *_one_of_each_first(split.held_out)]
    units, by_id = units_of(everything, critical, members_of(experiment.slices)), {each.id: each for each in everything}
    for scenario in (each for each in everything if each.file.label):
        units.setdefault(f"the class {_class_of(scenario)}", []).append(scenario.id)
    units = {name: [each for each in own if each in held] or own[:_MOST_OF_A_UNIT] for name, own in units.items()}
    guards = dict.fromkeys(each for own in units.values() for each in own if each not in held)
    rest = budget - 2 * trials * len(held_out)
    ranking = searched[: min(_MOST_RANKING, max(MINIBATCH, rest // 6))]
    not_ranked = guards.keys() - {each.id for each in ranking}
    for_rechecks = min(2 * (RECHECK_TRIALS + len(units)), rest // 4)
    return Plan(
        searched=searched,
        ranking=ranking,
        held_out=held_out,
        groups={each.id: group[0].id for group in split.held_out for each in group if each.id in held},
        guards=[by_id[name] for name in guards],
        units=units,
        trials=trials,
        budget=budget,
        for_search=rest - 2 * len(not_ranked) - for_rechecks,
    )
