"""Puts results in words that someone can act on without knowing statistics."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from harness.common.phrases import counted, listed
from harness.config.settings import TOLERANCE
from harness.report import figures
from harness.runs.analysis import Analysis
from harness.runs.judging import correction_of, judge_notes
from harness.runs.metadata import RunMetadata
from harness.runs.since_last import SinceLast
from harness.scorers.metrics import BUILT_IN
from harness.scorers.row import Metric
from harness.stats import methods
from harness.stats.arms import THE_BASELINE, Arm
from harness.stats.comparison import Comparison, Difference
from harness.stats.factors import Effect
from harness.stats.sequential import Evidence
from harness.types import SCRIPTED, Notice

FEW_SCENARIOS = 12
Tone = Literal["good", "bad", "plain"]
STOP_WORDS = {
    "on_time": "on time",
    "early": "early",
    "late": "late",
    "overran": "never, goal met",
    "lost": "never, goal not met",
    "unended": "user kept talking",
    "unknown": "stop unknown",
    "error": "error",
}


class Answer(NamedTuple):
    """`claim` is the answer, and the rest says how sure it is."""

    tone: Tone
    claim: str
    suite: str = ""
    beyond: str = ""
    advice: str = ""


def tone_of(difference: Difference) -> Tone:
    tones: dict[str, Tone] = {"better": "good", "worse": "bad"}
    return tones.get(difference.direction, "plain") if difference.clear else "plain"


def unit_of(analysis: Analysis) -> str:
    """Returns "case" if all episodes come from one scenario file, since results then generalize only to its cases."""
    families = {row.family or row.scenario for row in analysis.rows}
    scenarios = {row.scenario for row in analysis.rows}
    are_cases = len({name.partition("@")[0] for name in scenarios}) == 1
    return "case" if (len(families) == 1 or are_cases) and len(scenarios) > 1 else "scenario"


def _unit(difference: Difference) -> str:
    files = {pair.scenario.partition("@")[0] for pair in difference.pairs}
    return "case" if 1 in (difference.families, len(files)) and len(difference.pairs) > 1 else "scenario"


def answer_for(comparison: Comparison, among: int = 1) -> Answer:
    """Returns the answer for one comparison. `among` is the number of comparisons that it was chosen from."""
    main, a, b = comparison.main, comparison.a.name, comparison.b.name
    metric, (level_a, level_b) = main.metric, comparison.levels(main)
    where = "this scenario" if len(main.pairs) == 1 else f"these {counted(len(main.pairs), _unit(main))}"
    amounts = f"{figures.amount(metric, level_b.mean)} against {figures.amount(metric, level_a.mean)}"
    rates = f"{metric.label} {amounts}"
    split = metric.kind == "count" and (main.total_ratio - 1) * (main.estimate - 1) < 0
    opening = "The"
    if main.clear:
        place = f"in a typical one of {where}, but not in total" if split else f"on {where}"
        claim = f"{b.capitalize() if b == THE_BASELINE else b} is {main.direction} than {a} {place}: {rates}."
    elif among > 1:
        opening = f"On {where}, that"
        claim = (
            f"No clear difference in {metric.label}, in {'either' if among == 2 else 'any'} of {among} comparisons. "
            f"The widest gap is between {b} and {a}: {amounts}."
        )
    else:
        claim = f"No clear difference between {b} and {a} on {where}: {rates}."
    claim += _left_out(sum(len(arm.rows) - len(metric.values(arm.scored)) for arm in (comparison.a, comparison.b)))
    chance = "Chance is an unlikely cause" if main.clear else "Chance alone could have given this"
    corrected = ", allowing for the other comparisons" if main.adjusted_suite != main.suite.p else ""
    suite = (
        f"{opening} {'ratio' if metric.kind == 'count' else 'difference'} "
        f"is {figures.estimate(main)} (95% interval: {figures.interval(metric, main.suite)}). "
        f"{chance} ({figures.p_value(main.adjusted_suite)}{corrected})."
    )
    return Answer("plain" if split else tone_of(main), claim, suite, _beyond(main), _advice(comparison))


def _left_out(episodes: int) -> str:
    return f" Left out, with no score: {counted(episodes, 'episode')}." if episodes else ""


def _beyond(main: Difference) -> str:
    detail = f"{figures.interval(main.metric, main.beyond)}, {figures.p_value(main.adjusted_beyond)}"
    if main.carries_over:
        return f"Expect it to be {main.direction} on other {_unit(main)}s like these too ({detail})."
    if main.families == 1:
        one = "One scenario says" if len(main.pairs) == 1 else "The cases of one scenario are related, and say"
        return f"{one} nothing about others. Add scenarios to learn whether this generalizes."
    if main.families <= FEW_SCENARIOS:
        return f"With only {main.families} {_unit(main)}s, this may not hold on others ({detail})."
    return f"This may not hold on other {_unit(main)}s ({detail})."


def _advice(comparison: Comparison) -> str:
    main = comparison.main
    if main.metric.kind != "rate":
        return "" if main.clear else "More scenarios would narrow this."
    if main.clear and main.carries_over:
        return ""
    if not main.clear and max(map(abs, main.suite.interval)) < TOLERANCE:
        return f"Any difference on these scenarios is likely under {TOLERANCE * 100:.0f} points."
    target = min(0.99, max(abs(main.estimate), TOLERANCE))
    trials, scenarios = main.needs(target)
    steps = []
    if trials and not main.clear and not (comparison.a.copies or comparison.b.copies):
        steps.append(f"{trials:,} trials of each {_unit(main)} to decide it here (--repeat {trials})")
    if scenarios and (main.families > 1 or len(main.pairs) == 1):
        steps.append(f"{scenarios:,} {_unit(main)}s to show that it generalizes")
    return (
        f"A true difference of {figures.points(target)} points would take about {', and '.join(steps)}."
        if steps
        else ""
    )


def as_a_gate(comparison: Comparison, tolerance: float) -> str:
    main = comparison.main
    verdict = main.decide(tolerance).replace("_", " ")
    return f"With a tolerance of {figures.tolerance(main.metric, tolerance)}, a gate would say: {verdict}."


def headline(analysis: Analysis) -> Answer:
    if analysis.about.evidence:
        return _early(analysis.about.evidence, any(arm.copies for arm in analysis.arms.values()))
    if analysis.comparisons:
        first = leading(analysis.comparisons)
        answer = answer_for(first, len(analysis.comparisons))
        fix = correction_of(analysis.about, first, first.main)
        if fix and first.main.clear and not (min(fix.interval) > 0 if fix.judged > 0 else max(fix.interval) < 0):
            said = f"The labels so far do not confirm this. By the judge alone, {answer.claim}"
            return answer._replace(
                tone="plain", claim=said, beyond="", advice="More labels would narrow the corrected interval."
            )
        return answer._replace(claim=answer.claim + _others(first, analysis.comparisons))
    scored = [summary for summary in analysis.summaries if summary.errors < summary.episodes]
    if not scored:
        return Answer("bad", "No episode could be scored.")
    if broken := [summary.name for summary in analysis.summaries if summary not in scored]:
        return Answer("bad", f"Nothing could be compared: every episode of {listed(broken)} ended in an error.")
    if len(scored) > 1 or "success" not in scored[0].metrics:
        return Answer("plain", f"{counted(len(analysis.rows), 'episode')}, with nothing to compare.")
    [only] = scored
    metric = analysis.metrics[0]
    level = only.metrics[metric.name]
    return Answer(
        "plain",
        (
            f"{metric.label.capitalize()} was {figures.with_interval(metric, level)} over "
            f"{counted(level.episodes, 'episode')} of {only.name}."
        )
        + _left_out(only.episodes - level.episodes),
        "There is no second variant to compare it with.",
    )


def _others(first: Comparison, comparisons: list[Comparison]) -> str:
    """Returns sentences on the other variants that differ clearly, each from what it is compared with."""
    names: dict[str, list[str]] = {}
    for each in comparisons:
        if each is not first and each.main.clear:
            against = "" if each.a is first.a else f" than {each.a.name}"
            names.setdefault(each.main.direction + against, []).append(each.b.name)
    text = ""
    for direction, found in list(names.items())[:3]:
        who = f"{found[0]} is" if len(found) == 1 else f"{'; '.join(found[:-1])} and {found[-1]} are"
        text += f" {who} {direction}{' too' if direction == first.main.direction else ''}."
    return text


def leading(comparisons: list[Comparison]) -> Comparison:
    """Returns the largest clear regression, or else the largest clear gain, or else the widest gap."""

    def rank(comparison: Comparison) -> tuple[bool, bool, float]:
        main = comparison.main
        return main.clear, tone_of(main) == "bad", abs(main.estimate - main.neutral)

    return max(comparisons, key=rank)


def _early(evidence: Evidence, copies: bool) -> Answer:
    a, b = evidence.baseline, evidence.candidate
    tally = (
        f"In {counted(evidence.pairs, 'pair')} of episodes, {b} alone succeeded {evidence.wins} times and {a} alone "
        f"{evidence.losses} times. The evidence is {evidence.e_value:,.1f} to 1, and {methods.DECISIVE} to 1 decides."
    )
    caveat = (
        "A run that stops once it is ahead overstates the size of a difference, so no interval or p is given for it."
    )
    if not evidence.decided:
        advice = "Trials are copies here, so add scenarios to continue." if copies else "Raise --repeat to continue."
        return Answer("plain", f"Undecided between {b} and {a}.", tally, "", advice)
    better = evidence.wins > evidence.losses
    return Answer(
        "good" if better else "bad",
        f"{b} is {'better' if better else 'worse'} than {a} on these scenarios.",
        tally,
        caveat,
    )


def provenance(metadata: RunMetadata) -> str:
    names = []
    for key, facts in metadata.models.items():
        served = ", ".join(facts.answered_as) or "a model that gave no name"
        names.append(served if len(metadata.models) == 1 or served == key else f"{served} (as {key})")
    days = dict.fromkeys(datetime.fromtimestamp(time, UTC).date().isoformat() for time in metadata.replied)
    when = f" {'from' if len(days) > 1 else 'on'} {' to '.join(days)}" if days else ""
    if any(SCRIPTED in facts.answered_as for facts in metadata.models.values()):
        return "The replies are scripted: no real model wrote them."
    if metadata.origin == "imported":
        return f"Imported from {' and '.join(metadata.shapes) or 'a log'}, with replies by {' and '.join(names)}{when}."
    if not (metadata.live_calls or metadata.replayed_calls):
        return "No model was seen to reply."
    return f"Replies by {' and '.join(names)}, recorded{when}."


def size_of_run(analysis: Analysis) -> str:
    metadata = analysis.about
    calls = (
        f": {metadata.live_calls:,} calls live and {metadata.replayed_calls:,} replayed"
        if metadata.origin == "recorded"
        else ""
    )
    if auxiliary := " and ".join(f"{each.calls:,} for the {each.channel}" for each in metadata.auxiliary):
        calls += f", of them {auxiliary}"
    return f"{counted(len(analysis.rows), 'episode')}{calls}. {provenance(metadata)}"


def since_last(changes: SinceLast, unit: str, earlier: str = "the last run") -> str:
    """Returns one line, on the variant that fell most, or else on the one that moved most."""
    moved = [each for each in changes.variants if each.better or each.worse]
    words = "no result that both have changed" if changes.not_compared else "no result changed"
    words = words if changes.variants else "nothing could be compared"
    if moved:
        first = min(moved, key=lambda each: (each.now >= each.before, -abs(each.now - each.before)))
        rates = f"{figures.percent(first.before)} to {figures.percent(first.now)}"
        words = f"{first.name} went from {rates} ({counted(first.better, unit)} up, {first.worse:,} down)"
        words += f", and {counted(len(moved) - 1, 'more variant')} moved" if moved[1:] else ""
    edited = f" Edited: {listed([Path(name).name for name in changes.agent])}." if changes.agent else ""
    left_out = f" Not compared in full, since new, edited, left out or in error: {counted(changes.not_compared, unit)}."
    return f"Since {earlier}, {words}.{edited}{left_out if changes.not_compared else ''}"


def lack_of_latency(analysis: Analysis) -> str:
    """Returns a sentence if a variant asked a model, and its latency is not known."""
    asked = (each for each in analysis.summaries if (calls := each.metrics.get("model_calls")) and calls.total)
    if analysis.about.origin != "recorded" or all(each.latency for each in asked):
        return ""
    return "Older recordings hold no latency."


def best_and_cheapest(analysis: Analysis) -> str:
    if not (choice := analysis.choice):
        return ""

    def described(arm: Arm, metric: Metric) -> str:
        level = arm.level(metric)
        return figures.amount(metric, level.mean if level else None)

    best, cheapest, metric, cost = choice.best, choice.cheapest, choice.metric, BUILT_IN["cost"]
    text = f"Best: {best.name}, with {metric.label} {described(best, metric)}."
    if not choice.rivals:
        return f"{text} Every other is clearly worse."
    if not cheapest:
        rivals = listed([each.b.name for each in choice.rivals])
        return f'{text} Not clearly worse: {rivals}. To name the cheapest, give each model a "price".'
    if cheapest is best:
        return f"{text} It is also the cheapest of those that are not clearly worse."
    gap = next(each.main for each in choice.rivals if each.b is cheapest)
    return (
        f"{text} Cheapest that is not clearly worse: {cheapest.name}, with {described(cheapest, metric)} "
        f"({figures.interval(metric, gap.suite)} against the best), for {described(cheapest, cost)} an episode "
        f"against {described(best, cost)}."
    )


def _worse_slices(analysis: Analysis) -> list[Notice]:
    found = []
    for part, comparison in ((own, each) for own in analysis.slices for each in own.comparisons):
        if tone_of(main := comparison.main) == "bad":
            before, now = (figures.amount(main.metric, level.mean) for level in comparison.levels(main))
            text = f"Where {part.name}, {comparison.b.name} is clearly worse than {comparison.a.name}: "
            found.append(Notice("slice_worse", f"{text}{main.metric.label} {now} against {before}."))
    return found[:3]


def effect_in_words(effect: Effect) -> str:
    difference, metric = effect.difference, effect.difference.metric
    size = f"{figures.estimate(difference)}, 95% interval {figures.interval(metric, difference.suite)}"
    if len(effect.term) > 1:
        return (
            f"{' and '.join(effect.term)} {'change' if difference.clear else 'are not shown to change'} each "
            f"other's effect ({size})."
        )
    if difference.clear:
        return f"{effect.name} makes {metric.label} {difference.direction} ({size})."
    return f"{effect.name} makes no clear difference to {metric.label} ({size})."


def conventions(analysis: Analysis) -> list[Notice]:
    """Returns what a reader must know to read the tables. None of it is a problem."""
    metadata, found = analysis.about, []
    if any(arm.name != arm.id for arm in analysis.arms.values()):
        found.append(
            Notice(
                "short_names",
                f"The baseline is {metadata.baseline.replace(',', ', ')}. The others go by how they differ from it.",
            )
        )
    if metadata.cannot_stop and metadata.has_goal:
        found.append(
            Notice(
                "cannot_stop",
                f"This design cannot stop {' or '.join(metadata.cannot_stop)}, "
                "so those counts are not shown as results.",
            )
        )
    return found


def stop_words(metadata: RunMetadata) -> dict[str, str]:
    return STOP_WORDS if metadata.has_goal else STOP_WORDS | {"on_time": "stopped", "lost": "never stopped"}


def cautions(analysis: Analysis) -> list[Notice]:
    metadata, found = analysis.about, _worse_slices(analysis)
    if analysis.errors:
        found.append(
            Notice(
                "errors",
                f"{counted(analysis.errors, 'episode')} of {len(analysis.rows):,} ended in an error, "
                "and no rate counts them.",
            )
        )
    if 0 < (unscored := sum(summary.unscored for summary in analysis.summaries)) < len(analysis.rows):
        found.append(
            Notice(
                "unscored",
                f"{unscored:,} of the {len(analysis.rows):,} episodes have no score, and are left out of success.",
            )
        )
    if any(arm.copies and len(arm.scored) > len(arm.by_scenario) for arm in analysis.arms.values()):
        found.append(
            Notice(
                "trials_are_copies",
                "At temperature 0, or with a fixed seed, trials are copies. "
                "The tests count one trial of each scenario.",
            )
        )
    if not analysis.same_scenarios:
        found.append(
            Notice(
                "different_scenarios",
                "The variants ran on different scenarios, so their own rates and costs cannot be set side by side. "
                "Each difference uses only the scenarios that both sides ran.",
            )
        )
    if metadata.origin == "imported":
        found.append(Notice("imported", "A log holds no goal, so how its episodes stopped is unknown."))
    return [*found, *judge_notes(metadata, [] if metadata.evidence else analysis.comparisons), *metadata.notices]


def broken_notes(comparison: Comparison, least_trials: int = 2) -> list[Notice]:
    enough = any(len(pair.a) >= least_trials for pair in comparison.main.pairs)
    broken, a, b = comparison.main.broken(), comparison.a.name, comparison.b.name
    return (
        [Notice("scenarios_broken", f"Always good with {a}, and never with {b}: {listed(broken)}.")]
        if broken and enough
        else []
    )
