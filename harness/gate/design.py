"""Decides how a gate samples: its lanes, and which of its rules are tested as it goes."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from harness.config.experiment import Experiment
from harness.config.scenario import Scenario
from harness.config.settings import TOLERANCE, GateSettings
from harness.gate.baselines import Baseline, scenarios_of
from harness.gate.rules import critical_ids, is_a_rate_of_every_episode, tested_rules
from harness.gate.sampler import Design, Lane, Side
from harness.runs.rows import measures_of
from harness.scorers.metrics import CHECK, HARM, SCORE, SUCCESS
from harness.stats.slices import SliceKey, members_of, name_of


class Rules(NamedTuple):
    """Holds the rules that can be applied. One on a check, a harm or a measure that the baseline lacks cannot."""

    settings: GateSettings
    main_metric: str
    new: list[str]  # the metrics of the others


def rules_for(head: Experiment, baseline: Baseline) -> Rules:
    gate, main, measures = head.settings.gate, head.settings.main_metric, measures_of(head.every_scenario)
    scorings = [scoring for own in baseline.shared.values() for scoring in own.values()]
    known = {CHECK + name for each in scorings for name in each.checks}
    known |= {HARM + name for each in scorings for name in each.harms}
    if baseline.ref or baseline.results:
        known |= {SCORE + name for each in scorings for name in each.checks}
        known |= {name for name in measures if not name.startswith((CHECK, SCORE))}
    known |= {name for own in baseline.trials.values() for trials in own.values() for name in trials[1].row.others}
    new = [name for name in (*gate.drop, main) if name not in known and (name in measures or name.startswith(HARM))]
    drop = {name: tolerance for name, tolerance in gate.drop.items() if name not in new}
    return Rules(gate.model_copy(update={"drop": drop}), SUCCESS.name if main in new else main, new)


def design_for(head: Experiment, baseline: Baseline, rules: Rules, *, until_decided: bool) -> tuple[Design, str]:
    """Returns the design, and why it has a fixed size although it was asked to go on until decided."""
    gate, is_wanted = rules.settings, until_decided or rules.settings.until_decided
    tested = tested_rules(gate, [], measures_of(head.every_scenario), rules.main_metric)
    fixed = [rule.metric.name for rule in tested if not _is_sequential(rule.metric.name, head, baseline)]
    sequential = [(rule.metric, rule.tolerance or TOLERANCE) for rule in tested if rule.metric.name not in fixed]
    models = [*head.models.values(), *(baseline.ref.old.experiment.models.values() if baseline.ref else ())]
    has_copies = any(model.trials_are_copies for model in models)
    if baseline.results:
        return Design(first_trials=head.repeat), "a run folder cannot run more trials" if is_wanted else ""
    if not baseline.ref:
        return Design() if has_copies else Design(sequential, head.repeat if fixed or gate.bounds else 1), ""
    reasons = [f'"{name}" needs it' for name in ("growth", "bounds", "critical") if getattr(gate, name)]
    reasons += [f'the rule on "{name}" needs it' for name in fixed] + ["trials are copies"] * has_copies
    if is_wanted and not reasons:
        return Design(sequential, 1, gate.baseline_trials, head.repeat), ""
    return Design(first_trials=head.repeat, baseline_trials=1), reasons[0] if is_wanted else ""


def _is_sequential(metric: str, head: Experiment, baseline: Baseline) -> bool:
    scorings = (scoring for own in baseline.shared.values() for scoring in own.values())
    if metric.startswith((CHECK, SCORE)) and not all(metric.partition(":")[2] in each.checks for each in scorings):
        return False
    return is_a_rate_of_every_episode(metric, head)


def lanes_for(
    head: Experiment, baseline: Baseline, design: Design, recorded: Counter[tuple[str, str, str]] | None
) -> Iterator[Lane]:
    """`recorded` counts the trials that a ref has, or is None if its agent cannot differ from the current one."""
    critical, slices = set(critical_ids(head)), members_of(head.slices)
    for arm, scenarios in scenarios_of(head).items():
        old, stored = baseline.arms.get(arm), baseline.trials.get(arm, {})
        compared = [each for each in scenarios if each.id in baseline.shared.get(arm, ())]
        known = {each.id: len(stored.get(each.id, ())) or design.first_trials for each in compared}
        if old and recorded is not None:
            known = {
                each.id: max(known[each.id], design.baseline_trials, recorded[*old, each.key]) for each in compared
            }
        yield Lane(
            arm[1] if len(head.models) == 1 else ":".join(arm),
            old,
            arm,
            [each.id for each in scenarios if (arm, each.id) not in baseline.not_run],
            known,
            units_of(compared, critical, slices),
            Side({name: [trial.row for trial in trials.values()] for name, trials in stored.items()}),
        )


def units_of(scenarios: list[Scenario], critical: set[str], slices: dict[SliceKey, list[str]]) -> dict[str, list[str]]:
    """Returns each scenario file with its cases, each slice, and each critical case alone."""
    units: dict[str, list[str]] = {}
    for scenario in scenarios:
        units.setdefault(scenario.family, []).append(scenario.id)
    compared = {each.id for each in scenarios}
    units |= {name_of(key): own for key, cases in slices.items() if (own := [n for n in cases if n in compared])}
    return units | {each.id: [each.id] for each in scenarios if each.id in critical}
